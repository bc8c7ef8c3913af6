"""Building from source with no runtime's headers at hand. Each way compiles everything once."""

import os

import pytest
import zoo
from harness import ROOT
from harness.installs import (
    Venv,
    assert_runs_a_handler,
    assert_runs_llama_cpp,
    assert_runs_onnx,
    run,
    runtimes_of_the_doubler,
)


def with_pip(venv, tmp_path):
    """Of the last commit, not the working tree."""
    venv.pip("install", f"git+{ROOT.as_uri()}", path=os.environ["PATH"])
    assert not (venv.path / "bin/torchserve").exists()


def with_cmake(venv, tmp_path):
    run("cmake", "-S", ROOT, "-B", tmp_path / "build")
    run("cmake", "--build", tmp_path / "build", "--parallel", os.cpu_count())
    run("cmake", "--install", tmp_path / "build", "--prefix", venv.path)
    (tmp_path / "build").rename(tmp_path / "gone")


@pytest.mark.full
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("install", [with_pip, with_cmake])
def test_every_kind_of_model_serves(serve, tmp_path, install):
    venv = Venv(tmp_path / "env", "torch", "onnx", "llm")
    install(venv, tmp_path)
    assert not (venv.path / "lib/torchd/runtimes/torchscript-shim.so").exists()
    assert_runs_a_handler(serve, venv.torchd, tmp_path, venv.path)
    assert_runs_onnx(serve, venv.torchd)
    assert runtimes_of_the_doubler(serve, venv.torchd, zoo.made("doubler")) == ["aoti", "python"]
    assert_runs_llama_cpp(serve, venv.torchd, zoo.made("tiny_llama", "gguf"))
