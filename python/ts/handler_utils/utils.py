"""Streaming, and classes by name."""

from __future__ import annotations

import importlib
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Mapping, Sequence

    from ts.context import Context

__all__ = ["import_class", "send_intermediate_predict_response"]


def import_class(class_name: str, module_prefix: str | None = None) -> Any:
    """The class `a.b.C`. `module_prefix` is a package to put before that name."""
    dotted = f"{module_prefix}.{class_name}" if module_prefix else class_name
    module_name, _, name = (dotted or "").rpartition(".")
    if not (module_name and name):
        raise ImportError(f"{dotted!r} does not name a class with its module, as 'a.b.C' does")
    module = importlib.import_module(module_name)
    try:
        return getattr(module, name)
    except AttributeError as error:
        raise ImportError(f"module {module_name} has no class {name}") from error


def send_intermediate_predict_response(
    ret: Sequence[object],
    req_id_map: Mapping[int, str],
    message: str,
    code: int,
    context: Context | None = None,
) -> None:
    """Sends `ret[i]` as the next chunk of request `req_id_map[i]`.

    Pass `context.request_ids`, or a part of it, and 200. Another `code` ends those requests with
    that status and `message`. Of a model's several ranks, only the first sends.
    """
    if os.environ.get("LOCAL_RANK", "0") != "0":
        return
    if context is None:
        raise TypeError("pass the handler's context: it is the way to the clients")
    outputs = {
        request_id: ret[index] if code == 200 else None for index, request_id in req_id_map.items()
    }
    context._send_intermediate(outputs, message, code)
