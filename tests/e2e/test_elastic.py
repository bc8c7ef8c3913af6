"""Workers that follow the load, and models that unload while nobody asks."""

import time

import psutil
from harness import wait_until, write_model
from harness.puppet import Puppet, wait_queued


def wait_state(server, state):
    wait_until(lambda: server.describe("puppet")["state"] == state, f"the state {state}")


def test_workers_come_with_a_queue_and_go_without(serve, store, later):
    puppet = Puppet(store, config="scaleDownDelay: 1")
    server = serve(puppet.path, "--max-workers", 3)
    calls = [later(server.predict, "puppet", json={"hold": "go", "tag": n}) for n in range(6)]
    wait_until(lambda: len(puppet.journal) == 3, "three requests to run at once")
    puppet.set("go")
    assert len({call.result().json()["pid"] for call in calls}) == 3
    wait_until(lambda: len(server.describe("puppet")["workers"]) == 1, "two workers to go")
    described = server.describe("puppet")
    assert (described["minWorkers"], described["maxWorkers"]) == (1, 3)
    threads = server.predict("puppet", json={"env": ["OMP_NUM_THREADS"]}).json()["env"]
    assert int(threads[0]) <= max(psutil.cpu_count() // 3, 1)


def test_under_torchserve_load_adds_none(start, store, later):
    puppet = Puppet(store, config="minWorkers: 1\nmaxWorkers: 3")
    server = start("--models", "puppet")
    calls = [later(server.predict, "puppet", json={"hold": "go", "tag": n}) for n in range(4)]
    wait_until(lambda: puppet.journal)
    time.sleep(1)  # twice what it takes under `torchd serve`
    puppet.set("go")
    assert len({call.result().json()["pid"] for call in calls}) == 1


def test_idle_model_unloads_and_stays_ready_for_its_next_request(serve, puppet, later):
    server = serve(puppet.path, "--idle-unload", 1, "--workers", 2)
    first = server.predict("puppet", json={}).json()["pid"]
    wait_until(lambda: not psutil.Process(server.process.pid).children(), "the workers' end")

    def probes():
        paths = ["/ping", "/v2/health/ready", "/v2/models/puppet/ready"]
        return [server.describe("puppet")["state"], *(server.infer("GET", p).status for p in paths)]

    assert probes() == ["IDLE", 200, 200, 200]
    puppet.set("hold-load")
    call = later(server.predict, "puppet", json={})
    wait_until(lambda: len(server.describe("puppet")["workers"]) == 2)
    assert probes() == ["IDLE", 200, 200, 200]
    puppet.set("load")
    assert call.result().json()["pid"] != first
    assert server.describe("puppet")["state"] == "READY"
    wait_state(server, "IDLE")


def test_request_that_runs_long_keeps_it_loaded(serve, puppet, later):
    server = serve(puppet.path, "--idle-unload", 1)
    call = later(server.predict, "puppet", json={"hold": "go", "tag": 1})
    puppet.wait_started(1)
    time.sleep(1.5)
    assert server.describe("puppet")["state"] == "READY"
    puppet.set("go")
    assert call.result().status == 200


def test_model_that_cannot_load_again_says_why(serve, puppet):
    server = serve(puppet.path, "--idle-unload", 1)
    wait_state(server, "IDLE")
    puppet.set("broken")
    reply = server.predict("puppet", json={})
    assert (reply.status, "the weights are missing" in reply.text) == (503, True)
    assert server.infer("GET", "/v2/health/ready").status == 503
    puppet.clear("broken")
    wait_state(server, "READY")


def test_idle_model_can_be_scaled_and_unregistered(start, store):
    Puppet(store, config="idleUnload: 1")
    server = start("--models", "puppet")
    wait_state(server, "IDLE")
    assert server.manage("PUT", "/models/puppet?min_worker=2&synchronous=true").status == 200
    assert len(server.worker_pids("puppet")) == 2
    wait_state(server, "IDLE")
    assert server.manage("DELETE", "/models/puppet").status == 200


def test_idle_model_stays_ready_while_it_is_scaled(start, store):
    puppet = Puppet(store, config="idleUnload: 1")
    server = start("--models", "puppet")
    wait_state(server, "IDLE")
    puppet.set("hold-load")
    assert server.manage("PUT", "/models/puppet?min_worker=2").status == 202
    assert server.infer("GET", "/v2/health/ready").status == 200


def test_model_is_not_idle_while_a_worker_that_was_asked_for_loads(start, store, later):
    puppet = Puppet(store, config="idleUnload: 1")
    server = start("--models", "puppet")
    assert server.predict("puppet", json={}).status == 200
    puppet.set("hold-load")
    call = later(server.manage, "PUT", "/models/puppet?min_worker=2&synchronous=true")
    time.sleep(1.5)
    puppet.set("load")
    assert call.result(timeout=10).status == 200


def test_sequence_that_has_lapsed_keeps_no_worker(serve, store):
    puppet = Puppet(store, config="sequenceBatching: true\nsequenceMaxIdleMSec: 2500")
    server = serve(puppet.path, "--idle-unload", 1)
    assert server.predict("puppet", json={}).status == 200
    time.sleep(1.5)
    assert server.describe("puppet")["state"] == "READY"
    wait_state(server, "IDLE")


ON_GPU = """
import os, time
def handle(data, context):
    while data and not os.path.exists(data[0]["body"]["until"]):
        time.sleep(0.002)
    return data and [str(context.system_properties["gpu_id"])]
"""


def test_worker_that_load_adds_takes_a_gpu_that_the_model_does_not_use(serve, store, later):
    path = write_model(store / "m", ON_GPU, config="scaleDownDelay: 1")
    server = serve(path, "--max-workers", 2, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    for gate in (store / "first", store / "second"):
        calls = [later(server.predict, "m", json={"until": str(gate)}) for _ in range(2)]
        wait_until(lambda: [w["status"] for w in server.describe("m")["workers"]] == ["READY"] * 2)
        wait_queued(server, 0, "m")
        gate.touch()
        assert sorted(call.result().text for call in calls) == ["0", "1"]
        wait_until(lambda: len(server.describe("m")["workers"]) == 1, "a worker to go")
