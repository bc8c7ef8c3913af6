"""torchd answers as pip's TorchServe does, on the same store. The tables are in tests/oracle."""

import pytest
from oracle.differences import reconcile
from oracle.servers import running_pair
from oracle.setups import SETUPS
from oracle.store import write_store

pytestmark = [pytest.mark.full, pytest.mark.timeout(400)]


@pytest.fixture(scope="module")
def running(request, tmp_path_factory):
    """The pair of servers for the setup that the test names."""
    folder = tmp_path_factory.mktemp("oracle")
    with running_pair(SETUPS[request.param], folder, write_store(folder / "store")) as pair:
        yield pair


@pytest.fixture
def pair(running):
    """The same, with what a scenario registered removed afterwards."""
    before = [side.registered() for side in running]
    yield running
    for side, kept in zip(running, before, strict=True):
        for model in side.registered() - kept:
            side.unregister(model)


@pytest.mark.parametrize(
    ("running", "calls"),
    [
        pytest.param(setup, calls, id=f"{setup}: {name}")
        for setup in SETUPS
        for name, calls in SETUPS[setup].scenarios.items()
    ],
    indirect=["running"],
)
def test_torchd_answers_as_torchserve_does(pair, calls):
    transcripts = [[side.ask(call) for call in calls] for side in pair]
    for call, theirs, ours in zip(calls, *transcripts, strict=True):
        reconcile(call, theirs, ours)
        assert ours == theirs, f"{call}\nTorchServe: {theirs}\ntorchd:     {ours}"
