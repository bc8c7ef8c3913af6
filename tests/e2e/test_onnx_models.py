"""Real models, served natively and compared with Python's onnxruntime or with scikit-learn."""

import json

import numpy as np
import onnxruntime
import psutil
import pytest
import tritonclient.http as triton
from harness import free_ports, run_torchd, together, wait_until
from huggingface_hub import hf_hub_download
from native import models
from skl2onnx import to_onnx
from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer

DIGITS = models.DIGITS / "digits.onnx"
SEVEN = (models.DIGITS / "seven.json").read_bytes()
BATCHED = ("--workers", 1, "--batch-size", 8, "--max-batch-delay", 100, "--log-level", "debug")
JOINED = "requests from one run"


def test_the_example_reads_its_seven_with_no_python_alive(serve):
    server = serve(DIGITS)
    reply = server.predict("digits", SEVEN).json()
    assert reply["label"] == [7]
    assert reply["probabilities"][0][7] > 0.5
    children = psutil.Process(server.process.pid).children(recursive=True)
    assert {child.name() for child in children} == {"torchd-worker"}
    assert not any("libpython" in m.path for child in children for m in child.memory_maps())


def test_requests_of_mixed_sizes_share_runs_and_keep_their_own_answers(serve):
    server = serve(DIGITS, *BATCHED)
    session = onnxruntime.InferenceSession(DIGITS)
    pixels = load_digits().data.astype("f4")
    random = np.random.default_rng(0)

    def check(rows):
        labels, probabilities = session.run(None, {"pixels": rows})
        reply = server.predict("digits", json=rows.tolist()).json()
        assert reply["label"] == labels.tolist()
        np.testing.assert_allclose(reply["probabilities"], probabilities, rtol=0, atol=1e-5)

    def round_was_joined():
        together(check, [random.choice(pixels, 1 + n % 3) for n in range(16)])
        return JOINED in server.log

    wait_until(round_was_joined, "a joined run")
    assert "one at a time" not in server.log


@pytest.mark.parametrize("named", [False, True])
def test_a_scikit_learn_classifier_answers_with_maps(serve, tmp_path, named):
    iris = load_iris()
    flowers = iris.data.astype("f4")
    classes = iris.target_names[iris.target] if named else iris.target * 10
    classifier = LogisticRegression(max_iter=1000).fit(flowers, classes)
    (tmp_path / "iris.onnx").write_bytes(to_onnx(classifier, flowers[:1]).SerializeToString())
    server = serve(tmp_path / "iris.onnx", *BATCHED)
    keys = classifier.classes_.tolist()

    def check(index):
        rows = flowers[[index, -index]]
        reply = server.predict("iris", json=rows.tolist()).json()
        assert reply["output_label"] == classifier.predict(rows).tolist()
        for got, row in zip(
            reply["output_probability"], classifier.predict_proba(rows), strict=True
        ):
            assert got == pytest.approx(dict(zip(map(str, keys), row, strict=True)), abs=1e-5)

    wait_until(lambda: together(check, range(0, 80, 5)) and JOINED in server.log, "a joined run")

    one = server.predict("iris", json=flowers[0].tolist()).json()
    assert one["output_label"] == keys[0]
    assert list(one["output_probability"]) == list(map(str, keys))

    entry = {"name": "X", "datatype": "FP32", "shape": [1, 4], "data": flowers[0].tolist()}
    reply = server.infer("POST", "/v2/models/iris/infer", json={"inputs": [entry]})
    matrix = reply.json()["outputs"][1]
    assert (matrix["shape"], json.loads(matrix["parameters"]["keys"])) == ([1, 3], keys)
    assert matrix["data"] == list(one["output_probability"].values())


@pytest.mark.timeout(300)  # the first run downloads 90 MB
def test_minilm_agrees_with_pythons_onnxruntime(serve):
    repository = "Xenova/all-MiniLM-L6-v2"
    path = hf_hub_download(repository, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(path)
    server = serve(f"minilm={path}", *BATCHED)

    def encode(sentence):
        tokens = tokenizer.encode(sentence)
        lists = tokens.ids, tokens.attention_mask, tokens.type_ids
        names = "input_ids", "attention_mask", "token_type_ids"
        # Without the tokenizer's padding, a batch holds several shapes.
        unpadded = np.array(lists, "i8")[:, None, : sum(tokens.attention_mask)]
        return dict(zip(names, unpadded, strict=True))

    def predict(feeds):
        return server.predict("minilm", json={name: ids.tolist() for name, ids in feeds.items()})

    sentences = [
        "The cat sleeps on the sofa.",
        "A dog runs in the park.",
        "The train left at six today.",
        "Rain is expected.",
        "Prices rose sharply.",
        "Überraschung: naïve cafés serve espresso to 1,024 tired programmers every morning!",
    ]
    requests = [encode(sentence) for sentence in sentences]
    expected = [session.run(None, feeds)[0] for feeds in requests]

    def round_was_joined():
        for reply, vectors in zip(together(predict, requests), expected, strict=True):
            np.testing.assert_allclose(reply.json(), vectors, rtol=0, atol=1e-5)
        return JOINED in server.log

    wait_until(round_was_joined, "a joined run")

    inputs = [
        triton.InferInput(name, ids.shape, "INT64").set_data_from_numpy(ids)
        for name, ids in requests[-1].items()
    ]
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        vectors = client.infer("minilm", inputs).as_numpy("last_hidden_state")
    np.testing.assert_allclose(vectors, expected[-1], rtol=0, atol=1e-5)

    requests[0]["input_ids"][0, 1] = 1_000_000
    reply = predict(requests[0])
    assert (reply.status, "1000000" in reply.text) == (400, True)


@pytest.mark.parametrize("content", [b"", b"not a model", DIGITS.read_bytes()[:5000]], ids=len)
def test_a_corrupt_model_stops_the_start_with_its_cause(tmp_path, content):
    (tmp_path / "bad.onnx").write_bytes(content)
    done = run_torchd(tmp_path, "serve", "--port", free_ports(), "bad.onnx")
    assert done.returncode == 1
    assert "ONNX Runtime" in done.stdout
    assert "cannot load" in done.stdout


def test_an_output_that_is_no_tensor_is_named(tmp_path):
    graph = "(float[N] x) => (seq(float[N]) y) { y = SequenceConstruct(x, x) }"
    path = models.write_onnx(tmp_path / "m.onnx", graph)
    done = run_torchd(tmp_path, "serve", "--port", free_ports(), path)
    assert (done.returncode, "output 'y' is not a tensor" in done.stdout) == (1, True)
