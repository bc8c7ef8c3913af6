"""A model of Triton's Python backend, with one string of bytes in and one out."""

from typing import Any

import numpy
import triton_python_backend_utils as backend

from bench.peers import work


class TritonPythonModel:
    def initialize(self, args: object) -> None:
        self._work = work.load()

    def execute(self, requests: list[Any]) -> list[Any]:
        answers = self._work([request.inputs()[0].as_numpy().item() for request in requests])
        return [
            backend.InferenceResponse([backend.Tensor("answer", numpy.array([[answer]], object))])
            for answer in answers
        ]
