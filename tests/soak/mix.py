"""The kinds of request, how often each comes, and what each request holds."""

import enum
import itertools
import random
import struct
from dataclasses import dataclass

from soak import forms, models
from soak.models import DAWDLE, MARK, Model

# From the size at which a worker gets a value in shared memory.
LEAST_LARGE_BYTES, MOST_LARGE_BYTES = 32 << 10, 400 << 10
_FILLER = random.Random(0).randbytes(2 * MOST_LARGE_BYTES)
_head = struct.Struct("<ii").pack


class Leave(enum.Enum):
    MID_UPLOAD = "mid-upload"
    WAITING = "while waiting"
    MID_STREAM = "mid-stream"


@dataclass(frozen=True)
class Kind:
    model: Model
    form: object
    large: bool = False
    leave: Leave | None = None


class Call:
    """One request. Its filler depends on its id, so no part of it fits another's."""

    __slots__ = ("id", "kind", "model", "order", "payload", "sent_s")

    def __init__(self, number, kind, sent_s, order=0):
        self.id, self.kind, self.model, self.sent_s = number, kind, kind.model, sent_s
        self.order = DAWDLE if kind.leave is Leave.MID_STREAM else order
        spread = number * 2654435761 >> 7
        size = 24
        if kind.large:
            size = LEAST_LARGE_BYTES + spread % (MOST_LARGE_BYTES - LEAST_LARGE_BYTES) & ~3
        at = spread % MOST_LARGE_BYTES
        self.payload = _head(number, self.order) + _FILLER[at : at + size]

    def expected(self):
        filler, chunks = self.payload[8:], self.model.chunks
        if chunks == 1:
            return _head(self.id, MARK) + filler
        return b"".join([_head(self.id, MARK + chunk) + filler for chunk in range(chunks)])


def _weighted_kinds():
    predict, infer, binary = forms.HttpPrediction(), forms.HttpInferJson(), forms.HttpInferBinary()
    rpc_predict, rpc_infer = forms.GrpcPrediction(), forms.GrpcInfer()
    shares = {
        models.PYTHON: 6,
        models.PYTHON_BATCHED: 12,
        models.NATIVE: 16,
        models.NATIVE_BATCHED: 16,
        models.FLEETING: 1,
        models.CALM_PYTHON: 3,
        models.CALM_NATIVE: 4,
    }
    for model, share in shares.items():
        for form, weight in ((predict, 24), (infer, 8), (binary, 4), (rpc_predict, 24)):
            yield Kind(model, form), share * weight
        yield Kind(model, rpc_infer), share * 12
        for form in (predict, rpc_predict) if model.handler else (binary, rpc_infer):
            yield Kind(model, form, large=True), (share + 2) // 3
            if model in models.TROUBLED:
                yield Kind(model, form, large=True, leave=Leave.MID_UPLOAD), 1
                yield Kind(model, form, leave=Leave.WAITING), 1
    for model in (models.STREAM, models.STEPS):
        for form in (predict, forms.GrpcStream()):
            yield Kind(model, form), 30
            yield Kind(model, form, large=True), 1
            yield Kind(model, form, leave=Leave.MID_STREAM), 2
    yield Kind(models.FLOW, predict), 20
    yield Kind(models.FLOW, rpc_predict), 20


WEIGHTS = dict(_weighted_kinds())


def deck(rng, wanted):
    """The wanted kinds without end, each as often as its weight, in an order that `rng` decides."""
    kinds = [kind for kind, weight in WEIGHTS.items() if wanted(kind) for _ in range(8 * weight)]
    rng.shuffle(kinds)
    return itertools.cycle(kinds)
