"""AOTInductor's packages and libraries in the native worker."""

import json
import platform
from pathlib import Path

import numpy as np
import pytest
import zoo
from harness import python_of
from harness.files import write_zip
from native import pytorch, wire
from native.pytorch import assert_not_loaded, refusal

IDS, MASK = [[1, 2, 3], [4, 5, 6]], [[1, 1, 1], [1, 1, 0]]
TOKENS_YAML = {
    "inputs": [
        {"name": "input_0", "datatype": "INT64", "shape": [-1, -1]},
        {"name": "mask", "datatype": "FP32", "shape": [-1, -1]},
    ]
}


def compiled(test):
    return pytest.mark.full(pytest.mark.timeout(1800)(test))


@pytest.fixture
def load(tmp_path):
    with wire.workers(tmp_path) as worker:
        yield lambda *args, **options: pytorch.start(worker, "aoti", *args, **options)


@pytest.fixture
def files():
    return zoo.made("native_aoti")


@pytest.fixture(params=["torch", "newest"])
def each_torch(request, load):
    """Loads a file that this torch compiled, and gives eager torch's answer for the tokens."""
    folder = zoo.made("native_aoti", "models" if request.param == "torch" else "newest")

    def run(name, yaml=None):
        return load(folder / name, yaml, request.param)

    run.expected = zoo.expected(folder)
    return run


def fake_package(path, library, **metadata):
    stem = "é/data/aotinductor/model/x.wrapper"
    return write_zip(path, {f"{stem}.so": library, f"{stem}_metadata.json": json.dumps(metadata)})


def any_library():
    return (wire.LIB / "runtimes/onnx.so").read_bytes()


def rows(ids, mask):
    return {"input_0": ids, "mask": mask}


@compiled
def test_package_states_its_own_signature(each_torch):
    assert each_torch("tokens.pt2").loaded == {
        "platform": "pytorch_aoti",
        **TOKENS_YAML,
        "outputs": [
            {"name": "output_0", "datatype": "FP32", "shape": [-1, -1]},
            {"name": "output_1", "datatype": "FP32", "shape": [-1]},
        ],
    }


@compiled
@pytest.mark.parametrize(
    ("name", "yaml"), [("tokens.pt2", None), ("tokens.so", None), ("tokens.so", TOKENS_YAML)]
)
def test_any_number_of_rows_agrees_with_python(each_torch, name, yaml):
    w = each_torch(name, yaml)
    for count in (1, 2, 1):
        (answer,) = w.answers(rows(IDS[:count], MASK[:count]))
        np.testing.assert_allclose(answer["output_0"], each_torch.expected[:count], atol=1e-5)
        assert answer["output_1"] == [3, 2][:count]


@compiled
@pytest.mark.parametrize(
    ("name", "yaml"), [("tokens.pt2", None), ("tokens.so", None), ("tokens.so", TOKENS_YAML)]
)
def test_input_that_does_not_fit_is_refused_and_the_next_is_served(each_torch, name, yaml):
    w = each_torch(name, yaml)
    for ids, mask in [
        (IDS, [[1, 1], [1, 1]]),
        (IDS, MASK[:1]),
        (IDS[:1], MASK),
        (IDS[:1], [[1, 1]]),
        ([[1] * 9], [[1] * 9]),
        ([[1, 1]] * 65, [[1, 1]] * 65),
        ([[1.5, 2, 3]] * 2, MASK),
        ([[[1, 2, 3]]] * 2, MASK),
        ([[]], [[]]),
        ([[1, 2, 10]], MASK[:1]),
    ]:
        assert refusal(w, rows(ids, mask))
        assert w.answers(rows(IDS[:1], MASK[:1]))[0]["output_1"] == [3]


@compiled
def test_refusal_names_the_size_and_its_bound(load, files):
    w = load(files / "tokens.pt2")
    assert refusal(w, rows([[1] * 9], [[1] * 9])) == (
        "dimension 1 of input 'input_0' is 9, and the model was compiled for at most 8"
    )
    assert "3 in input 'input_0' and 2 in input 'mask'" in refusal(w, rows(IDS, [[1, 1], [1, 1]]))


@compiled
def test_requests_are_joined(load, files):
    w = load(files / "tokens.pt2")
    for _ in range(5):
        answers = w.answers(rows(IDS[0], MASK[0]), rows(IDS[1], MASK[1]))
        assert [each["output_1"] for each in answers] == [3, 2]
    assert "answered 2 requests from one run" in w.log


@compiled
def test_every_type_and_a_channels_last_input_pass_through(each_torch):
    w = each_torch("types.pt2")
    types = {each["name"]: each["datatype"] for each in w.loaded["inputs"][:-1]}
    assert " ".join(types.values()) == "BOOL UINT8 INT8 INT16 INT32 INT64 FP16 BF16 FP32 FP64"
    inputs = {name: (datatype, [3, 2], [0, 1] * 3) for name, datatype in types.items()}
    outputs = pytorch.infer(w, **inputs, input_10=("FP32", [3, 3, 2, 2], list(range(36))))
    assert outputs == {
        **{name: (datatype, [3, 2], [0, 2] * 3) for name, datatype in types.items()},
        "bool": ("BOOL", [3, 2], [True, False] * 3),
        "image": ("FP32", [3, 3, 2, 2], list(range(1, 37))),
    }


