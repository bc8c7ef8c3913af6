"""What the envelopes share whose requests are JSON documents with a list of rows in each.

A batch's rows reach the handler as one list, and its outputs are dealt back by each request's
count. A request that cannot be opened adds no rows, and its answer is an InvalidRequest.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Callable

from ts.torch_handler.request_envelope.base import BaseEnvelope
from ts.utils._text import parse_json
from ts.utils.util import InvalidRequest


@dataclass
class Opened:
    place: int  # in the batch
    document: dict[str, Any]
    rows: list[Any]
    output_count: int


class DocumentEnvelope(BaseEnvelope):
    _key = "instances"  # of the list in a request

    def __init__(self, handle_fn: Callable[[Any, Any], Any]) -> None:
        super().__init__(handle_fn)
        self._opened: list[Opened] = []
        self._refused: dict[int, InvalidRequest] = {}

    def _to_row(self, item: Any) -> Any:
        """From one item of a request's list. May raise InvalidRequest."""
        return item

    @abstractmethod
    def _to_answer(self, request: Opened, outputs: Any) -> Any:
        """From that request's share of the outputs."""

    def parse_input(self, data: Any) -> list[Any]:
        self._opened, self._refused = [], {}
        for place, fields in enumerate(data):
            try:
                document = _read_document(fields, self._key)
                rows = [self._to_row(item) for item in document[self._key]]
            except InvalidRequest as error:
                self._refused[place] = error
            else:
                self._opened.append(Opened(place, document, rows, len(rows)))
        return [row for request in self._opened for row in request.rows]

    def format_output(self, data: Any) -> list[Any]:
        answers: dict[int, Any] = dict(self._refused)
        for request, outputs in zip(self._opened, self._deal(data)):
            rows = outputs if isinstance(outputs, list) else ()
            refusal = next((row for row in rows if isinstance(row, InvalidRequest)), None)
            answers[request.place] = refusal or self._to_answer(request, outputs)
        return [answers[place] for place in range(len(answers))]

    def _deal(self, outputs: Any) -> list[Any]:
        if len(self._opened) == 1:
            return [outputs]  # whatever their number, they can be nobody else's
        check_count(outputs, sum(request.output_count for request in self._opened))
        rest = iter(outputs)
        return [[next(rest) for _ in range(request.output_count)] for request in self._opened]

    def _run(self, rows: Any) -> Any:
        return self._call(rows, self._opened) if rows else []

    def _call(self, rows: list[Any], requests: list[Opened]) -> Any:
        """Meanwhile the context's `idx` counts rows, so that each leads to its own request."""
        context = self.context
        processors = getattr(context, "request_processor", None)
        if not processors:
            return self._handle_fn(rows, context)
        ids = context.request_ids
        places = [request.place for request in requests for _ in request.rows]
        context.request_processor = [processors[place] for place in places]
        context.request_ids = {row: (ids or {}).get(place) for row, place in enumerate(places)}
        try:
            return self._handle_fn(rows, context)
        finally:
            context.request_processor, context.request_ids = processors, ids


def check_count(outputs: Any, count: int | None) -> None:
    """`outputs` must be a list, and of that length if one is given."""
    if not isinstance(outputs, list):
        raise TypeError(f"the handler returned {type(outputs).__name__}; it must return a list")
    if count is not None and len(outputs) != count:
        raise ValueError(
            f"the handler returned a list of {len(outputs)} for {count} rows of several requests; "
            "return one output for each row, or set the batch size to 1"
        )


def _read_document(fields: dict[str, Any], key: str) -> dict[str, Any]:
    wanted = f'The body must be JSON such as {{"{key}": [...]}}'
    document = fields.get("data") or fields.get("body")
    if document is None:
        raise InvalidRequest(f"{wanted}, sent with Content-Type: application/json")
    if isinstance(document, (str, bytes, bytearray)):
        try:
            document = parse_json(document)
        except (ValueError, RecursionError) as error:
            raise InvalidRequest(f"{wanted}, but it is no JSON: {error}") from error
    if not (isinstance(document, dict) and isinstance(document.get(key), list) and document[key]):
        raise InvalidRequest(f"{wanted}, with at least one item in that list")
    return document
