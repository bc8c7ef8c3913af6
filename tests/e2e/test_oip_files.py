"""Images and prompts on the Open Inference Protocol, as one input of BYTES."""

import json

import numpy as np
import pytest
import zoo
from harness import python_of, write_model
from native import models
from native.language import write_parrot
from native.oip import client_of, refusal_of, tensor, text


@pytest.fixture(scope="module")
def picture():
    return (zoo.made("pictures") / "tall.jpg").read_bytes()


def write_colours(folder, **options):
    write_model(folder, None, serializedFile="model.onnx", **options)
    models.write_onnx(folder / "model.onnx", models.COLOURS)
    return folder


@pytest.mark.parametrize("native", ["true", "false"])
def test_image_classifier_answers_as_it_predicts(start, store, picture, native):
    write_colours(store / "m", handler="image_classifier")
    env = {"TORCHD_PYTHON": python_of("onnx-images")}
    server = start("--models", "m", config=f"native_handlers={native}", env=env)
    expected = server.predict("m", picture).json()
    with client_of(server) as client:
        assert client.get_model_config("m")["backend"] == ("onnx" if native == "true" else "python")
        (answer,) = client.infer("m", [text("file", picture)]).as_numpy("output")
        assert json.loads(answer) == expected
        assert len(expected) == 5
        assert refusal_of(client.infer, "m", [text("file", b"no image")])[0] == 400


def test_preprocess_alone_answers_with_the_models_tensors(serve, tmp_path, picture):
    server = serve(write_colours(tmp_path / "m", config="preprocess: imagenet\noip: {inputs: []}"))
    server.wait_log("oip in the model's YAML is ignored")
    with client_of(server) as client:
        scores = client.infer("m", [text("image", picture)]).as_numpy("scores")
        two = tensor("image", "BYTES", np.array([picture, picture], object))
        assert "must have one element" in refusal_of(client.infer, "m", [two])[1]
    assert np.array_equal(scores, np.array([server.predict("m", picture).json()], "f4"))


def test_a_language_model_continues_a_text(serve, store):
    server = serve(write_parrot(store / "m"))
    with client_of(server) as client:
        result = client.infer("m", [text("prompt", 'a "timé"')], request_id="7", timeout=10**8)
        assert result.as_numpy("output").tolist() == ['a "timé"'.encode()]
        assert result.get_response()["id"] == "7"
        short = client.infer("m", [text("prompt", "abcd", False)], parameters={"max_tokens": 2})
        assert short.as_numpy("output").tolist() == [b"ab"]
        status, message = refusal_of(client.infer, "m", [text("p", "a")], parameters={"odd": 1})
        assert (status, "odd" in message) == (400, True)
    prompt = {"name": "p", "datatype": "BYTES", "shape": [1], "data": ["abc"]}
    request = {"inputs": [prompt], "parameters": {"stream": True}}
    lines = server.infer("POST", "/v2/models/m/infer", json=request).text.splitlines()
    assert len(lines) > 1
    assert "".join(json.loads(line)["outputs"][0]["data"][0] for line in lines) == "abc"


def test_a_language_model_embeds_a_text(serve, store):
    server = serve(write_parrot(store / "m", "embeds: true"))
    with client_of(server) as client:
        vector = client.infer("m", [text("text", "aab")]).as_numpy("output")
        (output,) = client.get_model_metadata("m")["outputs"]
    assert output == {"name": "output", "datatype": "FP32", "shape": [len(vector)]}
    assert np.array_equal(vector, np.array(server.predict("m", "aab").json(), "f4"))
