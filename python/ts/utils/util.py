"""The small helpers that handlers import from `ts.utils.util`."""

from __future__ import annotations

import enum
import functools
import io
import logging
import os
import re
import warnings

from ts.utils._text import read_json, read_text
from ts.utils.modules import require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, Callable, Sequence

__all__ = [
    "CLEANUP_REGEX",
    "InvalidRequest",
    "PT2Backend",
    "PredictionException",
    "check_valid_pt2_backend",
    "deprecated",
    "get_yaml_config",
    "list_classes_from_module",
    "load_label_mapping",
    "map_class_to_label",
    "read_json",
]

logger = logging.getLogger(__name__)

# HTML's tags, and its entities in lower case.
CLEANUP_REGEX = re.compile(r"<[^>\n]*>|&([a-z0-9]+|#[0-9]{1,6}|#x[0-9a-f]{1,6});")


class PT2Backend(str, enum.Enum):
    """The backends that TorchServe knows. BaseHandler takes any that torch does."""

    EAGER = "eager"
    AOT_EAGER = "aot_eager"
    INDUCTOR = "inductor"
    NVFUSER = "nvfuser"
    AOT_NVFUSER = "aot_nvfuser"
    AOT_CUDAGRAPHS = "aot_cudagraphs"
    OFI = "ofi"
    FX2TRT = "fx2trt"
    ONNXRT = "onnxrt"
    IPEX = "ipex"
    TORCHXLA_TRACE_ONCE = "torchxla_trace_once"
    OPENVINO = "openvino"
    TENSORRT = "tensorrt"
    HPU_BACKEND = "hpu_backend"


class PredictionException(Exception):
    """Answers with `message` and the HTTP status `error_code`."""

    def __init__(self, message: str, error_code: int = 500) -> None:
        super().__init__(message)
        self.message = message
        self.error_code = error_code

    def __str__(self) -> str:
        return f"{self.message} : {self.error_code}"


class InvalidRequest(Exception):
    """Returned as a request's answer, it fails that request alone, with a 400 and its text."""


def list_classes_from_module(module: ModuleType, parent_class: type | None = None) -> list[type]:
    """The classes that the module defines, not those that it imports, in the order of names."""
    members = (value for _, value in sorted(vars(module).items()) if isinstance(value, type))
    return [
        cls
        for cls in dict.fromkeys(members)
        if cls.__module__ == module.__name__ and issubclass(cls, parent_class or object)
    ]


def load_label_mapping(mapping_file_path: str) -> dict[str, Any] | None:
    """Labels by class number, as a str; None if there is no such file.

    The file holds {"0": label}, {"0": [..., label]}, {"object_type_names": [label, ...]} or
    [label, ...].
    """
    if not os.path.isfile(mapping_file_path):
        return None
    document = read_json(mapping_file_path)
    if not isinstance(document, (dict, list)):
        raise ValueError(f'{mapping_file_path} must hold an object, such as {{"0": "cat"}}')
    if isinstance(document, list):
        document = {str(number): label for number, label in enumerate(document)}
    names = document.get("object_type_names")
    if isinstance(names, list):
        return {str(number): name for number, name in enumerate(names)}
    return {
        number: label[-1] if isinstance(label, list) and label else label
        for number, label in document.items()
    }


def map_class_to_label(
    probs: Sequence[Sequence[float]],
    mapping: dict[str, Any] | None = None,
    lbl_classes: Sequence[Sequence[int]] | None = None,
) -> list[dict[Any, float]]:
    """{label: probability} for each row. `lbl_classes` has each probability's class number."""
    if lbl_classes is None:
        lbl_classes = [range(len(row)) for row in probs]
    return [
        {_label(mapping, str(number)): probability for number, probability in zip(numbers, row)}
        for numbers, row in zip(lbl_classes, probs)
    ]


def _label(mapping: dict[str, Any] | None, number: str) -> Any:
    if mapping is None:
        return number
    if number not in mapping:
        raise KeyError(f"class {number} has no label; add it to index_to_name.json")
    return mapping[number]


def check_valid_pt2_backend(backend: object) -> bool:
    known = backend in list(PT2Backend)
    if not known:
        logger.warning("%s is not a supported backend", backend)
    return known


def get_yaml_config(yaml_file_path: str) -> Any:
    yaml = require("yaml", "get_yaml_config", package="pyyaml")
    stream: Any = io.StringIO(read_text(yaml_file_path))
    stream.name = yaml_file_path  # for PyYAML's errors
    return yaml.safe_load(stream)


def deprecated(
    version: str, replacement: str = "", klass: type[Warning] = PendingDeprecationWarning
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a function warn at each call."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        message = f"{function.__name__} is deprecated in {version}"
        if replacement:
            message += f" and moved to {replacement}"

        @functools.wraps(function)
        def warn_and_call(*args: Any, **kwargs: Any) -> Any:
            warnings.warn(message, klass, stacklevel=2)
            return function(*args, **kwargs)

        return warn_and_call

    return decorate
