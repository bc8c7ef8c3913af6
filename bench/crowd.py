"""Many connections to loopback that are idle, or that send a request a byte at a time."""

import contextlib
import itertools
import resource
import socket
import struct
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from bench import BenchError, grpc_echo, http2

_PERIOD_S = 2  # between two bytes of one connection
_STEP = 50


@dataclass(frozen=True)
class Manner:
    """What each connection sends at first, and then again and again."""

    listener: str
    opening: bytes
    drip: bytes = b""


_POST = b"POST /predictions/echo HTTP/1.1\r\nHost: localhost\r\n"
_UPLOAD = grpc_echo.framed(bytes(100_000))[:5]
MANNERS = {
    "idle": Manner("http", b""),
    "head": Manner("http", _POST + b"X-Slow: ", b"a"),
    "body": Manner("http", _POST + b"Content-Length: 100000\r\n\r\n", b"a"),
    "idle TLS": Manner("https", b""),
    # The heads of a record of 4,100 bytes, and of the ClientHello in it.
    "handshake": Manner("https", bytes.fromhex("1603011004 01001000 0303"), b"a"),
    "idle gRPC": Manner("grpc", http2.PREFACE),
    "message": Manner(
        "grpc",
        http2.PREFACE + http2.begin_call(1, http2.call_head(grpc_echo.METHOD), _UPLOAD, False),
        http2.frame(http2.DATA, 0, 1, b"a"),
    ),
}


def _allow_descriptors(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < count:
        raise BenchError(f"this needs {count} open files, but 'ulimit -Hn' is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))


def _trickle(sockets: list[socket.socket], drip: bytes, over: threading.Event) -> None:
    for first in itertools.cycle(range(0, len(sockets), _STEP)):
        for each in sockets[first : first + _STEP]:
            with contextlib.suppress(OSError):  # the server may close it to make room
                each.send(drip)
        if over.wait(_PERIOD_S * min(_STEP / len(sockets), 0.1)):
            return


@contextlib.contextmanager
def crowd(port: int, manner: Manner, count: int) -> Iterator[list[socket.socket]]:
    _allow_descriptors(count + 500)
    with contextlib.ExitStack() as stack:
        sockets = []
        for _ in range(count):
            each = stack.enter_context(socket.socket())
            # Ends with a reset, or so many would use up the machine's ports for a minute.
            each.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            each.settimeout(30)
            each.connect(("127.0.0.1", port))
            each.sendall(manner.opening)
            each.setblocking(False)
            sockets.append(each)
        if manner.drip:
            over = threading.Event()
            thread = threading.Thread(target=_trickle, args=(sockets, manner.drip, over))
            thread.start()
            stack.callback(thread.join)
            stack.callback(over.set)
        yield sockets
