"""The base of handlers that decode images with NVIDIA DALI. Untested: DALI needs a GPU."""

from __future__ import annotations

import base64
from typing import Any

from ts.handler_utils.preprocess.dali import get_dali_pipeline
from ts.handler_utils.timer import timed
from ts.torch_handler import _explain
from ts.torch_handler.base_handler import BaseHandler

__all__ = ["DALIHandler"]


class DALIHandler(BaseHandler):
    def initialize(self, context: Any) -> None:
        self.pipe = get_dali_pipeline(context)  # first, as it fails sooner than a model loads
        super().initialize(context)

    @timed
    def preprocess(self, data: Any) -> Any:
        import numpy
        import torch

        images = (row.get("data") or row.get("body") for row in data)
        files = [base64.b64decode(image) if isinstance(image, str) else image for image in images]
        self.pipe.feed_input("source", [numpy.frombuffer(file, numpy.uint8) for file in files])
        batch = self.pipe.run()[0]
        on_host = batch.as_cpu() if hasattr(batch, "as_cpu") else batch
        return torch.tensor(on_host.as_array(), device=self.device)

    def get_insights(self, tensor_data: Any, _: Any, target: Any = 0) -> Any:
        gradients = _explain.attribution("IntegratedGradients", self.model)
        target = _explain.class_number(target)
        return gradients.attribute(tensor_data, target=target, n_steps=15).tolist()
