"""The built-in handler `image_classifier`: the likeliest classes of each image."""

from __future__ import annotations

from typing import Any

from ts.handler_utils.timer import timed
from ts.torch_handler import _images
from ts.torch_handler.vision_handler import VisionHandler
from ts.utils.util import map_class_to_label

__all__ = ["ImageClassifier"]


class ImageClassifier(VisionHandler):
    topk = 5
    image_processing: Any = _images.Preset(imagenet=True)

    def set_max_result_classes(self, topk: int) -> None:
        self.topk = topk

    def get_max_result_classes(self) -> int:
        return self.topk

    @timed
    def postprocess(self, data: Any) -> Any:
        if isinstance(data, dict):  # an ONNX model's outputs
            data = next(iter(data.values()))
        probabilities = _images.softmax(data)
        count = min(self.topk, probabilities.shape[1])
        if hasattr(probabilities, "topk"):
            best, classes = probabilities.topk(count, dim=1)
        else:
            import numpy as np

            classes = np.argsort(-probabilities, axis=1, kind="stable")[:, :count]
            best = np.take_along_axis(probabilities, classes, axis=1)
        return map_class_to_label(best.tolist(), self.mapping, classes.tolist())
