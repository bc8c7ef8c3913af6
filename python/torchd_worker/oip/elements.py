"""A tensor's elements, between flat lists and the protocol's binary form. Raises ValueError."""

from __future__ import annotations

import json
import math
import struct
from typing import Any

from torchd_worker.results import to_list

# The codes of `struct`, which NumPy shares. BF16 has none, and is handled as the top half of FP32.
CODES = {
    "BOOL": "?",
    **dict(zip(("INT8", "INT16", "INT32", "INT64"), "bhiq")),
    **dict(zip(("UINT8", "UINT16", "UINT32", "UINT64"), "BHIQ")),
    **dict(zip(("FP16", "BF16", "FP32", "FP64"), "effd")),
}
DATATYPES = (*CODES, "BYTES")
FLOATS = ("FP16", "BF16", "FP32", "FP64")

# JSON has no such numbers, so they travel as strings, as they do for native models.
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_LENGTH = struct.Struct("<I")

encode_json = json.JSONEncoder(separators=(",", ":"), default=to_list).encode


def count_in(datatype: str, raw: bytes | memoryview) -> int:
    size = 2 if datatype == "BF16" else struct.calcsize("<" + CODES[datatype])
    if len(raw) % size:
        raise ValueError(f"{len(raw)} bytes are no whole number of {datatype} elements")
    return len(raw) // size


def widened(datatype: str, raw: bytes | memoryview) -> bytes | memoryview:
    """The bytes that the datatype's code reads."""
    if datatype != "BF16":
        return raw
    halves, wide = bytes(raw), bytearray(2 * len(raw))
    wide[2::4], wide[3::4] = halves[0::2], halves[1::2]
    return memoryview(wide)


def unpack(datatype: str, raw: bytes | memoryview) -> list[Any]:
    if datatype != "BYTES":
        layout = f"<{count_in(datatype, raw)}{CODES[datatype]}"
        return list(struct.unpack(layout, widened(datatype, raw)))
    strings, at = [], 0
    while at + _LENGTH.size <= len(raw):
        start = at + _LENGTH.size
        at = start + _LENGTH.unpack_from(raw, at)[0]
        strings.append(bytearray(raw[start:at]))
    if at != len(raw):
        raise ValueError("its binary data is not strings, each after its 4-byte length")
    return strings


def pack(datatype: str, values: list[Any]) -> bytes:
    if datatype == "BYTES":
        strings = map(as_bytes, values)
        return b"".join([part for each in strings for part in (_LENGTH.pack(len(each)), each)])
    if datatype == "BOOL" and not all(value in (0, 1) for value in values):
        raise ValueError("BOOL holds only true and false")
    try:
        return _pack_numbers(datatype, values)
    except (struct.error, OverflowError):
        values = [_respell(datatype, value) for value in values]
    try:
        return _pack_numbers(datatype, values)
    except (struct.error, OverflowError) as error:
        raise ValueError(f"{datatype} cannot hold one of its values: {error}") from error


def as_bytes(value: object) -> bytes | bytearray:
    """An element of BYTES. What is neither text nor bytes becomes its JSON."""
    if isinstance(value, (bytes, bytearray)):
        return value
    return (value if isinstance(value, str) else encode_json(value)).encode()


def for_json(datatype: str, raw: bytes) -> list[Any]:
    values = unpack(datatype, raw)
    if datatype == "BYTES":
        try:
            return [value.decode() for value in values]
        except UnicodeDecodeError as error:
            raise ValueError("it is not UTF-8, so ask for it as binary data") from error
    if datatype in FLOATS and not math.isfinite(sum(values)):
        return [value if math.isfinite(value) else json.dumps(value) for value in values]
    return values


def _respell(datatype: str, value: object) -> object:
    if datatype in FLOATS:
        return _NOT_FINITE.get(value, value) if isinstance(value, str) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _pack_numbers(datatype: str, values: list[Any]) -> bytes:
    raw = struct.pack(f"<{len(values)}{CODES[datatype]}", *values)
    if datatype != "BF16":
        return raw
    halves = list(map(_round_to_half, memoryview(raw).cast("I")))
    return struct.pack(f"<{len(halves)}H", *halves)


def _round_to_half(bits: int) -> int:
    """To the nearest, and ties to even. Infinity and NaN need no rounding."""
    exponent = 0x7F800000
    if bits & exponent == exponent:
        return bits >> 16
    bits += 0x7FFF + (bits >> 16 & 1)
    if bits & exponent == exponent:
        raise OverflowError("float too large")
    return bits >> 16
