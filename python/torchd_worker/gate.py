"""The worker's side of the shared memory through which the server takes batches back."""

from __future__ import annotations

import mmap
import os
import threading

_STARTED = 0
_RECALLED = 1


class Gate:
    def __init__(self, fd: int) -> None:
        """Takes over `fd`. The map keeps a duplicate of its own, which closes on exec."""
        self.shared = memoryview(mmap.mmap(fd, 0))
        self._words = self.shared[:16].cast("Q")
        os.close(fd)
        self._fence = threading.Lock()
        self._fence.acquire()

    def enter(self, batch_id: int) -> bool:
        """Whether the batch may run."""
        self._words[_STARTED] = batch_id
        # Python has no fence, but a lock is made of atomic operations. On x86 each is a locked
        # instruction, which is a full fence. On ARM a store-release keeps earlier stores before
        # it, a load-acquire keeps later loads after it, and the two are never reordered. That
        # holds for release then acquire only, which is why the lock is held between calls.
        self._fence.release()
        self._fence.acquire()
        return batch_id > self._words[_RECALLED]
