"""BaseHandler's exported formats and torch.compile, on each torch that has them."""

import json
import zipfile
from io import BytesIO

import numpy as np
import pytest
from harness import python_of, together
from zoo import BATCHED, assert_close, assert_refused, batch, expected, load, made, pack, register

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]
EAGER = {"modelFile": "classifier.py", "serializedFile": "classifier.pth"}
DROPPED = "'torchd export' is the way forward"


@pytest.mark.parametrize("env", ["models", "newest"])
@pytest.mark.parametrize("file", ["library.so", "package.pt2", "program.pt2"])
def test_an_exported_model_answers_json(start, store, env, file):
    folder = made("exported", env)
    config = f"{BATCHED}pt2: {{export: {{aot_compile: true}}}}"
    pack(store, "m", folder, handler="base_handler", serializedFile=file, config=config)
    server = start(env={"TORCHD_PYTHON": python_of(env)})
    load(server, "m")
    *replies, bad = batch(server, "m", *expected(folder)["inputs"], "words")
    assert_close([reply.json() for reply in replies], expected(folder)["outputs"])
    assert_refused(bad, "must be JSON")
    assert "Ignored" not in server.log


SPY = """
import torch
from ts.torch_handler.image_classifier import ImageClassifier

seen, real = {}, torch.compile

def spy(model, **arguments):
    seen["arguments"] = arguments
    return real(model, **arguments)

torch.compile = spy

class Handler(ImageClassifier):
    def describe_handle(self):
        return {**seen, "graphs": torch._dynamo.utils.counters["stats"]["unique_graphs"]}
"""
OPTIONS = {"backend": "inductor", "fullgraph": True, "options": {"epilogue_fusion": False}}


@pytest.mark.parametrize(
    ("env", "pt2", "arguments"),
    [
        ("models", "aot_eager", {"backend": "aot_eager"}),
        ("models", {"backend": "eager", "dynamic": True}, {"backend": "eager", "dynamic": True}),
        ("models", {"compile": {"enable": True, **OPTIONS}}, OPTIONS),
        ("newest", {"compile": {"enable": True}}, {}),
    ],
)
def test_pt2_reaches_torch_compile_and_the_compiled_model_answers(
    start, store, env, pt2, arguments
):
    tiny, config = made("tiny"), f"responseTimeout: 600\npt2: {json.dumps(pt2)}"
    pack(store, "m", tiny, ["index_to_name.json"], SPY, config=config, **EAGER)
    server = start(env={"TORCHD_PYTHON": python_of(env)})
    load(server, "m")
    reply = server.predict("m", (tiny / "rgb.jpg").read_bytes(), timeout=600)
    assert_close(reply.json(), expected(tiny)["classifier"]["rgb.jpg"])
    described = server.manage("GET", "/models/m?customized=true").json()[0]["customizedMetadata"]
    assert described == {"arguments": arguments, "graphs": 1}
    assert "Compiled model with " in server.log


@pytest.mark.parametrize(
    ("env", "backend", "cause"),
    [
        ("models", "nonsense", "Invalid backend"),
        ("models", "tensorrt", "pip install torch_tensorrt"),
        ("oldest", "inductor", "torch.compile came with torch 2.0"),
    ],
)
def test_a_model_that_cannot_be_compiled_still_answers(start, store, env, backend, cause):
    tiny = made("tiny", env)
    options = {"handler": "image_classifier", "config": f"pt2: {backend}", **EAGER}
    pack(store, "m", tiny, ["index_to_name.json"], **options)
    server = start(env={"TORCHD_PYTHON": python_of(env)})
    load(server, "m")
    reply = server.predict("m", (tiny / "rgb.jpg").read_bytes())
    assert_close(reply.json(), expected(tiny)["classifier"]["rgb.jpg"])
    assert "The model runs uncompiled" in server.log and cause in server.log


def test_torchscript_with_pt2_answers_and_explains(start, store):
    tiny = made("tiny")
    options = {"serializedFile": "classifier.pt", "config": "pt2: eager"}
    pack(store, "m", tiny, ["index_to_name.json"], handler="image_classifier", **options)
    server = start(env={"TORCHD_PYTHON": python_of("models")})
    load(server, "m")
    jpeg = (tiny / "rgb.jpg").read_bytes()
    for _ in range(3):  # TorchScript optimizes a graph after its first runs
        reply = server.predict("m", jpeg, timeout=200)
        assert_close(reply.json(), expected(tiny)["classifier"]["rgb.jpg"])
    shares = server.infer("POST", "/explanations/m", jpeg, timeout=200).json()
    assert np.sum(shares) == pytest.approx(expected(tiny)["gain"][0], rel=0.02)


def test_a_file_that_cannot_load_says_what_it_needs(start, store):
    # No TensorRT runs here, so this holds only what marks an engine.
    with zipfile.ZipFile(engine := BytesIO(), "w") as archive:
        archive.writestr("m/data.pkl", b"\x80\x02c__torch__.torch.classes.tensorrt\nEngine\n")
        archive.writestr("m/constants.pkl", b"")
    state_dict = (made("tiny") / "classifier.pth").read_bytes()
    cases = [
        ("a.ts", engine.getvalue(), "TensorRT engine in a.ts needs: pip install torch-tensorrt"),
        ("b.pt", state_dict, "b.pt comes from torch.save and is no TorchScript"),
        ("c.pt2", state_dict[:100], "c.pt2 is not in torch's .pt2 format, or is cut short"),
    ]
    server = start(env={"TORCHD_PYTHON": python_of("torch")})
    for file, content, cause in cases:
        options = {"serializedFile": file, "files": {file: content}}
        pack(store, file[0], None, handler="base_handler", **options)
        assert cause in register(server, file[0]).json()["message"]


def test_a_format_newer_than_its_torch_is_named(start, store):
    pack(store, "m", made("exported"), handler="base_handler", serializedFile="package.pt2")
    reply = register(start(env={"TORCHD_PYTHON": python_of("oldest")}), "m")
    assert "came with torch 2.6 and which torch 1.4.0 does not have" in reply.json()["message"]


OWN_LOADS = {
    "at_import": """
        from torch.jit import load
        net = load("classifier.pt")
        def handle(data, context):
            import torch
            return data and net(torch.ones(1, 3, 32, 32)).softmax(1).max(1)[0].tolist()
    """,
    "in_initialize": """
        import torch
        class Handler:
            def initialize(self, context):
                self.net = torch.jit.load("classifier.pt", map_location="cpu")
            def handle(self, data, context):
                return self.net(torch.ones(1, 3, 32, 32)).softmax(1).max(1)[0].tolist()
    """,
    "in_each_call": """
        import sys
        assert "torch" not in sys.modules
        def handle(data, context):
            if data:
                import torch
                net = torch.jit.load("classifier.pt")
                return net(torch.ones(1, 3, 32, 32)).softmax(1).max(1)[0].tolist()
    """,
}


@pytest.mark.parametrize(
    ("env", "when", "notices"),
    [*(("newest", when, 1) for when in OWN_LOADS), ("models", "in_each_call", 0)],
)
def test_a_handlers_own_torch_jit_load_works_on_any_torch(start, store, env, when, notices):
    tiny = made("tiny")
    pack(store, "m", tiny, ["classifier.pt"], OWN_LOADS[when])
    server = start(env={"TORCHD_PYTHON": python_of(env)})
    load(server, "m")
    for reply in together(lambda _: server.predict("m", b"x", timeout=200), range(2)):
        assert_close(reply.json(), max(expected(tiny)["ones"].values()))
    server.stop()
    assert server.log.count(DROPPED) == notices
