"""Decides what goes to the server, and when.

A handler may stream and emit metrics from any thread and at any time, while the server ends a
worker that breaks the wire's rules. So every frame passes one lock, behind which a result is
dropped if its request has had a final one, and metrics wait to share a write with the results.
"""

from __future__ import annotations

import threading
from time import monotonic_ns

from torchd_worker import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from torchd_worker.channel import Channel
    from torchd_worker.shelf import Shelf

_MAX_HELD_METRICS = 1024


class Outbox:
    def __init__(self, channel: Channel) -> None:
        self.shelf: Shelf | None = None
        self._channel = channel
        self._lock = threading.Lock()
        self._ready = False
        self._disowned = False
        self._metrics: wire.Parts = []
        self._batch_id = 0  # 0 between batches
        self._began_ns = 0
        # The requests that have had a PARTIAL result, and whether they may have more.
        self._open: dict[int, bool] = {}

    # Handlers copy their context, and pickle it for child processes, which have no server.
    def __deepcopy__(self, memo: object) -> Outbox:
        return self

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()

    def disown(self) -> None:
        """In a forked child, whose writes would land in the middle of the worker's."""
        self._disowned = True
        self.shelf = None
        self._channel.close()

    def send_ready(self, about: dict[str, object]) -> None:
        with self._lock:
            self._ready = True
            self._channel.send([wire.pack_document(wire.READY, about), *self._metrics])
            self._metrics = []

    def forward(self, frame: bytes) -> None:
        """A frame that is no part of a running batch."""
        with self._lock:
            self._channel.send([frame])

    def send_load_failed(self, document: dict[str, object]) -> None:
        self.forward(wire.pack_document(wire.LOAD_FAILED, document))

    def send_skipped(self, batch_id: int) -> None:
        self.forward(wire.pack_frame(wire.SKIPPED, batch_id))

    def emit_metric(
        self, metric_type: str, name: str, unit: str, value: float, labels: wire.Labels, ids: str
    ) -> None:
        frame = wire.pack_metric(metric_type, name, unit, value, labels, ids)
        if self._disowned:
            return
        with self._lock:
            self._metrics.append(frame)
            if self._ready and (not self._batch_id or len(self._metrics) >= _MAX_HELD_METRICS):
                self._channel.send(self._metrics)
                self._metrics = []

    def begin(self, batch_id: int) -> None:
        self._began_ns = monotonic_ns()
        self._batch_id = batch_id

    def has_streamed(self, index: int) -> bool:
        return index in self._open

    def send_partial(self, batch_id: int, results: list[wire.Result]) -> None:
        if self._disowned:
            raise RuntimeError("only the worker's own process can stream, not a child of it")
        with self._lock:
            self._send_partial(batch_id, results)

    def _send_partial(self, batch_id: int, results: list[wire.Result], /) -> None:
        if batch_id == self._batch_id != 0:
            results = self._still_open(results)
            self._open.update((result[0], result[1] == wire.CHUNK) for result in results)
            self._send(wire.PARTIAL, results)

    def finish(self, results: list[wire.Result]) -> None:
        self._lock.acquire()  # cheaper than `with`, and every batch passes here
        try:
            if self._open:
                results = self._still_open(results)
                self._open = {}
            self._send(wire.RESULTS, results)
            self._batch_id = 0
        finally:
            self._lock.release()

    def _still_open(self, results: list[wire.Result]) -> list[wire.Result]:
        return [result for result in results if self._open.get(result[0], True)]

    def _send(self, frame_type: int, results: list[wire.Result]) -> None:
        busy_us = (monotonic_ns() - self._began_ns) // 1000
        parts, size = wire.pack_results(frame_type, self._batch_id, busy_us, results)
        if size >= wire.MIN_SHELVED_BYTES and frame_type == wire.RESULTS and self.shelf:
            results = self.shelf.put(self._batch_id, results)
            parts, size = wire.pack_results(frame_type, self._batch_id, busy_us, results)
        if self._metrics:
            # First, so that a client that has its answer finds them in /metrics.
            parts[:0] = self._metrics
            self._metrics = []
        self._channel.send(parts, size)
