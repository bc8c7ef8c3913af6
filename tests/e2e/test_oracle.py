"""torchd answers as pip's TorchServe does, on the same store. The tables are in tests/oracle."""

import contextlib

import pytest
from harness import Server, request, wait_until
from oracle.differences import DIFFERENCES, Answer
from oracle.scenarios import SCENARIOS
from oracle.store import AT_START_UP, write_store

from bench import torchserve
from bench.ports import free_ports
from bench.processes import ProcessTree

pytestmark = [pytest.mark.full, pytest.mark.timeout(300)]


def manage(port, method, path):
    reply = request(port + 1, method, path)
    assert reply.status == 200, reply.text
    return reply.json()


def registered(port):
    return {model["modelName"] for model in manage(port, "GET", "/models")["models"]}


def wait_for_start_up_models(port):
    def ready():
        with contextlib.suppress(ConnectionError):
            versions = [
                v for m in registered(port) for v in manage(port, "GET", f"/models/{m}/all")
            ]
            states = [worker["status"] for version in versions for worker in version["workers"]]
            return states == ["READY"] * len(AT_START_UP)

    wait_until(ready, "the start-up models", timeout=120)


def unregister(port, model):
    default = manage(port, "GET", f"/models/{model}")[0]["modelVersion"]
    versions = [version["modelVersion"] for version in manage(port, "GET", f"/models/{model}/all")]
    for version in sorted(versions, key=lambda version: version == default):
        manage(port, "DELETE", f"/models/{model}/{version}")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """The inference ports of TorchServe and of torchd, started by the same command line."""
    store = write_store(tmp_path_factory.mktemp("oracle") / "store")

    def prepare(name):
        folder, port = tmp_path_factory.mktemp(name), free_ports(torchserve.PORT_COUNT)
        args = torchserve.start_args(folder, port, store, {})
        return folder, [*args, "--enable-model-api", "--models", *AT_START_UP], port

    folder, args, their_port = prepare("torchserve")
    with ProcessTree(torchserve.quiet_command(folder, args, {}), folder):
        wait_for_start_up_models(their_port)
        torchd = Server(*prepare("torchd"))
        try:
            wait_for_start_up_models(torchd.port)
            yield their_port, torchd.port
        finally:
            torchd.stop()


@pytest.fixture
def ports(running):
    """The same, with what a scenario registered removed afterwards."""
    before = {port: registered(port) for port in running}
    yield running
    for port in running:
        for model in registered(port) - before[port]:
            unregister(port, model)


def ask(port, call):
    port += call.port_offset
    reply = request(port, call.method, call.path, call.body, headers=call.headers, timeout=100)
    content_type = reply.headers["Content-Type"]
    body = reply.json() if content_type == "application/json" else reply.body
    return Answer(reply.status, content_type, body)


@pytest.mark.parametrize("name", SCENARIOS)
def test_torchd_answers_as_torchserve_does(ports, name):
    calls = SCENARIOS[name]
    transcripts = [[ask(port, call) for call in calls] for port in ports]
    for call, theirs, ours in zip(calls, *transcripts, strict=True):
        for allow in DIFFERENCES:
            allow(theirs, ours)
        assert ours == theirs, f"{call}\nTorchServe: {theirs}\ntorchd:     {ours}"
