"""TorchScript files in the native worker."""

from pathlib import Path

import numpy as np
import pytest
import zoo
from harness import python_of
from native import models, pytorch, wire
from native.pytorch import assert_not_loaded, refusal

IMAGE = np.arange(9.0).reshape(1, 1, 3, 3).tolist()
ROWS = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, 2]}]}


@pytest.fixture
def files():
    return zoo.made("native_torchscript")


@pytest.fixture
def load(tmp_path, files):
    with wire.workers(tmp_path) as worker:
        yield lambda name, *args, **options: pytorch.start(
            worker, "torchscript", files / name, *args, **options
        )


def test_lone_file_is_served_without_python_or_cuda(serve, files):
    server = serve(files / "conv.pt", "--python", python_of("torch"), "--workers", "1")
    answer = server.predict("conv", json=IMAGE).json()
    np.testing.assert_allclose(answer, zoo.expected(files)["conv"], atol=1e-5)
    maps = Path(f"/proc/{server.worker_pids('conv')[0]}/maps").read_text()
    assert "libtorch_cpu" in maps
    assert "libtorch_cuda" not in maps and "libtorch_python" not in maps


def test_inputs_have_the_types_of_the_request(load):
    w = load("identity.pt")
    assert w.loaded == {
        "platform": "pytorch_torchscript",
        "inputs": [{"name": "x", "datatype": "ANY", "shape": []}],
        "outputs": [{"name": "output", "datatype": "ANY", "shape": []}],
    }
    bodies = [[1, 2], [[1], [2.5]], [True], [1, "NaN"], [], models.npy(np.float16([0.5]))]
    texts = [result.text for result in w.batch(*bodies)]
    assert texts == ["[1,2]", "[[1.0],[2.5]]", "[true]", '[1.0,"NaN"]', "[]", "[0.5]"]
    sizes = [f"{kind}{bits}" for kind in ("INT", "UINT") for bits in (8, 16, 32, 64)]
    for datatype in ["BOOL", "FP16", "BF16", "FP32", "FP64", *sizes]:
        tensor = (datatype, [1, 2], [0, 1])
        assert pytorch.infer(w, x=tensor) == {"output": tensor}
    assert "is text" in refusal(w, ["a"])
    assert "element [1] is null" in refusal(w, [1, None])
    with pytest.raises(AssertionError, match="it is ANY"):
        pytorch.infer(w, x=("ANY", [1], [1]))


def test_whole_numbers_and_fp64_reach_a_model_that_wants_fp32(load):
    # With freed memory spoilt, an error in a method that freezing removed would crash libtorch.
    w = load("lookup.pt", env={"MALLOC_PERTURB_": 165})
    assert w.answers({"ids": [1], "x": [[2]]}, {"ids": [0], "x": [[0.5]]}) == [[[13]], [[10.5]]]
    assert "index out of range" in refusal(w, {"ids": [2], "x": [[0.5]]})
    assert load("conv.pt").batch(models.npy(np.array(IMAGE)))[0].outcome == wire.OK


def test_numbers_and_optional_parameters_are_inputs_too(load):
    given = {"a": [[3, 4]], "b": [[1, 1]], "scale": 2}
    assert load("pair.pt").answers(given) == [{"output_0": [[8, 10]], "output_1": [[2], [3]]}]
    yaml = {"inputs": [{"name": name} for name in ("bias", "scale", "b", "a")]}
    assert load("pair.pt", yaml).answers({**given, "bias": 1})[0]["output_0"] == [[4, 5]]


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("named.pt", {"low": 1, "high": 2}),
        ("traced.pt", {"double": [[2, 4]], "sum": [3]}),
        (
            "keyed.pt",
            {"first.0": [[1, 2]], "first.1": [[2, 3]], "second.0": [[2, 4]], "second.1": [[3, 6]]},
        ),
    ],
)
def test_tuples_lists_and_dicts_name_the_outputs(load, name, answer):
    assert load(name).answers([[1.0, 2.0]]) == [answer]


def test_yaml_names_the_outputs_that_only_a_run_shows(load):
    assert_not_loaded(load("rows.pt"), "name them in its YAML", unsupported=True)
    w = load("rows.pt", {"outputs": [{"name": "a"}, {"name": "b"}]})
    assert w.answers([[1], [2]]) == [{"a": [1], "b": [2]}]
    assert "returned 3 tensors (output_0, output_1, output_2)" in w.batch([1, 2, 3])[0].text


