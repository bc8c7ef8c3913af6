"""service_envelope=kservev2: the Open Inference Protocol in JSON. A row is one input tensor.

A handler may take its rows for the inputs of one model call, and give any number of outputs, so
nothing tells whose outputs a call on several requests has returned. Requests therefore share a
call only if each has one input, and the handler has answered such a request with one output.
"""

from __future__ import annotations

from typing import Any

from ts.torch_handler.request_envelope import _tensors
from ts.torch_handler.request_envelope._documents import DocumentEnvelope, Opened, check_count
from ts.utils.util import InvalidRequest

__all__ = ["KServev2Envelope"]


class KServev2Envelope(DocumentEnvelope):
    _key = "inputs"
    _one_for_one = False
    # The worker sets this: it encodes arrays itself, and their bytes need no lists.
    keeps_arrays = False

    def _to_row(self, item: Any) -> Any:
        if not (isinstance(item, dict) and isinstance(item.get("name"), str)):
            raise InvalidRequest("Each input must be an object with name, shape, datatype and data")
        try:
            return {**item, "data": _tensors.read(item)}
        except ValueError as error:
            raise InvalidRequest(f"Input '{item['name']}': {error}") from error

    def _run(self, rows: Any) -> Any:
        if self._one_for_one and len(rows) == len(self._opened) > 1:
            return self._call(rows, self._opened)
        outputs: list[Any] = []
        rest = iter(rows)
        for request in self._opened:
            own = self._call([next(rest) for _ in request.rows], [request])
            check_count(own, None)
            request.output_count = len(own)
            outputs += own if request is self._opened[-1] else map(_detached, own)
            if len(request.rows) == 1 and not self._header_is_true("explain"):
                self._one_for_one = len(own) == 1
        return outputs

    def _to_answer(self, request: Opened, outputs: Any) -> Any:
        model = (self.context.manifest or {}).get("model") or {}
        answer = {
            "id": request.document.get("id") or self.context.get_request_id(request.place),
            "model_name": model.get("modelName") or self.context.model_name,
        }
        if "modelVersion" in model:
            answer["model_version"] = model["modelVersion"]
        names = [row["name"] for row in request.rows]
        names += [f"output_{place}" for place in range(len(names), len(outputs))]
        answer["outputs"] = [
            {"name": name, **_tensors.write(output, self.keeps_arrays)}
            for name, output in zip(names, outputs)
        ]
        return answer


def _detached(output: Any) -> Any:
    """A handler may fill the same buffer again for the batch's next request."""
    if hasattr(output, "clone"):
        return output.clone()
    return output.copy() if hasattr(output, "copy") else output
