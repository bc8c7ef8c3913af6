"""BaseHandler with real torch, on archives from the real archiver.

Importing torch takes seconds, so each test gets as much as it can from one worker.
"""

import json
import math
import shutil
import subprocess
import uuid
import zipfile
from io import BytesIO
from pathlib import Path

import pytest
from harness import environment, python_of

MODEL = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 2)
        self.dropout = torch.nn.Dropout(0.9)  # changes the answer unless the model is in eval mode

    def forward(self, x):
        return self.dropout(self.linear(x))
"""
MAKE = """
import torch
from model import Net

net = Net()
torch.save(net.state_dict(), "eager.pth")
torch.jit.script(net).save("scripted.pt")
print(net.eval()(torch.tensor([[1.0, 2.0, 3.0]]))[0].tolist())
"""
HANDLER = """
import torch
from ts.torch_handler.base_handler import BaseHandler
from ts.utils.util import map_class_to_label

class Handler(BaseHandler):
    def preprocess(self, data):
        if data[0]["body"] == "too much":
            raise torch.OutOfMemoryError("no room")
        return super().preprocess([row["body"] for row in data])

    def postprocess(self, data):
        assert self.initialized and self.device == torch.device("cpu") and data.is_inference()
        if self.context.get_request_header(0, "x-tensor"):
            return list(torch.cat([data, data + 1]))[:1]  # a row, as of a batch of two
        return map_class_to_label(super().postprocess(data), self.mapping)
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The folder of the model's files, and torch's own answer to [1, 2, 3]."""
    folder = tmp_path_factory.mktemp("torch")
    (folder / "model.py").write_text(MODEL)
    (folder / "handler.py").write_text(HANDLER)
    (folder / "index_to_name.json").write_text('{"0": "cat", "1": "dog"}')
    (folder / "config.yaml").write_text("handler: {profile: true}")
    output = subprocess.check_output([python_of("torch"), "-c", MAKE], cwd=folder)
    return folder, dict(zip(["cat", "dog"], json.loads(output), strict=True))


def archive(folder, store, options):
    archiver = [environment("test") / "bin/torch-model-archiver", "--export-path", store]
    common = "--model-name net --version 1 --handler handler.py --extra-files index_to_name.json"
    command = [*archiver, *common.split(), *options.split()]
    subprocess.run(command, cwd=folder, env={"TMPDIR": str(store.parent)}, check=True)
    return store / "net.mar"


def test_an_eager_model_under_torchserves_start(made, start, store):
    folder, expected = made
    options = "--model-file model.py --serialized-file eager.pth --config-file config.yaml"
    archive(folder, store, options)
    env = {"TORCHD_PYTHON": python_of("torch"), "TS_IPEX_ENABLE": "true"}
    server = start("--models", "net.mar", config="ipex_enable=true", env=env)
    server.wait_ready()
    assert server.predict("net", json=[1.0, 2.0, 3.0]).json() == pytest.approx(expected)
    for name in ("HandlerTime", "ts_handler_preprocess", "ts_handler_inference"):
        assert f"\n{name}{{" in server.metrics()
    server.wait_log("Ignored ipex_enable, since IPEX is missing: pip install")

    reply = server.predict("net", json=[1.0])
    assert reply.status == 503
    assert reply.json()["message"].startswith("Prediction failed: RuntimeError: ")
    assert "mat1 and mat2" in reply.json()["message"]
    reply = server.predict("net", json="too much")
    assert reply.status == 507
    assert reply.json()["message"] == "Out of resources: OutOfMemoryError: no room"


def test_a_torchscript_model_under_serve(made, serve, store):
    folder, expected = made
    mar = archive(folder, store, "--serialized-file scripted.pt")
    server = serve(mar, "--workers", 1, "--python", python_of("torch"))
    assert server.predict("net", json=[1.0, 2.0, 3.0]).json() == pytest.approx(expected)

    # torch.save writes a zip with the tensor's storage, in which no other row may be.
    reply = server.predict("net", json=[1.0, 2.0, 3.0], headers={"x-tensor": "1"})
    storage = zipfile.ZipFile(BytesIO(reply.body)).read("archive/data/0")
    assert list(memoryview(storage).cast("f")) == pytest.approx(list(expected.values()))


def test_base_handler_itself_takes_json_under_the_profiler_and_a_stand_in_for_ipex(
    made, start, store, tmp_path
):
    folder, expected = made
    (tmp_path / "intel_extension_for_pytorch.py").write_text(
        "import torch\ndef optimize(net): return torch.nn.Sequential(net, torch.nn.Softmax(1))"
    )
    name = f"test-{uuid.uuid4()}"
    options = "--model-file model.py --serialized-file eager.pth --handler base_handler"
    archive(folder, store, f"{options} --model-name {name}")
    env = {"ENABLE_TORCH_PROFILER": "1", "TS_IPEX_ENABLE": "true", "PYTHONPATH": tmp_path}
    env["TORCHD_PYTHON"] = python_of("torch")
    server = start("--models", f"{name}.mar", config="ipex_enable=true", env=env)
    server.wait_ready()
    traces = Path("/tmp/pytorch_profiler", name)
    try:
        cat, dog = server.predict(name, json=[1.0, 2.0, 3.0]).json()
        (trace,) = traces.iterdir()
        events = {event.get("name") for event in json.loads(trace.read_text())["traceEvents"]}
    finally:
        shutil.rmtree(traces, ignore_errors=True)
    assert {"preprocess", "inference", "postprocess", "aten::linear"} <= events
    assert math.log(cat / dog) == pytest.approx(expected["cat"] - expected["dog"], abs=1e-5)
    assert cat + dog == pytest.approx(1)
