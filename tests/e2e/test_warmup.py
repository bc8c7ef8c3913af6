"""Warm-up, seen through a plug-in that answers how often it has run."""

import pytest
from harness import ROOT
from harness.files import build_library
from native import wire


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    library = tmp_path_factory.mktemp("counter") / "counter.so"
    return build_library(library, ROOT / "tests/native/counter.c")


@pytest.fixture
def worker(tmp_path, counter):
    (tmp_path / "example.json").write_bytes(b"\xef\xbb\xbf[[1, 2]]\r\n")
    (tmp_path / "wrong.json").write_text("[1, 2, 3]")
    with wire.workers(tmp_path) as start:
        yield lambda config, runtime="plugin": start(
            plugin=counter, model_config=config, runtime=runtime
        )


@pytest.mark.parametrize(
    ("config", "runtime", "runs"),
    [
        ({}, "plugin", 1),
        ({"effects": 1}, "torchscript", 1),
        ({"warmup": True}, "torchscript", 1),
        ({"warmup": False}, "torchscript", 0),
        ({"warmup": 0}, "plugin", 0),
        ({"warmup": 5}, "plugin", 5),
        ({"open": 1}, "plugin", 0),
        ({"open": 1, "picky": 1, "warmup": {"request": "example.json", "runs": 2}}, "plugin", 2),
        ({"effects": 1}, "plugin", 0),
        ({"effects": 1, "warmup": True}, "plugin", 1),
    ],
)
def test_the_runs_come_before_ready_and_leave_no_metrics(worker, config, runtime, runs):
    w = worker(config, runtime)
    assert w.log.count("a run on") == runs
    assert w.answers([1, 2]) == [runs + 1]
    assert len(w.metrics) == 1


def test_an_image_pipeline_gives_an_open_input_its_shape(worker):
    w = worker({"open": 1, "preprocess": {"crop": 17}})
    assert "a run on 4 dimensions, the last of 17" in w.log


def test_a_default_warm_up_that_fails_is_only_logged(worker):
    w = worker({"picky": 1}, "torchscript")
    assert "not warmed up, as a run on zeros failed: zeros!" in w.log
    assert w.answers([1, 2]) == [2]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"picky": 1, "warmup": 1}, "the warm-up in the model's YAML failed: zeros!"),
        ({"open": 1, "warmup": True}, "a size of input 'x' is open; name a file"),
        ({"warmup": {"request": "absent.json"}}, "cannot open absent.json"),
        ({"warmup": {"request": "wrong.json"}}, "wrong.json: input 'x' must be FP32 [-1, 2]"),
        ({"warmup": {"request": "/example.json"}}, "a file in the model's folder"),
        ({"warmup": {"run": 1}}, "has no key 'run'; its keys are runs, request"),
        ({"warmup": -1}, "warmup in the model's YAML must be true, false, 0 to 1000 runs"),
        ({"warmup": "yes please"}, 'but is "yes please"'),
    ],
)
def test_a_warm_up_that_was_asked_for_must_work(worker, config, message):
    assert message in worker(config).loaded["message"]
