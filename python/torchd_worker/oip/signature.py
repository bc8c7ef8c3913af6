"""The inputs and outputs that a model declares, in the section `oip` of its YAML."""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple

from torchd_worker.oip.elements import DATATYPES

MAX_RANK = 16
MAX_TENSORS = 1024

_KEYS = {
    "inputs": ("name", "datatype", "shape", "optional", "content_type"),
    "outputs": ("name", "datatype", "shape"),
}


class Port(NamedTuple):
    name: str
    datatype: str
    shape: list[int]
    optional: bool = False
    content_type: str = ""

    def fits(self, shape: list[int]) -> bool:
        return len(shape) == len(self.shape) and all(
            wanted in (-1, size) for wanted, size in zip(self.shape, shape)
        )


class Signature:
    """Where a side has no ports, nothing is declared, and anything goes."""

    def __init__(self, section: object) -> None:
        """Raises ValueError."""
        section = {} if section is None else section
        if not isinstance(section, dict) or set(section) - set(_KEYS):
            raise ValueError("oip in the model's YAML must be a mapping of inputs and outputs")
        self.inputs = _read_ports(section, "inputs")
        self.outputs = _read_ports(section, "outputs")

    def metadata(self) -> dict[str, object]:
        return {
            side: [{key: getattr(port, key) for key in _KEYS["outputs"]} for port in ports.values()]
            for side, ports in (("inputs", self.inputs), ("outputs", self.outputs))
        }


def is_shape(shape: object) -> bool:
    return (
        isinstance(shape, list)
        and len(shape) <= MAX_RANK
        and all(type(size) is int and -1 <= size < 1 << 63 for size in shape)
    )


def listed(names: Iterable[object]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def _read_ports(section: dict[Any, Any], side: str) -> dict[str, Port]:
    entries = section.get(side) or []
    if not (isinstance(entries, list) and len(entries) <= MAX_TENSORS):
        raise ValueError(f"oip.{side} in the model's YAML must be a list of up to {MAX_TENSORS}")
    ports: dict[str, Port] = {}
    for place, entry in enumerate(entries):
        try:
            port = _read_port(entry, _KEYS[side])
            if ports.setdefault(port.name, port) is not port:
                raise ValueError(f"repeats the name '{port.name}'")
        except ValueError as error:
            raise ValueError(f"oip.{side}[{place}] in the model's YAML {error}") from None
    return ports


def _read_port(entry: object, keys: tuple[str, ...]) -> Port:
    if not isinstance(entry, dict):
        raise ValueError("must be a mapping such as {name: x, datatype: FP32, shape: [-1, 3]}")
    if unknown := [key for key in entry if key not in keys]:
        raise ValueError(f"has the key {listed(unknown)}; its keys are {', '.join(keys)}")
    name, datatype = entry.get("name"), str(entry.get("datatype")).strip().upper()
    if not (isinstance(name, str) and name and name.isprintable()):
        raise ValueError("needs a name, in quotes if YAML would read it as a number or a boolean")
    if datatype not in DATATYPES:
        raise ValueError(f"needs a datatype, one of {', '.join(DATATYPES)}")
    if not is_shape(entry.get("shape")):
        raise ValueError(f"needs a shape: a list of up to {MAX_RANK} sizes, with -1 for any")
    optional, content_type = entry.get("optional", False), entry.get("content_type", "")
    if not isinstance(optional, bool):
        raise ValueError("must have true or false for optional")
    if not isinstance(content_type, str) or (content_type and datatype != "BYTES"):
        raise ValueError("may have a content_type, such as text/plain, only if it is BYTES")
    return Port(name, datatype, entry["shape"], optional, content_type)
