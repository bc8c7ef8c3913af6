"""A client of HTTP/1.1 that costs a few microseconds a request."""

import asyncio
import re
import socket
import struct

from soak.ledger import Cause, cause_of
from soak.mix import Leave

_REQUEST = b"POST %b HTTP/1.1\r\nHost: localhost\r\n%bContent-Length: %d\r\n\r\n%b"
_LENGTH = re.compile(rb"\r\ncontent-length: (\d+)", re.IGNORECASE)


class Connection(asyncio.Protocol):
    """Sends the calls that `take` gives, one after the other, until it gives None or one leaves."""

    def __init__(self, ledger, take):
        self.ledger, self.take = ledger, take
        self.closed = asyncio.get_running_loop().create_future()
        self.call = self.head = self.length = None
        self.unread, self.chunks = bytearray(), []

    def connection_made(self, transport):
        self.transport = transport
        self.send_next()

    def send_next(self):
        self.head, self.chunks = None, []
        call = self.call = self.take()
        if not call:
            self.transport.close()
            return
        path, lines, body = call.kind.form.wrap(call)
        request = _REQUEST % (path, lines, len(body), body)
        leave = call.kind.leave
        if leave is Leave.MID_UPLOAD:
            request = request[: 1 + call.id * 7919 % (len(request) - 1)]
        self.transport.write(request)
        if leave is Leave.MID_UPLOAD or leave is Leave.WAITING:
            self.leave()

    def leave(self):
        call, self.call = self.call, None
        self.ledger.left(call, self.streamed)
        if call.id % 2:  # with a reset
            linger = struct.pack("ii", 1, 0)
            self.transport.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, linger
            )
        self.transport.close()

    def streamed(self):
        return b"".join(self.chunks)

    def data_received(self, data):
        unread = self.unread
        unread += data
        if self.head is None:
            end = unread.find(b"\r\n\r\n")
            if end < 0:
                return
            self.head = bytes(unread[:end])
            del unread[: end + 4]
            length = _LENGTH.search(self.head)
            self.length = int(length[1]) if length else None
        if self.length is None:
            self.read_chunks()
        elif len(unread) >= self.length:
            body = bytes(unread[: self.length])
            del unread[: self.length]
            self.finish(body)

    def read_chunks(self):
        unread = self.unread
        while (line := unread.find(b"\r\n")) >= 0:
            size = int(unread[:line], 16)
            if len(unread) < line + size + 4:
                return
            self.chunks.append(bytes(unread[line + 2 : line + 2 + size]))
            del unread[: line + size + 4]
            if not size:
                self.finish(self.streamed())
                return
            if self.call.kind.leave:
                self.leave()
                return

    def finish(self, body):
        call, head = self.call, self.head
        status = int(head[9:12])
        if status == 200:
            self.ledger.answered(call, lambda: call.kind.form.unwrap(call, head, body))
        else:
            text = body.decode(errors="replace")
            self.ledger.failed(call, cause_of(status, text), f"{status} {text}")
        if self.unread:
            self.ledger.problem("doubled", call, f"after its answer came {self.unread[:40]}")
            self.unread.clear()
        self.send_next()

    def connection_lost(self, error):
        if self.call:
            # A stream that has begun has no other way to say that its worker died.
            is_cut = self.head and self.head[9:12] == b"200" and self.length is None
            cause = Cause.WORKER if is_cut else Cause.OTHER
            self.ledger.failed(self.call, cause, f"the connection ended: {error}", self.streamed)
        if not self.closed.done():
            self.closed.set_result(None)
