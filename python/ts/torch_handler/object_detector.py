"""The built-in handler `object_detector`, for models that answer as torchvision's detectors do."""

from __future__ import annotations

from typing import Any

from ts.handler_utils.timer import timed
from ts.torch_handler import _device, _images, _rows
from ts.torch_handler.vision_handler import VisionHandler
from ts.utils.util import map_class_to_label

__all__ = ["ObjectDetector"]

_FIELDS = ("boxes", "labels", "scores")


class ObjectDetector(VisionHandler):
    threshold = 0.5
    image_processing: Any = _images.Preset(imagenet=False)

    @timed
    def preprocess(self, data: Any) -> Any:
        """One tensor if the images have one size, and otherwise a list."""
        images = _rows.read_all(data, self._td_read_image)
        if len(set(map(_rows.layout, images))) == 1:
            return self._td_stack(images)
        return images if self._td_without_torch else _device.move(images, self.device)

    def inference(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        if self._td_runs_onnx():
            return [self._td_detect_with_onnx(image) for image in data]
        # In TorchScript, torchvision's detectors take only a list and return (losses, detections).
        schema = getattr(getattr(self.model, "forward", None), "schema", None)
        if schema is not None and str(schema.arguments[1].type) == "List[Tensor]":
            data = list(data)
        output = super().inference(data, *args, **kwargs)
        scripted = isinstance(output, tuple) and len(output) == 2 and isinstance(output[1], list)
        return output[1] if scripted else output

    def _td_detect_with_onnx(self, image: Any) -> dict[str, Any]:
        """An exported detector takes one image, and has no way to say whose a box is."""
        takes_batch = len(self.model.get_inputs()[0].shape) == 4
        outputs = super().inference(image[None] if takes_batch else image)
        if not isinstance(outputs, dict) or len(outputs) < len(_FIELDS):
            raise ValueError("an ONNX detector needs the outputs boxes, labels and scores")
        if not set(_FIELDS) <= set(outputs):
            outputs = dict(zip(_FIELDS, outputs.values()))
        return {f: outputs[f].reshape((-1, 4) if f == "boxes" else -1) for f in _FIELDS}

    @timed
    def postprocess(self, data: Any) -> Any:
        answers = []
        for found in data:
            kept = found["scores"] >= self.threshold
            boxes, labels, scores = (found[field][kept].tolist() for field in _FIELDS)
            named = map_class_to_label([[b] for b in boxes], self.mapping, [[n] for n in labels])
            answers.append([{**box, "score": score} for box, score in zip(named, scores)])
        return answers
