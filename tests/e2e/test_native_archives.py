"""Which runtime serves an archive, and Python's part where that is a native one."""

import json
import subprocess

import numpy as np
import psutil
import pytest
from harness import python_of, run_torchd, wait_until, write_mar
from harness.files import build_library
from harness.puppet import is_alive, metric
from zoo import BATCHED, assert_close, expected, made, pack, register

pytestmark = pytest.mark.timeout(300)
WITH_TORCH = {"TORCHD_PYTHON": python_of("models")}
SCALE_TO = "/models/m?min_worker=%d&synchronous=true"


@pytest.fixture
def tiny():
    return made("tiny")


@pytest.fixture
def classifier(store, tiny):
    def write(name="m", **options):
        options = {"handler": "image_classifier", "serializedFile": "classifier.pt", **options}
        return pack(store, name, tiny, ["index_to_name.json"], **options)

    return write


def programs(server):
    return sorted(child.name()[:6] for child in psutil.Process(server.process.pid).children())


def classify(server, tiny):
    reply = server.predict("m", (tiny / "rgb.jpg").read_bytes(), timeout=200)
    assert_close(reply.json(), expected(tiny)["classifier"]["rgb.jpg"], 1e-3)
    return reply


def as_bmp(path):
    convert = "import sys, PIL.Image as I; I.open(sys.argv[1]).save(sys.stdout.buffer, 'BMP')"
    return subprocess.check_output([python_of("models"), "-c", convert, path])


def test_image_classifier_runs_natively_and_python_starts_only_for_what_needs_it(
    serve, classifier, tiny
):
    server = serve(classifier(), env=WITH_TORCH)
    native = classify(server, tiny)
    described = server.describe("m")
    assert (described["runtime"], programs(server)) == ("torchscript", ["torchd"])
    assert "needs no Python" in described["runtimeReason"]
    assert metric(server, "HandlerTime", ModelName="m") > 0

    bitmap = server.predict("m", as_bmp(tiny / "rgb.jpg"), timeout=200)
    assert_close(bitmap.json(), native.json(), 1e-3)
    explained = server.infer(
        "POST", "/explanations/m", (tiny / "rgb.jpg").read_bytes(), timeout=200
    )
    assert np.shape(explained.json()) == (3, 224, 224)
    assert programs(server) == ["python", "torchd"]
    assert metric(server, "torchd_requests_total", model="m") == 3

    workers = [child.pid for child in psutil.Process(server.process.pid).children()]
    assert server.manage("PUT", SCALE_TO % 0).status == 200
    wait_until(lambda: not any(map(is_alive, workers)), "both workers to end")
    assert server.infer("POST", "/explanations/m", b"").status == 503


@pytest.mark.full
def test_stop_waits_for_an_explanation(serve, classifier, tiny, later):
    server = serve(classifier(), env=WITH_TORCH)
    image = (tiny / "rgb.jpg").read_bytes()
    explained = later(server.infer, "POST", "/explanations/m", image, timeout=200)
    server.wait_log("m starts a Python worker")
    server.stop()
    assert explained.result().status == 200


@pytest.mark.parametrize(
    "ending", ["stop", *(pytest.param(e, marks=pytest.mark.full) for e in ("unregister", "scale"))]
)
def test_accepted_image_reaches_python_while_the_model_drains(
    serve, classifier, tiny, later, ending
):
    archive = classifier(config=f"{BATCHED}adaptiveBatching: false")
    server = serve(archive, "--enable-model-api", env=WITH_TORCH)
    bitmap = later(server.predict, "m", as_bmp(tiny / "rgb.jpg"), timeout=200)
    wait_until(lambda: metric(server, "torchd_queue_depth", model="m") == 1, "it to be queued")
    if ending == "stop":
        server.stop()
    else:
        call = ("DELETE", "/models/m") if ending == "unregister" else ("PUT", SCALE_TO % 0)
        assert server.manage(*call, timeout=200).status == 200
        wait_until(lambda: not psutil.Process(server.process.pid).children(), "no workers", 100)
    assert_close(bitmap.result().json(), expected(tiny)["classifier"]["rgb.jpg"], 1e-3)


