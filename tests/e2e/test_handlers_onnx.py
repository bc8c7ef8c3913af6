"""ONNX files under BaseHandler and the built-in image handlers, where no torch is installed."""

import subprocess

import numpy as np
import pytest
from harness import python_of, write_mar
from onnx import TensorProto, helper, numpy_helper
from zoo import (
    BATCHED,
    assert_close,
    assert_refused,
    batch,
    expected,
    form,
    load,
    made,
    pack,
    register,
)

pytestmark = pytest.mark.timeout(300)
FLOAT, INT64, STRING = TensorProto.FLOAT, TensorProto.INT64, TensorProto.STRING
node = helper.make_node


def onnx_file(nodes, inputs, outputs, constants=None):
    """`inputs` and `outputs` hold (name, type, shape). The result is for write_mar."""
    ports = [[helper.make_tensor_value_info(*port) for port in side] for side in (inputs, outputs)]
    weights = [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(nodes, "g", *ports, weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    return {"serializedFile": "m.onnx", "files": {"m.onnx": model.SerializeToString()}}


DOUBLE = onnx_file(
    [node("Add", ["x", "x"], ["y"])], [("x", FLOAT, ["n", 2])], [("y", FLOAT, ["n", 2])]
)
LOOK_UP = onnx_file(
    [node("Gather", ["table", "id"], ["value"]), node("Identity", ["word"], ["same"])],
    [("id", INT64, ["n"]), ("word", STRING, ["n"])],
    [("value", FLOAT, ["n"]), ("same", STRING, ["n"])],
    {"table": np.array([0.5, 1.5], np.float32)},
)


def classifier(rows):
    nodes = [
        node("Conv", ["x", "conv.weight", "conv.bias"], ["a"], strides=[32, 32]),
        node("Tanh", ["a"], ["b"]),
        node("ReduceMean", ["b"], ["y"], axes=[2, 3], keepdims=0),
    ]
    ports = [("x", FLOAT, [rows, 3, 224, 224])], [("y", FLOAT, [rows, 7])]
    return onnx_file(nodes, *ports, np.load(made("tiny") / "classifier.npz"))


@pytest.fixture
def serving(start, store):
    def run(handler, model, env="onnx-images", properties="", **options):
        labels = [] if handler == "base_handler" else ["index_to_name.json"]
        folder = made("tiny") if labels else None
        pack(store, "m", folder, labels, handler=handler, **model, **options)
        server = start(config=properties, env={"TORCHD_PYTHON": python_of(env)})
        load(server, "m")
        return server

    return run


def test_the_environments_here_have_no_torch():
    for env in ("onnx", "onnx-images"):
        done = subprocess.run([python_of(env), "-c", "import torch"], capture_output=True)
        assert b"No module named 'torch'" in done.stderr


@pytest.mark.parametrize("env", ["onnx", pytest.param("oldest", marks=pytest.mark.full)])
def test_base_handler_serves_json_and_refuses_a_bad_request_alone(serving, env):
    server = serving("base_handler", DOUBLE, env, config=BATCHED)
    replies = batch(server, "m", [1, 2], [[1, 2], [3, 4.5]], {"x": [[0, 1]]}, b"[5, 6]")
    wanted = [[2.0, 4.0], [[2.0, 4.0], [6.0, 9.0]], [[0.0, 2.0]], [10.0, 12.0]]
    assert_close([reply.json() for reply in replies], wanted)
    for body, cause in [
        ([1, 2, 3], "Input 'x' must have the shape [-1, 2], but it has [3]"),
        ([[1], [2, 3]], "must hold numbers"),
        (["1", "2"], "must hold numbers"),
        ([1e300, 0], "that fit tensor(float)"),
        ({"z": [1, 2]}, "with the keys x"),
        (b"{", "must be JSON"),
    ]:
        good, bad = batch(server, "m", [1, 2], body)
        assert good.json() == [2, 4]
        assert_refused(bad, cause)


def test_several_inputs_and_outputs_go_by_name(serving):
    server = serving("base_handler", LOOK_UP, "onnx", config=BATCHED)
    bodies = [{"id": number, "word": "é"} for number in (1, 2, 0.5)]
    one, beyond, half, two = batch(server, "m", *bodies, {"id": [0, 1], "word": ["a", "b"]})
    assert one.json() == {"value": 1.5, "same": "é"}
    assert two.json() == {"value": [0.5, 1.5], "same": ["a", "b"]}
    assert_refused(beyond, "The model refused the input")
    assert_refused(half, "Input 'id' must hold integers")


def test_a_form_has_a_field_for_each_input(serving):
    reply = serving("base_handler", LOOK_UP, "onnx").predict("m", **form(id=b"[1]", word=b'["a"]'))
    assert reply.json() == {"value": [1.5], "same": ["a"]}


@pytest.mark.full
def test_an_inference_written_for_torchserve_gets_a_tensor(serving):
    source = """
        from ts.torch_handler.base_handler import BaseHandler

        class Handler(BaseHandler):
            def inference(self, data):
                return self.model.run(None, {"x": data.numpy()})[0]
    """
    server = serving("handler.py", DOUBLE, "models", "service_envelope=body", source=source)
    assert server.predict("m", json=[1.0, 2.0]).json() == [2, 4]


def test_a_bad_instance_in_an_envelope_fails_its_own_request(serving):
    server = serving("base_handler", DOUBLE, "onnx", "service_envelope=json", config=BATCHED)
    good, bad = batch(server, "m", {"instances": [[1, 2], {"x": [3, 4]}]}, {"instances": [[1]]})
    assert good.json() == {"predictions": [[2, 4], [6, 8]]}
    assert_refused(bad, "must have the shape")


def test_a_subclass_need_only_make_the_array(serving):
    source = """
        from ts.torch_handler.base_handler import ONNX_AVAILABLE, PT2_AVAILABLE, BaseHandler

        class Handler(BaseHandler):
            def preprocess(self, data):
                assert ONNX_AVAILABLE and not PT2_AVAILABLE
                return [[len(row["body"]), self.model_config["second"]] for row in data]
    """
    files = {**DOUBLE["files"], "model_config.json": '\ufeff{"second": 10}\r\n'}
    model = {**DOUBLE, "files": files}
    server = serving("handler.py", model, "onnx", source=source, config=f"{BATCHED}pt2: inductor")
    assert [reply.json() for reply in batch(server, "m", b"a", b"abc")] == [[2, 20], [6, 20]]
    server.wait_log("Ignored the model YAML's key 'pt2'")


@pytest.mark.parametrize("rows", ["n", 1])
def test_image_classifier_answers_as_with_torch(serving, rows):
    server = serving("image_classifier", classifier(rows), config=BATCHED)
    wanted = expected(made("tiny"))["classifier"]
    for names in (list(wanted)[:3], list(wanted)[3:]):
        images = [(made("tiny") / name).read_bytes() for name in names]
        *replies, bad = batch(server, "m", *images, b"junk")
        assert_close([reply.json() for reply in replies], [wanted[name] for name in names])
        assert_refused(bad, "no image")
    reply = server.infer("POST", "/explanations/m", images[0])
    assert (reply.status, "gradients" in reply.text) == (501, True)


@pytest.mark.full
def test_a_subclass_written_for_torchserve_gets_tensors_around_its_session(serving):
    source = """
        import torch
        from ts.torch_handler.image_classifier import ImageClassifier

        class Handler(ImageClassifier):
            def inference(self, data):
                own = torch.from_numpy(self.model.run(None, {"x": data.numpy()})[0])
                assert torch.equal(own, super().inference(data))
                return own
    """
    server = serving("handler.py", classifier("n"), "models", source=source)
    reply = server.predict("m", (made("tiny") / "rgb.jpg").read_bytes())
    assert_close(reply.json(), expected(made("tiny"))["classifier"]["rgb.jpg"])


def test_image_segmenter_answers_as_with_torch(serving):
    tiny, shape = made("tiny"), ["n", 3, 224, 224]
    nodes = [node("Conv", ["x", "conv.weight", "conv.bias"], ["y"])]
    ports = [("x", FLOAT, shape)], [("y", FLOAT, shape)]
    server = serving("image_segmenter", onnx_file(nodes, *ports, np.load(tiny / "segmenter.npz")))
    reply = server.predict("m", (tiny / "rgb.jpg").read_bytes())
    assert_close(reply.json(), expected(tiny)["segmenter"])


def test_object_detector_takes_mixed_sizes(serving):
    nodes = [
        node("Identity", ["box"], ["boxes"]),
        node("Identity", ["label"], ["labels"]),
        node("ReduceMean", ["x"], ["scores"], axes=[0, 2, 3], keepdims=0),
    ]
    outputs = [("boxes", FLOAT, [3, 4]), ("labels", INT64, [3]), ("scores", FLOAT, [3])]
    constants = {"box": np.ones((3, 4), np.float32), "label": np.array([2, 0, 1])}
    model = onnx_file(nodes, [("x", FLOAT, [1, 3, "h", "w"])], outputs, constants)
    server = serving("object_detector", model, config=BATCHED)
    tiny, names = made("tiny"), ["rgb.jpg", "rgba.png"]
    replies = batch(server, "m", *((tiny / name).read_bytes() for name in names))
    for name, reply in zip(names, replies, strict=True):
        cat, bee = (box["score"] for box in expected(tiny)["detector"][name])
        wanted = [{"cat": [1.0] * 4, "score": cat}, {"bee": [1.0] * 4, "score": bee}]
        assert_close(reply.json(), wanted, 1e-4)


def test_a_missing_onnxruntime_is_named(start, store):
    write_mar(store / "m.mar", None, handler="base_handler", **DOUBLE)
    assert "which m.onnx needs: pip install onnxruntime" in register(start(), "m").text
