"""What makes the comparison fair: turns, warm-up, and a reference that no server supplied."""

import json
import subprocess
from types import SimpleNamespace

import onnxruntime
import pytest
from harness import BUILD, ROOT, python_of

from bench.figures import FIGURES, GROUPS
from bench.load import Load
from bench.results import Results
from bench.servers import TORCHD, TORCHSERVE
from bench.trials import take_turns, warm_up
from bench.workloads import DIGITS, DIGITS_FILE, ECHO


def test_servers_take_turns_at_going_first():
    assert "".join(take_turns("ab", 3)) == "abbaab"


@pytest.mark.parametrize(
    ("rate_at", "expected_s"),
    [(lambda s: 100, 40), (lambda s: min(s, 45), 50), (lambda s: s, 60)],
    ids=["flat", "levels-off", "climbs"],
)
def test_warm_up_goes_on_while_the_rate_climbs(rate_at, expected_s):
    spent = []

    def load(connections, seconds):
        spent.append(seconds)
        return Load(rate_at(sum(spent)), 0, 0)

    warm_up(SimpleNamespace(server=TORCHSERVE, load=load, connections=1), limit_s=60)
    assert sum(spent) == expected_s


def test_a_reference_answer_must_be_what_python_computes():
    session = onnxruntime.InferenceSession(DIGITS_FILE)
    label, probabilities = session.run(None, {"pixels": json.loads(DIGITS.body)})

    def is_right(**outputs):
        answer = json.dumps({name: value.tolist() for name, value in outputs.items()})
        return DIGITS.is_right(DIGITS, answer.encode())

    assert is_right(label=label, probabilities=probabilities)
    assert not is_right(label=label, probabilities=probabilities + 1e-4)
    assert not is_right(label=label, probabilities=probabilities[0])
    assert not is_right(label=label)
    assert not DIGITS.is_right(DIGITS, b"")
    assert ECHO.is_right(ECHO, ECHO.body)
    assert not ECHO.is_right(ECHO, ECHO.body + b"\n")


@pytest.mark.full
@pytest.mark.timeout(3600)
def test_a_quick_run_gives_every_figure_for_every_server(tmp_path):
    # A build folder of its own keeps the results of a real run from being overwritten.
    for part in ("bin", "lib", "tools"):
        (tmp_path / part).symlink_to(BUILD / part)
    command = [python_of("bench"), "-m", "bench", "--quick", "--build", tmp_path]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    results = Results.read(tmp_path / "bench-results.json")
    for figure in FIGURES:
        assert figure.title in output
        for name in (TORCHD.name, *figure.targets):
            members = GROUPS.get(name, [name])
            found = [v for m in members for v in results.get(figure.workload, m, figure.metric)]
            assert min(found) > 0
