"""From a request's bytes to the pixels that a model takes, as tensors or as NumPy arrays."""

from __future__ import annotations

import base64
import io
import itertools
import re
from typing import Any

from ts.utils.modules import require
from ts.utils.util import InvalidRequest

_SHORT_SIDE = 256
_CROP = 224
_MEAN = [0.485, 0.456, 0.406]
_STD = [0.229, 0.224, 0.225]
# Each scan of a JPEG costs a few bytes, and a pass over the whole image.
_MAX_JPEG_SCANS = 500
_JPEG_SCAN = re.compile(rb"\xff\xda\x00[\x08\x0a\x0c\x0e]")


def pillow() -> Any:
    return require("PIL.Image", "an image handler", package="pillow")


def torchvision() -> Any:
    return require("torchvision.transforms", "an image handler with a torch model")


def decode(value: str | bytes | bytearray) -> Any:
    """A str is base64."""
    module = pillow()
    if isinstance(value, str):
        try:
            value = base64.b64decode(value)
        except ValueError as error:
            raise InvalidRequest(f"An image sent as text must be in base64: {error}") from error
    try:
        image = module.open(io.BytesIO(value))
        if image.format == "EPS":  # a program, which Pillow would have Ghostscript run
            raise ValueError("PostScript is not accepted")
        if image.format in ("JPEG", "MPO") and any(
            itertools.islice(_JPEG_SCAN.finditer(value), _MAX_JPEG_SCANS, None)
        ):
            raise ValueError(f"it has more than {_MAX_JPEG_SCANS} scans")
        image.load()
    except module.DecompressionBombError as error:
        raise InvalidRequest(f"{error} To allow it, set limit_max_image_pixels=false") from error
    except module.UnidentifiedImageError as error:
        raise InvalidRequest(
            f"The {len(value)} bytes of input are no image in a known format, such as JPEG or PNG"
        ) from error
    except MemoryError:
        raise
    except Exception as error:  # each of Pillow's decoders has its own ways to fail
        raise InvalidRequest(f"The image cannot be decoded: {error}") from error
    return image


def to_rgb(image: Any) -> Any:
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PNG"):
        import numpy as np

        # Pillow would clip 16 bits to 8, and leave a white picture.
        image = pillow().fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image if image.mode == "RGB" else image.convert("RGB")


class Preset:
    """A built-in handler's `image_processing`: torchvision's transforms, made on first use.

    A handler that runs without torch gets the same steps in Pillow and NumPy.
    """

    def __init__(self, imagenet: bool) -> None:
        self._imagenet = imagenet
        self._transforms: Any = None

    def __get__(self, handler: Any, owner: type | None = None) -> Any:
        if handler is not None and handler._td_without_torch:
            return self._to_array
        if self._transforms is None:
            made = torchvision()
            steps = [made.ToTensor()]
            if self._imagenet:
                fit = [made.Resize(_SHORT_SIDE), made.CenterCrop(_CROP)]
                steps = [*fit, *steps, made.Normalize(mean=_MEAN, std=_STD)]
            self._transforms = made.Compose(steps)
        return self._transforms

    def check(self, image: Any) -> None:
        """A thin strip of a few hundred bytes would be resized to gigabytes."""
        limit = pillow().MAX_IMAGE_PIXELS
        width, height = _resized(image.size)
        if self._imagenet and limit and width * height > limit:
            raise InvalidRequest(
                f"An image of {image.width} x {image.height} would be resized to over {limit} "
                "pixels. To allow it, set limit_max_image_pixels=false"
            )

    def _to_array(self, image: Any) -> Any:
        import numpy as np

        if self._imagenet:
            image = image.resize(_resized(image.size), pillow().BILINEAR)
            left, top = (round((side - _CROP) / 2) for side in image.size)
            image = image.crop((left, top, left + _CROP, top + _CROP))
        pixels = np.asarray(image, np.float32) / np.float32(255)
        if self._imagenet:
            pixels = (pixels - np.array(_MEAN, np.float32)) / np.array(_STD, np.float32)
        return pixels.transpose(2, 0, 1)


def _resized(size: tuple[int, int]) -> tuple[int, ...]:
    return tuple(int(_SHORT_SIDE * side / min(size)) for side in size)


def softmax(scores: Any) -> Any:
    """Over the classes, which are dimension 1 of a tensor or an array."""
    if hasattr(scores, "softmax"):
        return scores.softmax(dim=1)
    import numpy as np

    scores = scores.astype(np.float32, copy=False)
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
