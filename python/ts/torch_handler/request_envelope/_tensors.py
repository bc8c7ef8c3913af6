"""Between the Open Inference Protocol's flat tensors and nested lists, without NumPy."""

from __future__ import annotations

import math
from typing import Any

_MAX_RANK = 64
# Sizes of 1 cost a client nothing, and each makes a list for every element.
_MAX_LISTS_PER_VALUE, _FREE_LISTS = 4, 1 << 20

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
    values, _ = flatten(data)
    if not all(issubclass(kind, (int, float)) for kind in set(map(type, values))):
        raise ValueError('"data" must hold only numbers or booleans, flat or evenly nested')
    return nest(values, shape)


def write(output: Any, keeps_arrays: bool = False) -> dict[str, Any]:
    """The datatype, data and shape of what a handler returned."""
    datatype = array_datatype(output)
    if datatype and keeps_arrays:
        return {"datatype": datatype, "data": output.reshape(-1), "shape": [*output.shape] or [1]}
    values, shape = flatten([output])
    return {"datatype": datatype or datatype_of(values), "data": values, "shape": shape[1:] or [1]}


def array_datatype(value: object) -> str | None:
    """None unless it is an array or a tensor, of numbers or booleans."""
    dtype = getattr(value, "dtype", "")
    name = str(getattr(dtype, "name", dtype)).rpartition(".")[2]
    return _DATATYPES.get(name) if hasattr(value, "reshape") else None


def _is_size(value: object) -> bool:
    return type(value) is int and value >= -1


def datatype_of(values: list[Any]) -> str:
    kinds = set(map(type, values)) or {float}
    for name, holds in _PYTHON_DATATYPES:
        if all(issubclass(kind, holds) for kind in kinds):
            return "UINT64" if name == "INT64" and max(values) >> 63 > 0 else name
    return "BYTES"


def flatten(values: list[Any]) -> tuple[list[Any], list[int]]:
    """The values and their shape. Below a level that is ragged, lists stay as they are."""
    shape = [len(values)]
    while values and len(shape) <= _MAX_RANK:
        if any(hasattr(kind, "tolist") for kind in set(map(type, values))):
            values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
        if not all(isinstance(v, (list, tuple)) and len(v) == len(values[0]) for v in values):
            break
        shape.append(len(values[0]))
        values = [value for inner in values for value in inner]
    return values, shape


def fill_shape(shape: list[int], count: int) -> list[int]:
    """One size may be -1, for as many as `count` values need. Raises ValueError."""
    sizes = list(shape)
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = count // -math.prod(shape)
    if -1 in sizes or math.prod(sizes) != count:
        raise ValueError(f"{count} values do not fill the shape {shape}")
    return sizes


def nest(values: list[Any], shape: list[int]) -> Any:
    sizes = fill_shape(shape, len(values))
    if not values:
        return []
    lists = sum(math.prod(sizes[:depth]) for depth in range(len(sizes)))
    if lists > _MAX_LISTS_PER_VALUE * len(values) + _FREE_LISTS:
        raise ValueError(f"the shape {shape} needs {lists} lists; leave out sizes of 1 at its end")
    for size in reversed(sizes):
        values = [values[at : at + size] for at in range(0, len(values), size)]
    return values[0]
