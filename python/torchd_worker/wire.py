"""The codec of the frames between server and worker; docs/wire.md has the layouts.

It does no I/O. It trusts the lengths that it reads, since the server wrote them.
"""

from __future__ import annotations

import json
from functools import lru_cache
from struct import Struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Optional, Tuple, Union

    from torchd_worker.oip.answer import Ask
    from torchd_worker.shelf import Shelf

    Bytes = Union[bytes, bytearray]
    Row = Dict[str, object]
    Types = Dict[str, Bytes]
    # What a row leaves out, kept undecoded: the id followed by the headers, the id's length, the
    # inputs' content types by name, where the record began, and what a request of the Open
    # Inference Protocol asks of its answer. Tuples are the cheapest to make.
    Request = Tuple[bytearray, int, Types, int, Optional[Ask]]
    # Index, outcome, status, headers, body.
    Result = Tuple[int, int, int, bytes, Bytes]
    Parts = List[Bytes]
    Labels = Tuple[Tuple[str, str], ...]

SOCKET_FD = 3
GATE_FD = 4
RANKS_VARIABLE = "TORCHD_RANKS"  # set for a rank under torchrun, which has neither
LENGTH_HEADER = "Inference-Header-Content-Length"

LOAD, BATCH, READY, LOAD_FAILED, RESULTS, PARTIAL, SKIPPED, METRIC, CANCEL, TURN = range(1, 11)
OK, CHUNK, BAD_INPUT, FAILED, REFUSED, OUT_OF_MEMORY, TOO_LARGE = range(7)
METRIC_TYPES = {"counter": 0, "gauge": 1, "histogram": 2}

MAX_HEADERS_BYTES = 8 * 1024
MAX_MESSAGE_BYTES = 64 * 1024
MAX_PAYLOAD_BYTES = 1 << 31
MAX_BODY_BYTES = MAX_PAYLOAD_BYTES - 2 * MAX_MESSAGE_BYTES
MIN_SHELVED_BYTES = 32 * 1024
SHELVED = 1 << 31  # in an input's length, or a result's outcome

FRAME_HEAD = Struct("<IIQ")
BATCH_HEAD_BYTES = 4
_RESULTS_HEAD = Struct("<IIQII")  # the frame's head too
_RESULT_HEAD = Struct("<5I")
_LONE_RESULT_HEAD = Struct("<IIQII5I")  # both of the above
_METRIC_VALUE = Struct("<d")
_METRIC_HEAD = Struct("<4I")
_unpack_request_head = Struct("<4I").unpack_from
_unpack_input_head = Struct("<3I").unpack_from
_decode_json = json.JSONDecoder().decode

_BODY = b"body"
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_JSON = b"application/json"
_TEXT = b"text"


def read_requests(
    buffer: bytearray, at: int, end: int, decode: bool, shelf: Shelf | None
) -> tuple[list[Row], list[Request], list[int]]:
    """The records that begin from `at` to before `end`. Nothing returned refers to `buffer`
    or the shelf.

    The last list has the places of the Open Inference Protocol's requests, which are not decoded.

    Every request passes here, and `while` is measurably cheaper than `for` over a short range.
    """
    rows: list[Row] = []
    requests: list[Request] = []
    inferences: list[int] = []
    while at < end:
        began = at
        kind, id_bytes, headers_bytes, inputs_left = _unpack_request_head(buffer, at)
        at += 16 + id_bytes + headers_bytes
        row: Row = {}
        types: Types = {}
        if kind:
            inferences.append(len(rows))
        rows.append(row)
        requests.append((buffer[began + 16 : at], id_bytes, types, began, None))
        while inputs_left:
            inputs_left -= 1
            name_bytes, type_bytes, value_bytes = _unpack_input_head(buffer, at)
            type_at = at + 12 + name_bytes
            value_at = type_at + type_bytes
            raw_name = buffer[at + 12 : type_at]
            name = "body" if raw_name == _BODY else raw_name.decode("utf-8", "replace")
            types[name] = content_type = buffer[type_at:value_at]
            at = value_at + value_bytes
            is_text = decode and (content_type == _JSON or content_type[:4] == _TEXT) and not kind
            if shelf and value_bytes >= SHELVED:
                at = value_at + 4
                offset = read_index(buffer[value_at:at])
                value = shelf.bytes[offset : offset + value_bytes - SHELVED]
                is_json = content_type == _JSON
                row[name] = _decode_value(value, is_json) if is_text else bytearray(value)
            elif is_text:
                row[name] = _decode_value(memoryview(buffer)[value_at:at], content_type == _JSON)
            else:
                row[name] = buffer[value_at:at]
    return rows, requests, inferences


