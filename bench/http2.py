"""HTTP/2's frames as bytes. A whole client in Python would cost more than the server under test."""

import struct

import hpack

DATA, HEADERS, RST_STREAM, SETTINGS, WINDOW_UPDATE = 0, 1, 3, 4, 8
END_STREAM = ACK = 1
_END_HEADERS = 4
HEAD = struct.Struct(">BHBBI")


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return HEAD.pack(len(payload) >> 16, len(payload) & 0xFFFF, kind, flags, stream) + payload


# With a window that needs no more updates.
PREFACE = (
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
    + frame(SETTINGS, 0, 0)
    + frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", 1 << 30))
)


def call_head(method: str, timeout_ms: int | None = None) -> bytes:
    """A gRPC call's header block. It leaves the peer's table alone, so it can be sent again."""
    headers = {":method": "POST", ":scheme": "http", ":authority": "localhost", ":path": method}
    headers |= {"content-type": "application/grpc", "te": "trailers"}
    if timeout_ms:
        headers["grpc-timeout"] = f"{timeout_ms}m"
    return hpack.Encoder().encode([(name, value, True) for name, value in headers.items()])


def begin_call(stream: int, head: bytes, data: bytes, end: bool) -> bytes:
    return frame(HEADERS, _END_HEADERS, stream, head) + frame(DATA, END_STREAM * end, stream, data)
