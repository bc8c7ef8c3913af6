"""Triton's extensions for configuration, statistics and the repository, through its own client."""

import threading
import time

import numpy as np
import pytest
from harness import together, wait_until, write_mar, write_model
from harness.files import saying
from harness.workflows import write_war
from native import models
from native.oip import client_of, refusal_of, tensor


def manager_of(server):
    return client_of(server, 1)


def states(manager):
    return [(m["name"], m["version"], m["state"]) for m in manager.get_model_repository_index()]


def test_config_leaves_out_the_batch_dimension_only_if_every_tensor_has_one(serve, tmp_path):
    server = serve(
        models.write_onnx(tmp_path / "rows.onnx", models.DOUBLE),
        models.write_onnx(tmp_path / "flat.onnx", models.identity("string")),
        *("--workers", 2, "--batch-size", 8, "--max-batch-delay", 5),
    )
    wait_until(lambda: len(server.worker_pids("rows")) == 2)
    with client_of(server) as client:
        assert client.get_model_config("rows", "1.0") == {
            "name": "rows",
            "platform": "onnxruntime_onnx",
            "backend": "onnx",
            "max_batch_size": 8,
            "input": [{"name": "x", "data_type": "TYPE_FP32", "dims": [3]}],
            "output": [{"name": "y", "data_type": "TYPE_FP32", "dims": [3]}],
            "instance_group": [{"name": "rows_0", "kind": "KIND_CPU", "count": 2, "gpus": []}],
            "parameters": {"batchSize": {"string_value": "8"}},
            "dynamic_batching": {"max_queue_delay_microseconds": 5000},
            "model_transaction_policy": {"decoupled": False},
        }
        flat = client.get_model_config("flat")
        assert flat["max_batch_size"] == 0
        assert flat["input"] == [{"name": "x", "data_type": "TYPE_STRING", "dims": [-1]}]
        assert refusal_of(client.get_model_config, "rows", "2")[0] == 404


def test_statistics_count_requests_and_batches(start, store):
    models.write_onnx(store / "m.onnx", models.DOUBLE)
    write_model(store / "idle", saying("hi"))
    batches = 'models={"m": {"1.0": {"batchSize": 3, "maxBatchDelay": 20000}}}'
    server = start("--models", "m.onnx", "idle", config=batches)
    before_ms = time.time() * 1000 - 1
    for bodies in ([[1, 2, 3]] * 3, [[1, 2, 3], [4, 5, 6], [7]]):
        together(lambda body: server.predict("m", json=body), bodies)
    with client_of(server) as client:
        idle, m = client.get_inference_statistics()["model_stats"]
        for version in ("", "1.0"):
            (alone,) = client.get_inference_statistics("m", version)["model_stats"]
            assert alone["inference_stats"] == m["inference_stats"]
        assert refusal_of(client.get_inference_statistics, "m", "2")[0] == 404
    assert (idle["name"], idle["last_inference"], idle["batch_stats"]) == ("idle", 0, [])
    assert (m["name"], m["version"]) == ("m", "1.0")
    assert (m["inference_count"], m["execution_count"]) == (5, 2)
    assert before_ms <= m["last_inference"] <= time.time() * 1000 + 1
    times = m["inference_stats"]
    assert {name: each["count"] for name, each in times.items()} == {
        **dict.fromkeys(
            ["success", "queue", "compute_input", "compute_infer", "compute_output"], 5
        ),
        **{"fail": 1, "cache_hit": 0, "cache_miss": 0},
    }
    assert times["success"]["ns"] == times["queue"]["ns"] + times["compute_infer"]["ns"] > 0
    (batch,) = m["batch_stats"]
    assert (batch["batch_size"], batch["compute_infer"]["count"]) == (3, 2)
    assert batch["compute_infer"]["ns"] > 0


def test_models_of_the_store_are_listed_loaded_and_unloaded(start, store):
    write_mar(store / "packed.mar", saying("hi"), name="other")
    write_mar(store / "running.mar", saying("hi"), name="renamed")
    models.write_onnx(store / "lone.onnx", models.DOUBLE)
    (store / "notes.txt").write_text("no model")
    server = start("--models", "running.mar", config="default_workers_per_model=0")
    server.wait_ready()
    with manager_of(server) as manager, client_of(server) as client:
        assert states(manager) == [
            ("renamed", "1.0", "READY"),
            ("packed", "", "UNAVAILABLE"),
            ("lone", "", "UNAVAILABLE"),
        ]
        manager.load_model("packed")
        manager.load_model("lone")
        assert server.predict("packed").text == "hi"
        x = tensor("x", "FP32", np.ones((1, 3), "f4"))
        assert client.infer("lone", [x]).as_numpy("y").tolist() == [[2, 2, 2]]

        write_mar(store / "second.mar", saying("hi"), name="packed", version="2")
        assert server.manage("POST", "/models?url=second.mar").status == 200
        assert ("packed", "2", "UNAVAILABLE") in states(manager)  # it has no workers
        ready = server.manage("POST", "/v2/repository/index", json={"ready": True}).json()
        assert [m["name"] for m in ready] == ["lone", "packed", "renamed"]

        assert server.manage("PUT", "/models/lone?min_worker=0&synchronous=true").status == 200
        manager.load_model("lone")
        assert client.is_model_ready("lone")

        manager.unload_model("packed")
        manager.unload_model("packed")
        assert server.predict("packed").status == 404
        assert ("packed", "", "UNAVAILABLE") in states(manager)
        for change in (manager.load_model, manager.unload_model):
            for name in ("absent", "notes", ".."):
                assert refusal_of(change, name)[0] == 404


