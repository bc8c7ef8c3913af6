"""SageMaker's two contracts: as its launcher would start torchd, and by the real launcher."""

import contextlib
import os
import signal
from pathlib import Path

import psutil
import pytest
from harness import (
    BUILD,
    environment,
    free_ports,
    python_of,
    request,
    together,
    wait_until,
    write_model,
)
from harness.isolation import isolated
from harness.puppet import is_alive

MARK = "org.pytorch.serve.ModelServer"

SERVICE = """
import os, signal
class Service:
    def initialize(self, context):
        self.folder = context.system_properties["model_dir"]
        fate = open(self.folder + "/fate").read()
        if fate == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if fate == "greedy":
            bytearray(1 << 60)
        if fate == "crashed":
            os._exit(3)
    def handle(self, data, context):
        return [self.folder.encode() + b" " + row["body"] for row in data]
"""

INFERENCE = """
import json, os, signal, time
import torch

def model_fn(model_dir):
    if os.path.exists(model_dir + "/killed"):
        os.kill(os.getpid(), signal.SIGKILL)
    if os.path.exists(model_dir + "/greedy"):
        bytearray(1 << 60)
    return torch.tensor(float(open(model_dir + "/factor").read()))

def predict_fn(data, model, context):
    if data.numel() == 0:
        open("/opt/ml/busy", "w").close()
        while not os.path.exists("/opt/ml/go"):
            time.sleep(0.01)
    return torch.cat([data * model, torch.tensor([len(context.request_ids)])])
"""


def marked(root):
    """The processes that the launcher would take for the server."""
    found = []
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process.pid] * (MARK in process.cmdline())
    return found


def load(port, name, folder):
    return request(port, "POST", "/models", json={"model_name": name, "url": str(folder)})


def listed(port, query=""):
    page = request(port, "GET", f"/models{query}").json()
    return {m["modelName"]: m["modelUrl"] for m in page["models"]}, page.get("nextPageToken")


@pytest.fixture
def multi_model(launch, tmp_path):
    """With the launcher's properties, two of which it runs together."""
    (tmp_path / "handler_service.py").write_text(SERVICE)
    port = free_ports()
    (tmp_path / "sagemaker-ts.properties").write_text(
        "default_workers_per_model=1\ndecode_input_request=false\n"
        "disable_token_authorization=true\nenable_model_api=truedefault_response_timeout=60\n"
        f"inference_address=http://127.0.0.1:{port}\nmanagement_address=http://127.0.0.1:{port}\n"
        f"metrics_address=http://127.0.0.1:{port + 2}\n"
        f"grpc_inference_port={port + 3}\ngrpc_management_port={port + 4}\n"
        f"default_service_handler={tmp_path}/handler_service.py:handle\n"
    )
    args = "--start --foreground --model-store / --ts-config sagemaker-ts.properties"
    server = launch(
        args.split(), port, command=BUILD / "bin/torchserve", env={"SAGEMAKER_MULTI_MODEL": "true"}
    )
    server.wait_log("Model server started.")
    return server


def write_fated(tmp_path, name, fate=""):
    folder = tmp_path / "models" / name / "model"
    folder.mkdir(parents=True)
    (folder / "fate").write_text(fate)
    return folder


def test_models_are_loaded_listed_invoked_and_unloaded(multi_model, tmp_path):
    port = multi_model.port
    folders = {name: str(write_fated(tmp_path, name)) for name in "abc"}
    assert [load(port, *model).status for model in folders.items()] == [200] * 3
    assert marked(psutil.Process(multi_model.process.pid)) == [multi_model.process.pid]
    assert load(port, "a", folders["a"]).status == 409

    first, token = listed(port, "?limit=2")
    rest, end = listed(port, f"?limit=2&next_page_token={token}")
    assert (len(first), {**first, **rest}, end) == (2, folders, None)
    assert request(port, "POST", "/models/b/invoke", json=[1]).text == f"{folders['b']} [1]"

    [worker] = request(port, "GET", "/models/b").json()[0]["workers"]
    assert request(port, "DELETE", "/models/b").status == 200
    assert not is_alive(worker["pid"])
    for call in ("GET /models/b", "DELETE /models/b", "POST /models/b/invoke"):
        assert request(port, *call.split()).status == 404


def test_a_load_that_runs_out_of_memory_gets_507_and_can_be_repeated(multi_model, tmp_path):
    port, folder = multi_model.port, write_fated(tmp_path, "big")
    for fate, status, words in [
        ("greedy", 507, "MemoryError"),
        ("killed", 507, "when memory runs out"),
        ("crashed", 500, "exited with status 3"),
        ("", 200, "registered with 1"),
    ]:
        assert listed(port) == ({}, None)
        (folder / "fate").write_text(fate)
        reply = load(port, "big", folder)
        assert reply.status == status and words in reply.text, reply.text
        assert request(port, "GET", "/ping").status == 200


@pytest.mark.parametrize(
    ("config", "at_once", "megabytes"),
    [
        ("default_workers_per_model=2", 2, 6),
        ("NUM_WORKERS=4\nmax_request_size=67108864", 4, 25),
        ("NUM_WORKERS=500\nmax_request_size=1000", 100, 1),
    ],
)
def test_execution_parameters_keep_to_sagemakers_bounds(start, store, config, at_once, megabytes):
    write_model(store / "m", "def handle(data, context): return data")
    server = start("--models", "m", config=config)
    assert server.infer("GET", "/execution-parameters").json() == {
        "MaxConcurrentTransforms": at_once,
        "BatchStrategy": "MULTI_RECORD",
        "MaxPayloadInMB": megabytes,
    }
    assert marked(psutil.Process(server.process.pid)) == []


