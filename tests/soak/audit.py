"""Holds what the clients saw against the workers' records and the server's counters.

A failure counts as explained only on evidence that the server had no part in:

- It is in the last batch that a process recorded, and that process was signalled, or was ordered to
  crash or hang by a request in that batch.
- Or no worker ever recorded it, and a process of its model was signalled while it was under way. A
  signal can land after a worker has taken a batch and before model code has seen it. One process
  excuses at most one batch in all.
- Or no worker recorded it, and its model was away at some time while it was under way.
"""

import collections
from dataclasses import dataclass, field

import numpy as np

from soak.ledger import Cause, Fate
from soak.mix import Leave
from soak.models import FLOW, MODELS, Model

RECORDED, UNRECORDED, ABSENT = "recorded", "unrecorded", "absent"


def _was_under_way(failure, from_s, until_s):
    return failure.sent_s <= until_s and from_s <= failure.ended_s


@dataclass
class Death:
    model: Model
    batch: frozenset
    # The spans in which it may have been struck while holding requests that it had not recorded.
    spans: list = field(default_factory=list)
    recorded: int = 0
    unrecorded: int = 0

    def may_have_taken(self, failure):
        model = self.model
        if failure.model != model or self.recorded + self.unrecorded >= model.batch_size:
            return False
        if model.records_whole_batches and self.recorded:
            return False
        return any(_was_under_way(failure, *span) for span in self.spans)


def _find_deaths(ledger, batches, blows):
    deaths = {}
    for blow in blows:
        deaths.setdefault(blow.process, Death(blow.model, batches[blow.process]))
        deaths[blow.process].spans.append((blow.from_s, blow.until_s))
    ordered = {failure.id: failure for failure in ledger.failures if failure.id in ledger.fatal}
    for process, batch in batches.items():
        for order in (ordered[number] for number in batch & ordered.keys()):
            death = deaths.setdefault(process, Death(order.model, batch))
            if not order.model.records_whole_batches:
                death.spans.append((order.sent_s, order.ended_s))
    return sorted(deaths.values(), key=lambda death: death.spans)


def explain_failures(ledger, starts, batches, blows, outages):
    """Returns how many failures each kind of evidence explains, and the problems."""
    deaths = _find_deaths(ledger, batches, blows)
    holder = {number: death for death in deaths for number in death.batch}
    explained, rest, problems = collections.Counter(), [], []
    for failure in ledger.failures:
        if failure.cause is Cause.WORKER and failure.id in holder:
            holder[failure.id].recorded += 1
            explained[RECORDED] += 1
        else:
            rest.append(failure)
    for failure in rest:
        evidence = _explain_unrecorded(failure, starts[failure.id], deaths, outages)
        if evidence:
            explained[evidence] += 1
        else:
            what = f"request {failure.id} to {failure.model.name}"
            problems.append(("unaccounted", f"{what}: {failure.text}"))
    return explained, problems


def _explain_unrecorded(failure, started, deaths, outages):
    model = failure.model
    # Where a record is of a part of a batch, an earlier part may have run.
    if failure.cause is Cause.WORKER and not (started and model.records_whole_batches):
        for death in deaths:
            if death.may_have_taken(failure):
                death.unrecorded += 1
                return UNRECORDED
    if failure.cause is Cause.ABSENT and not started:
        for outage in outages:
            if outage.model == model and _was_under_way(failure, outage.from_s, outage.until_s):
                return ABSENT
    return None


def check_starts(ledger, starts):
    """A request runs at most once; an answered one has run; one that was cut off has not."""
    fates = np.frombuffer(bytes(ledger.fates), np.uint8)
    runs = np.frombuffer(starts, np.uint8)[: len(fates)]
    most = 1 + np.frombuffer(bytes(ledger.may_run_twice), np.uint8)
    findings = [
        ("doubled", runs > most, "was computed again"),
        ("crossed", (fates == Fate.ANSWERED) & (runs == 0), "was answered, and never computed"),
        ("crossed", (fates == Fate.CUT_OFF) & (runs > 0), "was computed, and never wholly sent"),
    ]
    return [
        (word, f"request {number} {text}")
        for word, found, text in findings
        for number in np.flatnonzero(found[1:]) + 1
    ]


def check_counters(ledger, counted):
    """`counted` has the server's outcomes for each model whose series lasted the whole run.

    A client that left does not know how its request ended, nor, if it left at once, whether the
    server took it. Where none leaves, the figures must be equal.
    """
    problems = []
    for model in (model for model in (*MODELS, FLOW) if model.name in counted):

        def count(fate, leave=None, model=model):
            return ledger.count(fate, lambda k: k.model is model and leave in (None, k.leave))

        outcomes = counted[model.name]
        answered, failed, left = count(Fate.ANSWERED), count(Fate.FAILED), count(Fate.LEFT)
        ended = answered + failed + left
        bounds = dict.fromkeys(outcomes, (0, 0))
        bounds.update(
            answered=(answered, answered + left),
            failed=(failed, failed + left),
            cancelled=(0, left),
            all=(ended - count(Fate.LEFT, Leave.WAITING), ended),
        )
        for name, (least, most) in bounds.items():
            found = sum(outcomes.values()) if name == "all" else outcomes.get(name, 0)
            if not least <= found <= most:
                text = f"the server counts {found:.0f} {name}, the clients {least} to {most}"
                problems.append(("miscounted", f"{model.name}: {text}"))
    return problems


def check_footprint(before, after, share=0.05):
    return [
        ("grown", f"{name}: {before[name]:,} after warm-up, and {after[name]:,} at the end")
        for name in before
        if after[name] > before[name] * (1 + share)
    ]
