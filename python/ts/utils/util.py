"""The small helpers that handlers import from `ts.utils.util`."""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, Sequence

__all__ = [
    "InvalidRequest",
    "PredictionException",
    "list_classes_from_module",
    "load_label_mapping",
    "map_class_to_label",
]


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

    The file holds {"0": label}, {"0": [..., label]} or {"object_type_names": [label, ...]}.
    """
    if not os.path.isfile(mapping_file_path):
        return None
    with open(mapping_file_path, encoding="utf-8-sig") as file:
        try:
            document = json.load(file)
        except ValueError as error:
            raise ValueError(f"{mapping_file_path} is not JSON: {error}") from error
    if not isinstance(document, dict):
        raise ValueError(f'{mapping_file_path} must hold an object, such as {{"0": "cat"}}')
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
        {
            str(number) if mapping is None else mapping[str(number)]: probability
            for number, probability in zip(numbers, row)
        }
        for numbers, row in zip(lbl_classes, probs)
    ]
