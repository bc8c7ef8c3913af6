"""A request's inputs: checked, and turned into what a handler reads. Raises ValueError."""

from __future__ import annotations

import math
from typing import Any, Iterator

from torchd_worker import wire
from torchd_worker.oip import elements
from torchd_worker.oip.signature import MAX_RANK, MAX_TENSORS, Port, is_shape, listed
from ts.torch_handler.request_envelope._tensors import fill_shape, flatten, nest

# For the product of an empty tensor's other sizes, which cost a client no bytes.
_MAX_EMPTY_PLACES = 1 << 20


def parameters_of(entry: dict[str, Any]) -> dict[str, Any]:
    parameters = entry.get("parameters") or {}
    if not isinstance(parameters, dict):
        raise ValueError('"parameters" must be an object')
    return parameters


def named(entries: object, key: str) -> Iterator[dict[str, Any]]:
    """The entries of the request's `inputs` or `outputs`."""
    if not (isinstance(entries, list) and len(entries) <= MAX_TENSORS):
        raise ValueError(f'"{key}" must be a list, of up to {MAX_TENSORS} objects')
    for entry in entries:
        if not (isinstance(entry, dict) and isinstance(entry.get("name"), str)):
            raise ValueError(f'Each of "{key}" must be an object with a "name"')
        yield entry


class Input:
    """`raw` is its part of the binary data, or None if it has "data"."""

    def __init__(self, entry: dict[str, Any], raw: memoryview | None, port: Port | None) -> None:
        self.entry = entry
        self.name: str = entry["name"]
        self.datatype: Any = entry.get("datatype")
        self.shape: Any = entry.get("shape")
        self.raw = raw
        self.port = port

    def check(self) -> None:
        if self.datatype not in elements.DATATYPES:
            raise ValueError(f'"datatype" must be one of {", ".join(elements.DATATYPES)}')
        if not is_shape(self.shape):
            raise ValueError(f'"shape" must be a list of up to {MAX_RANK} sizes')
        if 0 in self.shape and math.prod(filter(None, self.shape)) > _MAX_EMPTY_PLACES:
            raise ValueError(f"its shape is over the limit of {_MAX_EMPTY_PLACES} for an empty one")
        port = self.port
        if port and not (port.datatype == self.datatype and port.fits(self.shape)):
            raise ValueError(
                f"it must be {port.datatype} {port.shape}, but is {self.datatype} {self.shape}"
            )

    def as_entry(self) -> dict[str, Any]:
        """As a client would have sent it in JSON. BYTES that are no text stay bytes."""
        if self.raw is not None or self.port:
            self.check()
        if self.raw is None:
            return self.entry
        values = elements.unpack(self.datatype, self.raw)
        fill_shape(self.shape, len(values))
        if self.datatype == "BYTES":
            values = [wire.decode_value(value, b"text") for value in values]
        entry = {**self.entry, "data": values}
        del entry["parameters"]["binary_data_size"]
        if not entry["parameters"]:
            del entry["parameters"]
        return entry

    def as_field(self, numpy: Any) -> tuple[Any, bytes]:
        """Its value and its content type, which are the same however it was sent."""
        self.check()
        raw = self._pack_data() if self.raw is None else self.raw
        if numpy and self.datatype != "BYTES":
            shape = fill_shape(self.shape, elements.count_in(self.datatype, raw))
            code = elements.CODES[self.datatype]
            # A copy is aligned and writable, as torch.from_numpy needs it.
            array = numpy.frombuffer(elements.widened(self.datatype, raw), "<" + code).copy()
            return array.reshape(shape), b"application/json"
        values = elements.unpack(self.datatype, raw)
        if self.datatype != "BYTES":
            return nest(values, self.shape), b"application/json"
        content_type = self._content_type()
        strings = nest([wire.decode_value(value, content_type) for value in values], self.shape)
        if len(values) == 1:
            for _ in self.shape:
                strings = strings[0]
        return strings, content_type

    def _pack_data(self) -> bytes:
        data = self.entry.get("data")
        if data is None:
            raise ValueError('it has neither "data" nor "binary_data_size"')
        return elements.pack(self.datatype, flatten([data])[0])

    def _content_type(self) -> bytes:
        given = parameters_of(self.entry).get("content_type")
        if not (isinstance(given, str) and "/" in given):
            given = (self.port and self.port.content_type) or "application/octet-stream"
        return given.partition(";")[0].strip().lower().encode()


def take_inputs(entries: object, binary: memoryview, ports: dict[str, Port]) -> list[Input]:
    inputs = []
    for entry in named(entries, "inputs"):
        name, size = entry["name"], parameters_of(entry).get("binary_data_size")
        if ports and name not in ports:
            raise ValueError(f"There is no input '{name}'; the inputs are {listed(ports)}")
        raw = None
        if size is not None:
            if entry.get("data") is not None:
                raise ValueError(f'Input \'{name}\' has both "data" and "binary_data_size"')
            if not (type(size) is int and 0 <= size <= len(binary)):
                raise ValueError(
                    f"The \"binary_data_size\" of input '{name}' is {str(size)[:100]}, and "
                    f"{len(binary)} bytes are left after the JSON, whose length the header "
                    f"{wire.LENGTH_HEADER} gives"
                )
            raw, binary = binary[:size], binary[size:]
        inputs.append(Input(entry, raw, ports.get(name)))
    if binary:
        raise ValueError(f"{len(binary)} bytes of binary data belong to no input")
    given = {each.name for each in inputs}
    if missing := [name for name, port in ports.items() if not (port.optional or name in given)]:
        raise ValueError(f"The request lacks the input {listed(missing)}")
    return inputs
