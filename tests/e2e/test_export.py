"""torchd export. What it writes is served, and compared with plain torch's answers."""

import json
import os
import shutil
import signal
import subprocess
import zipfile

import numpy as np
import pytest
import yaml
from harness import TORCHD, environment, python_of, run_torchd, wait_until, write_mar, write_model
from harness.server import SANITIZER_REPORT, torchd_env
from zoo import assert_close, expected, made, pack

pytestmark = pytest.mark.timeout(900)
full = pytest.mark.full

OWN_LOADING = """
    import torch
    from ts.torch_handler.base_handler import BaseHandler

    class Handler(BaseHandler):
        def initialize(self, context):
            self.device = "cpu"
            self.model = torch.jit.load(context.system_properties["model_dir"] + "/linear.pt")
"""
OWN_STAGES = """
    import torch
    from ts.torch_handler.base_handler import BaseHandler

    class Handler(BaseHandler):
        def preprocess(self, data):
            self.context.metrics.add_counter("Rows", len(data))
            return torch.tensor([[float(word) for word in row["body"].split()] for row in data])
"""


@pytest.fixture
def models():
    return made("to_export")


@pytest.fixture
def export(tmp_path):
    """Runs the command, which writes to `out`, and checks that it leaves no folder behind."""
    (tmp_path / "out").mkdir()

    def run(*args, env="export", status=0):
        # torch keeps what it has compiled there.
        cache = environment(env).parents[1] / "fixtures" / f"inductor-{env}"
        variables = {"TORCHD_PYTHON": python_of(env), "TORCHINDUCTOR_CACHE_DIR": cache}
        command = [TORCHD, "export", "--export-path", "out", *args]
        options = {"cwd": tmp_path, "env": torchd_env(tmp_path, variables), "text": True}
        done = subprocess.run(command, capture_output=True, timeout=800, **options)
        said = done.stdout + done.stderr
        print(said)
        assert done.returncode == status and not SANITIZER_REPORT.search(said)
        assert not list((tmp_path / "tmp").glob("torchd-model-*"))
        if status:
            assert "Traceback" not in said
            assert not [f for f in (tmp_path / "out").iterdir() if f.stat().st_size > 3]
        return said

    return run


def contents(path):
    with zipfile.ZipFile(path) as archive:
        model = json.loads(archive.read("MAR-INF/MANIFEST.json"))["model"]
        config = yaml.safe_load(archive.read(model["configFile"]))
        return {name for name in archive.namelist() if not name.endswith("/")}, model, config


def test_torchscript_archive_keeps_all_but_its_model(export, models, serve, tmp_path):
    settings = {"batchSize": 3, "maxBatchDelay": 1, "handler": {7: "no", "x": [1e-9, "é: #\n"]}}
    old = pack(
        tmp_path,
        "pets",
        models,
        ["index_to_name.json"],
        files={"notes/read me.txt": "kept"},
        config=yaml.safe_dump({**settings, "pt2": "inductor"}),
        version="2.5",
        handler="image_classifier",
        serializedFile="vision.pt",
    )
    said = export(old, "--format", "onnx", "--input", models / "photo.png")
    assert all(f"agree at batch size {size}" in said for size in (1, 2, 3, 17))
    assert "`pt2` is left out" in said
    names, model, config = contents(tmp_path / "out/pets.mar")
    assert names == {
        *("MAR-INF/MANIFEST.json", "model.onnx", "model-config.yaml"),
        *("index_to_name.json", "notes/read me.txt"),
    }
    assert (model["modelVersion"], model["handler"]) == ("2.5", "image_classifier")
    assert config == {
        **settings,
        "inputs": [{"name": "image", "datatype": "FP32", "shape": [-1, 3, 224, 224]}],
        "outputs": [{"name": "output", "datatype": "FP32", "shape": [-1, 6]}],
    }
    server = serve("out/pets.mar", "--python", python_of("onnx-images"))
    reply = server.predict("pets", (models / "photo.png").read_bytes())
    assert_close(reply.json(), expected(models)["vision"], 1e-3)


@full
def test_eager_model_without_handler_is_served_natively_at_any_size(
    export, models, serve, tmp_path
):
    np.savez(tmp_path / "in.npz", mask=np.ones((1, 4), np.int64), ids=np.arange(4)[None])
    files = [models / "tokens.pth", "--model-file", models / "tokens.py"]
    export(*files, "--format", "onnx", "--input", "in.npz", "--dynamic-dims", "1")
    names, model, config = contents(tmp_path / "out/tokens.mar")
    assert "handler" not in model and "tokens.py" not in names
    assert [(port["name"], port["shape"]) for port in config["inputs"] + config["outputs"]] == [
        *(("ids", [-1, -1]), ("mask", [-1, -1])),
        *(("logits", [-1, 2]), ("states", [-1, -1, 2])),
    ]
    request, answer = expected(models)["tokens"]
    assert_close(serve("out/tokens.mar").predict("tokens", json=request).json(), answer)


