"""The socket to the server, with as few system calls and copies as Python allows."""

from __future__ import annotations

import os

from torchd_worker.wire import FRAME_HEAD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator

    from torchd_worker.wire import Parts

_FIRST_BUFFER_BYTES = 64 * 1024
# Fresh pages cost more than the copy into them, so a grown buffer is kept, up to this size.
_KEPT_BUFFER_BYTES = 16 * 1024 * 1024
# Below this, joining the parts is cheaper than having the kernel gather them.
_JOINED_BYTES = 32 * 1024
_IOV_MAX = 1024


class Channel:
    """One thread reads; writers must take turns."""

    def __init__(self, fd: int) -> None:
        os.set_inheritable(fd, False)
        self._fd = fd

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1

    def frames(self) -> Iterator[tuple[int, bytearray, int, int]]:
        """Yields batch id, buffer, and the payload's start and end, until the server closes.

        The buffer holds the payload only until the next frame is asked for. The type is left
        out, as the order implies it: one LOAD, then batches.
        """
        view = memoryview(buffer := bytearray(_FIRST_BUFFER_BYTES))
        filled = 0
        while got := os.readv(self._fd, (view[filled:] if filled else view,)):
            filled += got
            at = needed = 0
            while filled - at >= 16:
                size, _type, batch_id = FRAME_HEAD.unpack_from(buffer, at)
                end = at + 16 + size
                if end > filled:
                    needed = 16 + size
                    break
                yield batch_id, buffer, at + 16, end
                at = end
            filled -= at
            capacity = len(buffer)
            if needed > capacity or (at and capacity > _KEPT_BUFFER_BYTES):
                # With room to spare, or each slightly larger frame would need a new buffer.
                buffer = bytearray(max(needed, filled) + _FIRST_BUFFER_BYTES)
                buffer[:filled] = view[at : at + filled]
                view = memoryview(buffer)
            elif at and filled:
                view[:filled] = view[at : at + filled]

    def send(self, parts: Parts, about_bytes: int = 0) -> None:
        """Writes all of `parts`. Their rough size only chooses the way."""
        if about_bytes < _JOINED_BYTES:
            data = b"".join(parts)
            sent = os.write(self._fd, data)
            if sent < len(data):
                self._gather([memoryview(data)[sent:]])
        else:
            self._gather([memoryview(part) for part in parts if part])

    def _gather(self, views: list[memoryview]) -> None:
        first = 0
        while first < len(views):
            # A signal cuts a write short, even on a blocking socket.
            sent = os.writev(self._fd, views[first : first + _IOV_MAX])
            while sent and sent >= len(views[first]):
                sent -= len(views[first])
                first += 1
            if sent:
                views[first] = views[first][sent:]
