"""The preset image_classifier: TorchServe's built-in handler, in the native worker."""

import base64
import json

import numpy as np
import pytest
import zoo
from native import models, wire


@pytest.fixture(scope="module")
def pictures():
    return zoo.made("pictures")


@pytest.fixture
def worker(tmp_path):
    with wire.workers(tmp_path) as start:

        def run(graph=models.COLOURS, labels=None, **options):
            if labels:
                (tmp_path / "index_to_name.json").write_text(json.dumps(labels))
            model = models.write_onnx(tmp_path / "model.onnx", graph)
            return start(model, preset="image_classifier", **options)

        yield run


def top_five(image, names="01234567"):
    probabilities = models.softmax(np.mean(image, (1, 2), np.float64) @ models.MIXES)
    return {names[i]: float(probabilities[i]) for i in np.argsort(-probabilities)[:5]}


def test_an_image_gets_its_five_likeliest_classes(worker, pictures):
    file = (pictures / "tall.jpg").read_bytes()
    text = base64.b64encode(file)
    forms = [wire.Form(data=file, body=b"unused"), wire.Form(data=b"", body=file)]
    for answer in worker().answers(file, text, text.decode(), *forms):
        zoo.assert_close(answer, top_five(np.load(pictures / "imagenet.npz")["tall.jpg"]))


def test_v2_takes_the_handlers_requests_as_well_as_tensors(worker, pictures):
    w, file = worker(), (pictures / "tall.jpg").read_bytes()
    assert w.batch(file, kind=1)[0].json() == w.answers(file)[0]
    name = w.loaded["inputs"][0]["name"]
    tensor = {"name": name, "datatype": "FP32", "shape": [1, 3, 1, 1], "data": [1, 2, 3]}
    assert w.batch({"inputs": [tensor]}, kind=1)[0].json()["outputs"][0]["shape"] == [1, 8]


def test_a_list_of_floats_is_not_transformed(worker):
    image = [[[0.5]], [[-1.25]], [[2]]]
    labels = {number: ["n", name] for number, name in enumerate("abcdefgh")}
    zoo.assert_close(worker(labels=labels).answers(image)[0], top_five(image, "abcdefgh"))


@pytest.mark.parametrize("compact", [False, True])
def test_the_text_is_pythons(worker, compact):
    labels = dict(enumerate(["é\U0001f600", 'a\\u"B', 7, "d", "e", "f", "g", "h/\n"]))
    w = worker(labels=labels, settings={"compact_json": compact})
    style = {"separators": (",", ":")} if compact else {"indent": 2}
    seen = set()
    for result in w.batch(*np.random.default_rng(0).normal(0, 8, (50, 3, 1, 1)).tolist()):
        assert result.text == json.dumps(result.json(), **style)
        assert all(p == float(np.float32(p)) for p in result.json().values())
        assert result.headers == ({"Content-Type": "application/json"} if compact else {})
        seen.update(result.json())
    assert seen == set(map(str, labels.values()))


def test_a_repeated_label_keeps_its_last_probability_as_in_a_dict(worker):
    image = [[[0.5]], [[-1.25]], [[2]]]
    w = worker(labels=dict(enumerate("abababab")))
    zoo.assert_close(w.answers(image)[0], top_five(image, "abababab"))


def test_a_model_with_fewer_classes_gives_them_all(worker):
    assert worker(models.identity("float", "N, C")).answers([0, 0]) == [{"0": 0.5, "1": 0.5}]


def test_formats_that_only_pillow_reads_are_left_to_python(worker, pictures):
    files = [path.read_bytes() for path in sorted(pictures.glob("foreign.*"))]
    assert len(files) == 6
    good = (pictures / "wide.png").read_bytes()
    *foreign, fine = worker().batch(*files, base64.b64encode(files[1]), good)
    assert [result.outcome for result in foreign] == [wire.UNSUPPORTED] * 7
    assert foreign[1].text == "the image is a GIF file; send JPEG, PNG or WebP"
    assert len(fine.json()) == 5


def test_bad_requests_fail_alone_and_are_not_left_to_python(worker, pictures):
    file = (pictures / "wide.jpg").read_bytes()
    bad = {
        "no JPEG, PNG or WebP": b"hello",
        "cut short": file[:1000],
        "has no input": wire.Form(photo=file),
        "its pixels in JSON lists": {"data": "x"},
        "ragged": [[1], [2, 3]],
        "as a batch of one its shape is [1, 2]": [1, 2],
    }
    *refused, first, second = worker().batch(*bad.values(), file, file)
    for message, result in zip(bad, refused, strict=True):
        assert (result.outcome, message in result.text) == (wire.BAD_INPUT, True), result.text
    assert first.json() == second.json()


def test_the_pixel_limit_obeys_its_setting(worker, pictures):
    file = bytearray((pictures / "wide.jpg").read_bytes()[:-2])
    at = file.index(b"\xff\xc0") + 5
    file[at : at + 4] = (20000).to_bytes(2, "big") * 2
    for limited, message in [(True, "over the limit of 178956970"), (False, "cut short")]:
        w = worker(settings={"limit_max_image_pixels": limited})
        assert message in w.batch(bytes(file))[0].text


@pytest.mark.parametrize("graph", [models.SUM_AND_DIFFERENCE, models.DOUBLE])
def test_a_model_that_takes_no_such_image_does_not_load(worker, graph):
    assert "input" in worker(graph).loaded["message"]


def test_the_yamls_own_steps_are_reported_as_ignored(worker):
    w = worker(model_config={"postprocess": {"argmax": True}})
    assert len(w.answers([[[1]], [[2]], [[3]]])[0]) == 5
    assert "postprocess in the model's YAML is ignored" in w.log