def test_folder_answers_as_before_where_its_yaml_names_tensors(export, models, serve, tmp_path):
    (tmp_path / "m").mkdir()
    shutil.copy(models / "pair.pt", tmp_path / "m")
    inputs = [{"name": "b", "datatype": "INT32"}, {"name": "a"}]
    config = {"inputs": inputs, "outputs": [{"name": "output_3"}, {"name": "output_0"}]}
    (tmp_path / "m/model-config.yaml").write_text(yaml.safe_dump(config))
    export("m", "--format", "onnx", "--shape", "1,2;1,2")
    names, _, config = contents(tmp_path / "out/m.mar")
    assert names == {"MAR-INF/MANIFEST.json", "model.onnx", "model-config.yaml"}
    assert {p["name"]: p["datatype"] for p in config["inputs"]} == {"a": "FP32", "b": "INT32"}
    for model in ("m", "out/m.mar"):
        server = serve(model, "--python", python_of("export"), "--workers", "1")
        reply = server.predict("m", json={"a": [[5.5, 7.0]], "b": [[1, 4]]})
        assert_close(reply.json(), {"output_3": [[0.5, 2.0]], "output_0": [[4.5, 3.0]]})
        server.stop()


@full
def test_none_among_the_outputs_is_left_out_of_a_package(export, serve, tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\nclass Net(torch.nn.Module):\n"
        "  def forward(self, a, skip=None, b=None):\n    return a - b, None, a * 2\n"
    )
    export("--model-file", "net.py", "--shape", "b=1,4;a=1,4", "--dynamic-dims", "1")
    server = serve("out/net.mar", "--python", python_of("export"), "--workers", "1")
    reply = server.predict("net", json={"a": [[5.0, 7.0]], "b": [[1.0, 4.0]]})
    assert_close(reply.json(), {"output_0": [[4.0, 3.0]], "output_2": [[10.0, 14.0]]})


@full
def test_exported_program_is_compiled_within_its_own_limit(export, models, serve):
    said = export(models / "program.pt2", "--shape", "1,3")
    assert "Dimension 0 of the inputs may be up to 8" in said
    server = serve("out/program.mar", "--python", python_of("export"), "--workers", "1")
    assert_close(server.predict("program", json=[1, 2, 3]).json(), expected(models)["linear"])


@full
def test_cpp_handler_is_refused_until_dropped(export, models, serve, tmp_path):
    fields = {"handler": "TorchScriptHandler", "serializedFile": "linear.pt"}
    with zipfile.ZipFile(tmp_path / "m.mar", "w") as archive:
        archive.writestr("MAR-INF/MANIFEST.json", json.dumps({"runtime": "LSP", "model": fields}))
        archive.write(models / "linear.pt", "linear.pt")
    args = ["m.mar", "--format", "onnx", "--shape", "1,3"]
    assert "the C++ handler TorchScriptHandler cannot run" in export(*args, status=1)
    export(*args, "--handler", "none")
    reply = serve("out/m.mar").predict("m", json=[[1, 2, 3]])
    assert_close(reply.json(), [expected(models)["linear"]])


@full
@pytest.mark.parametrize("env", ["models", "newest"])
def test_torchscript_becomes_an_aotinductor_package(export, models, serve, tmp_path, env):
    labels = ["--extra-files", models / "index_to_name.json"]
    said = export(models / "vision.pt", "--handler", "image_classifier", *labels, env=env)
    assert "Dimension 0 of the inputs may be up to 1024" in said
    assert "model.pt2" in contents(tmp_path / "out/vision.mar")[0]
    server = serve("out/vision.mar", "--python", python_of(env))
    reply = server.predict("vision", (models / "photo.png").read_bytes())
    assert_close(reply.json(), expected(models)["vision"], 1e-3)


