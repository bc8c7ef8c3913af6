"""The YAML's `postprocess`. The models hand their input back, so a request is its own scores."""

import json

import numpy as np
import pytest
from native import models, wire

SCORES = [1.0, 3.0, 2.0]
PETS = ["cat", 'dog "é"', "fish"]


@pytest.fixture
def worker(tmp_path):
    with wire.workers(tmp_path) as start:

        def run(postprocess, graph=None, labels=None):
            if labels is not None:
                text = labels if isinstance(labels, bytes) else json.dumps(labels).encode()
                (tmp_path / "index_to_name.json").write_bytes(text)
            graph = graph or models.identity("float", "N, C")
            model = models.write_onnx(tmp_path / "model.onnx", graph)
            return start(model, model_config={"postprocess": postprocess})

        yield run


def test_softmax_works_on_each_row_and_survives_large_scores(worker):
    rows = [SCORES, [1000.0, 1000.0, -1000.0]]
    one, both = worker({"softmax": True}).answers(SCORES, rows)
    np.testing.assert_allclose(one, models.softmax(SCORES), rtol=1e-6)
    np.testing.assert_allclose(both, models.softmax(rows), rtol=1e-6)


def test_top_k_is_highest_first_and_of_equals_the_earlier(worker):
    results = worker({"top_k": 2}).batch(SCORES, [[5, 5, 5]], [4], [1, "NaN", 2])
    assert [result.text for result in results] == [
        '{"1":3.0,"2":2.0}',
        '[{"0":5.0,"1":5.0}]',
        '{"0":4.0}',
        '{"1":"NaN","2":2.0}',
    ]
    assert results[0].headers == {"Content-Type": "application/json"}


def test_top_k_agrees_with_a_sort(worker):
    scores = np.random.default_rng(0).normal(size=1000).astype(np.float32)
    (answer,) = worker({"softmax": True, "top_k": 50}).answers(scores.tolist())
    best = np.argsort(-scores)[:50]
    assert list(answer) == list(map(str, best))
    np.testing.assert_allclose(list(answer.values()), models.softmax(scores)[best], rtol=1e-5)


def test_argmax_keeps_the_dimensions_before_the_last(worker):
    w = worker({"argmax": True}, models.identity("int64", "N, T, C"))
    assert w.answers([[1, 2], [4, 3]], [[[1, 2]], [[4, 3]]]) == [[1, 0], [[1], [0]]]


def test_pooled_scores_count_as_a_row(worker):
    w = worker({"argmax": True}, models.identity("float", "N, 3, 1, 1"))
    assert w.answers([[[1]], [[3]], [[2]]]) == [1]


@pytest.mark.parametrize(
    "labels",
    [
        dict(enumerate(PETS)),
        {number: [f"n{number}", pet] for number, pet in enumerate(PETS)},
        {"object_type_names": PETS},
        PETS,
        json.dumps(PETS, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(PETS, ensure_ascii=False).encode("utf-16"),
    ],
    ids=["labels", "lists", "object_type_names", "bare list", "BOM", "UTF-16"],
)
def test_labels_are_found_in_each_form(worker, labels):
    assert worker({}, labels=labels).answers(SCORES) == [dict(zip(PETS, SCORES, strict=True))]


def test_labels_may_be_another_file_or_none(worker, tmp_path):
    (tmp_path / "other.json").write_text('["x", "y", "z"]')
    assert worker({"argmax": True}, labels=PETS).answers(SCORES) == [PETS[1]]
    assert worker({"argmax": True, "labels": "other.json"}).answers(SCORES) == ["y"]
    assert worker({"argmax": True, "labels": False}).answers(SCORES) == [1]


def test_a_repeated_label_keeps_its_higher_score(worker):
    w = worker({"top_k": 3}, labels=["crane", "crane", "fish"])
    assert w.batch(SCORES)[0].text == '{"crane":3.0,"fish":2.0}'


def test_a_class_with_no_label_fails_alone(worker):
    missing, fine = worker({"argmax": True}, labels=PETS).batch([0, 0, 0, 1], [1, 0, 0, 0])
    assert missing.outcome == wire.FAILED
    assert missing.text == "index_to_name.json has no label for class 3"
    assert fine.json() == "cat"


def test_the_output_is_named_or_the_first_of_floats(worker):
    graph = """(float[N, 3] x) => (int64[N] best, float[N, 3] same, float[N, 3] negative) {
        best = ArgMax<axis = 1, keepdims = 0>(x)
        same = Identity(x)
        negative = Neg(x)
    }"""
    assert worker({"argmax": True}, graph).answers(SCORES) == [1]
    assert worker({"argmax": True, "output": "negative"}, graph).answers(SCORES) == [0]


def test_the_inference_protocol_gets_the_models_own_tensors(worker):
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 3], "data": SCORES}
    (result,) = worker({"argmax": True}).batch({"inputs": [tensor]}, kind=1)
    assert result.json()["outputs"] == [{**tensor, "name": "y"}]


def test_no_scores_are_an_error(worker):
    (result,) = worker({"argmax": True}).batch([[]])
    assert result.text == "expected a score for each class, but the model gave FP32 [1, 0]"


@pytest.mark.parametrize(
    ("steps", "labels", "message"),
    [
        ("softmax", None, "postprocess in the model's YAML must be a mapping of output, softmax"),
        ({"topk": 5}, None, "has no key 'topk'"),
        ({"top_k": 0}, None, "must be a whole number from 1 to 1000, but is 0"),
        ({"top_k": 1, "argmax": True}, None, "has both top_k and argmax"),
        ({"output": "z"}, None, "and 'z' is none; the model's outputs: 'y'"),
        ({"labels": "absent.json"}, None, "cannot open absent.json"),
        ({"labels": "../x.json"}, None, "must be the name of a file in the model's folder"),
        ({}, b"cat\ndog\n", "cannot read the labels in index_to_name.json: expected JSON"),
        ({}, {"0": {"name": "cat"}}, 'the label of "0" must be text'),
        ({}, PETS[:2], "index_to_name.json has no label for class 2"),
    ],
)
def test_a_slip_in_the_yaml_or_the_labels_fails_the_load(worker, steps, labels, message):
    assert message in worker(steps, models.DOUBLE, labels).loaded["message"]
