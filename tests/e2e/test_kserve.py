"""KServe, with no wrapper: as its TorchServe runtime, and as a custom one."""

import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, free_ports, python_of, request, write_mar
from harness.commands import run_program
from harness.isolation import isolated
from harness.puppet import metric
from harness.settings import filled_by_platform
from native.models import DIGITS, DOUBLE, write_onnx

HANDLER = """
    def handle(data, context):
        sign = -1 if data and context.get_request_header(0, "explain") == "True" else 1
        return data and [[2 * sign * number for number in row["data"]] for row in data]
"""

PROPERTIES = """\
inference_address=http://{host}:{port}
management_address=http://{host}:{port}
metrics_address=http://{host}:{metrics}
grpc_inference_port={grpc}
grpc_management_port={grpc_management}
enable_metrics_api=true
metrics_mode=prometheus
NUM_WORKERS=1
number_of_netty_threads=4
job_queue_size=10
enable_envvars_config=true
install_py_dep_per_model=true
model_store=/mnt/models/model-store
model_snapshot={{"name":"startup.cfg","modelCount":1,"models":{{"twice":{{"1.0":{{\\
"defaultVersion":true,"marName":"twice.mar","minWorkers":1,"maxWorkers":5,"batchSize":2,\\
"maxBatchDelay":10,"responseTimeout":120}}}}}}}}
"""
USUAL = {"host": "0.0.0.0", "port": 8085, "metrics": 8082, "grpc": 7070, "grpc_management": 7071}
V1 = {"PROTOCOL_VERSION": "v1", "TS_SERVICE_ENVELOPE": "kserve"}

CLIENT = """
import asyncio, sys
import httpx, numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig

URL = "http://127.0.0.1:8080"

def tensor_request(binary):
    tensor = InferInput("x", [1, 3] if sys.argv[2] == "native" else [3], "FP32")
    tensor.set_data_from_numpy(np.array([1, 2, 3], "float32").reshape(tensor.shape), binary)
    return InferRequest("twice", [tensor], request_id="r1")

def check(response):
    assert (response.id, response.model_name) == ("r1", "twice"), response
    assert response.outputs[0].as_numpy().ravel().tolist() == [2, 4, 6], response

async def v1():
    client = InferenceRESTClient(RESTConfig(protocol="v1"))
    assert await client.is_server_live(URL) and await client.is_model_ready(URL, "twice")
    if sys.argv[2] == "native":
        answer = await client.infer(URL, {"instances": [[1, 2, 3], [4, 5, 6]]}, "twice")
        assert answer == {"predictions": [[2, 4, 6], [8, 10, 12]]}
        return
    document = {"instances": [{"data": [1, 2]}, {"data": [3]}]}
    assert await client.infer(URL, document, "twice") == {"predictions": [[2, 4], [6]]}
    assert await client.explain(URL, "twice", document) == {"explanations": [[-2, -4], [-6]]}
    try:
        await client.infer(URL, document, "absent")
    except httpx.HTTPStatusError as error:
        assert "Model not found: absent" in str(error), error
    else:
        raise AssertionError("an unknown model answered")

async def v2():
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    assert await client.is_server_live(URL) and await client.is_server_ready(URL)
    assert await client.is_model_ready(URL, "twice")
    assert not await client.is_model_ready(URL, "absent")
    for binary in (False, True):
        check(await client.infer(URL, tensor_request(binary), "twice"))

async def grpc_v2():
    async with InferenceGRPCClient("127.0.0.1:8081") as client:
        assert await client.is_server_live() and await client.is_server_ready()
        assert await client.is_model_ready("twice")
        for binary in (False, True):
            check(await client.infer(tensor_request(binary)))

asyncio.run(globals()[sys.argv[1].replace("-", "_")]())
"""


def write_layout(folder, **addresses):
    """Returns the arguments of KServe's TorchServe runtime."""
    write_mar(folder / "model-store/twice.mar", HANDLER)
    (folder / "config").mkdir()
    (folder / "config/config.properties").write_text(PROPERTIES.format(**{**USUAL, **addresses}))
    return [
        "--start",
        f"--model-store={folder}/model-store",
        f"--ts-config={folder}/config/config.properties",
    ]


@pytest.mark.parametrize("as_custom_runtime", [False, True])
def test_the_wrappers_port_has_inference_and_no_management(launch, tmp_path, as_custom_runtime):
    own, wrappers = free_ports(), free_ports()
    addresses = {"metrics": own + 2, "grpc": own + 3, "grpc_management": own + 4}
    args = write_layout(tmp_path / "models", host="127.0.0.1", port=own, **addresses)
    args = ["serve", tmp_path / "models"] if as_custom_runtime else [*args, "--foreground"]
    flags = (
        f"--disable-token-auth --host 127.0.0.1 --http_port={wrappers} --grpc_port={wrappers + 1}"
    )
    server = launch([*args, *flags.split()], wrappers, env=V1)
    server.wait_ready()
    assert server.infer("GET", "/").json() == {"status": "alive"}
    assert server.infer("GET", "/v1/models").json() == {
        "object": "list",
        "data": [],
        "models": ["twice"],
    }
    assert server.infer("GET", "/v1/models/twice").json() == {"name": "twice", "ready": True}
    reply = server.infer("POST", "/v1/models/twice:predict", json={"instances": [{"data": [1]}]})
    assert reply.json() == {"predictions": [[2]]}
    unload = "POST /v2/repository/models/twice/unload"
    for call in ("GET /models", "PUT /models/twice?min_worker=0", unload, "GET /metrics"):
        assert server.infer(*call.split()).status == 404
    assert request(own, "GET", "/models/twice").json()[0]["batchSize"] == 2
    assert "no such setting" not in server.log


