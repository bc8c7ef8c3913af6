"""A TorchScript file with no handler, where the native runtime cannot load it."""

import numpy as np
import pytest
import zoo
from harness import python_of, run_torchd, wait_until, write_model
from native.models import npy
from zoo import assert_close, form

pytestmark = pytest.mark.timeout(300)
NO_NATIVE = ("--torch-library", "/nonexistent/libtorch_cpu.so")
PAIR = {"a": [[3, 4]], "b": [[1, 1]], "scale": 2}
DECLARED = """
inputs: [{name: x, datatype: INT32, shape: [-1, 2]}]
outputs: [{name: twice, datatype: INT32, shape: [-1, 2]}, {name: total, shape: [-1]}]
"""
REQUESTS = {
    "pair": [{"json": PAIR}, {"json": {"a": [1]}}, {"json": [1]}, {"body": b"{"}],
    "lookup": [
        {"json": {"ids": [1], "x": [[2]]}},
        {"json": {"ids": [2], "x": [[0.5]]}},
        form(ids=b"[0]", x=npy(np.float64([[0.5]]))),
        {"json": {"instances": [{"ids": 0, "x": [1]}, {"ids": 1, "x": [2]}]}},
    ],
    "named": [
        {"body": b"[[1.5, 2]]"},
        {"body": npy(np.float32([4, 3]))},
        form(any=b"[1.0, 2.0]"),
        {"json": ["text"]},
        {"json": [[1], [1, 2]]},
        {"body": b"\x93NUMPY"},
    ],
    "declared": [{"json": [[1, 2], [3, 4]]}, {"json": [1, 2]}, {"json": [1]}, {"json": [1.5, 2]}],
    "lower": [{"json": [[1.5, 2]]}],
}


def test_python_answers_as_the_native_runtime_does(serve, tmp_path):
    files = zoo.made("native_torchscript")
    content = {"m.pt": (files / "traced.pt").read_bytes()}
    paths = [files / f"{name}.pt" for name in ("pair", "lookup", "named")]
    for name, config in {"declared": DECLARED, "lower": DECLARED.replace("INT32", "fp32")}.items():
        paths.append(
            write_model(tmp_path / name, None, config=config, files=content, serializedFile="m.pt")
        )
    native, python = (
        serve(*paths, "--python", python_of("models"), "--workers", 1, *flags, ready=False)
        for flags in ((), NO_NATIVE)
    )
    for server, runtime in ((native, "torchscript"), (python, "python")):
        wait_until(lambda s=server: s.log.count("is READY") == len(paths), "loads", timeout=200)
        assert {server.describe(name)["runtime"] for name in REQUESTS} == {runtime}
    assert "cannot load it" in python.describe("pair")["runtimeReason"]
    statuses = set()
    for name, requests in REQUESTS.items():
        for request in requests:
            wanted, found = (server.predict(name, **request) for server in (native, python))
            assert found.status == wanted.status, (request, found.text, wanted.text)
            statuses.add(found.status)
            if wanted.status == 200:
                assert_close(found.json(), wanted.json())
    assert statuses == {200, 400}
    request = {"inputs": [{"name": "x", "datatype": "INT32", "shape": [1, 2], "data": [1, 2]}]}
    wanted, found = (
        server.infer("POST", "/v2/models/declared/infer", json=request).json()["outputs"]
        for server in (native, python)
    )
    assert found == wanted


def test_failure_gives_both_causes(tmp_path, ports):
    state = zoo.made("native_torchscript") / "state.pt"
    done = run_torchd(tmp_path, "serve", state, *ports)
    assert done.returncode == 1
    last = done.stdout.strip().splitlines()[-1]
    assert "pip install torch" in last and "is a state dict" in last


def test_python_does_not_stand_in_without_the_yamls_processing(tmp_path, ports):
    content = {"m.pt": (zoo.made("native_torchscript") / "identity.pt").read_bytes()}
    config = "postprocess: {top_k: 1}"
    folder = write_model(tmp_path / "m", None, config=config, files=content, serializedFile="m.pt")
    done = run_torchd(tmp_path, "serve", folder, *NO_NATIVE, *ports)
    assert done.returncode == 1
    assert NO_NATIVE[1] in done.stdout
    assert "runs in Python" not in done.stdout
