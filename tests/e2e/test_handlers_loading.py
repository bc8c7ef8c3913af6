"""How a handler is found and started, and what its author is told when that fails."""

import json
import subprocess

import pytest
from harness import ROOT, environment, free_ports, run_torchd, write_mar, write_model

FUNCTION = 'def handle(data, context):\n    return ["handle"]\n'
OTHER = FUNCTION + 'def other(data, context):\n    return ["other"]\n'


def register(server, name):
    return server.manage("POST", f"/models?url={name}&initial_workers=1")


def test_the_echo_example_is_served_from_its_file(serve):
    server = serve(f"echo={ROOT / 'examples/echo/handler.py'}", "--workers", 1)
    assert server.predict("echo", b"\0\xff").body == b"\0\xff"
    assert server.predict("echo", json=[]).json() == []


def test_an_archive_of_the_real_archiver_is_served_unchanged(start, store, tmp_path):
    (tmp_path / "weights.json").write_text('{"slope": 3}')
    (tmp_path / "index_to_name.json").write_text('{"0": "low", "1": "high"}')
    (tmp_path / "config.yaml").write_text("handler:\n  threshold: 10\n  7: .inf\n")
    (tmp_path / "line.py").write_text("def apply(weights, x): return weights['slope'] * x")
    (tmp_path / "my_handler.py").write_text("""
import json, sys
from line import apply
from ts.torch_handler.base_handler import BaseHandler

class Line(BaseHandler):
    def initialize(self, context):
        super().initialize(context)
        with open(context.system_properties["model_dir"] + "/weights.json") as file:
            self.model = json.load(file)
        assert self.model_yaml_config["handler"][7] == float("inf")

    def preprocess(self, data):
        return [row["body"]["x"] for row in data]

    def inference(self, data):
        return [apply(self.model, x) for x in data]

    def postprocess(self, data):
        threshold = self.model_yaml_config["handler"]["threshold"]
        return [[self.mapping[str(int(y > threshold))], "torch" in sys.modules] for y in data]
""")
    archiver = [environment("test") / "bin/torch-model-archiver", "--export-path", store]
    options = "--model-name line --version 2 --handler my_handler.py --config-file config.yaml"
    extras = ["--extra-files", "weights.json,index_to_name.json,line.py"]
    command = [*archiver, *options.split(), *extras]
    subprocess.run(command, cwd=tmp_path, env={"TMPDIR": str(tmp_path)}, check=True)

    server = start("--models", "line.mar")
    server.wait_ready()
    assert server.predict("line", json={"x": 4}).json() == ["high", False]
    assert server.predict("line/2", json={"x": 3}).json() == ["low", False]
    assert "HandlerTime{" in server.metrics()


@pytest.mark.parametrize(
    ("handler", "files", "answer"),
    [
        ("f.py:other", {"f.py": OTHER}, "other"),
        ("f:other", {"f.py": OTHER}, "other"),
        ("f", {"f.py": OTHER}, "handle"),
        ("dropped/f.py", {"f.py": OTHER}, "handle"),
        ("src/f.py:other", {"src/f.py": "from near import other", "src/near.py": OTHER}, "other"),
        ("pkg.f", {"pkg/__init__.py": "", "pkg/f.py": FUNCTION}, "handle"),
        ("my-handler.py", {"my-handler.py": FUNCTION}, "handle"),
        ("model.v2.py", {"model.v2.py": FUNCTION}, "handle"),
        ("modèle un.py", {"modèle un.py": FUNCTION}, "handle"),
        ("json.py", {"json.py": "import json; json.loads('1')\n" + FUNCTION}, "handle"),
        ("random.py", {"random.py": "import tempfile\n" + FUNCTION}, "handle"),
        ("ts.py", {"ts.py": "import ts.context\n" + FUNCTION}, "handle"),
        ("f.py", {"f.py": "\ufeff" + FUNCTION.replace("\n", "\r\n")}, "handle"),
        ("image_classifier", {"image_classifier.py": FUNCTION}, "handle"),
        (
            "f.py:B",
            {"f.py": "class A: ...\nclass B:\n def handle(self, d, c): return ['B']"},
            "B",
        ),
    ],
)
def test_handler_names(serve, tmp_path, handler, files, answer):
    model = write_model(tmp_path / "m", None, files=files, handler=handler)
    assert serve(model, "--workers", 1).predict("m", b"").text == answer


def test_a_handler_at_an_absolute_path(start, store, tmp_path):
    (tmp_path / "far.py").write_text(OTHER)
    write_mar(store / "m.mar", None, handler=f"{tmp_path}/far.py:other")
    server = start()
    assert register(server, "m.mar").status == 200
    assert server.predict("m", b"").text == "other"


def test_a_function_is_called_once_at_load_without_data(serve, tmp_path):
    source = """
        calls = []
        def handle(data, context):
            calls.append([data and len(data), context.request_ids and len(context.request_ids)])
            return [calls]
    """
    server = serve(write_model(tmp_path / "m", source), "--workers", 1)
    assert server.predict("m", b"").json() == [[None, None], [1, 1]]


