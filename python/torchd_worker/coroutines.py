"""Async handlers: each batch is a task, and all share one event loop."""

from __future__ import annotations

import asyncio
import copy
import inspect
from typing import TYPE_CHECKING, Any

from torchd_worker import wire
from torchd_worker.runner import Raised, answers_of
from ts.metrics.metric_cache import MetricCache

if TYPE_CHECKING:
    from torchd_worker.inbox import Frame, Inbox
    from torchd_worker.service import Service
    from torchd_worker.shared_outbox import Address, SharedOutbox


class Loop:
    """Made before the handler loads, which may then bind its locks and clients to it."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)

    def settle(self, outcome: object) -> None:
        """Waits for what a call at load has returned, if there is anything to wait for."""
        if inspect.isawaitable(outcome):
            self._loop.run_until_complete(outcome)

    def serve(self, service: Service, inbox: Inbox, outbox: SharedOutbox) -> None:
        self._loop.run_until_complete(_Tasks(service, inbox, outbox).serve())


class _Tasks:
    def __init__(self, service: Service, inbox: Inbox, outbox: SharedOutbox) -> None:
        self._service = service
        self._inbox = inbox
        self._outbox = outbox
        self._tasks: dict[int, asyncio.Task[None]] = {}

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        closed = loop.create_future()

        def receive() -> None:
            try:
                for frame in self._inbox.take(wait=False):
                    self._obey(frame)
            except ConnectionError:
                loop.remove_reader(self._inbox.fd)
                closed.set_result(None)

        loop.add_reader(self._inbox.fd, receive)
        await closed

    def _obey(self, frame: Frame) -> None:
        batch_id = frame.batch_id
        if frame.type != wire.BATCH:
            if self._outbox.cancel(batch_id, wire.read_index(frame.payload)):
                self._tasks[batch_id].cancel()
            return
        addresses = self._outbox.admit(batch_id, wire.read_index(frame.payload))
        task = self._tasks[batch_id] = asyncio.ensure_future(self._run(addresses, frame.payload))
        task.add_done_callback(lambda _: self._end(batch_id))

    def _end(self, batch_id: int) -> None:
        del self._tasks[batch_id]
        self._outbox.end(batch_id)

    async def _run(self, addresses: list[Address], payload: bytearray) -> None:
        rows, requests, indexes, refusals = self._service.read_batch(payload)
        self._outbox.refuse(addresses, refusals)
        isolate = self._service.spec.isolate_batch_errors and len(rows) > 1
        if not rows or await self._call([addresses[i] for i in indexes], rows, requests, isolate):
            return
        # Decoded again, since the failed call may have changed its rows.
        rows, requests, indexes, _ = self._service.read_batch(payload)
        waiting = self._outbox.waiting(addresses[0][0])
        await asyncio.gather(
            *(
                self._call([addresses[index]], [row], [request], False)
                for index, row, request in zip(indexes, rows, requests)
                if index in waiting
            )
        )

    async def _call(
        self,
        addresses: list[Address],
        rows: list[wire.Row],
        requests: list[wire.Request],
        isolate: bool,
    ) -> bool:
        """False if some requests are left to be run singly."""
        service = self._service
        with self._outbox.call(addresses) as call_id:
            context = copy.copy(service.context)
            if isinstance(metrics := service.context.metrics, MetricCache):
                context.metrics = metrics.following(context)
            places = range(len(requests))
            context._begin(call_id, places, requests)
            try:
                outputs: Any = service.entry(rows, context)
                if inspect.isawaitable(outputs):
                    outputs = await outputs
            except (Exception, asyncio.CancelledError) as error:
                streamed = self._outbox.waiting(addresses[0][0])
                # While a client waits, the cancel is not ours, but from what the handler awaited.
                if isinstance(error, asyncio.CancelledError) and not streamed:
                    raise
                failures = Raised(error).fail(places)
                if isolate:  # a client that has had a chunk would get it twice
                    failures = [each for each in failures if streamed.get(addresses[each[0]][1])]
                self._outbox.send_partial(call_id, failures)
                return not isolate
            if not service.follows:
                answers = answers_of(outputs, context, service.encoder, places, requests)
                self._outbox.send_partial(call_id, answers)
            return True
