"""From the body of a request to /v2 to a handler's row, in the form that `oip_rows` names.

Whatever a handler could be sent under TorchServe reaches one that reads the protocol's JSON as it
did there. So does, for every handler, a body that is no request of the protocol.
"""

from __future__ import annotations

import importlib
import json
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Iterator

from torchd_worker import wire
from torchd_worker.oip.answer import Ask
from torchd_worker.oip.inputs import Input, parameters_of, take_inputs
from torchd_worker.oip.signature import Signature
from ts.utils._text import parse_json, wide_encoding
from ts.utils.util import InvalidRequest

if TYPE_CHECKING:
    from torchd_worker.spec import Spec

# Ignoring one of these would give an answer that the client did not ask for.
_REFUSED = ("shared_memory_region", "classification", "priority")
_JSON = b"application/json"


@contextmanager
def _blaming(each: Input) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Input '{each.name}': {error}") from error


class Reader:
    def __init__(self, spec: Spec, is_built_in: bool) -> None:
        """Raises ValueError for a wrong YAML, and ImportError."""
        self.signature = Signature(spec.model_config.get("oip"))
        self.names = {"model_name": spec.model_name, "model_version": spec.model_version}
        self.in_envelope = spec.service_envelope == "kservev2"
        form = "document" if self.in_envelope else spec.oip_rows
        if is_built_in and spec.service_envelope == "none" and form != "arrays":
            form = "fields"  # none of those reads the protocol
        self.gives_fields = form in ("fields", "arrays")
        self._gives_raw = form == "raw"
        self._numpy = importlib.import_module("numpy") if form == "arrays" else None
        self._decodes = spec.decode_input_request

    def read(self, row: wire.Row, request: wire.Request) -> tuple[wire.Row, wire.Request]:
        """`row` is not decoded yet. Raises InvalidRequest."""
        try:
            return self._read(row, request)
        except (ValueError, RecursionError) as error:
            raise InvalidRequest(str(error)) from error

    def _read(self, row: wire.Row, request: wire.Request) -> tuple[wire.Row, wire.Request]:
        head, id_bytes, types, began, _ = request
        body: Any = row.get("body")
        other_headers, length = _take_length(head, id_bytes)
        is_json = types.get("body") == _JSON
        document, binary = (
            self._split(body, length, is_json) if body is not None else (None, memoryview(b""))
        )
        if document is None:
            return self._as_sent(row, types), request

        self._check_parameters(document)
        ask = Ask(document, self)
        if self._gives_raw:
            return self._as_sent(row, types), (head, id_bytes, types, began, ask)
        inputs = take_inputs(document.get("inputs"), binary, self.signature.inputs)
        if self.gives_fields:
            row, types = self._as_fields(inputs)
        else:
            entries = []
            for each in inputs:
                with _blaming(each):
                    entries.append(each.as_entry())
            if length is None and not self.in_envelope:
                row = self._as_sent(row, types)
            else:
                row = {"body": self._as_body({**document, "inputs": entries})}
                types = {"body": _JSON}
        return row, (other_headers, id_bytes, types, began, ask)

    def _split(self, body: bytearray, length: str | None, is_json: bool) -> tuple[Any, memoryview]:
        """The request's JSON, and its binary data. The first is None if it needs nothing of us."""
        if length is None:
            document = None
            # The server skims a request for its time-out and sequence, and would miss them.
            wide = wide_encoding(body)
            if wide and self._may_matter(body) and b'"inputs"' in body.replace(b"\0", b""):
                raise ValueError(f"The request is {wide}; save it as UTF-8")
            if b'"inputs"' in body and self._may_matter(body):
                document = wire.decode_value(body, _JSON)
            is_request = isinstance(document, dict) and "inputs" in document
            is_broken = isinstance(document, bytearray) and (is_json or _starts_as_object(body))
            if not is_request and (self.signature.inputs or (is_broken and self.gives_fields)):
                raise ValueError(
                    'The body must be JSON such as {"inputs": [...]}; binary data after that needs '
                    f"the header {wire.LENGTH_HEADER}{_fault_in(body)}"
                )
            return document if is_request else None, memoryview(b"")
        if not (length.isascii() and length.isdigit() and 0 < int(length[:20]) <= len(body)):
            raise ValueError(
                f"{wire.LENGTH_HEADER} must be the length of the JSON that starts the body, "
                f"from 1 to {len(body)}, but is '{length[:100]}'"
            )
        try:
            document = parse_json(body[: int(length)])
        except ValueError as error:
            raise ValueError(f"The request is not JSON: {error}") from error
        if not isinstance(document, dict):
            raise ValueError('The request must be JSON such as {"inputs": [...]}')
        return document, memoryview(body)[int(length) :]

    def _may_matter(self, body: bytearray) -> bool:
        """Told without parsing it."""
        return bool(
            self.gives_fields
            or self.signature.inputs
            or self.signature.outputs
            or b'"binary_data' in body
            or (self.in_envelope and b'"outputs"' in body)
        )

    def _check_parameters(self, document: dict[str, Any]) -> None:
        if not (self.gives_fields or self.in_envelope):
            return  # the handler sees them, and may honour them
        entries = [document]
        for key in ("inputs", "outputs"):
            entries += document[key] if isinstance(document.get(key), list) else ()
        for entry in entries:
            for name in _REFUSED if isinstance(entry, dict) else ():
                if parameters_of(entry).get(name):
                    raise ValueError(f'The parameter "{name}" is not supported')

    def _as_sent(self, row: Any, types: wire.Types) -> wire.Row:
        if not self._decodes:
            return dict(row)
        return {name: wire.decode_value(value, types[name]) for name, value in row.items()}

    def _as_body(self, document: dict[str, Any]) -> object:
        if self._decodes or self.in_envelope:
            return document
        try:
            return bytearray(json.dumps(document), "ascii")
        except TypeError as error:
            raise ValueError(
                "BYTES must be UTF-8, since this model gets JSON: decode_input_request is off"
            ) from error

    def _as_fields(self, inputs: list[Input]) -> tuple[wire.Row, wire.Types]:
        row: wire.Row = {}
        types: wire.Types = {}
        for each in inputs:
            with _blaming(each):
                if each.name in row:
                    raise ValueError("it is given twice")
                row[each.name], types[each.name] = each.as_field(self._numpy)
        # Most handlers read only these two, and get what a plain request would have brought.
        if "data" not in row and "body" not in row:
            lone = inputs[0].name if len(inputs) == 1 else None
            row["body"] = dict(row) if lone is None else row[lone]
            types["body"] = _JSON if lone is None else types[lone]
        return row, types


def _starts_as_object(body: bytearray) -> bool:
    return body[:1024].lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"{"


def _fault_in(body: bytearray) -> str:
    try:
        parse_json(body)
    except (ValueError, RecursionError) as error:
        return f". This is no JSON: {error}"
    return ""


def _take_length(head: bytearray, id_bytes: int) -> tuple[bytearray, str | None]:
    """A request's id and headers without the length of its JSON, and that length."""
    wanted, length = wire.LENGTH_HEADER.lower().encode(), None
    others = head[:id_bytes]
    fields = iter(head[id_bytes:].split(b"\0"))
    for name, value in zip(fields, fields):
        if name.lower() == wanted:
            length = value.decode("latin-1").strip()
        else:
            others += name + b"\0" + value + b"\0"
    return others, length
