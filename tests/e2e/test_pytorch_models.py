"""Trained models on the native runtimes of PyTorch, against eager torch."""

import numpy as np
import pytest
import zoo
from harness import python_of
from native import models

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]


@pytest.fixture
def programs():
    return zoo.made("native_programs")


@pytest.fixture(params=["models", "newest"])
def serve_compiled(request, serve, programs, monkeypatch):
    monkeypatch.setenv("PROGRAMS", str(programs))
    folder = zoo.made("native_compiled", request.param)
    return lambda name: serve(folder / name, "--python", python_of(request.param), "--workers", "1")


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
    too_long = {"input_ids": [[101] * 600], "attention_mask": [[1] * 600]}
    reply = server.predict("distilbert", json=too_long)
    assert reply.status == 400 and "at most 511" in reply.text