@compiled
def test_size_that_is_a_formula_is_checked_by_the_library(each_torch):
    w = each_torch("derived.pt2")
    assert w.answers({"input_0": [1, 2], "input_1": [1, 2, 3, 4]}) == [[4, 9]]
    assert refusal(w, {"input_0": [1, 2, 3], "input_1": [1, 2, 3, 4]})


@compiled
def test_yaml_renames_but_may_not_contradict(load, files):
    named = {"inputs": [{"name": "a"}, {"name": "b"}], "outputs": [{"name": "c"}, {"name": "d"}]}
    assert load(files / "tokens.pt2", named).answers({"a": IDS, "b": MASK})[0]["d"] == [3, 2]
    for yaml, text in [
        ({"inputs": [{"name": "a"}]}, "the model has 2 inputs, and its YAML lists 1"),
        ({"inputs": [{"datatype": "FP32"}, {}]}, "contradicts the package (INT64, 2 dimensions)"),
        ({"outputs": [{"datatype": "INT8"}, {}]}, "'output_0' is FP32, and the YAML says INT8"),
    ]:
        assert_not_loaded(load(files / "tokens.pt2", yaml), text, unsupported=False)


@compiled
def test_what_only_python_can_run_is_left_to_it(load, files):
    assert_not_loaded(load(files / "custom.pt2"), "calls custom operators", unsupported=True)
    assert_not_loaded(load(files / "exported.pt2"), "exported but not compiled", unsupported=True)


@compiled
def test_package_that_needs_a_symbol_which_this_torch_lacks_says_so(load, files, tmp_path):
    library = (files / "tokens.so").read_bytes().replace(b"torch_get_sizes", b"torch_get_SIZES")
    w = load(fake_package(tmp_path / "m.pt2", library))
    assert_not_loaded(w, "compiled for another version of torch than 2.15", unsupported=True)


@compiled
def test_package_runs_on_a_later_torch(load, files):
    w = load(files / "tokens.pt2", torch="newest")
    assert w.answers(rows(IDS, MASK))[0]["output_1"] == [3, 2]
    assert "torch 2.16" in w.log


@compiled
@pytest.mark.parametrize("name", ["tokens.pt2", "tokens.so"])
def test_lone_file_is_served_without_python_or_cuda(serve, files, name):
    server = serve(files / name, "--python", python_of("torch"))
    assert server.predict("tokens", json=rows(IDS, MASK)).json()["output_1"] == [3, 2]
    maps = Path(f"/proc/{server.worker_pids('tokens')[0]}/maps").read_text()
    assert "libtorch_cpu" in maps
    assert "libtorch_cuda" not in maps and "libtorch_python" not in maps


def test_exported_program_is_told_to_compile(load, tmp_path):
    path = write_zip(tmp_path / "m.pt2", {"m/archive_format": "pt2", "m/models/model.json": "{}"})
    assert_not_loaded(load(path), "is exported but not compiled; compile it", unsupported=True)


def test_package_for_another_architecture_says_so(load, tmp_path):
    library = bytearray(any_library())
    library[18:20] = (22).to_bytes(2, "little")  # e_machine
    w = load(fake_package(tmp_path / "m.pt2", library, AOTI_MACHINE="s390x", AOTI_PLATFORM="linux"))
    assert_not_loaded(w, f"(s390x linux), and this is {platform.machine()}", unsupported=False)


def test_package_is_refused_only_for_instructions_that_this_cpu_lacks(load, tmp_path):
    flags = Path("/proc/cpuinfo").read_text().split()
    for isa, flag in [("AVX2", "avx2"), ("AVX512", "avx512f"), ("AMX_TILE", "amx_tile")]:
        w = load(fake_package(tmp_path / "m.pt2", any_library(), AOTI_CPU_ISA=isa))
        lacks = flag not in flags and platform.machine() == "x86_64"
        text = f"another CPU: it needs {isa}" if lacks else "AOTInductor did not make it"
        assert_not_loaded(w, text, unsupported=not lacks)


def test_package_for_a_gpu_needs_one(load, tmp_path):
    w = load(fake_package(tmp_path / "m.pt2", any_library(), AOTI_DEVICE_KEY="cuda"))
    assert_not_loaded(w, "compiled for a CUDA GPU, but this worker has none", unsupported=False)


def test_damaged_package_says_so(load, tmp_path):
    path = fake_package(tmp_path / "m.pt2", any_library())
    whole = path.read_bytes()
    path.write_bytes(whole[:5000])
    assert_not_loaded(load(path), "or is cut short", unsupported=False)
    path.write_bytes(whole[:5000] + b"damage" + whole[5006:])
    assert_not_loaded(load(path), "it is damaged", unsupported=False)


def test_missing_torch_is_left_to_python(load, tmp_path):
    w = load(fake_package(tmp_path / "m.pt2", any_library()), torch="bare")
    assert_not_loaded(w, "found no libtorch_cpu.so. Run `pip install torch`", unsupported=True)
