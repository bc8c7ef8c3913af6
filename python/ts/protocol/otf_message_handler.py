"""TorchServe's worker protocol, OTF, for tests that build or read its messages.

torchd's own workers speak another. An int is 4 bytes, big-endian; a field is its length, then its
bytes; a list ends in -1.
"""

from __future__ import annotations

import json
import struct
import sys

from ts.handler_utils.utils import send_intermediate_predict_response

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator, Mapping, Sequence

__all__ = [
    "create_load_model_response",
    "create_predict_response",
    "encode_response_headers",
    "retrieve_msg",
    "send_intermediate_predict_response",
]

END_OF_LIST = -1
LOAD_MSG = b"L"
PREDICT_MSG = b"I"


def _int(number: int) -> bytes:
    return struct.pack("!i", number)


def _field(value: str | bytes | bytearray) -> bytes:
    data = value.encode() if isinstance(value, str) else value
    return _int(len(data)) + data


def _body(output: object) -> str | bytes | bytearray:
    if isinstance(output, (bytes, bytearray)):
        return output
    from torchd_worker.results import Encoder

    return Encoder(compact_json=False, max_response_size=0)._encode(output)[1]


def encode_response_headers(resp_hdr_map: Mapping[str, str]) -> bytearray:
    pairs = (_field(name) + _field(value) for name, value in resp_hdr_map.items())
    return bytearray(_int(len(resp_hdr_map)) + b"".join(pairs))


def create_load_model_response(code: int, message: str) -> bytearray:
    return bytearray(_int(code) + _field(message) + _int(END_OF_LIST))


def create_predict_response(
    ret: Sequence[object] | None,
    req_id_map: Mapping[int, str],
    message: str,
    code: int,
    context: Any = None,
    ts_stream_next: bool = False,
) -> bytearray:
    """`ret` is None for a batch that failed."""
    reply = bytearray(_int(code) + _field(message))
    for index, request_id in req_id_map.items():
        content_type, status, phrase, headers = None, code, None, {}
        if context is not None:
            if ts_stream_next or "ts_stream_next" in context.get_response_headers(index):
                context.set_response_header(index, "ts_stream_next", str(ts_stream_next).lower())
            content_type = context.get_response_content_type(index)
            status, phrase = context.get_response_status(index)
            headers = context.get_response_headers(index)
        try:
            body = "error" if ret is None else _body(ret[index])
        except TypeError:
            failure = "Unsupported model output data type."
            return create_predict_response(None, req_id_map, failure, 503)
        reply += _field(request_id) + _field(content_type or "") + _int(status)
        reply += _field(phrase or "") + encode_response_headers(headers) + _field(body)
    return reply + _int(END_OF_LIST)


class _Reader:
    def __init__(self, conn: Any) -> None:
        self._conn = conn

    def take(self, count: int) -> bytearray:
        data = bytearray()
        while len(data) < count:
            piece = self._conn.recv(min(count - len(data), 1 << 20))
            if not piece:
                sys.exit(0)  # as TorchServe's worker does when its server has gone
            data += piece
        return data

    def number(self) -> int:
        return int.from_bytes(self.take(4), "big", signed=True)

    def field(self) -> bytearray:
        return self.take(self.number())

    def entries(self) -> Iterator[bytearray]:
        """The first field of each entry in a list. The caller reads the rest."""
        while (length := self.number()) != END_OF_LIST:
            yield self.take(length)


def retrieve_msg(conn: Any) -> tuple[bytearray, Any]:
    """Reads one message from a socket: its tag, and a dict to load or a list of requests."""
    reader = _Reader(conn)
    tag = reader.take(1)
    if tag == LOAD_MSG:
        return tag, _read_load(reader)
    if tag == PREDICT_MSG:
        return tag, [_read_request(reader, request_id) for request_id in reader.entries()]
    raise ValueError(f"Invalid command: {tag!r}")


def _read_load(reader: _Reader) -> dict[str, object]:
    load: dict[str, object] = {
        "modelName": reader.field(),
        "modelPath": reader.field(),
        "batchSize": reader.number(),
        "handler": reader.field(),
    }
    if (gpu := reader.number()) >= 0:
        load["gpu"] = gpu
    return {**load, "envelope": reader.field(), "limitMaxImagePixels": reader.take(1) != b"\0"}


def _read_request(reader: _Reader, request_id: bytearray) -> dict[str, object]:
    headers = [{"name": name, "value": reader.field()} for name in reader.entries()]
    parameters = []
    for name in reader.entries():
        content_type = reader.field().decode()
        value = _decode(content_type, reader.field())
        parameters.append({"name": name.decode(), "contentType": content_type, "value": value})
    return {"requestId": request_id, "headers": headers, "parameters": parameters}


def _decode(content_type: str, value: bytearray) -> object:
    try:
        if content_type == "application/json":
            return json.loads(value)
        return value.decode() if content_type.startswith("text") else value
    except ValueError:
        return value
