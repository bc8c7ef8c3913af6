"""Runs one batch through the handler, and sees that each request gets one final result."""

from __future__ import annotations

from torchd_worker import errors, results, wire
from ts.utils.util import PredictionException

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Sequence

    from torchd_worker.context import ServedContext
    from torchd_worker.outbox import Outbox
    from torchd_worker.service import Service


class Raised:
    """What is left of an exception. The exception itself would keep the call's tensors alive."""

    def __init__(self, error: BaseException) -> None:
        self.traceback = ""  # a refusal is no fault, and has none
        if isinstance(error, PredictionException):
            code = getattr(error, "error_code", 500)
            self._result = results.refusal(0, code, getattr(error, "message", error))
        else:
            self._result = errors.result(0, error, "Prediction failed")
            self.traceback = errors.detail(error)

    def result(self, index: int) -> wire.Result:
        return (index, *self._result[1:])

    def report(self) -> None:
        if self.traceback:
            errors.report(self.traceback)

    def fail(self, indexes: Sequence[int]) -> list[wire.Result]:
        """Reports it, and gives its result for each of a call's requests."""
        self.report()
        return [self.result(index) for index in indexes]


class Runner:
    def __init__(self, service: Service, outbox: Outbox) -> None:
        self._read = service.read_requests
        self._isolate = service.spec.isolate_batch_errors
        self._follows = service.follows
        self._entry = service.entry
        self._context = service.context
        self._encoder = service.encoder
        self._outbox = outbox

    def run(self, batch_id: int, buffer: bytearray, at: int, end: int) -> None:
        self._outbox.begin(batch_id)
        rows, requests, indexes, refusals = self._read(buffer, at + wire.BATCH_HEAD_BYTES, end)
        if refusals:
            self._outbox.send_partial(batch_id, refusals)
        answers = self._call(batch_id, indexes, rows, requests) if requests else []
        if isinstance(answers, list):
            self._outbox.finish(answers)
        elif self._isolate and len(requests) > 1:
            del rows
            self._run_singly(batch_id, buffer, dict(zip(indexes, requests)), answers)
        else:
            self._outbox.finish(answers.fail(indexes))

    def _call(
        self,
        batch_id: int,
        indexes: Sequence[int],
        rows: list[wire.Row],
        requests: list[wire.Request],
    ) -> list[wire.Result] | Raised:
        context = self._context
        context._begin(batch_id, indexes, requests)
        try:
            outputs = self._entry(rows, context)
        except Exception as error:
            return Raised(error)
        if self._follows:
            return []
        return answers_of(outputs, context, self._encoder, indexes, requests)

    def _run_singly(
        self, batch_id: int, buffer: bytearray, requests: dict[int, wire.Request], raised: Raised
    ) -> None:
        """Finds the culprit, so that the others in its batch still get their answers."""
        outbox = self._outbox
        # A client that has had a chunk would get it twice. This frame goes out even if it is
        # empty, as it gives the first run a time-out of its own.
        streamed = {index for index in requests if outbox.has_streamed(index)}
        outbox.send_partial(batch_id, [raised.result(index) for index in sorted(streamed)])

        reported = set()
        for index, request in requests.items():
            if index in streamed:
                continue
            # Decoded again, since the failed call may have changed its rows.
            rows, alone, _, _ = self._read(buffer, request[3], request[3] + 1)
            answers = self._call(batch_id, [index], rows, alone)
            if not isinstance(answers, list):
                answers.report()
                reported.add(answers.traceback)
                answers = [answers.result(index)]
            outbox.send_partial(batch_id, answers)
        if raised.traceback not in reported:
            raised.report()
        outbox.finish([])


def answers_of(
    outputs: object,
    context: ServedContext,
    encoder: results.Encoder,
    indexes: Sequence[int],
    requests: list[wire.Request],
) -> list[wire.Result]:
    """A final result for each of the requests that the handler was called with."""
    count = len(requests)
    if not isinstance(outputs, list) or len(outputs) != count:
        message = _describe_mismatch(outputs, count)
        errors.report(message)
        return [results.failure(index, message) for index in indexes]

    # Asking the context for them would build them.
    processors = context.__dict__.get("request_processor")
    answers: list[wire.Result] = []
    for output in outputs:
        place = len(answers)
        processor = processors[place] if processors and place < len(processors) else None
        answer = encoder.answer(indexes[place], output, processor, requests[place][4])
        if answer[1] != wire.OK:
            # Asked only here, where it costs an answer that can be encoded nothing.
            if isinstance(output, Raised):
                output.report()
                answer = output.result(indexes[place])
            else:
                errors.report(answer[4].decode())
        answers.append(answer)
    return answers


def _describe_mismatch(outputs: object, count: int) -> str:
    if not isinstance(outputs, list):
        return (
            f"Invalid model predict output: the handler returned {type(outputs).__name__}; "
            "it must return a list with one element for each request"
        )
    if len(outputs) == 1:
        cause = "it probably reads only data[0]: loop over data, or set the batch size to 1"
    elif count == 1 and outputs:
        cause = "if that list is the one answer, wrap it in another: return [answer]"
    else:
        cause = "it must return one for each request, in order, and leave none out"
    return (
        f"number of batch response mismatched: the handler returned {len(outputs)} "
        f"result{'' if len(outputs) == 1 else 's'} for a batch of {count}; {cause}"
    )
