"""torchd bench. The handlers sleep, so which setup wins does not rest on this machine's speed."""

import contextlib
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, run_torchd, wait_until, write_mar, write_model
from harness.modes import ADDER
from harness.server import TORCHD, torchd_env
from native.language import write_parrot

# A batch costs the same whatever its size. Each worker leaves a note of what it was given.
SLEEPER = """
    import os, time
    def handle(data, context):
        if not data:
            size, threads = context.system_properties["batch_size"], os.environ["OMP_NUM_THREADS"]
            with open(os.environ["NOTES"], "a") as notes:
                print(os.getppid(), threads, size, file=notes)
            return None
        time.sleep(0.04)
        return [type(row["body"]).__name__ for row in data]
"""
ROW = re.compile(r"^([A-Z])" + r" +([\d.]+)" * 8 + r" +\d+%$", re.MULTILINE)
ONE = ["--workers", "1", "--threads", "1"]
INPUT = ["--input", "in.json", "--seconds", "0.1"]


@pytest.fixture
def env(tmp_path):
    (tmp_path / "in.json").write_text("[1]")
    return {"NOTES": str(tmp_path / "notes")}


@pytest.fixture
def bench(tmp_path, env):
    def run(*args, status=0):
        done = run_torchd(tmp_path, "bench", *args, env=env)
        assert done.returncode == status, done.stdout
        assert list((tmp_path / "tmp").iterdir()) == []
        assert not {"logs", "key_file.json"} & {path.name for path in tmp_path.iterdir()}
        assert "\x1b" not in done.stdout
        return done.stdout

    return run


def rows_of(output):
    """Letter, workers, threads, batch size, clients, rate, p50, p99 and answers."""
    return [(letter, *map(float, rest)) for letter, *rest in ROW.findall(output)]


def test_advice_is_yaml_that_the_server_takes(bench, serve, store, tmp_path, env):
    model = write_mar(store / "m.mar", SLEEPER, config="batchSize: 3\nminWorkers: 4")
    output = bench(model, *INPUT, "--workers", "2,1", "--threads=3", "--batch-size", "1, 8")
    notes = [line.split() for line in (tmp_path / "notes").read_text().splitlines()]
    servers = [note[0] for note in notes]
    given = [(servers.count(note[0]), *map(int, note[1:])) for note in notes]
    setups = [(1, 3, 1), (1, 3, 8), (2, 3, 1), (2, 3, 8)]
    assert sorted(set(given)) == setups == sorted({row[1:4] for row in rows_of(output)})
    for *_, clients, rate, p50, p99, answers in rows_of(output):
        assert 40 <= p50 <= p99 and answers >= 3 * clients and rate <= 1.5 * clients / 0.04
    assert "* is the best" in output and "That p99 is only the slowest of" in output

    advice = output[output.index("# The best is D") :]
    assert "--workers 2 --threads 3 --batch-size 8" in advice
    server = serve(write_model(store / "tuned", SLEEPER, config=advice), env=env)
    server.wait_ready()
    described = server.describe("tuned")
    assert (len(described["workers"]), described["batchSize"]) == (2, 8)
    assert "ignored" not in server.log


def test_limit_that_no_setup_keeps_to_is_a_failure(bench, store):
    output = bench(write_model(store / "m", SLEEPER), *INPUT, "--p99", "39", *ONE, status=1)
    assert [row[3:5] for row in rows_of(output)] == [(1, 1), (4, 1), (16, 1), (64, 1)]
    assert "No setup keeps to a p99 of 39 ms" in output and "minWorkers" not in output


def test_handler_that_cannot_batch_is_advised_not_to(bench, store):
    source = SLEEPER.replace("for row in data]", "for row in data[:1]]")
    output = bench(write_model(store / "m", source), *INPUT, *ONE)
    assert re.search(r"^B .* does not work\n  FAILED: a request got 5", output, re.MULTILINE)
    assert output.count("skipped: requests have failed") == 2
    assert output.endswith("batchSize: 1\n")


def test_native_model_is_measured(bench):
    digits = ROOT / "examples/digits"
    args = ["--input", digits / "seven.json", "--seconds", "0.05", "--batch-size", "1", *ONE]
    output = bench(digits / "digits.onnx", *args)
    assert output.startswith("Model digits 1.0 (onnx)") and len(rows_of(output)) >= 2


def test_language_model_is_not_swept_over_batch_sizes(bench, tmp_path):
    (tmp_path / "in.json").write_text('{"prompt": "a", "max_tokens": 2}')
    output = bench(write_parrot(tmp_path / "parrot"), *INPUT, *ONE)
    assert output.count("skipped: a language model") == 3 and rows_of(output)


@pytest.mark.parametrize(
    ("source", "config", "words"),
    [
        ("raise KeyError('no weights')", "", ["it does not load", "KeyError: 'no weights'"]),
        (
            "def handle(data, context): return data and data[0]['\\x1b[2J']",
            "",
            ["a request got 5", "Traceback"],
        ),
        (ADDER, "sequenceBatching: true", ["sequenceBatching model needs its own clients"]),
    ],
)
def test_model_that_cannot_be_measured_is_explained_once(bench, store, source, config, words):
    output = bench(write_model(store / "m", source, config=config), *INPUT, status=1)
    assert all(word in output for word in words) and output.count("FAILED") == 1


def test_workflow_is_refused(bench, store):
    (store / "w.war").write_bytes(b"")
    assert "bench each of its models" in bench(store / "w.war", *INPUT, status=1)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("m", "--input FILE"),
        ("--input in.json", "name one model"),
        ("m n --input in.json", "name one model"),
        ("m --input in.json --input in.json", "only one --input"),
        ("m --input in.json --p99 50ms", "with no unit; not '50ms'"),
        ("m --input in.json --p99 nan", "--p99 takes a number"),
        ("m --input in.json --seconds 0", "--seconds takes a number"),
        ("m --input in.json --workers 1,,2", "such as 1,2,4"),
        ("m --input in.json --batch-size 513", "from 1 to 512"),
        ("m --input in.json --workers 1,2,3,4 --threads 1,2,3,4", "over 52 setups"),
    ],
)
def test_mistake_on_the_command_line_names_its_mend(bench, line, words):
    assert words in bench(*line.split(), status=2)


def test_terminal_gets_a_bar_and_ctrl_c_the_results_so_far(store, tmp_path, env):
    model, report = write_model(store / "m", SLEEPER), tmp_path / "report"
    screen, terminal = pty.openpty()
    with report.open("w") as out:
        process = subprocess.Popen(
            [TORCHD, "bench", model, "--input", "in.json", "--seconds", "0.5", *ONE],
            cwd=tmp_path,
            env=torchd_env(tmp_path, {**env, "TERM": "xterm"}),
            stdout=out,
            stderr=terminal,
            start_new_session=True,
        )
    os.close(terminal)
    try:
        wait_until(lambda: rows_of(report.read_text()), "the first row")
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(40) == -signal.SIGINT
    finally:
        process.kill()
    shown = b""
    with contextlib.suppress(OSError):
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert (
        b"Measuring A with " in shown and b"] 0 of 4  0:0" in shown and shown.endswith(b"\r\x1b[K")
    )
    assert "minWorkers: 1" in report.read_text() and "FAILED" not in report.read_text()
    assert list((tmp_path / "tmp").iterdir()) == []
    assert not Path("/proc", (tmp_path / "notes").read_text().split()[0]).exists()