@full
def test_custom_handler_is_carried_over_and_force_replaces(export, models, serve, tmp_path):
    old = pack(tmp_path, "m", models, source=OWN_STAGES, serializedFile="linear.pt")
    (tmp_path / "request.txt").write_text("4 5 6")
    (tmp_path / "out/m.mar").write_text("old")
    said = export(old, "--format", "onnx", "--input", "request.txt", "--force")
    assert "The handler handler.py serves model.onnx" in said
    server = serve("out/m.mar", "--python", python_of("export"))
    assert_close(server.predict("m", b"1 2 3").json(), expected(models)["linear"])


@full
def test_handler_that_loads_for_itself_is_refused_until_dropped(export, models, serve, tmp_path):
    old = pack(tmp_path, "m", models, source=OWN_LOADING, serializedFile="linear.pt")
    (tmp_path / "in.json").write_bytes(b"\xef\xbb\xbf[[1, 2, 3]]\r\n")
    said = export(old, "--format", "onnx", "--shape", "1x3", status=1)
    assert "the handler handler.py cannot be carried over" in said and "`none`" in said
    export(old, "--format", "onnx", "--input", "in.json", "--handler", "none")
    reply = serve("out/m.mar").predict("m", json=[[1, 2, 3]])
    assert_close(reply.json(), [expected(models)["linear"]])


@full
@pytest.mark.parametrize(
    "result, message",
    [
        ("x + torch.rand_like(x)", "the outputs disagree at batch size 1: 'output' differs by"),
        ("x if x.sum() > 0 else -x", "torch.export cannot trace this model"),
        ("x.view(1, 3)", "the model itself fails at batch size 2"),
        ("x @ torch.ones(4)", "the model fails on in.npy"),
    ],
)
def test_model_that_cannot_be_exported_writes_nothing(export, tmp_path, result, message):
    np.save(tmp_path / "in.npy", np.ones((1, 3)))
    (tmp_path / "net.py").write_text(
        f"import torch\nclass Net(torch.nn.Module):\n  def forward(self, x):\n    return {result}\n"
    )
    args = ["--model-file", "net.py", "--format", "onnx", "--input", "in.npy"]
    assert message in export(*args, status=1)


@pytest.mark.parametrize(
    "args, status, message",
    [
        ([], 2, "name a model"),
        (["m.mar", "--format", "tflite"], 2, "invalid choice"),
        (["m.mar", "--input", "a", "--shape", "1"], 2, "not both"),
        (["absent.mar"], 1, "cannot read absent.mar"),
        (["m.mar", "--input", "absent.png"], 1, "absent.png is not a file"),
        (["m.mar", "--max-batch", "many"], 1, "--max-batch takes whole numbers"),
        (["m.mar", "--tolerance", "nan"], 1, "--tolerance takes a number"),
        (["m.mar", "--extra-files", "m.mar"], 1, "brings its own files"),
        (["m.mar", "--model-name", "../n"], 1, "special characters"),
        (["m.mar", "--export-path", ".", "--force"], 1, "would replace ./m.mar itself"),
        (["m.mar", "--model-name", "taken"], 1, "already exists"),
        (["m.mar", "--format", "onnx"], 1, "-m pip install torch numpy onnx onnxscript"),
    ],
)
def test_mistakes_are_named_before_any_work(export, tmp_path, args, status, message):
    before = write_mar(tmp_path / "m.mar", "").read_bytes()
    (tmp_path / "out/taken.mar").write_text("old")
    assert message in export(*args, env="bare", status=status)
    assert (tmp_path / "m.mar").read_bytes() == before
    assert (tmp_path / "out/taken.mar").read_text() == "old"


def test_archives_are_unpacked_within_the_servers_limit(tmp_path):
    write_mar(tmp_path / "m.mar", "#" * 5000)
    (tmp_path / "ts.properties").write_text("max_unpacked_size=1000\n")
    done = run_torchd(tmp_path, "export", "m.mar", "--ts-config", "ts.properties")
    assert done.returncode == 1 and "max_unpacked_size" in done.stdout


def test_a_signal_ends_the_converter_and_removes_its_folder(tmp_path):
    write_model(tmp_path / "m", "")
    python, mark = tmp_path / "python", tmp_path / "pid"
    python.write_text(f"#!/bin/sh\necho $$ > {mark}.new\nmv {mark}.new {mark}\nexec sleep 50\n")
    python.chmod(0o755)
    command = [TORCHD, "export", "m", "--python", python]
    with subprocess.Popen(command, cwd=tmp_path, env=torchd_env(tmp_path)) as process:
        wait_until(mark.exists)
        process.terminate()
        assert process.wait(20) == -signal.SIGTERM
    assert not os.path.exists(f"/proc/{int(mark.read_text())}")
    assert not list((tmp_path / "tmp").iterdir())