def test_a_run_that_returns_none_fails_alone(load):
    w = load("maybe.pt")
    for _ in range(2):
        assert "returned 0 tensors" in w.batch([-1.0])[0].text
        assert w.answers([1.0]) == [[1]]


def test_yaml_selects_outputs_by_name(load):
    assert load("traced.pt", {"outputs": [{"name": "sum"}]}).answers([[1, 2]]) == [[3]]


def test_requests_are_joined_only_if_the_yaml_declares_their_rows(load):
    declared, bare = load("inplace.pt", ROWS), load("inplace.pt")
    for w in [declared, bare] * 5:
        assert w.answers([[1, 2]], [[3, 4]]) == [[[2, 3]], [[4, 5]]]
    assert "answered 2 requests from one run" in declared.log
    assert "from one run" not in bare.log
    assert "list `inputs` in the model's YAML" in bare.log
    assert declared.answers([1, 2]) == [[2, 3]]
    assert "must be FP32 [-1, 2]" in refusal(declared, [[1, 2, 3]])


def test_rows_that_affect_each_other_are_not_joined(load):
    w = load("centred.pt", ROWS)
    assert w.answers([[1, 2]], [[3, 4]]) == [[[0, 0]], [[0, 0]]]
    assert "joining them changed the model's answers" in w.log


def test_optimising_can_be_switched_off(load, files):
    for optimize in (True, False):
        w = load("conv.pt", {"torchscript": {"optimize": optimize}}, threads=2)
        assert "the model cannot run on 'input' of shape [2]" in refusal(w, [1.0, 2.0])
        np.testing.assert_allclose(w.answers(IMAGE)[0], zoo.expected(files)["conv"], atol=1e-5)
        assert ("frozen and optimised" in w.log) is optimize
        assert "as saved" not in w.log


@pytest.mark.parametrize("name", ["colours", "residual", "flat", "written", "copied", "grouped"])
def test_weights_lie_channels_last_where_that_is_faster_and_safe(load, files, name):
    w = load(f"{name}.pt")
    [found] = w.answers(np.arange(27.0).reshape(1, 3, 3, 3).tolist())
    np.testing.assert_allclose(found, zoo.expected(files)[name], atol=1e-4)
    safe = name in ("colours", "residual")
    with open("/proc/cpuinfo") as cpus:
        assert ("channels-last" in w.log) == (safe and "avx512vl" in cpus.read())


def test_model_that_fails_only_when_optimised_runs_as_saved(load, files, monkeypatch):
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
    w = load("pooled.pt")
    for _ in range(2):
        np.testing.assert_allclose(w.answers(IMAGE[0])[0], zoo.expected(files)["pooled"], atol=1e-5)
    assert w.log.count("running the model as saved") == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("state.pt", "is a state dict"),
        ("legacy.pt", "is a state dict"),
        ("text.pt", "input 'words' is a List[str]"),
    ],
)
def test_what_only_python_can_run_is_left_to_it(load, name, text):
    assert_not_loaded(load(name), text, unsupported=True)


@pytest.mark.parametrize(
    ("yaml", "text"),
    [
        ({"inputs": "x"}, "`inputs` in the model's YAML must be a list"),
        ({"inputs": [{"dtype": "FP32"}]}, "no keys but name, datatype and shape"),
        ({"inputs": [{"datatype": "float"}]}, "entry 1 of `inputs` in the model's YAML: its data"),
        ({"outputs": [{"shape": [-2]}]}, "entry 1 of `outputs` in the model's YAML: its shape"),
        ({"inputs": [{"name": "a"}]}, "the model needs 'b' too"),
        ({"torchscript": {"optimise": False}}, "must be {optimize: true} or"),
    ],
)
def test_mistake_in_the_yaml_is_named(load, yaml, text):
    assert_not_loaded(load("pair.pt", yaml), text, unsupported=False)


@pytest.mark.full
def test_another_version_of_torch_is_left_to_python(load):
    w = load("identity.pt", torch="newest")
    assert_not_loaded(w, "runs TorchScript only on torch 2.15", unsupported=True)
