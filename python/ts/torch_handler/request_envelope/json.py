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

    def _to_answer(self, request: Opened, outputs: Any) -> Any:
        answer = {"predictions": outputs}
        try:
            return json.dumps(answer)
        except (TypeError, ValueError):
            # The worker encodes arrays too, and otherwise fails this request alone.
            return answer


def _decode(value: Any) -> Any:
    if not (isinstance(value, dict) and value.keys() == {"b64"}):
        return value
    try:
        return base64.b64decode(value["b64"])
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f'"b64" must hold a string in base64: {error}') from error
