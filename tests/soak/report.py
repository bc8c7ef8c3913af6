"""A soak's outcome as a table."""

import collections

from soak import audit
from soak.ledger import Fate
from soak.mix import WEIGHTS, Leave

MOST_PROBLEMS_SHOWN = 20
PROBLEM_WORDS = ("lost", "doubled", "crossed", "unaccounted", "miscounted", "grown")


def figures(outcome):
    """What was done and seen, by section. A soak in which one of these is 0 has shown less."""
    count = outcome.ledger.count
    form_names = dict.fromkeys(kind.form.name for kind in WEIGHTS)
    return {
        "Requests": {
            "sent": outcome.ledger.sent,
            **{name: count(None, lambda k, n=name: k.form.name == n) for name in form_names},
            "through grpcio": outcome.made["grpcio"],
            "to native workers": count(None, lambda kind: not kind.model.handler),
            "of 32 to 400 KiB": count(None, lambda kind: kind.large),
            "streamed": count(None, lambda kind: kind.model.chunks > 1),
            "connections": outcome.made["connections"],
        },
        "Faults": {
            **dict(sorted(outcome.faults.items())),
            **{
                f"clients that left {how.value}": count(None, lambda k, how=how: k.leave is how)
                for how in Leave
            },
        },
        "Ends": {
            "answered rightly": count(Fate.ANSWERED),
            "left by their clients": count(Fate.LEFT) + count(Fate.CUT_OFF),
            "failed in a dead worker's last recorded batch": outcome.explained[audit.RECORDED],
            "failed in a batch that it had not yet recorded": outcome.explained[audit.UNRECORDED],
            "refused while their model was away": outcome.explained[audit.ABSENT],
        },
    }


def lines(outcome):
    words = collections.Counter(word for word, _ in outcome.problems)
    sections = {**figures(outcome), "Problems": {**dict.fromkeys(PROBLEM_WORDS, 0), **words}}
    for title, rows in sections.items():
        yield f"\n{title}"
        for name, value in rows.items():
            yield f"  {name:<48}{value:>12,}"
    yield f"\n{'Footprint':<50}{'warmed up':>12}{'at the end':>12}"
    for name, before in outcome.before.items():
        after = outcome.after[name]
        yield f"  {name:<48}{before:>12,}{after:>12,}{after / before - 1:>+9.1%}"
    yield ""
    for word, text in outcome.problems[:MOST_PROBLEMS_SHOWN]:
        yield f"{word}: {' '.join(text.split())}"
    verdict = f"{len(outcome.problems):,} problems" if outcome.problems else "Passed"
    yield f"{verdict}: {outcome.ledger.sent:,} requests in {outcome.seconds:.0f} s"
