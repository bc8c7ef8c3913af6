"""Streaming, under the name that handlers import."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Mapping, Sequence

    from ts.context import Context

__all__ = ["send_intermediate_predict_response"]


def send_intermediate_predict_response(
    ret: Sequence[object], req_id_map: Mapping[int, str], message: str, code: int, context: Context
) -> None:
    """Sends `ret[i]` as the next chunk of request `req_id_map[i]`.

    Pass `context.request_ids`, or a part of it, and 200. Another `code` ends those requests with
    that status and `message`.
    """
    outputs = {
        request_id: ret[index] if code == 200 else None for index, request_id in req_id_map.items()
    }
    context._send_intermediate(outputs, message, code)
