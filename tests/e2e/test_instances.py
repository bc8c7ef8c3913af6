"""Native models on the row format of TensorFlow Serving, KServe v1 and Vertex AI."""

import base64
import json

import numpy as np
import pytest
import zoo
from harness import write_model
from native import models, wire
from native.language import write_parrot

MEAN = """(float[N, 2] x) => (float[2] y) { y = ReduceMean<axes = [0], keepdims = 0>(x) }"""
NAMED_SO = "(float[N] instances) => (float[N] y) { y = Add(instances, instances) }"
PAIRS = [{"a": [3, 5], "b": [1, 1]}, {"b": [2, 0], "a": [4, 4]}]
SUMS = [{"sum": [4, 6], "difference": [2, 4]}, {"sum": [6, 4], "difference": [2, 4]}]


@pytest.fixture
def load(tmp_path):
    with wire.workers(tmp_path) as start:
        yield lambda graph, **more: start(models.write_onnx(tmp_path / "m.onnx", graph), **more)


def b64(raw):
    return {"b64": base64.b64encode(raw).decode()}


def body(*instances, **more):
    return json.dumps({"instances": instances, **more}).encode()


def predictions(worker, *instances):
    return worker.answers(body(*instances))[0]["predictions"]


def refusal(worker, *instances):
    (result,) = worker.batch(body(*instances))
    assert result.outcome == wire.BAD_INPUT
    return result.body.decode()


@pytest.mark.parametrize(
    ("graph", "instances", "expected"),
    [
        (models.DOUBLE, [[1, 2, 3], {"x": [4, 5, 6]}], [[2, 4, 6], [8, 10, 12]]),
        (models.LOOKUP, [3, 0], [13, 10]),
        (models.LOOKUP, [1], [11]),
        (models.SUM_AND_DIFFERENCE, PAIRS, SUMS),
        (models.identity("float", "N, 1"), [1, 2], [[1], [2]]),
        (models.identity("float", "3"), [[1, 2, 3]], [[1, 2, 3]]),
        (models.identity("string"), ["a", b64("é".encode()), {"x": b64(b"")}], ["a", "é", ""]),
        (MEAN, [[1, 2]], [[1, 2]]),
        (NAMED_SO, [{"instances": 1}, {"instances": 2}], [2, 4]),
    ],
)
def test_each_instance_gets_its_row(load, graph, instances, expected):
    assert predictions(load(graph), *instances) == expected


def test_an_input_named_instances_is_still_that(load):
    assert load(NAMED_SO).answers(body(1, 2)) == [[2, 4]]


def test_requests_that_run_joined_keep_their_own_rows(load):
    worker = load(models.LOOKUP)
    for _ in range(6):  # past the trials
        answers = worker.answers(
            body(0, 1, parameters={"a": 1}), b"[2]", body(3, signature_name="")
        )
        assert answers == [{"predictions": [10, 11]}, [12], {"predictions": [13]}]
    assert "answered 3 requests from one run" in worker.log


@pytest.mark.parametrize(
    ("graph", "instances", "words"),
    [
        (models.DOUBLE, [], "at least one"),
        (models.DOUBLE, [1, 2, 3], "with each instance as a row its shape is [3, 1]"),
        (models.DOUBLE, [[1, 2, 3], [1]], "[1] has length 1, not 3"),
        (models.DOUBLE, [[1, 2, 3], {"z": 1}], "instance 1: there is no input 'z'"),
        (models.SUM_AND_DIFFERENCE, [PAIRS[0], {"a": [1, 2]}], "instance 1: input 'b' is missing"),
        (models.SUM_AND_DIFFERENCE, [[1, 2]], "instance 0: it must be an object of named inputs"),
        (models.identity("string"), [{"b64": "a!"}], "element [0] is not valid base64"),
        (MEAN, [[1, 2], [3, 4]], "output 'y', of shape [2], has no row for each instance"),
    ],
)
def test_a_wrong_instance_is_named(load, graph, instances, words):
    assert words in refusal(load(graph), *instances)


def test_images_come_in_any_of_the_usual_wrappings(serve, tmp_path):
    folder = tmp_path / "m"
    config = "preprocess: {resize: [8, 8]}\npostprocess: {top_k: 2}"
    write_model(folder, None, serializedFile="model.onnx", config=config)
    models.write_onnx(folder / "model.onnx", models.COLOURS)
    server = serve(folder, "--predict-route", "/vertex")
    pictures = sorted(zoo.made("pictures").glob("*.jpg"))[:2]
    one, other = (path.read_bytes() for path in pictures)
    expected = [server.predict("m", picture).json() for picture in (one, other)]
    assert expected[0] != expected[1]

    instances = [b64(one), {"data": b64(other)}, {"data": b64(one)["b64"]}, b64(other)["b64"]]
    for path in ("/v1/models/m:predict", "/vertex"):
        got = server.infer("POST", path, body(*instances)).json()["predictions"]
        assert got == [pytest.approx(each, rel=1e-4) for each in expected * 2]
    pixels = np.zeros((3, 8, 8)).tolist()
    assert len(server.predict("m", body(pixels, pixels)).json()["predictions"]) == 2
    for wrong, words in (
        (body(b64(one), b64(b"no image")), "instance 1: the 12 bytes of input are no JPEG"),
        (body(b64(one), pixels), "instance 1: it is no image"),
        (body(*["a"] * 257), "the limit is 256"),
    ):
        reply = server.predict("m", wrong)
        assert (reply.status, words in reply.text) == (400, True), reply.text


def test_images_of_two_sizes_are_not_stacked(load):
    worker = load(models.COLOURS, model_config={"preprocess": {"resize": 8}})
    by_name = {path.name: b64(path.read_bytes()) for path in zoo.made("pictures").glob("*.jpg")}
    assert "its size is not the first's" in refusal(worker, *by_name.values())


def v1(server, **document):
    return server.infer("POST", "/v1/models/m:predict", json=document)


def test_a_language_model_continues_one_instance(serve, store):
    server = serve(write_parrot(store / "m"))
    assert v1(server, instances=['a "timé"']).json() == {"predictions": ['a "timé"']}
    short = v1(server, instances=[{"prompt": "abcd"}], parameters={"max_tokens": 2})
    assert short.json() == {"predictions": ["ab"]}
    for wrong, words in (
        ({"instances": ["a", "b"]}, "one prompt"),
        ({"instances": [{"prompt": "a", "max_tokens": 1}]}, "parameters"),
        ({"instances": ["a"], "parameters": {"stream": True}}, "cannot be streamed"),
    ):
        reply = v1(server, **wrong)
        assert (reply.status, words in reply.text) == (400, True), reply.text


def test_a_language_model_embeds_each_instance(serve, store):
    server = serve(write_parrot(store / "m", "embeds: true"))
    expected = [server.predict("m", text).json() for text in ("aab", "c")]
    assert v1(server, instances=["aab", {"text": b64(b"c")}]).json() == {"predictions": expected}
