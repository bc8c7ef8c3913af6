"""torchd answers as pip's TorchServe does, on the same store. The tables are in tests/oracle."""

import contextlib
import functools

import pytest
from oracle.differences import reconcile
from oracle.servers import running_pair
from oracle.setups import SETUPS
from oracle.store import write_store

pytestmark = [pytest.mark.full, pytest.mark.timeout(400)]


@pytest.fixture(scope="module")
def pair_for(tmp_path_factory):
    """Gives a setup's pair of servers. Only the latest pair runs."""
    with contextlib.ExitStack() as stack:

        @functools.lru_cache(maxsize=1)
        def start(setup):
            stack.close()
            folder = tmp_path_factory.mktemp("oracle")
            store = write_store(folder / "store")
            return stack.enter_context(running_pair(SETUPS[setup], folder, store))

        yield start


@pytest.fixture
def pair(pair_for, setup):
    """The test's pair, with what its scenario registered removed afterwards."""
    sides = pair_for(setup)
    before = [side.registered() for side in sides]
    yield sides
    for side, kept in zip(sides, before, strict=True):
        for model in side.registered() - kept:
            side.unregister(model)


@pytest.mark.parametrize(
    ("setup", "calls"),
    [
        pytest.param(setup, calls, id=f"{setup}: {name}")
        for setup in SETUPS
        for name, calls in SETUPS[setup].scenarios.items()
    ],
)
def test_torchd_answers_as_torchserve_does(pair, calls):
    transcripts = [[side.ask(call) for call in calls] for side in pair]
    for call, theirs, ours in zip(calls, *transcripts, strict=True):
        reconcile(call, theirs, ours)
        assert ours == theirs, f"{call}\nTorchServe: {theirs}\ntorchd:     {ours}"
