"""The server's frames, for a worker that looks for new ones while it has work in hand."""

from __future__ import annotations

import os
import select
from typing import TYPE_CHECKING, NamedTuple

from torchd_worker import wire

if TYPE_CHECKING:
    from torchd_worker.gate import Gate


class Frame(NamedTuple):
    type: int
    batch_id: int
    payload: bytearray

    def packed(self) -> bytes:
        return wire.pack_frame(self.type, self.batch_id, self.payload)


def _read(fd: int, size: int) -> bytearray:
    rest = memoryview(data := bytearray(size))
    while rest:
        got = os.readv(fd, (rest,))
        if not got:
            raise ConnectionError("the other end has closed the socket")
        rest = rest[got:]
    return data


def read_frame(fd: int) -> Frame:
    """Reads no further than the frame's end, so the socket is readable while another waits."""
    size, frame_type, batch_id = wire.FRAME_HEAD.unpack(_read(fd, wire.FRAME_HEAD.size))
    return Frame(frame_type, batch_id, _read(fd, size))


class Inbox:
    def __init__(self, fd: int, gate: Gate | None) -> None:
        self.fd = fd
        self._gate = gate
        self._poll = select.poll()
        self._poll.register(fd, select.POLLIN)

    def take(self, wait: bool) -> list[Frame]:
        """The frames that have come. Raises ConnectionError when the server has closed."""
        frames = []
        while wait or self._poll.poll(0):
            wait = False
            frame = read_frame(self.fd)
            # Nothing is sent ahead to such a worker, so its gate closes only as it is killed.
            if frame.type == wire.BATCH and self._gate and not self._gate.enter(frame.batch_id):
                raise ConnectionError("the server has taken its batches back")
            frames.append(frame)
        return frames

    def note_ended(self, batch_id: int, index: int) -> None:
        """The worker itself has ended this request."""