@pytest.mark.parametrize("at_startup", [True, False])
def test_loading_again_replaces_a_model_with_no_failed_request(
    start, store, tmp_path, later, at_startup
):
    path = write_mar((tmp_path if at_startup else store) / "m.mar", saying("old"))
    server = start(*(["--models", path] if at_startup else []))
    if not at_startup:
        assert (
            server.manage(
                "POST", "/models?url=m.mar&initial_workers=1&batch_size=2&max_batch_delay=1"
            ).status
            == 200
        )
    server.wait_ready()
    assert server.manage("PUT", "/models/m?min_worker=2&synchronous=true").status == 200
    done = threading.Event()

    def ask():
        texts = [server.predict("m").text]
        while not done.is_set():
            texts.append(server.predict("m").text)
        return set(texts)

    assert server.predict("m").text == "old"
    asking = later(ask)
    with manager_of(server) as manager:
        try:
            for word, version in [("new", "1.0"), ("newer", "2.0")]:
                write_mar(path, saying(word), version=version)
                manager.load_model("m")
                assert server.predict("m").text == word
                assert states(manager) == [("m", version, "READY")]
                assert len(server.worker_pids("m")) == 2
            write_mar(path, "raise ValueError('broken')")
            assert "broken" in refusal_of(manager.load_model, "m")[1]
        finally:
            done.set()
    assert asking.result() <= {"old", "new", "newer"}
    assert server.predict("m").text == "newer"
    assert server.describe("m")["batchSize"] == (1 if at_startup else 2)


def test_repository_refuses_what_it_cannot_honour(start, store):
    write_model(store / "m", saying("hi"))
    server = start()
    with manager_of(server) as manager:
        for name, call in {
            "config": lambda: manager.load_model("m", config='{"max_batch_size": 4}'),
            "unload_dependents": lambda: manager.unload_model("m", unload_dependents=True),
        }.items():
            status, message = refusal_of(call)
            assert (status, f'"{name}"' in message) == (400, True)
        assert states(manager) == [("m", "", "UNAVAILABLE")]
    for body in ('{"ready": "yes"}', "[]"):
        assert server.manage("POST", "/v2/repository/index", body).status == 400


def test_a_workflows_models_are_left_to_it(start, store):
    write_mar(store / "m.mar", saying("hi"))
    spec = "{models: {node: {url: m.mar}}, dag: {handle: [node]}}"
    write_war(store / "flow.war", spec, saying("function"))
    server = start("--workflow-store", store)
    assert server.manage("POST", "/workflows?url=flow.war").status == 200
    with manager_of(server) as manager:
        assert states(manager) == [("flow__node", "1.0", "READY"), ("m", "", "UNAVAILABLE")]
        for change in (manager.load_model, manager.unload_model):
            assert refusal_of(change, "flow__node")[0] == 409
    listed = server.infer("GET", "/v2/models/stats").json()["model_stats"]
    assert [m["name"] for m in listed] == ["flow__node"]
    assert server.infer("GET", "/v1/models").json()["models"] == ["flow__node"]


def test_the_inference_port_loads_nothing(start, store):
    write_model(store / "m", saying("hi"))
    with client_of(start()) as client:
        status, message = refusal_of(client.load_model, "m")
        assert (status, "management port" in message) == (404, True)


def test_loading_needs_the_model_api(start, store):
    write_model(store / "m", saying("hi"))
    with manager_of(start(flags=["--disable-token-auth"])) as manager:
        for change in (manager.load_model, manager.unload_model):
            status, message = refusal_of(change, "m")
            assert (status, "--enable-model-api" in message) == (405, True)
        assert states(manager) == [("m", "", "UNAVAILABLE")]


def test_extensions_are_listed_and_the_missing_ones_say_so(start):
    with client_of(start()) as client:
        assert client.get_server_metadata()["extensions"] == [
            "binary_tensor_data",
            "model_configuration",
            "model_repository",
            "sequence",
            "statistics",
        ]
        for name, call in [
            ("shared memory", client.get_system_shared_memory_status),
            ("shared memory", client.unregister_cuda_shared_memory),
            ("trace", client.get_trace_settings),
            ("trace", lambda: client.get_trace_settings("m")),
            ("logging", client.get_log_settings),
        ]:
            assert f"does not support Triton's {name} extension" in refusal_of(call)[1]
