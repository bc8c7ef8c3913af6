"""From what a handler returned to named tensors. Raises ValueError."""

from __future__ import annotations

import json
import math
import sys
from contextlib import suppress
from typing import Any, Collection

from torchd_worker.oip import elements
from torchd_worker.oip.signature import Port, is_shape, listed
from ts.torch_handler.request_envelope._tensors import (
    array_datatype,
    datatype_of,
    fill_shape,
    flatten,
)

DEFAULT_NAME = "output"


def document_in(result: Any, may_be_text: bool) -> dict[str, Any] | None:
    """The protocol's answer, if that is what the handler gave."""
    if may_be_text and isinstance(result, (str, bytes, bytearray)):
        with suppress(ValueError, RecursionError):
            result = json.loads(result)
    entries = result.get("outputs") if isinstance(result, dict) else None
    if isinstance(entries, list) and all(map(_is_entry, entries)):
        return dict(result)
    return None


def _is_entry(entry: object) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("name"), str) and "data" in entry


def entries_of(result: Any, ports: dict[str, Port], asked: Collection[str]) -> list[dict[str, Any]]:
    """The `outputs` that any other result stands for, each with only a name and data."""
    values = _name_values(result, ports, asked)
    return [{"name": name, "data": value} for name, value in values.items()]


def _name_values(result: Any, ports: dict[str, Port], asked: Collection[str]) -> dict[str, Any]:
    is_mapping = hasattr(result, "items")
    if is_mapping and ports and all(name in result for name in ports):
        return {name: result[name] for name in ports}
    if len(ports) == 1:
        return dict.fromkeys(ports, result)
    if ports:
        if isinstance(result, (list, tuple)) and len(result) == len(ports):
            return dict(zip(ports, result))
        raise ValueError(
            f"the model declares the outputs {listed(ports)}, so each answer must be a dict with "
            f"those keys, or a list of {len(ports)}"
        )
    # A dict of plain values, such as scores by class, may have other keys in every answer.
    if is_mapping and (any(name in result for name in asked) or _holds_tensor(result)):
        return {str(name): value for name, value in result.items()}
    return {DEFAULT_NAME: result}


def _holds_tensor(mapping: Any) -> bool:
    return any(
        isinstance(value, (list, tuple, bytes, bytearray)) or getattr(value, "ndim", 0)
        for _, value in mapping.items()
    )


def to_binary(entry: dict[str, Any], port: Port | None) -> tuple[str, list[int], bytes]:
    """The datatype, the shape and the bytes. The entry's own are followed where they make sense."""
    data, wanted = entry["data"], port.datatype if port else entry.get("datatype")
    datatype = wanted if wanted in elements.DATATYPES else array_datatype(data)
    raw = _array_bytes(data, datatype) if datatype else None
    if datatype and raw is not None:
        shape = list(data.shape)
    else:
        values, shape = flatten([data])
        datatype = datatype or datatype_of(values)
        raw, shape = elements.pack(datatype, values), shape[1:]

    count = math.prod(shape)
    shape = shape or [1]
    if is_shape(entry.get("shape")):
        with suppress(ValueError):
            shape = fill_shape(entry["shape"], count)
    if port and len(shape) != len(port.shape):
        with suppress(ValueError):  # as when one request's answer lacks the batch dimension
            shape = fill_shape(port.shape, count)
    if port and not port.fits(shape):
        raise ValueError(f"its shape is {shape}, and the model declares {port.shape}")
    return datatype, shape, raw


def _array_bytes(array: Any, datatype: str) -> bytes | None:
    """None where they must be made from a list, which also checks each value's range."""
    own = array_datatype(array)
    converts = own in ("FP16", "FP32", "FP64") and datatype in ("FP32", "FP64")
    numpy = sys.modules.get("numpy")
    if numpy is None or not (own == datatype or converts):
        return None
    if hasattr(array, "detach"):
        array = array.detach().cpu()
        if own == "BF16":
            array = array.contiguous().view(sys.modules["torch"].int16)
        try:
            array = array.numpy()
        except (RuntimeError, TypeError):  # a torch that was built for another NumPy
            return None
    wanted = None if datatype == "BF16" else "<" + elements.CODES[datatype]
    with numpy.errstate(over="ignore"):
        converted = numpy.asarray(array, wanted)
    if (own, datatype) == ("FP64", "FP32") and numpy.isinf(converted).any():
        return None
    raw: bytes = converted.tobytes()
    return raw
