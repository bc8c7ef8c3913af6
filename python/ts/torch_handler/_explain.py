"""What the built-in handlers' explanations share."""

from __future__ import annotations

from typing import Any

from ts.utils.modules import require
from ts.utils.util import PredictionException


def attribution(method: str, model: Any, *args: Any) -> Any:
    """One of captum's methods, by its name, for the model."""
    if not callable(model):
        raise PredictionException("Explanations need gradients, which ONNX models lack", 501)
    return getattr(require("captum.attr", "an explanation"), method)(model, *args)


def class_number(target: Any) -> Any:
    """A form's field arrives as text or bytes."""
    if not isinstance(target, (str, bytes, bytearray)):
        return target
    try:
        return int(target)
    except ValueError as error:
        raise PredictionException("'target' must be the number of a class", 400) from error