def test_scaling_revives_a_python_worker_that_was_given_up(serve, classifier, tiny, tmp_path):
    fault = tmp_path / "site/sitecustomize.py"
    fault.parent.mkdir()
    fault.write_text("import os; os._exit(3)")
    env = {**WITH_TORCH, "PYTHONPATH": str(fault.parent)}
    server = serve(classifier(config="maxRetryTimeoutInSec: 0"), env=env)
    bitmap = as_bmp(tiny / "rgb.jpg")
    assert server.predict("m", bitmap).status == 503
    server.wait_log("is not started again")
    classify(server, tiny)
    fault.unlink()
    assert server.manage("PUT", SCALE_TO % 1).status == 200
    assert server.predict("m", bitmap, timeout=200).status == 200


@pytest.mark.parametrize(
    ("options", "properties", "why"),
    [
        ({}, "", "native_handlers is off"),
        ({}, "native_handlers=true\nservice_envelope=kserve", "envelope"),
        ({"config": "pt2: {compile: {enable: true}}"}, "native_handlers=true", "torch.compile"),
        ({"config": "pt2: inductor"}, "native_handlers=true", "torch.compile"),
        ({"modelFile": "classifier.py"}, "native_handlers=true", "torchd export makes one"),
        ({"files": {"image_classifier.py": ""}}, "native_handlers=true", "has a Python handler"),
    ],
)
def test_describe_says_why_python_serves(start, classifier, options, properties, why):
    classifier(**options)
    server = start(config=f"default_workers_per_model=0\n{properties}")
    assert server.manage("POST", "/models?url=m.mar").status == 200
    described = server.describe("m")
    assert (described["runtime"], why in described["runtimeReason"]) == ("python", True)
    assert ("set native_handlers=true" in server.log) == (why == "native_handlers is off")


def test_one_setting_makes_it_native_under_torchserve_with_the_same_form(start, classifier, tiny):
    classifier()
    server = start("--models", "m.mar", config="native_handlers=true", env=WITH_TORCH)
    reply = classify(server, tiny)
    assert (reply.headers["Content-Type"], reply.text[:5]) == (None, '{\n  "')
    assert programs(server) == ["torchd"]


@pytest.mark.full
def test_python_takes_over_when_the_native_runtime_is_missing(serve, classifier, tiny, tmp_path):
    (tmp_path / "broken.so").write_text("no library")
    flags = ["--workers", 2, "--torch-library", tmp_path / "broken.so"]
    server = serve(classifier(), *flags, env=WITH_TORCH)
    classify(server, tiny)
    described = server.describe("m")
    assert (described["runtime"], "broken.so" in described["runtimeReason"]) == ("python", True)
    assert [worker["restarts"] for worker in described["workers"]] == [0, 0]
    assert server.log.count("m runs in Python, as the native runtime 'torchscript' cannot") == 1


@pytest.mark.parametrize("handler", ["TorchScriptHandler", "libmnist_handler:MnistHandler"])
def test_lsp_archive_takes_and_gives_saved_tensors(start, store, tiny, handler):
    manifest = (
        '{"runtime": "LSP", "model": {"modelName": "m", "serializedFile": "classifier.pt", '
        f'"handler": "{handler}"}}}}'
    )
    pack(store, "m", tiny, ["classifier.pt"], files={"MAR-INF/MANIFEST.json": manifest})
    server = start("--models", "m.mar", env=WITH_TORCH)
    client = f"""if True:
        import io, torch, urllib.request
        image, body = torch.ones(3, 32, 32), io.BytesIO()
        torch.save(image, body)
        url = "http://127.0.0.1:{server.port}/predictions/m"
        call = urllib.request.Request(url, body.getvalue(), {{"Content-Type": "application/x"}})
        got = torch.load(io.BytesIO(urllib.request.urlopen(call).read()), weights_only=True)
        scores = torch.jit.load({str(tiny / "classifier.pt")!r})(image[None])[0]
        assert torch.allclose(got, scores.argmax() if {"Mnist" in handler} else scores, atol=1e-5)
    """
    subprocess.run([python_of("models"), "-c", client], check=True)
    assert programs(server) == ["torchd"]


