"""Trained models on the native runtimes of PyTorch, against eager torch."""

import json
import subprocess

import numpy as np
import psutil
import pytest
import zoo
from harness import python_of, write_mar
from native import models, resnet
from sklearn.datasets import images as sample_images

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]


@pytest.fixture
def programs():
    return zoo.made("native_programs")


@pytest.fixture(params=["models", "newest"])
def serve_compiled(request, serve, programs, monkeypatch):
    monkeypatch.setenv("PROGRAMS", str(programs))
    folder = zoo.made("native_compiled", request.param)
    return lambda name: serve(folder / name, "--python", python_of(request.param), "--workers", "1")


def assert_no_python(server):
    children = psutil.Process(server.process.pid).children(recursive=True)
    assert {child.name() for child in children} == {"torchd-worker"}


@pytest.mark.parametrize("runtime", ["onnx", "aoti", "torchscript"])
def test_resnet_classifies_photographs_as_in_python(
    serve, programs, tmp_path, monkeypatch, runtime
):
    folder = zoo.made("classifier")
    photos = [f"{sample_images.__path__[0]}/{name}.jpg" for name in ("china", "flower")]
    command = [python_of("models"), "classify.py", tmp_path, *photos]
    wanted = json.loads(subprocess.check_output(command, cwd=folder))
    assert len(wanted) == 8
    monkeypatch.setenv("PROGRAMS", str(programs))
    file = {
        "onnx": lambda: resnet.write_resnet18(tmp_path / "r.onnx", np.load(folder / "weights.npz")),
        "aoti": lambda: zoo.made("native_compiled") / "resnet.pt2",
        "torchscript": lambda: programs / "resnet.pt",
    }[runtime]()
    fields = {"handler": "image_classifier", "serializedFile": file.name}
    archive = write_mar(tmp_path / "m.mar", None, files={file.name: file.read_bytes()}, **fields)
    server = serve(archive, "--python", python_of("models"))
    found = [server.predict("m", (folder / path).read_bytes()).json() for path in wanted]
    zoo.assert_close(found, list(wanted.values()), 1e-3)
    assert server.describe("m")["runtime"] == runtime
    assert_no_python(server)


def assert_classifies(server, programs):
    images, wanted = np.load(programs / "images.npy"), np.array(zoo.expected(programs)["resnet"])
    for count in (1, 3):
        found = np.array(server.predict("resnet", models.npy(images[:count])).json())
        np.testing.assert_allclose(found, wanted[:count], atol=1e-3)
        assert (found.argsort()[:, -5:] == wanted[:count].argsort()[:, -5:]).all()


def test_resnet_as_a_package_agrees_with_python(serve_compiled, programs):
    assert_classifies(serve_compiled("resnet.pt2"), programs)


def test_resnet_as_torchscript_agrees_with_python(serve, programs):
    server = serve(programs / "resnet.pt", "--python", python_of("torch"), "--workers", "1")
    assert_classifies(server, programs)


def test_distilbert_as_a_package_agrees_with_python(serve_compiled, programs):
    server = serve_compiled("distilbert.pt2")
    labels = []
    for request, wanted in zoo.expected(programs)["distilbert"]:
        found = server.predict("distilbert", json=request).json()
        np.testing.assert_allclose(found, wanted, atol=1e-3)
        labels += np.argmax(found, 1).tolist()
    assert labels == [1, 0, 1]
    assert_no_python(server)
    too_long = {"input_ids": [[101] * 600], "attention_mask": [[1] * 600]}
    reply = server.predict("distilbert", json=too_long)
    assert reply.status == 400 and "at most 511" in reply.text
