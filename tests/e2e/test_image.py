"""The Dockerfile and its scripts. No Docker engine runs them."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from harness import ROOT, environment, wait_until, write_mar
from harness.buildah import Images
from harness.isolation import isolated
from harness.pods import HOME, Container, fetch_programs
from harness.puppet import SOURCE
from native.models import DOUBLE, write_onnx

SCRIPTS = ROOT / "deploy/docker"
START = "torchserve --start --dt --models m.mar"


@pytest.mark.timeout(600)
def test_hadolint_finds_no_fault():
    hadolint = [environment("hadolint") / "bin/hadolint", "--failure-threshold=style"]
    done = subprocess.run([*hadolint, ROOT / "Dockerfile"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_dockerignore_lets_in_all_that_cmake_reads(tmp_path):
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    for name in (line[1:] for line in lines if line.startswith("!")):
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, tmp_path / name)
    configure = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", "-DTORCHD_TESTS=OFF"]
    done = subprocess.run(configure, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("extras", "words"),
    [
        ("onnx, Torch,onxx", "EXTRAS has 'onxx'"),
        ("tensorrt", "needs --build-arg VARIANT=cuda"),
        ("ipex,torch", "Leave one out"),
    ],
)
def test_extras_that_cannot_work_stop_the_build(extras, words):
    # With no PATH it could install nothing, even if it went on.
    env = {"VARIANT": "cpu", "EXTRAS": extras, "PIP_PACKAGES": "", "PATH": os.devnull}
    done = subprocess.run([SCRIPTS / "packages.sh", __file__], env=env, capture_output=True)
    assert (done.returncode, words in done.stderr.decode()) == (1, True)


@pytest.fixture
def run(tmp_path):
    """As `docker run --read-only IMAGE ARGS`, with m.mar in the store."""
    fetch_programs()
    orphaning = SOURCE.format(folder=f"{HOME}/tmp").replace(
        'subprocess.Popen(["sleep", "50"]).pid', 'os.system("setsid sleep 0.2 &")'
    )
    write_mar(tmp_path / "store/m.mar", orphaning, config="minWorkers: 1")
    (tmp_path / "tmp").mkdir()
    mounts = {
        f"{HOME}/model-store": (tmp_path / "store", True),
        f"{HOME}/tmp": (tmp_path / "tmp", False),
    }
    return lambda *args: Container(tmp_path, [SCRIPTS / "dockerd-entrypoint.sh", *args], mounts)


@pytest.mark.full
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("args", "first"),
    [
        (["serve", "--models", "m.mar"], "torchserve"),
        (START.split(), "torchserve"),
        (["torchd", "serve", "--dt", "--ts-config", "config.properties", "m.mar"], "torchd"),
        ([START], "dockerd-entrypo"),
        (["sh", "-c", f"{START} --foreground; echo ended"], "dockerd-entrypo"),
    ],
)
@isolated()
def test_the_entry_point_serves_reaps_and_drains(run, tmp_path, later, args, first):
    with run(*args) as container:
        container.wait_for()
        init = container.first_process
        assert init.name().startswith(first)
        grpc = set() if first == "torchd" else {7070, 7071}
        assert container.open_ports() == {8080, 8081, 8082} | grpc

        assert container.call(8080, "POST", "/predictions/m", json={"spawn": 1}).status == 200
        wait_until(lambda: "sleep" not in [p.name() for p in init.children()], "the orphan's end")

        held = later(container.call, 8080, "POST", "/predictions/m", json={"tag": 1, "hold": "go"})
        wait_until((tmp_path / "tmp/journal").exists, "the request to start")
        init.terminate()
        container.wait_log("Stopping")
        (tmp_path / "tmp/go").touch()
        assert held.result().status == 200
        assert container.process.wait(30) == 0


@pytest.mark.full
@pytest.mark.timeout(600)
@isolated()
def test_the_container_ends_with_its_command_or_its_server(run):
    with run("sh", "-c", "exit 7") as container:
        assert container.process.wait(30) == 7
    with run("torchserve --version && torch-model-archiver --help") as container:
        assert container.process.wait(30) == 0
        assert "TorchServe Version" in container.log
    with run(START) as container:
        container.wait_for()
        init = container.first_process
        wait_until(lambda: "tail" in [p.name() for p in init.children()], "the command's end")
        [server] = [p for p in init.children() if p.name() == "torchserve"]
        server.send_signal(signal.SIGKILL)
        assert container.process.wait(30) == 1


def check_image(images, name, store):
    config = images.config(name)
    assert set(config["ExposedPorts"]) == {f"{p}/tcp" for p in (8080, 8081, 8082, 7070, 7071)}
    store.mkdir()
    write_onnx(store / "twice.onnx", DOUBLE)
    whoami = "import getpass\ndef handle(data, context): return data and [getpass.getuser()]"
    write_mar(store / "whoami.mar", whoami)
    mounts = {f"{HOME}/model-store": store}

    def wait_log(running, text, times=1):
        wait_until(lambda: running.log().count(text) == times, text, timeout=120)

    with images.run(name, [], mounts) as running:
        wait_log(running, b"Model server started.")
        assert json.loads(running.curl("localhost:8081/models")) == {"models": []}
    args = ["serve", "--ncs", "--log-location=", "--models", "twice.onnx", "whoami.mar"]
    with images.run(name, args, mounts) as running:
        wait_log(running, b"Model server started.")
        init = running.first_process
        assert (init.name(), init.uids().real) == ("torchserve", 1000)
        assert running.curl("localhost:8080/predictions/whoami", "-d", "x") == "model-server"
        answer = running.curl("localhost:8080/predictions/twice", "--json", '{"x": [[1, 2, 3]]}')
        assert json.loads(answer) == [[2, 4, 6]]
        assert b"WARN" not in running.log()
        init.terminate()
        wait_until(running.has_exited, "the container's end")
        assert b"Stopped." in running.log()
    tools = "torch-model-archiver --help && python -c 'import ts.context' && echo fine"
    with images.run(name, [tools], {}) as running:
        wait_until(running.has_exited, "the container's end")
        assert running.log().endswith(b"fine\n")


@pytest.mark.full
@pytest.mark.timeout(3600)
def test_buildah_builds_an_image_that_serves(tmp_path):
    assert os.geteuid() == 0, "Building an image needs root"
    subprocess.run([ROOT / "scripts/deps.sh", "curl", "image"], check=True)
    images = Images(tmp_path)
    images.make_base("base")
    try:
        images.build("torchd", BASE="base", EXTRAS="onnx", PIP_PACKAGES="")
        check_image(images, "torchd", tmp_path / "store")
    finally:
        images.buildah("rmi", "--all", "--force")
