"""Between the Open Inference Protocol's flat tensors and nested lists, without NumPy."""

from __future__ import annotations

import math
from typing import Any

_MAX_RANK = 64

# By the name of a NumPy or torch dtype.
_DATATYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    **{
        f"{kind}{bits}": f"{kind.upper()}{bits}"
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
}
# The first that holds all of a list's values is its datatype.
_PYTHON_DATATYPES = (("BOOL", bool), ("INT64", int), ("FP64", (int, float)))


def read(tensor: dict[str, Any]) -> Any:
    """An input's data as the handler gets it. Raises ValueError."""
    data, shape = tensor.get("data"), tensor.get("shape")
    if not isinstance(tensor.get("datatype"), str):
        raise ValueError('"datatype" must be a name such as "FP32"')
    if not isinstance(data, list):
        raise ValueError('"data" must be a list')
    if tensor["datatype"] == "BYTES":
        if not data:
            raise ValueError('"data" is empty; BYTES needs one element')
        return data[0]
    if not (isinstance(shape, list) and len(shape) <= _MAX_RANK and all(map(_is_size, shape))):
        raise ValueError(f'"shape" must be a list of up to {_MAX_RANK} sizes, such as [1, 28, 28]')
    values, _ = _flatten(data)
    if not all(isinstance(value, (int, float)) for value in values):
        raise ValueError('"data" must hold only numbers or booleans, flat or evenly nested')
    return _nest(values, shape)


def write(output: Any) -> dict[str, Any]:
    """The datatype, data and shape of what a handler returned."""
    datatype = _DATATYPES.get(str(getattr(output, "dtype", "")).rpartition(".")[2])
    values, shape = _flatten([output])
    return {"datatype": datatype or _datatype_of(values), "data": values, "shape": shape[1:] or [1]}


def _is_size(value: object) -> bool:
    return type(value) is int and value >= -1


def _datatype_of(values: list[Any]) -> str:
    kinds = set(map(type, values)) or {float}
    for name, holds in _PYTHON_DATATYPES:
        if all(issubclass(kind, holds) for kind in kinds):
            return name
    return "BYTES"


def _flatten(values: list[Any]) -> tuple[list[Any], list[int]]:
    """The values and their shape. Below a level that is ragged, lists stay as they are."""
    shape = [len(values)]
    while values and len(shape) <= _MAX_RANK:
        if hasattr(values[0], "tolist"):
            values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
        if not all(isinstance(v, (list, tuple)) and len(v) == len(values[0]) for v in values):
            break
        shape.append(len(values[0]))
        values = [value for inner in values for value in inner]
    return values, shape


def _nest(values: list[Any], shape: list[int]) -> Any:
    sizes = list(shape)
    # One size may be -1, for as many as the data needs.
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = len(values) // -math.prod(shape)
    if -1 in sizes or math.prod(sizes) != len(values):
        raise ValueError(f"{len(values)} values do not fill the shape {shape}")
    if not values:
        return []
    for size in reversed(sizes):
        values = [values[at : at + size] for at in range(0, len(values), size)]
    return values[0]
