"""The built-in handler `image_segmenter`: [class, probability] for each of 224 x 224 pixels."""

from __future__ import annotations

from typing import Any

from ts.handler_utils.timer import timed
from ts.torch_handler import _images
from ts.torch_handler.vision_handler import VisionHandler

__all__ = ["ImageSegmenter"]


class ImageSegmenter(VisionHandler):
    image_processing: Any = _images.Preset(imagenet=True)

    @timed
    def postprocess(self, data: Any) -> Any:
        import numpy as np

        if hasattr(data, "keys"):
            data = data["out"] if "out" in data else next(iter(data.values()))
        probabilities = _images.softmax(data)  # images x classes x height x width
        if not isinstance(probabilities, np.ndarray):
            probabilities = probabilities.detach().float().cpu().numpy()
        pairs = np.stack([probabilities.argmax(axis=1), probabilities.max(axis=1)], axis=-1)
        return pairs.tolist()
