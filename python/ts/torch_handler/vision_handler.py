"""The base class of handlers whose requests are images."""

from __future__ import annotations

import inspect
from functools import cached_property
from typing import Any

from ts.context import Context
from ts.handler_utils.timer import timed
from ts.torch_handler import _explain, _images, _rows
from ts.torch_handler.base_handler import BaseHandler
from ts.utils.modules import is_installed
from ts.utils.util import InvalidRequest

__all__ = ["VisionHandler"]


class VisionHandler(BaseHandler):
    """A subclass gives `image_processing`, a function from a PIL image to a tensor."""

    image_processing: Any
    _td_without_torch = False

    def initialize(self, context: Context) -> None:
        image = _images.pillow()
        if not context.system_properties.get("limit_max_image_pixels", True):
            image.MAX_IMAGE_PIXELS = None
        files = (context.manifest or {}).get("model") or {}
        is_onnx = str(files.get("serializedFile")).lower().endswith(".onnx")
        # A subclass that was written for TorchServe expects tensors, even around an ONNX model.
        self._td_without_torch = is_onnx and (
            self._td_is_built_in() or not is_installed("torchvision")
        )
        if not self._td_without_torch and (self._td_preset() or is_installed("torchvision")):
            # Before the model, since a detector in TorchScript calls operators of torchvision's.
            _images.torchvision()
        super().initialize(context)

    @timed
    def preprocess(self, data: Any) -> Any:
        return self._td_stack(_rows.read_all(data, self._td_read_image, _rows.layout))

    @cached_property
    def ig(self) -> Any:
        return _explain.attribution("IntegratedGradients", self.model)

    def get_insights(self, tensor_data: Any, _: Any, target: Any = 0) -> Any:
        """How much each of the input's values speaks for the class `target`."""
        target = _explain.class_number(target)
        return self.ig.attribute(tensor_data, target=target, n_steps=15).tolist()

    def _td_preset(self) -> _images.Preset | None:
        """None where a subclass has its own `image_processing`."""
        found = inspect.getattr_static(self, "image_processing", None)
        return found if isinstance(found, _images.Preset) else None

    def _td_read_image(self, row: Any) -> Any:
        value = _rows.value_of(row)
        if not isinstance(value, (str, bytes, bytearray)):
            return self._td_read_pixels(value)
        image = _images.decode(value)
        if preset := self._td_preset():
            preset.check(image)
            return self.image_processing(_images.to_rgb(image))
        # A subclass's model may well take grey images, so they are converted only if need be.
        try:
            return self.image_processing(image)
        except (RuntimeError, ValueError, TypeError):
            if image.mode == "RGB":
                raise
        return self.image_processing(_images.to_rgb(image))

    def _td_read_pixels(self, value: Any) -> Any:
        refusal = "The input must be an image, its base64, or its pixels in even JSON lists"
        if isinstance(value, (dict, int, float)):
            raise InvalidRequest(refusal)
        try:
            if self._td_without_torch:
                import numpy as np

                return np.asarray(value, np.float32)
            import torch

            return torch.as_tensor(value, dtype=torch.float32)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidRequest(f"{refusal}: {error}") from error

    def _td_stack(self, images: list[Any]) -> Any:
        if not hasattr(images[0], "to"):
            import numpy as np

            return np.stack(images)
        import torch

        return torch.stack(images).to(self.device)
