"""The short form of `make soak`: two rounds of every fault, one of them the warm-up."""

import pytest
from soak import report
from soak.run import soak

# These depend on where a signal or an outage happens to fall.
LUCK = {"failed in a batch that it had not yet recorded", "refused while their model was away"}


@pytest.mark.timeout(240)
def test_every_request_is_answered_or_its_failure_is_accounted_for(tmp_path):
    # So short a warm-up says nothing of memory, and under a sanitizer nothing would.
    outcome = soak(tmp_path, 10_000, seed=1, limit_s=200, with_memory=False)
    print("\n".join(report.lines(outcome)))
    assert outcome.problems == []
    figures = report.figures(outcome)
    assert {name for rows in figures.values() for name in rows if not rows[name]} <= LUCK
    assert sum(figures["Ends"].values()) == figures["Requests"]["sent"]