def write_artifact(folder, factor, *flags):
    (folder / "code").mkdir(parents=True)
    (folder / "code/inference.py").write_text(INFERENCE)
    (folder / "factor").write_text(str(factor))
    for flag in flags:
        (folder / flag).touch()
    return folder


@pytest.fixture
def launcher(launch):
    """What SageMaker's image runs for the argument `serve`. Returns it and the server's pid."""

    def run(port, **variables):
        assert os.getppid() == 1, "the launcher writes to /etc"
        path = [BUILD / "bin", environment("sagemaker") / "bin", os.environ["PATH"]]
        process = launch(
            ["-c", "from sagemaker_pytorch_serving_container import serving; serving.main()"],
            port,
            command=python_of("sagemaker"),
            env={"PATH": ":".join(map(str, path)), "TORCHD_PYTHON": None, **variables},
        )
        wait_until(lambda: "Model server started." in process.log, "the start", timeout=120)

        def forwards_sigterm():
            status = Path(f"/proc/{process.process.pid}/status").read_text()
            return int(status.split("SigCgt:")[1].split()[0], 16) >> signal.SIGTERM - 1 & 1

        wait_until(forwards_sigterm, "the launcher to find the server")
        return process

    return run


def invoke(port, path, numbers):
    reply = request(port, "POST", path, json=numbers, timeout=120)
    assert reply.status == 200, reply.text
    return reply.json()


@pytest.mark.full
@pytest.mark.timeout(1800)
@isolated("sagemaker")
def test_real_launcher_serves_one_model_and_stops_it_gently(launcher, later):
    write_artifact(Path("/opt/ml/model"), 3)
    process = launcher(8080, SAGEMAKER_MODEL_SERVER_WORKERS=2, SAGEMAKER_MODEL_SERVER_TIMEOUT=99)
    assert request(8080, "GET", "/ping").status == 200
    assert invoke(8080, "/invocations", [1, 2]) == [3, 6, 1]
    csv = {"Content-Type": "text/csv", "Accept": "text/csv"}
    reply = request(8080, "POST", "/invocations", "1,2", headers=csv)
    assert (reply.headers["Content-Type"], reply.text) == ("text/csv", "3.0\n6.0\n1.0\n")
    assert load(8080, "other", "/opt/ml/model").status == 405
    odd = request(8080, "POST", "/invocations", "?", headers={"Content-Type": "text/odd"})
    assert odd.status >= 400 and "text/odd" in odd.text
    assert request(8080, "GET", "/execution-parameters").json()["MaxConcurrentTransforms"] == 2
    model = request(8080, "GET", "/models/model").json()[0]
    assert (len(model["workers"]), model["responseTimeout"]) == (2, 99)
    [server] = marked(psutil.Process(1))
    assert {psutil.Process(w["pid"]).ppid() for w in model["workers"]} == {server}

    unfinished = later(invoke, 8080, "/invocations", [])
    wait_until(Path("/opt/ml/busy").exists, timeout=60)
    process.process.terminate()
    process.wait_log("Stopping")
    Path("/opt/ml/go").touch()
    assert unfinished.result() == [1]
    assert process.process.wait(30) == 0
    assert not any(map(is_alive, [server, *(w["pid"] for w in model["workers"])]))


@pytest.mark.full
@pytest.mark.timeout(1800)
@isolated("sagemaker")
def test_real_launcher_passes_on_its_port_and_batching_variables(launcher):
    write_artifact(Path("/opt/ml/model"), 2)
    launcher(
        9000,
        SAGEMAKER_BIND_TO_PORT=9000,
        SAGEMAKER_TS_BATCH_SIZE=3,
        SAGEMAKER_TS_MAX_BATCH_DELAY=60000,
    )
    answers = together(lambda n: invoke(9000, "/invocations", [n]), [1, 2, 3])
    assert answers == [[2, 3], [4, 3], [6, 3]]


@pytest.mark.full
@pytest.mark.timeout(1800)
@isolated("sagemaker")
def test_real_launcher_serves_many_models(launcher):
    launcher(8080, SAGEMAKER_MULTI_MODEL="true")
    assert request(8080, "GET", "/ping").status == 200
    root = Path("/opt/ml/models")
    for name, factor in [("2f", 2), ("5f", 5)]:
        assert load(8080, name, write_artifact(root / name / "model", factor)).status == 200
    assert load(8080, "2f", root / "2f/model").status == 409
    for fate in ("greedy", "killed"):
        reply = load(8080, fate, write_artifact(root / fate / "model", 1, fate))
        assert reply.status == 507, reply.text
    assert len(marked(psutil.Process(1))) == 1
    assert listed(8080, "?limit=1") == ({"2f": "/opt/ml/models/2f/model"}, "1")
    assert listed(8080, "?next_page_token=1") == ({"5f": "/opt/ml/models/5f/model"}, None)
    assert invoke(8080, "/models/2f/invoke", [1, 2]) == [2, 4, 1]
    assert request(8080, "DELETE", "/models/2f").status == 200
    assert request(8080, "POST", "/models/2f/invoke", json=[1]).status == 404
    assert invoke(8080, "/models/5f/invoke", [1, 2]) == [5, 10, 1]
