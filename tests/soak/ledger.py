"""How each request ended, as its client saw it. Any thread may write."""

import collections
import enum
import threading
import time
from dataclasses import dataclass

from soak.mix import Call, Leave
from soak.models import CRASH, HANG, Model


class Fate(enum.IntEnum):
    OPEN = 0
    ANSWERED = 1
    FAILED = 2
    CUT_OFF = 3  # its client left before it was whole
    LEFT = 4
    WRONG = 5


class Cause(enum.Enum):
    """What a failure's status and message claim. The audit looks for the evidence."""

    WORKER = "its worker died"
    ABSENT = "its model was absent"
    OTHER = "other"


@dataclass(frozen=True)
class Failure:
    id: int
    model: Model
    sent_s: float
    ended_s: float
    cause: Cause
    text: str


def cause_of(status, text):
    """`status` is HTTP's number or gRPC's name."""
    if status in (500, "INTERNAL") and "Worker died." in text:
        return Cause.WORKER
    if status in (404, "NOT_FOUND") and "Model not found" in text:
        return Cause.ABSENT
    if status in (503, "UNAVAILABLE") and "has no worker to serve" in text:
        return Cause.ABSENT
    return Cause.OTHER


class Ledger:
    def __init__(self):
        self._lock = threading.Lock()
        self.fates = bytearray([Fate.LEFT])  # by id; no request has 0
        self.may_run_twice = bytearray(1)
        self.open = {}
        self.ended = collections.defaultdict(collections.Counter)  # fates, by the kind's id()
        self.kinds = {}
        self.failures = []
        self.fatal = set()  # the ids that ordered their worker to crash or hang
        self.problems = []  # pairs of a word and a sentence

    @property
    def sent(self):
        return len(self.fates) - 1

    def begin(self, kind, order=0):
        with self._lock:
            call = Call(len(self.fates), kind, time.monotonic(), order)
            self.fates.append(0)
            self.may_run_twice.append(kind.model.may_run_twice)
        self.open[call.id] = call
        if order in (CRASH, HANG):
            self.fatal.add(call.id)
        return call

    def problem(self, word, call, text):
        what = f"request {call.id}, by {call.kind.form.name} to {call.model.name}"
        self.problems.append((word, f"{what}: {text}"))

    def _end(self, call, fate):
        if self.open.pop(call.id, None) is None:
            self.problem("doubled", call, "it ended a second time")
            return
        with self._lock:
            self.fates[call.id] = fate
            self.kinds[id(call.kind)] = call.kind
            self.ended[id(call.kind)][fate] += 1

    def _is_its_own(self, call, read, whole):
        try:
            got = read()
        except Exception as error:  # whatever a decoder makes of a wrong answer
            self.problem("crossed", call, f"its answer is not readable as its own: {error!r}")
            return False
        expected = call.expected()
        if got == expected or (not whole and expected.startswith(got)):
            return True
        if len(got) > len(expected) and got.startswith(expected):
            self.problem("doubled", call, "more came after its answer")
        else:
            self.problem("crossed", call, f"it got {len(got)} bytes, from {bytes(got[:16]).hex()}")
        return False

    def answered(self, call, read):
        """`read` returns the vector that came."""
        self._end(call, Fate.ANSWERED if self._is_its_own(call, read, True) else Fate.WRONG)

    def failed(self, call, cause, text, read=bytes):
        """`read` returns what came of a stream before that."""
        self._is_its_own(call, read, False)
        failure = Failure(call.id, call.model, call.sent_s, time.monotonic(), cause, text)
        self.failures.append(failure)
        self._end(call, Fate.FAILED)

    def left(self, call, read=bytes):
        self._is_its_own(call, read, False)
        self._end(call, Fate.CUT_OFF if call.kind.leave is Leave.MID_UPLOAD else Fate.LEFT)

    def give_up(self):
        """Nothing more is expected."""
        for call in list(self.open.values()):
            self.problem("lost", call, "it got no answer")

    def count(self, fate=None, wanted=lambda kind: True):
        with self._lock:
            counters = [fates for key, fates in self.ended.items() if wanted(self.kinds[key])]
            return sum(fates.total() if fate is None else fates[fate] for fates in counters)