def decode_value(value: bytearray, content_type: Bytes) -> object:
    """A value as a row has it."""
    if content_type == _JSON or content_type[:4] == _TEXT:
        return _decode_value(value, content_type == _JSON)
    return value


def _decode_value(value: memoryview | bytearray, is_json: bool) -> object:
    try:
        try:
            text = str(value, "utf-8")
        except UnicodeDecodeError:
            if not is_json or bytes(value[:2]) not in _UTF_16_MARKS:
                raise
            text = str(value, "utf-16")
        if not is_json:
            return text
        return _decode_json(text[1:] if text[:1] == "\ufeff" else text)
    except (ValueError, RecursionError):
        return bytearray(value)


def read_index(payload: bytearray) -> int:
    """The number that starts a payload: a CANCEL's index, or a BATCH's count."""
    return int.from_bytes(payload[:4], "little")


def request_id(request: Request) -> str:
    return request[0][: request[1]].decode("latin-1")


def request_headers(request: Request) -> dict[str, object]:
    """Latin-1, as in TorchServe and WSGI: it cannot fail, and it loses nothing."""
    fields = iter(request[0][request[1] :].decode("latin-1").split("\0"))
    headers: dict[str, object] = dict(zip(fields, fields))
    for name, content_type in request[2].items():
        headers[name] = {"content-type": content_type.decode("latin-1")}
    return headers


def pack_frame(frame_type: int, batch_id: int, payload: Bytes = b"") -> bytes:
    return FRAME_HEAD.pack(len(payload), frame_type, batch_id) + payload


def pack_document(frame_type: int, document: dict[str, object]) -> bytes:
    text = json.dumps(document, ensure_ascii=False)
    # An exception's text may hold lone surrogates, which are not valid in JSON even if escaped.
    return pack_frame(frame_type, 0, text.encode("utf-8", "replace"))


def pack_results(
    frame_type: int, batch_id: int, busy_us: int, results: list[Result]
) -> tuple[Parts, int]:
    """A frame in parts, so that no body is copied, and the size of its payload."""
    busy_us = busy_us if busy_us < 0xFFFFFFFF else 0xFFFFFFFF
    if len(results) == 1:
        index, outcome, status, headers, body = results[0]
        size = 28 + len(headers) + len(body)
        head = _LONE_RESULT_HEAD.pack(
            size, frame_type, batch_id, 1, busy_us, index, outcome, status, len(headers), len(body)
        )
        return [head, headers, body], size

    parts: Parts = [b""]
    size = 8
    for index, outcome, status, headers, body in results:
        parts += _RESULT_HEAD.pack(index, outcome, status, len(headers), len(body)), headers, body
        size += 20 + len(headers) + len(body)
    if size > MAX_PAYLOAD_BYTES:
        half = len(results) // 2
        first, first_size = pack_results(PARTIAL, batch_id, busy_us, results[:half])
        rest, rest_size = pack_results(frame_type, batch_id, busy_us, results[half:])
        return first + rest, first_size + rest_size
    parts[0] = _RESULTS_HEAD.pack(size, frame_type, batch_id, len(results), busy_us)
    return parts, size


def pack_message(text: str) -> bytes:
    """The body of a failed result: valid UTF-8, cut to the limit."""
    data = text.encode("utf-8", "backslashreplace")
    return data[:MAX_MESSAGE_BYTES].decode("utf-8", "ignore").encode()


def pack_metric(
    metric_type: str, name: str, unit: str, value: float, labels: Labels, request_ids: str
) -> bytes:
    """Raises ValueError for what the frame cannot hold."""
    head, tail = _around_metric_value(metric_type, name, unit, labels)
    if request_ids:
        tail += request_ids.encode()[:MAX_MESSAGE_BYTES]
        head = FRAME_HEAD.pack(_METRIC_VALUE.size + len(tail), METRIC, 0)
    return head + _METRIC_VALUE.pack(value) + tail


@lru_cache(maxsize=256)  # a handler emits the same few series in every batch
def _around_metric_value(
    metric_type: str, name: str, unit: str, labels: Labels
) -> tuple[bytes, bytes]:
    block = "".join([f"{label}\0{text}\0" for label, text in labels])
    if block.count("\0") != 2 * len(labels) or "\0" in name or "\0" in unit:
        raise ValueError("it holds a NUL character")
    fields = name.encode(), unit.encode(), block.encode()
    tail = _METRIC_HEAD.pack(METRIC_TYPES[metric_type], *map(len, fields)) + b"".join(fields)
    if len(tail) > MAX_HEADERS_BYTES:
        raise ValueError(f"its name and dimensions take over {MAX_HEADERS_BYTES} bytes")
    return FRAME_HEAD.pack(_METRIC_VALUE.size + len(tail), METRIC, 0), tail
