"""ONNX models on /predictions: the forms of input, the answer, and what a wrong input is told."""

import json

import numpy as np
import pytest
from native import models
from native.models import multipart, npy

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
MATRIX = np.arange(6).reshape(2, 3)
DOUBLED = [[0, 2, 4], [6, 8, 10]]


@pytest.fixture
def model(serve, tmp_path):
    """Serves a graph, and gives a function that posts to it."""

    def run(graph, *flags):
        server = serve(models.write_onnx(tmp_path / "m.onnx", graph), "--workers", 1, *flags)
        return lambda body=None, **options: server.predict("m", body, **options)

    return run


def answer(reply):
    assert reply.status == 200, reply.text
    assert reply.headers["Content-Type"] == "application/json"
    return reply.json()


def complaint(reply):
    assert (reply.status, reply.json()["code"]) == (400, 400), reply.text
    return reply.json()["message"]


def test_every_form_of_one_input(model):
    post = model(models.DOUBLE)
    text = json.dumps(MATRIX.tolist())
    bodies = [
        text,
        f'{{"x": {text}}}',
        f"\ufeff \r\n{json.dumps(MATRIX.tolist(), indent=2)}\r\n".replace("\n", "\r\n"),
        *(npy(MATRIX.astype(dtype)) for dtype in ("<f4", ">f4", "<f8", "f2", "u1", ">i2", "<i8")),
        npy(np.asfortranarray(MATRIX, "f4")),
        npy(MATRIX, (2, 0)),
        npy(MATRIX, (3, 0)),
    ]
    for body in bodies:
        for headers in ({}, FORM, {"Content-Type": "application/json"}):
            assert answer(post(body, headers=headers)) == DOUBLED, (body, headers)
    for part in ("x", "data", "anything"):
        assert answer(post(**multipart(**{part: npy(MATRIX)}))) == DOUBLED


def test_several_inputs_and_outputs_go_by_name(model):
    post = model(models.SUM_AND_DIFFERENCE)
    expected = {"sum": [[4, 7]], "difference": [[2, 3]]}
    named = {"b": [[1, 2]], "a": [[3, 5]]}
    assert answer(post(json=named)) == expected
    assert answer(post(**multipart(b=b"[[1, 2]]", a=npy([[3, 5]])))) == expected
    assert answer(post(**multipart(data=json.dumps(named).encode()))) == expected
    assert answer(post(json={"a": [3, 5], "b": [1, 2]})) == {"sum": [4, 7], "difference": [2, 3]}

    inputs = "the model's inputs: 'a' (FP32 [-1, -1]), 'b' (FP32 [-1, -1])"
    assert complaint(post(json={"a": [[1]]})) == f"input 'b' is missing; {inputs}"
    assert complaint(post(json={**named, "c": 1})) == f"there is no input 'c'; {inputs}"
    assert "expected a JSON object of named inputs, but got an array" in complaint(post("[1]"))
    assert complaint(post('{"a": 1, "a": 1}')) == "input 'a' is given twice"
    assert complaint(post(json={"a": [[1, 2]], "b": [[1, 2, 3]]})) == (
        "dimension 'T' must have one size, but it is 2 in input 'a' and 3 in input 'b'"
    )


@pytest.mark.parametrize(
    ("shape", "body", "expected"),
    [
        ("N, 2", [1, 2], [1, 2]),
        ("1, 2", [1, 2], [1, 2]),
        ("N, 2", [[1, 2]], [[1, 2]]),
        ("N", 5, [5]),
        ("N, 1", 5, [5]),
        ("", [[1], [2]], [[1], [2]]),
    ],
)
def test_the_batch_dimension_may_be_left_out(model, shape, body, expected):
    assert answer(model(models.identity("float", shape))(json=body)) == expected


def test_a_scalar_model(model):
    assert model("(float x) => (float y) { y = Add(x, x) }")("1.25", headers=FORM).text == "2.5"


def test_a_wrong_input_is_told_what_was_expected_and_what_came(model):
    post = model(models.DOUBLE)
    clauses = {
        b"[[1, 2]]": "its shape is [1, 2]",
        b"7": "its shape is []",
        b"[[1, 2, 3], [4, 5]]": "it is ragged: [1] has length 2, not 3",
        b'[[1, "2", 3]]': "element [0, 1] is a string",
        b"[[1, 2, null]]": "element [0, 2] is null",
        b"[[1, 2, 1e39]]": "element [0, 2] is 1e+39, which is out of range",
        npy(np.zeros((2, 2, 2))): "its shape is [2, 2, 2]",
        npy(np.zeros(3, complex)): "its NumPy type is '<c16'",
        npy(np.array([{}])): "it holds pickled objects",
        npy(MATRIX)[:-1]: "it has 47 bytes of data",
        npy(MATRIX).replace(b"\0", b"").replace(b"\n", b""): "its .npy header is damaged",
    }
    for body, clause in clauses.items():
        assert complaint(post(body)).startswith(f"input 'x' must be FP32 [-1, 3], but {clause}")
    for body in (b"", b"[[1, 2, 3]", b"\xff\xd8\xff\xe0", b"[" * 100_000, "[1]".encode("utf-16")):
        assert "'x' (FP32 [-1, 3])" in complaint(post(body))
    assert "line 2, column 4: invalid token near 'NaN' (send it as a string" in complaint(
        post("[[1, 2,\n NaN]]")
    )
    assert answer(post(json=MATRIX.tolist())) == DOUBLED


def test_what_the_runtime_blames_on_the_input_is_a_400(model):
    post = model(models.LOOKUP)
    assert "idx=4" in complaint(post("[4]"))
    assert "1.5, which is not an integer" in complaint(post("[1.5]"))
    assert answer(post("[3.0]")) == [13]


def test_a_failed_run_is_blamed_on_a_shape_that_the_request_chose(model):
    post = model(
        """(float[N] x) => (float[2] y) {
            shape = Constant<value_ints = [2]>()
            y = Reshape(x, shape)
        }"""
    )
    assert "cannot run on 'x' of shape [3]" in complaint(post("[1, 2, 3]"))
    reply = post("[1]")
    assert (reply.status, "Reshape" in reply.json()["message"]) == (500, True)


def test_floats_are_short_and_special_ones_are_strings(model):
    text = '[0.1,1.0,-0.0,1e-10,3.4028235e+38,"NaN","Infinity","-Infinity"]'
    assert model(models.identity("float"))(text).text == text


def test_strings(model):
    post = model(models.identity("string"))
    words = ["", "naïve 🙂", 'a "quoted"\\\n\x01']
    assert answer(post(json=words)) == words
    assert answer(post(npy(words))) == words
    assert answer(post(npy(np.array(words, ">U20")))) == words
    assert "holds a NUL byte" in complaint(post(json=["a\0b"]))
    assert "element [0] is a number" in complaint(post("[1]"))


def test_an_answer_over_the_limit_names_the_setting(model):
    reply = model(models.identity("int32"), "--max-response-size", 2000)(json=[1] * 1000)
    assert reply.status >= 400
    assert "2001 bytes, and max_response_size allows 2000" in reply.json()["message"]