def test_variables_add_the_wrappers_ports_and_leave_keys_on(tmp_path):
    args = write_layout(tmp_path / "models")
    filled, log = filled_by_platform(tmp_path, *args, env=V1)
    assert filled == {
        "platform": ("kserve", "PROTOCOL_VERSION"),
        "extra_inference_address": ("http://0.0.0.0:8080", "PROTOCOL_VERSION"),
        "grpc_inference_address": ("0.0.0.0", "PROTOCOL_VERSION"),
        "grpc_inference_port": (8081, "PROTOCOL_VERSION"),
    }
    assert "KServe: extra_inference_address=http://0.0.0.0:8080, from PROTOCOL_VERSION" in log
    assert "Keys are on" in log
    for env in ({**V1, "TORCHD_PLATFORM": "none"}, *({name: V1[name]} for name in V1)):
        assert filled_by_platform(tmp_path, *args, env=env)[0] == {}


@pytest.mark.parametrize(("key", "api"), [("metrics",) * 2, ("grpc_management", "management")])
def test_ports_that_the_operator_has_given_away_are_not_taken(tmp_path, key, api):
    args = write_layout(tmp_path / "models", port=8080, **{key: 8081})
    filled, log = filled_by_platform(tmp_path, *args, env=V1)
    assert list(filled) == ["platform"]
    assert f"KServe expects gRPC on port 8081, which the {api} API has" in log


def test_grpc_stays_off_if_the_operator_says_so(tmp_path):
    args = write_layout(tmp_path / "models")
    filled, _ = filled_by_platform(tmp_path, *args, env={**V1, "TS_ENABLE_GRPC": "false"})
    assert set(filled) == {"platform", "extra_inference_address"}


def test_a_custom_runtime_keeps_management_on_loopback(tmp_path):
    filled, _ = filled_by_platform(tmp_path, "serve", "--http_port=9000")
    assert {key: value for key, (value, _) in filled.items()} == {
        "platform": "kserve",
        "inference_address": "http://0.0.0.0:9000",
        "management_address": "http://127.0.0.1:9005",
        "metrics_address": "http://0.0.0.0:9002",
        "grpc_inference_address": "0.0.0.0",
        "grpc_inference_port": 8081,
    }


def test_model_name_names_only_a_lone_model(serve, tmp_path):
    (tmp_path / "models").mkdir()
    shutil.copy(DIGITS / "digits.onnx", tmp_path / "models/model.onnx")
    server = serve(tmp_path / "models", "--model_name=mine")
    assert server.infer("GET", "/v1/models").json()["models"] == ["mine"]
    _, log = filled_by_platform(tmp_path, "serve", "a=models", "--model_name=mine")
    assert "--model_name is ignored" in log


def mount_models(source):
    """Read-only, at KServe's place. For isolated tests only."""
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/mnt"], check=True)
    Path("/mnt/models").mkdir()
    subprocess.run(["mount", "--bind", "-o", "ro", source, "/mnt/models"], check=True)


def run_client(folder, protocol, model):
    done = run_program(python_of("kserve"), folder, ["-c", CLIENT, protocol, model])
    assert done.returncode == 0, done.stderr


@pytest.mark.full
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("protocol", ["v1", "v2", "grpc-v2"])
@isolated("kserve", "onnx")
def test_real_client_finds_torchd_where_the_wrapper_was(launch, tmp_path, protocol):
    write_layout(tmp_path / "models")
    mount_models(tmp_path / "models")
    args = (
        "--start --model-store=/mnt/models/model-store "
        "--ts-config=/mnt/models/config/config.properties --disable-token-auth --foreground"
    )
    env = {
        "PROTOCOL_VERSION": protocol,
        "TS_SERVICE_ENVELOPE": "kserve" if protocol == "v1" else "kservev2",
    }
    server = launch(args.split(), 8080, env=env, command=BUILD / "bin/torchserve")
    server.wait_ready()
    run_client(tmp_path, protocol, "handler")
    assert request(8080, "GET", "/models").status == 404
    assert request(8085, "GET", "/models").status == 200
    assert metric(server, "torchd_requests_total", outcome="answered") == 2


@pytest.mark.full
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("protocol", ["v1", "v2", "grpc-v2"])
@isolated("kserve", "onnx")
def test_real_client_calls_a_custom_runtime(launch, tmp_path, protocol):
    (tmp_path / "models").mkdir()
    write_onnx(tmp_path / "models/model.onnx", DOUBLE)
    mount_models(tmp_path / "models")
    args = "serve /mnt/models --model_name=twice --http_port=8080 --grpc_port=8081"
    launch([*args.split(), "--disable-token-auth"], 8080).wait_ready()
    run_client(tmp_path, protocol, "native")
