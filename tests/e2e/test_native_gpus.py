"""What native workers do when they cannot have their GPU. A small library plays the driver."""

import shutil
import subprocess

import pytest
import zoo
from harness import BUILD, ROOT, environment, python_of
from harness.files import build_library
from native import models, pytorch, wire
from native.pytorch import assert_not_loaded

DRIVER = """
#include <stdlib.h>
int cuInit(unsigned flags) { return atoi(getenv("DRIVER_ERROR")); }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """Gives the environment of a machine with one GPU, or whose driver fails with `error`."""
    folder = tmp_path_factory.mktemp("driver")
    build_library(folder / "libcuda.so.1", DRIVER)
    return lambda error=0: {"LD_LIBRARY_PATH": folder, "DRIVER_ERROR": error}


@pytest.fixture
def worker(tmp_path):
    with wire.workers(tmp_path) as start:
        yield start


@pytest.fixture
def onnx(tmp_path):
    return models.write_onnx(tmp_path / "m.onnx", models.DOUBLE)


@pytest.mark.parametrize("runtime", ["onnx", "aoti", "torchscript"])
@pytest.mark.parametrize(
    ("error", "gpu_id", "text"),
    [
        (0, 1, "GPU 1 was asked for, but the number of visible GPUs is 1"),
        (100, 0, "GPU 0 was asked for, but the number of visible GPUs is 0"),
        (803, 0, "GPU 0 was asked for, but NVIDIA's driver gives CUDA error 803"),
    ],
)
def test_required_gpu_that_is_not_there_is_an_error(worker, driver, runtime, error, gpu_id, text):
    plugin = wire.LIB / f"runtimes/{runtime}.so"
    w = worker(plugin=plugin, env=driver(error), gpu_id=gpu_id, gpu_required=True)
    assert_not_loaded(w, text, unsupported=False)


def test_this_machine_has_no_gpu_200(worker, onnx):
    w = worker(onnx, gpu_id=200, gpu_required=True)
    assert_not_loaded(w, "GPU 200 was asked for, but ", unsupported=False)


@pytest.mark.parametrize("gpu_id", [0, 1])
def test_gpu_that_nobody_asked_for_may_be_given_up_with_a_warning(worker, driver, onnx, gpu_id):
    w = worker(onnx, env=driver(), gpu_id=gpu_id, gpu_required=False)
    assert w.answers([1, 2, 3]) == [[2, 4, 6]]
    assert f"running on the CPU, not GPU {gpu_id}" in w.err.read_text()


@pytest.mark.parametrize(
    ("load", "name"),
    [
        ({"gpu_required": True}, "CUDA"),
        ({"model_config": {"onnx": {"provider": "CUDA"}}}, "CUDA"),
        ({"model_config": {"onnx": {"provider": "tensorrt", "fp16": True}}}, "TensorRT"),
    ],
)
def test_cpu_build_of_onnx_runtime_is_an_error(worker, driver, onnx, load, name):
    w = worker(onnx, env=driver(), gpu_id=0, **load)
    assert_not_loaded(w, f"cannot use {name}. Replace onnxruntime with", unsupported=False)


@pytest.mark.parametrize(
    ("section", "text"),
    [
        ({"provider": "cuda"}, "its provider needs a GPU, and this worker has none"),
        ({"provider": "rocm"}, "provider must be cuda or tensorrt"),
        ({"fp16": True}, "need `provider: tensorrt`"),
        ({"cache": "x"}, "no keys but provider, fp16 and engine_cache"),
    ],
)
def test_mistake_in_the_onnx_section_is_named(worker, onnx, section, text):
    assert_not_loaded(worker(onnx, model_config={"onnx": section}), text, unsupported=False)


def test_missing_onnx_runtime_is_left_to_python(worker, onnx):
    assert_not_loaded(worker(onnx, environments=[]), "found no libonnxruntime", unsupported=True)


def test_cpu_build_of_torch_is_an_error_only_if_the_gpu_is_required(worker, driver, tmp_path):
    real = next(environment("torch").glob("lib/*/site-packages/torch"))
    (tmp_path / "torch/lib").mkdir(parents=True)
    (tmp_path / "nvidia").symlink_to(real.with_name("nvidia"))
    for each in [real / "version.py", *real.glob("lib/*.so*")]:
        if "cuda" not in each.name:
            (tmp_path / "torch" / each.relative_to(real)).symlink_to(each)
    path = zoo.made("native_torchscript") / "identity.pt"
    load = {"env": driver(), "gpu_id": 0, "settings": {"torch_library": tmp_path / "torch/lib"}}
    w = pytorch.start(worker, "torchscript", path, gpu_required=True, **load)
    assert_not_loaded(w, "but this torch is built without CUDA", unsupported=False)
    assert pytorch.start(worker, "torchscript", path, **load).answers([1]) == [[1]]


@pytest.mark.full
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("runtime", "name", "text"),
    [("aoti", "tokens.pt2", "compiled for the CPU"), ("torchscript", "conv.pt", "NVIDIA")],
)
def test_torch_never_falls_to_the_cpu_from_a_required_gpu(worker, driver, runtime, name, text):
    path = zoo.made(f"native_{runtime}") / name
    w = pytorch.start(worker, runtime, path, env=driver(), gpu_id=0, gpu_required=True)
    assert not w.ready
    assert text in w.loaded["message"]


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_gpu_checks_pass_on_the_cpu_from_a_bundle_that_was_moved(tmp_path):
    subprocess.run([ROOT / "scripts/gpu_bundle.sh", BUILD, tmp_path / "made"], check=True)
    script = shutil.move(tmp_path / "made", tmp_path / "moved") / "check_gpu.py"
    done = subprocess.run([python_of("models"), script, "--cpu"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Ran 12 tests" in done.stderr and "OK (skipped=6)" in done.stderr
