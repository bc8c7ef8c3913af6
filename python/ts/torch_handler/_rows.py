"""Reads a batch's rows so that a bad one fails alone.

`preprocess` must give one value for the whole batch, since subclasses build on that. Where it
cannot, it raises MixedBatch, and `handle` refuses the bad rows and runs the rest in groups.
"""

from __future__ import annotations

from ts.utils._text import parse_json
from ts.utils.util import InvalidRequest, PredictionException

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Hashable


class MixedBatch(PredictionException):
    """`fates` has for each row its InvalidRequest, or the key of the group that it can run in.

    Under a `handle` that does not catch it, it is a 400 for the batch.
    """

    def __init__(self, fates: list[Hashable]) -> None:
        causes = [str(fate) for fate in fates if isinstance(fate, InvalidRequest)]
        super().__init__(causes[0] if causes else "The batch's inputs differ in shape or type", 400)
        self.fates = fates


def value_of(row: Any) -> Any:
    """A row's `data`, or else its `body`. In an envelope a row may be the bare value."""
    if not isinstance(row, dict):
        return row
    value = row.get("data")
    if _is_empty(value):
        value = row.get("body")
    if _is_empty(value):
        raise InvalidRequest(
            "The request has no input: send it as the body, with its Content-Type, "
            "or as the form field 'data'"
        )
    return value


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, (str, bytes, bytearray, list)) and not value)


def parsed(value: Any) -> Any:
    """JSON that came under another content type, or any other value as it is."""
    if not isinstance(value, (str, bytes, bytearray)):
        return value
    try:
        return parse_json(value)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"The input must be JSON: {error}") from error


def layout(array: Any) -> Hashable:
    """What tensors must have in common to be stacked."""
    return tuple(array.shape), array.dtype


def read_all(
    rows: Any, read: Callable[[Any], Any], key: Callable[[Any], Hashable] | None = None
) -> list[Any]:
    """`read` of each row, provided that it refuses none and that `key` of all is the same."""
    values = []
    fates: list[Hashable] = []
    for row in rows:
        try:
            values.append(read(row))
        except InvalidRequest as error:
            fates.append(InvalidRequest(str(error)))  # without the frames and what they hold
        else:
            fates.append(key(values[-1]) if key else None)
    if len(values) < len(fates) or len(set(fates)) > 1:
        raise MixedBatch(fates)
    return values


def run_apart(mixed: MixedBatch, rows: Any, context: Any, run: Callable[[Any], Any]) -> list[Any]:
    """One output for each row. Meanwhile the context's `idx` counts the rows of a group."""
    if len(mixed.fates) != len(rows):
        raise mixed  # a subclass made other rows of the requests, so whose fault it is is unknown
    outputs: list[Any] = list(mixed.fates)
    groups: dict[Hashable, list[int]] = {}
    for place, fate in enumerate(mixed.fates):
        if not isinstance(fate, InvalidRequest):
            groups.setdefault(fate, []).append(place)

    processors = getattr(context, "request_processor", None)
    ids = getattr(context, "request_ids", None) or {}
    try:
        for places in groups.values():
            if processors:
                context.request_processor = [processors[place] for place in places]
                context.request_ids = {row: ids.get(place) for row, place in enumerate(places)}
            answers = run([rows[place] for place in places])
            if len(answers) != len(places):
                raise ValueError(f"postprocess gave {len(answers)} answers for {len(places)} rows")
            for place, answer in zip(places, answers):
                outputs[place] = answer
    finally:
        if processors:
            context.request_processor, context.request_ids = processors, ids
    return outputs
