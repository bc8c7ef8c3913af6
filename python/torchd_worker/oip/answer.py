"""What one request asks of its answer, and the answer that then goes out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torchd_worker import wire
from torchd_worker.oip import elements, outputs
from torchd_worker.oip.inputs import named, parameters_of
from torchd_worker.oip.signature import listed
from ts.utils.util import InvalidRequest

if TYPE_CHECKING:
    from torchd_worker.oip.reader import Reader

_JSON_HEADERS = b"content-type\0application/json\0"
_BINARY_HEADERS = b"content-type\0application/octet-stream\0%b\0%%d\0" % wire.LENGTH_HEADER.encode()


def _flag(entry: dict[str, Any], name: str, default: bool) -> bool:
    value = parameters_of(entry).get(name)
    if not (value is None or isinstance(value, bool)):
        raise ValueError(f'The parameter "{name}" must be true or false')
    return default if value is None else value


def _no_such_output(name: str, names: Any) -> str:
    return f"There is no output '{name}'; the outputs are {listed(names)}"


class Ask:
    def __init__(self, document: dict[str, Any], model: Reader) -> None:
        """Raises ValueError."""
        self._model = model
        self._id = document.get("id")
        if not (self._id is None or isinstance(self._id, str)):
            raise ValueError('"id" must be a string')
        self._all_binary = _flag(document, "binary_data_output", False)
        self._binary_by_name: dict[str, bool] = {}
        ports = model.signature.outputs
        for entry in named(document.get("outputs") or [], "outputs"):
            name = entry["name"]
            if name in self._binary_by_name:
                raise ValueError(f"Output '{name}' is asked for twice")
            if ports and name not in ports:
                raise ValueError(_no_such_output(name, ports))
            self._binary_by_name[name] = _flag(entry, "binary_data", self._all_binary)
        self._any_binary = self._all_binary or any(self._binary_by_name.values())
        # Otherwise the handler's own JSON is the answer, as in TorchServe.
        self.rewrites = self._any_binary or model.gives_fields or bool(ports)

    def narrow(self, result: Any) -> Any:
        """An answer that is not rewritten. TorchServe ignores `outputs`, so a wrong name is too."""
        document = outputs.document_in(result, False) if self._model.in_envelope else None
        if document is None:
            return result
        try:
            return {**document, "outputs": self._choose(document["outputs"])}
        except InvalidRequest:
            return result

    def write(self, result: Any) -> tuple[bytes, bytes]:
        """The headers and the body. Raises InvalidRequest, or ValueError if the result is wrong."""
        model, ports = self._model, self._model.signature.outputs
        document = outputs.document_in(result, not model.gives_fields)
        if document is None:
            document = {"outputs": outputs.entries_of(result, ports, self._binary_by_name)}
        entries = document.pop("outputs")
        if model.in_envelope:  # its names are only those of the inputs
            entries[: len(ports)] = [{**entry, "name": name} for name, entry in zip(ports, entries)]
        head = {**model.names, **({} if self._id is None else {"id": self._id}), **document}
        parts: list[bytes] = []
        head["outputs"] = [self._write_output(entry, parts) for entry in self._choose(entries)]
        text = elements.encode_json(head).encode()
        if self._any_binary:
            return _BINARY_HEADERS % len(text), b"".join([text, *parts])
        return _JSON_HEADERS, text + b"\n"  # which parts the answers of a stream

    def _choose(self, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        by_name = {entry["name"]: entry for entry in entries}
        for name in self._binary_by_name:
            if name not in by_name:
                raise InvalidRequest(_no_such_output(name, by_name))
        return [by_name[name] for name in self._binary_by_name] or entries

    def _write_output(self, entry: dict[str, Any], parts: list[bytes]) -> dict[str, Any]:
        name = entry["name"]
        try:
            datatype, shape, raw = outputs.to_binary(entry, self._model.signature.outputs.get(name))
            written: dict[str, Any] = {"name": name, "datatype": datatype, "shape": shape}
            parameters = dict(parameters_of(entry))
            parameters.pop("binary_data_size", None)
            if self._binary_by_name.get(name, self._all_binary):
                parameters["binary_data_size"] = len(raw)
                parts.append(raw)
            else:
                written["data"] = elements.for_json(datatype, raw)
        except ValueError as error:
            raise ValueError(f"output '{name}': {error}") from error
        return {**written, "parameters": parameters} if parameters else written
