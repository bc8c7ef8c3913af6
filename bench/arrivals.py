"""Requests at a fixed rate, whatever the server does.

wrk and grpc-load wait for an answer before they ask again, so they can never overload a server.
"""

import collections
import contextlib
import enum
import itertools
import select
import socket
import struct
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import hpack

from bench import BenchError, grpc_echo, http2
from bench.load import Exchange

_MOST_CONNECTIONS = 4000
# One takes 1,024 calls, which a queue can hold.
_GRPC_CONNECTIONS = 4
_LAST_ANSWER_S = 10


class Outcome(enum.Enum):
    ANSWERED = enum.auto()
    REFUSED = enum.auto()
    LATE = enum.auto()


@dataclass
class Call:
    # A body of its own, for a model that echoes.
    body: bytes
    due_s: float
    sent_s: float
    ended_s: float = 0
    # None while it waits.
    outcome: Outcome | None = None


class _Client:
    def __init__(self, port: int, model: str) -> None:
        self._port, self._model = port, model
        self._poll = select.epoll()
        self._sockets: dict[int, socket.socket] = {}
        self._unread: dict[int, bytes] = {}

    def _connect(self) -> int:
        if len(self._sockets) == _MOST_CONNECTIONS:
            raise BenchError(f"{_MOST_CONNECTIONS} requests are neither answered nor refused")
        connection = socket.create_connection(("127.0.0.1", self._port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        fd = connection.fileno()
        self._sockets[fd], self._unread[fd] = connection, b""
        self._poll.register(fd, select.EPOLLIN)
        return fd

    def receive(self, timeout_s: float) -> None:
        # epoll itself would wait for whole milliseconds.
        if timeout_s and not select.select([self._poll], [], [], timeout_s)[0]:
            return
        for fd, _ in self._poll.poll(0):
            data = self._sockets[fd].recv(1 << 16)
            if not data:
                raise BenchError("the server closed a connection")
            self._unread[fd] = self._take(fd, self._unread[fd] + data)

    def close(self) -> None:
        for connection in self._sockets.values():
            connection.close()
        self._poll.close()

    def send(self, call: Call) -> None:
        raise NotImplementedError

    def _take(self, fd: int, data: bytes) -> bytes:
        """Returns what is not yet whole."""
        raise NotImplementedError

    def finish(self) -> None:
        """After the last request: for what is too slow to do while the clock runs."""


class HttpClient(_Client):
    """With `patience_s` it hangs up after that long, as a client with a time-out does."""

    def __init__(self, port: int, model: str, patience_s: float | None) -> None:
        super().__init__(port, model)
        self._patience_s = patience_s
        self._free: list[int] = []
        self._waiting: collections.OrderedDict[int, Call] = collections.OrderedDict()

    def send(self, call: Call) -> None:
        while self._patience_s and self._waiting:
            fd, oldest = next(iter(self._waiting.items()))
            if call.sent_s < oldest.sent_s + self._patience_s:
                break
            oldest.outcome, oldest.ended_s = Outcome.LATE, call.sent_s
            del self._waiting[fd]
            self._sockets.pop(fd).close()
        fd = self._free.pop() if self._free else self._connect()
        self._sockets[fd].sendall(self._request(call))
        self._waiting[fd] = call

    def _request(self, call: Call) -> bytes:
        return _post(f"/predictions/{self._model}", {}, call.body)

    def _judge(self, call: Call, status: int, body: bytes) -> Outcome | None:
        if status == 200 and body == call.body:
            return Outcome.ANSWERED
        return Outcome.REFUSED if status in (429, 503) and b"is full" in body else None

    def _take(self, fd: int, data: bytes) -> bytes:
        head, whole, body = data.partition(b"\r\n\r\n")
        length = head.lower().partition(b"content-length:")[2].partition(b"\r")[0]
        if not whole or len(body) < int(length):
            return data
        call = self._waiting.pop(fd)
        call.ended_s = time.monotonic()
        call.outcome = self._judge(call, int(head[9:12]), body)
        if not call.outcome:
            raise BenchError(f"a wrong answer: {data[:400]!r}")
        self._free.append(fd)
        return b""


class _ExchangeClient(HttpClient):
    """Repeats one request, and waits for every answer."""

    def __init__(self, exchange: Exchange) -> None:
        url = urlsplit(exchange.url)
        super().__init__(url.port or 80, "", None)
        headers = {"Content-Type": exchange.content_type, **exchange.headers}
        self._exchange, self._bytes = exchange, _post(url.path, headers, exchange.body)
        self._answers: set[bytes] = set()

    def _request(self, call: Call) -> bytes:
        return self._bytes

    def _judge(self, call: Call, status: int, body: bytes) -> Outcome | None:
        self._answers.add(body)
        return Outcome.ANSWERED if status == 200 else None

    def finish(self) -> None:
        deadline_s = time.monotonic() + _LAST_ANSWER_S
        while self._waiting and time.monotonic() < deadline_s:
            self.receive(0.1)
        if self._waiting:
            raise BenchError(f"{len(self._waiting)} requests got no answer")
        for answer in self._answers - {self._exchange.answer}:
            if not self._exchange.is_right(answer):
                raise BenchError(f"a wrong answer: {answer[:400]!r}")


def _post(path: str, headers: dict[str, str], body: bytes) -> bytes:
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{lines}Content-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


class GrpcClient(_Client):
    """With `patience_s` each call has that deadline."""

    def __init__(self, port: int, model: str, patience_s: float | None) -> None:
        super().__init__(port, model)
        self._head = http2.call_head(grpc_echo.METHOD, int((patience_s or 0) * 1000))
        fds = [self._connect() for _ in range(_GRPC_CONNECTIONS)]
        for fd in fds:
            self._sockets[fd].sendall(http2.PREFACE)
        self._places = ((fd, stream) for stream in itertools.count(1, 2) for fd in fds)
        self._calls: dict[tuple[int, int], Call] = {}
        self._answers: dict[tuple[int, int], bytes] = collections.defaultdict(bytes)
        self._blocks: list[tuple[tuple[int, int], bytes]] = []

    def send(self, call: Call) -> None:
        fd, stream = place = next(self._places)
        self._calls[place] = call
        message = grpc_echo.request(self._model, call.body)
        self._sockets[fd].sendall(http2.begin_call(stream, self._head, message, end=True))

    def _take(self, fd: int, data: bytes) -> bytes:
        at = 0
        while len(data) - at >= http2.HEAD.size:
            high, low, kind, flags, stream = http2.HEAD.unpack_from(data, at)
            end = at + http2.HEAD.size + (high << 16 | low)
            if end > len(data):
                break
            payload, at = data[at + http2.HEAD.size : end], end
            if kind == http2.DATA:
                self._answers[fd, stream] += payload
            elif kind == http2.HEADERS:
                self._blocks.append(((fd, stream), payload))
                self._calls[fd, stream].ended_s = time.monotonic()
            elif kind == http2.SETTINGS and not flags:
                self._sockets[fd].sendall(http2.frame(http2.SETTINGS, http2.ACK, 0))
            elif kind == http2.RST_STREAM:
                raise BenchError(f"a call was reset, with the code {payload.hex()}")
        return data[at:]

    def finish(self) -> None:
        decoders = {fd: hpack.Decoder() for fd in self._sockets}
        for place, block in self._blocks:
            headers = {str(h[0]): str(h[1]) for h in decoders[place[0]].decode(block)}
            call, status = self._calls[place], headers.get("grpc-status")
            if status == "0" and self._answers[place] == grpc_echo.answer(call.body):
                call.outcome = Outcome.ANSWERED
            elif status in ("8", "14") and "is full" in headers["grpc-message"]:
                call.outcome = Outcome.REFUSED
            elif status == "4":
                call.outcome = Outcome.LATE
            elif status:
                raise BenchError(f"a wrong answer: {headers}, {self._answers[place][:100]!r}")


def send_steadily(client: HttpClient | GrpcClient, per_s: float, seconds: float) -> list[Call]:
    """Closes the client. Raises BenchError on a wrong answer."""
    calls: list[Call] = []
    with contextlib.closing(client):
        began_s = time.monotonic()
        while (now_s := time.monotonic()) < began_s + seconds:
            due_s = began_s + len(calls) / per_s
            if due_s <= now_s:
                calls.append(Call(b"request %d" % len(calls), due_s, now_s))
                client.send(calls[-1])
            client.receive(max(due_s - now_s, 0))
        client.finish()
    return calls


def latencies_ms(exchange: Exchange, per_s: float, seconds: float) -> list[float]:
    """Each counts from when its request was due, so a stall shows in all that it held up."""
    calls = send_steadily(_ExchangeClient(exchange), per_s, seconds)
    return [(call.ended_s - call.due_s) * 1000 for call in calls]
