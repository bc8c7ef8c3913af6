"""service_envelope=kserve: KServe's first protocol."""

from __future__ import annotations

from typing import Any

from ts.torch_handler.request_envelope._documents import DocumentEnvelope, Opened

__all__ = ["KServeEnvelope"]


class KServeEnvelope(DocumentEnvelope):
    def _to_answer(self, request: Opened, outputs: Any) -> Any:
        return {"explanations" if self._header_is_true("explain") else "predictions": outputs}
