"""The outbox of a worker that holds several batches at once.

One call of the handler may then serve requests of several batches. So results name a call and a
place in it, where the plain outbox takes a batch and an index, and are sorted into batches here.
"""

from __future__ import annotations

from contextlib import contextmanager
from time import monotonic_ns
from typing import TYPE_CHECKING, Iterator, Tuple

from torchd_worker import wire
from torchd_worker.outbox import Outbox

if TYPE_CHECKING:
    from torchd_worker.channel import Channel

# A batch's id, and an index in it.
Address = Tuple[int, int]


class _Batch:
    def __init__(self, count: int) -> None:
        self.began_ns = monotonic_ns()
        # The requests that still want a final result, and whether they have had a chunk.
        self.waiting = dict.fromkeys(range(count), False)


class SharedOutbox(Outbox):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self._batches: dict[int, _Batch] = {}
        self._calls: dict[int, list[Address]] = {}
        self._last_call_id = 0

    def admit(self, batch_id: int, count: int) -> list[Address]:
        with self._lock:
            self._batches[batch_id] = _Batch(count)
        return [(batch_id, index) for index in range(count)]

    def refuse(self, addresses: list[Address], results: list[wire.Result]) -> None:
        """Ends requests that the handler is not to see."""
        if results:
            with self.call(addresses) as call_id:
                self.send_partial(call_id, results)

    def waiting(self, batch_id: int) -> dict[int, bool]:
        """By index, whether each unanswered request has had a chunk."""
        with self._lock:
            batch = self._batches.get(batch_id)
            return dict(batch.waiting) if batch else {}

    def cancel(self, batch_id: int, index: int) -> bool:
        """Whether that was the last request that its batch had left."""
        with self._lock:
            batch = self._batches.get(batch_id)
            if batch is None or index not in batch.waiting:
                return False
            del batch.waiting[index]
            return not batch.waiting

    def end(self, batch_id: int) -> None:
        """Ends the batch, unless its last result has."""
        with self._lock:
            if batch := self._batches.get(batch_id):
                batch.waiting.clear()
                self._channel.send(*self._pack(batch_id, []))

    @contextmanager
    def call(self, addresses: list[Address]) -> Iterator[int]:
        """Gives the id under which `send_partial` reaches these requests, for as long."""
        with self._lock:
            call_id = self._last_call_id = self._last_call_id + 1
            self._calls[call_id] = addresses
        try:
            yield call_id
        finally:
            with self._lock:
                del self._calls[call_id]

    def _send_partial(self, call_id: int, results: list[wire.Result]) -> None:
        addresses = self._calls.get(call_id)
        by_batch: dict[int, list[wire.Result]] = {}
        for result in results if addresses else ():
            batch_id, index = self._calls[call_id][result[0]]
            batch = self._batches.get(batch_id)
            if batch is None or index not in batch.waiting:
                continue
            if result[1] == wire.CHUNK:
                batch.waiting[index] = True
            else:
                del batch.waiting[index]
            by_batch.setdefault(batch_id, []).append((index, *result[1:]))
        frames = [self._pack(*item) for item in by_batch.items()]
        if frames:
            parts = [part for frame, _ in frames for part in frame]
            self._channel.send(parts, sum(size for _, size in frames))

    def _pack(self, batch_id: int, results: list[wire.Result]) -> tuple[wire.Parts, int]:
        batch = self._batches[batch_id]
        if not batch.waiting:
            del self._batches[batch_id]
        frame_type = wire.PARTIAL if batch.waiting else wire.RESULTS
        busy_us = (monotonic_ns() - batch.began_ns) // 1000
        return wire.pack_results(frame_type, batch_id, busy_us, results)
