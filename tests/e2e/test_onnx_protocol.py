"""ONNX models on the Open Inference Protocol, through Triton's own client and by hand."""

import json

import numpy as np
import pytest
import tritonclient.http as triton
from native import models
from native.oip import (
    EVERY_TYPE_GRAPH,
    LENGTH,
    TYPES,
    client_of,
    every_type_comes_back,
    refusal_of,
    tensor,
)


@pytest.fixture
def server(serve, tmp_path):
    return serve(models.write_onnx(tmp_path / "m.onnx", models.SUM_AND_DIFFERENCE), "--workers", 1)


@pytest.fixture
def every_type(serve, tmp_path):
    return serve(models.write_onnx(tmp_path / "m.onnx", EVERY_TYPE_GRAPH), "--workers", 1)


def entry(name, **fields):
    return {"name": name, "datatype": "FP32", "shape": [1, 2], "data": [3, 5], **fields}


def infer(server, body=None, **options):
    return server.infer("POST", "/v2/models/m/infer", body, **options)


@pytest.mark.parametrize("binary_in", [True, False])
@pytest.mark.parametrize("binary_out", [True, False])
def test_every_type_through_tritonclient(every_type, binary_in, binary_out):
    with client_of(every_type) as client:
        every_type_comes_back(client, binary_in, binary_out)


def test_every_type_as_a_prediction(every_type):
    reply = every_type.predict("m", json={f"{t}_in": a.tolist() for t, (_, a) in TYPES.items()})
    for name, (_, sent) in TYPES.items():
        assert np.array(reply.json()[f"{name}_out"], sent.dtype).tolist() == sent.tolist()


def test_tritonclients_defaults(server):
    a, b = np.random.default_rng(0).random((2, 50, 3000), np.float32)
    with client_of(server) as client:
        metadata = client.get_model_metadata("m")
        result = client.infer("m", [tensor("b", "FP32", b), tensor("a", "FP32", a)], request_id="7")
    assert metadata["platform"] == "onnxruntime_onnx"
    assert metadata["inputs"][0] == {"name": "a", "datatype": "FP32", "shape": [-1, -1]}
    assert [output["name"] for output in metadata["outputs"]] == ["sum", "difference"]
    assert result.get_response()["id"] == "7"
    assert np.array_equal(result.as_numpy("sum"), a + b)
    assert np.array_equal(result.as_numpy("difference"), a - b)


def test_what_is_not_supported_is_refused_by_name(server):
    inputs = [tensor(name, "FP32", np.ones((1, 2), "f4")) for name in "ab"]
    shared = triton.InferRequestedOutput("sum")
    shared.set_shared_memory("region", 8)
    cases = {
        "classification": {"outputs": [triton.InferRequestedOutput("sum", class_count=1)]},
        "shared_memory_region": {"outputs": [shared]},
        "sequence_id": {"sequence_id": 5},
        "priority": {"priority": 1},
    }
    with client_of(server) as client:
        for name, options in cases.items():
            status, message = refusal_of(client.infer, "m", inputs, **options)
            assert (status, name in message) == (400, True), message


def test_json_with_nested_data_and_a_choice_of_outputs(server):
    request = {
        "id": 'an "id"',
        "inputs": [entry("a"), entry("b", data=[[1, 2]])],
        "outputs": [{"name": "difference"}],
    }
    reply = infer(server, json=request)
    assert reply.headers["Content-Type"] == "application/json"
    assert LENGTH not in reply.headers
    assert reply.json() == {
        "model_name": "m",
        "model_version": server.describe("m")["modelVersion"],
        "id": 'an "id"',
        "outputs": [entry("difference", data=[2, 3])],
    }


def test_binary_and_json_tensors_mix(server):
    head = json.dumps(
        {
            "inputs": [entry("a"), entry("b", data=None, parameters={"binary_data_size": 8})],
            "outputs": [
                {"name": "difference", "parameters": {"binary_data": False}},
                {"name": "sum"},
            ],
            "parameters": {"binary_data_output": True},
        }
    ).encode()
    body = head + np.array([1, 2], "<f4").tobytes()
    reply = infer(server, body, headers={LENGTH.lower(): str(len(head))})
    length = int(reply.headers[LENGTH])
    difference, total = json.loads(reply.body[:length])["outputs"]
    assert (difference["data"], total["parameters"]) == ([2, 3], {"binary_data_size": 8})
    assert np.frombuffer(reply.body[length:], "<f4").tolist() == [4, 7]

    for wrong in ("0", "-1", "x", str(len(body) + 1)):
        assert LENGTH in infer(server, body, headers={LENGTH: wrong}).json()["error"]


def test_a_wrong_input_is_a_400_with_an_error_string(server):
    reply = infer(server, json={"inputs": [entry("a", datatype="FP64"), entry("b")]})
    assert reply.status == 400
    assert reply.json() == {"error": "input 'a' must be FP32 [-1, -1], but it is FP64 [1, 2]"}