def test_a_class_is_initialized_once_after_its_handle_is_looked_up(serve, tmp_path):
    source = """
        from collections import Counter

        class Handler:
            starts = 0

            def initialize(self, context):
                self.starts += 1
                self.handle = None
                context.mine = "kept"

            def handle(self, data, context):
                manifest, properties = context.manifest, context.system_properties
                return [[self.starts, context.mine, context.model_name, manifest, properties]]
    """
    model = write_model(tmp_path / "m", source, extra="field")
    reply = serve(f"renamed={model}", "--workers", 1, "--batch-size", 3).predict("renamed", b"")
    manifest = json.loads((model / "MAR-INF/MANIFEST.json").read_text())
    properties = {
        "model_dir": str(model),
        "gpu_id": None,
        "batch_size": 3,
        "server_name": "MMS",
        "server_version": "0.12.0",
        "limit_max_image_pixels": True,
    }
    assert reply.json() == [1, "kept", "renamed", manifest, properties]


BASE = "from ts.torch_handler.base_handler import BaseHandler\nclass H(BaseHandler): ..."


@pytest.mark.parametrize(
    ("source", "fields", "message"),
    [
        ("import absent", {}, "ModuleNotFoundError: No module named 'absent'"),
        ("def handle(:", {}, "SyntaxError: "),
        ("import sys; sys.exit('no licence')", {}, "SystemExit: no licence"),
        ("def handle(d, c): {}['at load']", {}, "KeyError: 'at load'"),
        ("", {}, "defines neither a function 'handle' nor a class"),
        ("class A: ...\nclass B: ...", {}, "exactly one class, but it has A, B"),
        ("class A: ...", {}, "class A has no method handle"),
        ("", {"handler": "absent.py"}, "handler 'absent.py' was not found"),
        ("", {"handler": "image_classifier"}, "an image handler needs: pip install pillow"),
        ("import ts.torch_handler.absent", {}, "does not have this part of TorchServe"),
        (
            "",
            {"handler": "base_handler", "files": {"base_handler.py": "import absent"}},
            "No module named 'absent'",
        ),
        (
            "",
            {"handler": "pkg.f", "files": {"pkg/__init__.py": "import absent"}},
            "No module named 'absent'",
        ),
        ("", {"handler": "base_handler"}, "neither a modelFile nor a serializedFile"),
        (BASE, {"serializedFile": "m.pth"}, "a state dict needs a modelFile"),
        (BASE, {"serializedFile": "m.pt"}, "No module named 'torch'"),
    ],
)
def test_a_failure_to_load_names_its_cause(start, store, source, fields, message):
    write_mar(store / "m.mar", source, **fields)
    reply = register(start(), "m.mar")
    assert reply.status == 500
    assert message in reply.json()["message"]


def test_the_terminal_shows_only_the_handlers_frames_once(tmp_path):
    files = {"helper.py": "import absent"}
    model = write_model(tmp_path / "m", "import helper", files=files)
    done = run_torchd(tmp_path, "serve", "--port", free_ports(), "--workers", 1, model)
    assert done.returncode == 1
    assert done.stdout.count("Traceback") == 1
    assert done.stdout.count('File "') == 2
    assert 'helper.py", line 1' in done.stdout


def test_our_ts_wins_over_an_installed_one_and_hides_nothing_else(serve, tmp_path):
    installed = tmp_path / "installed"
    (installed / "ts").mkdir(parents=True)
    (installed / "ts/__init__.py").write_text("raise ImportError('the installed ts')")
    names = ["context", "metrics", "utils", "service", "wire", "main", "errors", "loader"]
    for name in names:
        (installed / f"{name}.py").write_text("theirs = True")
    source = f"""
        import ts
        def handle(data, context):
            return [[ts.__version__, all(__import__(name).theirs for name in {names})]]
    """
    env = {"PYTHONPATH": installed, "PYTHONSAFEPATH": 1}
    server = serve(write_model(tmp_path / "m", source), "--workers", 1, env=env)
    assert server.predict("m", b"").json() == ["0.12.0", True]


def test_child_processes_import_ts_and_the_model_and_inherit_no_descriptor(serve, tmp_path):
    source = """
        import copy, multiprocessing, subprocess, sys

        def in_child(context):
            import sibling
            context.metrics.add_counter("Unsent", 1)
            return [context.model_name, context.get_request_header(0, "x-a"), sibling.NAME]

        def handle(data, context):
            if data is None:
                return
            context.metrics.add_counter("Sent", 1)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                spawned = pool.apply(in_child, [copy.deepcopy(context)])
            code = "import ts, sibling, os; print(ts.__version__, *os.listdir('/proc/self/fd'))"
            run = subprocess.check_output([sys.executable, "-c", code], cwd="/", close_fds=False)
            links = subprocess.check_output(["ls", "-l", "/proc/self/fd/"], close_fds=False)
            return [[spawned, run.decode().split(), b"socket:" in links or b"memfd" in links]]
    """
    model = write_model(tmp_path / "m", source, files={"sibling.py": "NAME = 'sibling'"})
    reply = serve(model, "--workers", 1).predict("m", b"", headers={"X-A": "a"})
    # Descriptor 3 is the listing's own.
    assert reply.json() == [["m", "a", "sibling"], ["0.12.0", "0", "1", "2", "3"], False]
