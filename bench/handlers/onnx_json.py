"""The least that a TorchServe handler can do to serve an ONNX model with one FP32 input."""

import json
from pathlib import Path
from typing import Any

import numpy
import onnxruntime


class OnnxJson:
    def initialize(self, context: Any) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        folder = Path(context.system_properties["model_dir"])
        model = folder / context.manifest["model"]["serializedFile"]
        self.session = onnxruntime.InferenceSession(model, options)
        self.input = self.session.get_inputs()[0].name
        self.outputs = [output.name for output in self.session.get_outputs()]

    def handle(self, data: list[dict[str, Any]], context: Any) -> list[str]:
        return [self._answer(row["body"]) for row in data]

    def _answer(self, body: Any) -> str:
        values = self.session.run(self.outputs, {self.input: numpy.array(body, numpy.float32)})
        # Encoded here because TorchServe would indent it, which Python does far more slowly.
        return json.dumps({n: v.tolist() for n, v in zip(self.outputs, values, strict=True)})