@pytest.mark.parametrize(
    ("handler", "message"),
    [
        ("libbert_handler:BertCppHandler", "Port it to the plug-in interface: see docs/plugins.md"),
        ("TorchScriptHandler", "needs a serializedFile"),
        ("libabsent", "has no libabsent.so"),
    ],
)
def test_lsp_archive_that_cannot_run_says_why(start, store, handler, message):
    manifest = f'{{"runtime": "LSP", "model": {{"modelName": "m", "handler": "{handler}"}}}}'
    write_mar(store / "m.mar", None, files={"MAR-INF/MANIFEST.json": manifest})
    assert message in register(start(), "m").json()["message"]


@pytest.mark.parametrize(
    ("handler", "yaml", "said"),
    [
        ("TorchScriptHandler", "{}", []),
        (None, "{}", ["Python was tried"]),
        (None, "postprocess: {softmax: true}", ["--handler base_handler"]),
    ],
)
def test_python_is_offered_only_where_it_could_stand_in(start, store, tiny, handler, yaml, said):
    model = {"modelName": "m", "serializedFile": "classifier.pt", "handler": handler}
    manifest = json.dumps({"runtime": "LSP", "model": {**model, "configFile": "m.yaml"}})
    files = {"MAR-INF/MANIFEST.json": manifest, "m.yaml": yaml}
    pack(store, "m", tiny, ["classifier.pt"], files=files)
    (store / "broken.so").write_text("no library")
    reply = register(start(config=f"torch_library={store / 'broken.so'}"), "m")
    assert reply.status == 500
    offers = ["Python was tried", "--handler base_handler"]
    assert [offer for offer in offers if offer in reply.text] == said


FRAGILE = """
#include <stdlib.h>
#include <torchd/plugin.h>

static td_plugin_status load(td_plugin_host *host, const td_plugin_load_args *args, void **model) {
    td_tensor_spec spec = {sizeof spec, "x", TD_INT32, 1, {1}};
    host->declare_input(host, &spec);
    host->declare_output(host, &spec);
    host->log(host, TD_PLUGIN_INFO, "a line of information");
    host->log(host, TD_PLUGIN_WARN, "a warning");
    return TD_PLUGIN_OK;
}

static td_plugin_status run(void *model, const td_plugin_run_args *args) {
    if (*(const int *)args->inputs[0]->data == 13) abort();
    args->outputs[0]->data = args->inputs[0]->data;
    return TD_PLUGIN_OK;
}

const td_plugin torchd_plugin = {sizeof(td_plugin), TD_PLUGIN_ABI_MAJOR, "fragile", load, run};
"""


@pytest.fixture
def fragile(tmp_path):
    return build_library(tmp_path / "libfragile.so", FRAGILE)


def test_plugin_that_crashes_costs_one_batch(serve, fragile):
    server = serve(fragile)
    assert "SIGABRT" in server.predict("libfragile", "[13]").json()["message"]
    assert server.predict("libfragile", "[7]").json() == [7]


@pytest.mark.parametrize(
    "text", ["# not DEBUG\r\nfile_path: logs/info.log\r\nmin_level: WARN\r\n", "WARN:default; x=y"]
)
def test_native_workers_take_their_level_from_the_cpp_log_config(serve, fragile, tmp_path, text):
    (tmp_path / "logging.yaml").write_text(text)
    server = serve(fragile, "--cpp-log-config", "logging.yaml")
    server.wait_log("a warning")
    assert "a line of information" not in server.log


@pytest.mark.parametrize(("setting", "visible"), [("device_type=gpu", ""), ("device_ids=2", "0,1")])
def test_gpu_that_is_asked_for_and_missing_is_an_error(tmp_path, ports, fragile, setting, visible):
    (tmp_path / "gpu.properties").write_text(setting)
    args = ["serve", *ports, fragile, "--ts-config", "gpu.properties"]
    done = run_torchd(tmp_path, *args, env={"CUDA_VISIBLE_DEVICES": visible})
    assert (done.returncode, "asks for a GPU that is not there" in done.stdout) == (1, True)


def test_missing_gpu_is_an_error_for_a_native_image_classifier_too(tmp_path, ports, classifier):
    done = run_torchd(tmp_path, "serve", *ports, classifier(config="deviceType: gpu"))
    assert (done.returncode, "asks for a GPU that is not there" in done.stdout) == (1, True)
