"""Continuous batching: the handler is called once for each step, on every request in hand.

The worker steps by itself, so a step costs no round trip. The server only sends new requests as
places come free, and names those whose callers have left.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

from torchd_worker import results, wire
from torchd_worker.runner import Raised, answers_of

if TYPE_CHECKING:
    from torchd_worker.inbox import Frame, Inbox
    from torchd_worker.service import Service
    from torchd_worker.shared_outbox import Address, SharedOutbox


class Stepper:
    def __init__(self, service: Service, inbox: Inbox, outbox: SharedOutbox) -> None:
        self._service = service
        self._inbox = inbox
        self._outbox = outbox
        # In order of arrival. A row is empty after its first step.
        self._live: dict[Address, tuple[wire.Row, wire.Request]] = {}

    def serve(self) -> NoReturn:
        while True:
            for frame in self._inbox.take(wait=not self._live):
                if frame.type == wire.BATCH:
                    self._admit(frame)
                else:
                    self._cancel(frame.batch_id, wire.read_index(frame.payload))
            if self._live:
                self._step()

    def _admit(self, frame: Frame) -> None:
        rows, requests, indexes, refusals = self._service.read_batch(frame.payload)
        admitted = self._outbox.admit(frame.batch_id, wire.read_index(frame.payload))
        self._outbox.refuse(admitted, refusals)
        if not requests:
            return
        addresses = [admitted[index] for index in indexes]
        headers = wire.request_headers(requests[0])
        # Handlers read these from a batch's first request, so such a one runs by itself.
        if "True" in (headers.get("describe"), headers.get("explain")):
            self._call(addresses, rows, requests, streams=False)
            self._outbox.end(frame.batch_id)
        else:
            self._live.update(zip(addresses, zip(rows, requests)))

    def _cancel(self, batch_id: int, index: int) -> None:
        self._live.pop((batch_id, index), None)
        if self._outbox.cancel(batch_id, index):
            self._outbox.end(batch_id)

    def _step(self) -> None:
        addresses = list(self._live)
        rows, requests = map(list, zip(*self._live.values()))
        self._call(addresses, rows, requests, streams=True)
        for (batch_id, index), request in zip(addresses, requests):
            if self._service.follows or index in self._outbox.waiting(batch_id):
                self._live[batch_id, index] = {}, request
            else:
                del self._live[batch_id, index]
                self._inbox.note_ended(batch_id, index)

    def _call(
        self,
        addresses: list[Address],
        rows: list[wire.Row],
        requests: list[wire.Request],
        streams: bool,
    ) -> None:
        service, context = self._service, self._service.context
        with self._outbox.call(addresses) as call_id:
            places = range(len(requests))
            context._begin(call_id, places, requests)
            try:
                outputs: Any = service.entry(rows, context)
            except Exception as error:
                self._outbox.send_partial(call_id, Raised(error).fail(places))
                return
            criteria = context.stopping_criteria if streams else None
            if service.follows:
                # The first rank says when a request ends; but criteria may also free its state.
                with suppress(Exception):
                    for stops, output in zip(criteria or (), outputs):
                        stops(output)
                return
            answers = answers_of(outputs, context, service.encoder, places, requests)
            if criteria:
                answers = [_continued(answer, criteria, outputs) for answer in answers]
            self._outbox.send_partial(call_id, answers)


def _continued(answer: wire.Result, criteria: Any, outputs: Any) -> wire.Result:
    """The answer as a chunk, if its request is to have another step."""
    place = answer[0]
    if answer[1] != wire.OK:
        return answer
    try:
        if place >= len(criteria):
            raise IndexError(
                f"context.stopping_criteria has {len(criteria)} entries for {len(outputs)} "
                "requests; set one for each, at every step"
            )
        stops = criteria[place] and criteria[place](outputs[place])
        return answer if stops is None or stops else results.as_chunk(answer)
    except Exception as error:
        raised = Raised(error)
        raised.report()
        return raised.result(place)
