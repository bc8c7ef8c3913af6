"""A client of gRPC that costs a few microseconds a call.

It has the server keep no table of headers, so a block of them can be skipped, or decoded once for
all. It counts no window for sending: its calls together are far smaller than the server's.
"""

import asyncio
import functools
import struct
import urllib.parse

import hpack
from harness.rpc import Code, framed

from soak.ledger import Cause, cause_of
from soak.mix import Leave

DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM, ACK, END_HEADERS = 1, 1, 4
FRAME_BYTES, WINDOW_BYTES, CANCEL = 16384, 1 << 30, struct.pack(">I", 8)
_HEAD = struct.Struct(">IBI")  # the first holds the length and the type
_CODES = {str(code.value[0]): code.name for code in Code}


def frame(kind, flags, stream, payload=b""):
    return _HEAD.pack(len(payload) << 8 | kind, flags, stream) + payload


_PREFACE = (
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
    # The table's size, a stream's window, and a frame's size.
    + frame(SETTINGS, 0, 0, struct.pack(">HIHIHI", 1, 0, 4, WINDOW_BYTES, 5, 1 << 20))
    + frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", WINDOW_BYTES))
)


@functools.cache
def _request_head(method):
    head = {":method": "POST", ":scheme": "http", ":authority": "localhost", ":path": method}
    head.update({"content-type": "application/grpc", "te": "trailers"})
    lines = [hpack.NeverIndexedHeaderTuple(*line) for line in head.items()]
    return hpack.Encoder().encode(lines, huffman=False)


@functools.lru_cache(maxsize=64)
def _status(block):
    trailers = dict(hpack.Decoder().decode(block))
    message = urllib.parse.unquote(trailers.get("grpc-message", ""))
    return _CODES.get(trailers.get("grpc-status")), message


def unwrap_messages(call, messages):
    return b"".join([call.kind.form.unwrap(call, message) for message in messages])


def _reader(call, data):
    """Of the messages that are whole. Only a call that was cut may end in a part of one."""

    def messages():
        at = 0
        while (end := at + 5 + int.from_bytes(data[at + 1 : at + 5], "big")) <= len(data):
            yield bytes(data[at + 5 : end])
            at = end

    return lambda: unwrap_messages(call, messages())


class Connection(asyncio.Protocol):
    """Keeps `width` of the calls that `take` gives going, until it gives None or the server says
    to connect again. Calls that it then says it never took go to `give_back`."""

    def __init__(self, ledger, take, give_back, width):
        self.ledger, self.take, self.give_back, self.width = ledger, take, give_back, width
        self.closed = asyncio.get_running_loop().create_future()
        self.unread, self.out = bytearray(), []
        self.calls, self.ended = {}, {}
        self.next_stream, self.received_bytes = 1, 0
        self.has_settings = self.is_ending = False

    def connection_made(self, transport):
        self.transport = transport
        transport.write(_PREFACE)

    def send(self, call):
        stream, form, leave = self.next_stream, call.kind.form, call.kind.leave
        self.next_stream += 2
        self.calls[stream] = call, bytearray()
        data = framed(form.wrap(call))
        end = END_STREAM
        if leave is Leave.MID_UPLOAD:
            data, end = data[: 1 + call.id * 7919 % (len(data) - 1)], 0
        self.out.append(frame(HEADERS, END_HEADERS, stream, _request_head(form.method)))
        for at in range(0, len(data), FRAME_BYTES):
            flags = end if at + FRAME_BYTES >= len(data) else 0
            self.out.append(frame(DATA, flags, stream, data[at : at + FRAME_BYTES]))
        if leave is Leave.MID_UPLOAD or leave is Leave.WAITING:
            self.leave(stream)

    def leave(self, stream):
        call, data = self.calls.pop(stream)
        self.out.append(frame(RESET, 0, stream, CANCEL))
        self.ledger.left(call, _reader(call, data))

    def data_received(self, data):
        unread, at = self.unread, 0
        unread += data
        while len(unread) >= at + 9:
            word, flags, stream = _HEAD.unpack_from(unread, at)
            end = at + 9 + (word >> 8)
            if end > len(unread):
                break
            if stream:
                self.on_call_frame(word & 255, flags, stream, unread[at + 9 : end])
            else:
                self.on_own_frame(word & 255, flags, bytes(unread[at + 9 : end]))
            at = end
        del unread[:at]
        self.received_bytes += len(data)
        if self.received_bytes > WINDOW_BYTES // 2:
            self.is_ending = True
        while self.has_settings and not self.is_ending and len(self.calls) < self.width:
            if call := self.take():
                self.send(call)
            else:
                self.is_ending = True
        if self.out:
            self.transport.write(b"".join(self.out))
            self.out.clear()
        if self.is_ending and not self.calls:
            self.transport.close()

    def on_call_frame(self, kind, flags, stream, payload):
        if stream not in self.calls:
            if stream in self.ended and kind in (DATA, HEADERS):
                self.ledger.problem("doubled", self.ended[stream], "more came after its status")
            return
        call, data = self.calls[stream]
        if kind == DATA:
            data += payload
            if call.kind.leave:
                self.leave(stream)
        elif kind == RESET:
            del self.calls[stream]
            self.ledger.failed(call, Cause.OTHER, f"its stream was reset: {payload.hex()}")
        elif kind == HEADERS and flags & END_STREAM:
            del self.calls[stream]
            self.ended[stream] = call
            code, text = _status(bytes(payload))
            if code == "OK":
                self.ledger.answered(call, _reader(call, data))
            else:
                cause = cause_of(code, text)
                self.ledger.failed(call, cause, f"{code} {text}", _reader(call, data))

    def on_own_frame(self, kind, flags, payload):
        if kind == SETTINGS and not flags & ACK:
            self.has_settings = True
            self.out.append(frame(SETTINGS, ACK, 0))
        elif kind == PING and not flags & ACK:
            self.out.append(frame(PING, ACK, 0, payload))
        elif kind == GOAWAY:
            self.is_ending = True
            last_taken = int.from_bytes(payload[:4], "big")
            for stream in [stream for stream in self.calls if stream > last_taken]:
                self.give_back(self.calls.pop(stream)[0])

    def connection_lost(self, error):
        for call, _ in self.calls.values():
            self.ledger.failed(call, Cause.OTHER, f"the connection ended: {error}")
        if not self.closed.done():
            self.closed.set_result(None)
