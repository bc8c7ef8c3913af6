"""TorchServe's management API."""

import pytest
from harness import write_mar
from harness.puppet import metric

VERSION = """
def handle(data, context):
    return data and [context.manifest["model"]["modelVersion"]] * len(data)
"""


def test_register_scale_describe_unregister(start, store):
    write_mar(store / "m.mar", VERSION)
    server = start(config="default_workers_per_model=0")
    assert server.manage("POST", "/models?url=m.mar&batch_size=3&max_batch_delay=1").json() == {
        "status": 'Model "m" Version: 1.0 registered with 0 initial workers. '
        "Use scale workers API to add workers for the model."
    }
    assert server.predict("m", "x").status == 503
    scaled = server.manage("PUT", "/models/m?min_worker=2&synchronous=true")
    assert scaled.json() == {"status": "Workers scaled to 2 for model: m"}
    described = server.describe("m")
    assert (
        described.items()
        >= {
            "modelUrl": "m.mar",
            "minWorkers": 2,
            "batchSize": 3,
            "loadedAtStartup": False,
        }.items()
    )
    assert [(w["id"], w["status"]) for w in described["workers"]] == [
        ("9000", "READY"),
        ("9001", "READY"),
    ]
    assert server.predict("m", "x").text == "1.0"
    assert server.manage("PUT", "/models/m?min_workers=3").status == 202
    server.wait_log("min_workers in a request to scale is ignored")
    assert server.manage("DELETE", "/models/m").json() == {"status": 'Model "m" unregistered'}
    assert server.predict("m", "x").json()["message"] == "Model not found: m"
    assert 'model="m"' not in server.metrics()


def test_register_by_json_body_and_without_waiting(start, store):
    write_mar(store / "m.mar", VERSION)
    server = start()
    body = {"url": "m.mar", "model_name": "n", "initial_workers": 1, "synchronous": False}
    assert server.manage("POST", "/models", json=body).status == 202
    assert server.predict("n", "x").status == 200
    assert server.describe("n")["maxBatchDelay"] == 100


def test_versions(start, store):
    for version in ("1", "2"):
        write_mar(store / f"v{version}.mar", VERSION, name="m", version=version)
    server = start("--models", "v2.mar", "v1.mar")
    assert [server.predict(m, "x").text for m in ("m", "m/1", "m/2/")] == ["2", "1", "2"]
    assert [d["modelVersion"] for d in server.manage("GET", "/models/m/all").json()] == ["1", "2"]
    assert server.infer("GET", "/v2/models/m").json()["versions"] == ["1", "2"]
    assert server.manage("DELETE", "/models/m/2").status == 403
    assert server.manage("PUT", "/models/m/1/set-default").status == 200
    assert server.predict("m", "x").text == "1"
    assert server.manage("DELETE", "/models/m/2").status == 200
    assert server.predict("m/2", "x").json()["type"] == "ModelVersionNotFoundException"


def test_list_is_sorted_and_paged(start, store):
    for name in "cab":
        write_mar(store / f"{name}.mar", VERSION)
    (store / "notes.txt").write_text("not a model")
    server = start("--models", "ALL")
    first = server.manage("GET", "/models?limit=2").json()
    assert [m["modelName"] for m in first["models"]] == ["a", "b"]
    rest = server.manage("GET", f"/models?limit=2&next_page_token={first['nextPageToken']}")
    assert rest.json() == {"models": [{"modelName": "c", "modelUrl": "c.mar"}]}


def test_errors(start, store, tmp_path):
    write_mar(store / "m.mar", VERSION)
    outside = write_mar(tmp_path / "outside.mar", VERSION)
    server = start("--models", "m.mar")
    for method, path, status, message in [
        ("POST", "/models", 400, "Parameter url is required."),
        ("POST", "/models?url=m.mar", 409, "Model version 1.0 is already registered for model m"),
        ("POST", "/models?url=none.mar", 404, "Model not found at: none.mar"),
        ("POST", f"/models?url={outside}", 404, "Model not found at"),
        ("POST", f"/models?url={tmp_path}", 404, "Model not found at"),
        ("POST", "/models?url=../outside.mar", 404, "Relative path is not allowed"),
        ("POST", "/models?url=m.mar&runtime=ruby", 400, "Invalid RuntimeType value: ruby"),
        ("POST", "/models?url=m.mar&model_name=a/b", 400, "The model name 'a/b' cannot"),
        ("PUT", "/models/m?min_worker=2&max_worker=1", 400, "max_worker cannot be less"),
        ("PUT", "/models/m?min_worker=99999", 400, "min_worker must be from 0 to 1024"),
        ("GET", "/models/%FF", 404, "Model not found: \ufffd"),
        ("PATCH", "/models/m", 405, "Requested method is not allowed"),
        ("GET", "/predictions/m", 404, "Requested resource is not found"),
    ]:
        reply = server.manage(method, path)
        assert (reply.status, reply.json()["code"]) == (status, status), path
        assert reply.json()["message"].startswith(message)


@pytest.mark.parametrize(("method", "path"), [("POST", "/models?url=m"), ("DELETE", "/models/m")])
def test_model_api_is_off_by_default(start, method, path):
    reply = start(flags=["--disable-token-auth"]).manage(method, path)
    assert reply.status == 405
    assert "--enable-model-api" in reply.json()["message"]


def test_one_prediction_gives_useful_metrics(start, store):
    write_mar(store / "m.mar", VERSION, name='m"x')
    server = start("--models", "m.mar")
    assert server.predict("m%22x", "x").status == 200
    assert metric(server, "torchd_requests_total", model='m"x', outcome="answered") == 1
    assert metric(server, "torchd_request_duration_seconds_bucket", le="+Inf") == 1
    assert metric(server, "torchd_workers_ready") == 1
    assert metric(server, "ts_inference_requests_total", model_version="default") == 1
    assert metric(server, "PredictionTime", ModelName='m"x') > 0
    assert metric(server, "Requests2XX") > 0
    assert metric(server, "torchd_loop_busy_seconds_total") > 0


def test_each_port_describes_its_own_routes(start):
    server = start()
    assert "/predictions/{model}" in server.infer("GET", "/api-description").json()["paths"]
    paths = server.manage("OPTIONS", "/").json()["paths"]
    assert set(paths["/models"]) == {"get", "post"}
    assert "/ping" not in paths


def test_initial_workers_of_zero_beats_the_servers_number(start, store):
    write_mar(store / "m.mar", VERSION, name="m", version="1")
    server = start(config="default_workers_per_model=1")
    for name, query, workers in (("a", "", 1), ("b", "&initial_workers=0", 0)):
        assert server.manage("POST", f"/models?url=m.mar&model_name={name}{query}").status == 200
        assert len(server.describe(name)["workers"]) == workers
