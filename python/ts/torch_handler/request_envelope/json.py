"""service_envelope=json: {"instances": [...]} in, with base64 for bytes, as on Vertex AI."""

from __future__ import annotations

import base64
import json
from typing import Any

from ts.torch_handler.request_envelope._documents import DocumentEnvelope, Opened
from ts.utils.util import InvalidRequest

__all__ = ["JSONEnvelope"]


class JSONEnvelope(DocumentEnvelope):
    def _to_row(self, item: Any) -> Any:
        item = _decode(item)
        if isinstance(item, dict):
            return {name: _decode(value) for name, value in item.items()}
        return item

    def _call(self, rows: list[Any], requests: list[Opened]) -> Any:
        processors: Any = getattr(self.context, "request_processor", None)
        for request in requests if processors else ():
            processors[request.place].parameters = request.document.get("parameters")
        return super()._call(rows, requests)

    def _to_answer(self, request: Opened, outputs: Any) -> Any:
        answer = {"predictions": outputs}
        try:
            return json.dumps(answer, default=_encode)
        except (TypeError, ValueError):
            # The worker encodes arrays too, and otherwise fails this request alone.
            return answer


def _encode(value: Any) -> dict[str, str]:
    if not isinstance(value, (bytes, bytearray)):
        raise TypeError(type(value).__name__)
    return {"b64": base64.b64encode(value).decode()}


def _decode(value: Any) -> Any:
    if not (isinstance(value, dict) and value.keys() == {"b64"}):
        return value
    try:
        return base64.b64decode(value["b64"])
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f'"b64" must hold a string in base64: {error}') from error
