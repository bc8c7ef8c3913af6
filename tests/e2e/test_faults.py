"""Workers that crash, hang, misbehave or cannot load; and what health then says."""

import os
import signal
import struct

import pytest
from harness import run_torchd, together, wait_until, write_mar
from harness.puppet import Puppet, is_alive, metric, send_raw, wait_queued

BAD_IMPORT = "import no_such_package\ndef handle(data, context): return data\n"
IMPORT_ERROR = "ModuleNotFoundError: No module named 'no_such_package'"


def readiness(server):
    reply = server.infer("GET", "/v2/health/ready")
    assert reply.json()["ready"] == (reply.status == 200)
    return reply.json()


def test_crash_costs_its_own_batch_and_nothing_else(serve, puppet, later):
    server = serve(puppet.path)
    fatal = later(server.predict, "puppet", json={"tag": "fatal", "hold": "go", "exit": 3})
    puppet.wait_started("fatal")
    others = [later(server.predict, "puppet", json={"tag": i}) for i in range(5)]
    wait_queued(server, 5)
    puppet.set("go")
    assert fatal.result().status == 500
    assert fatal.result().json()["message"] == "Worker died. The process exited with status 3"
    assert [r.result().json()["tag"] for r in others] == list(range(5))
    assert metric(server, "torchd_worker_restarts_total") == 1
    [worker] = server.describe("puppet")["workers"]
    assert (worker["restarts"], worker["lastFailure"]) == (1, fatal.result().json()["message"])


def test_crash_spares_the_batches_sent_ahead(serve, puppet):
    server = serve(puppet.path)

    def client(number):
        for i in range(150):
            fatal = number == 0 and i % 50 == 49
            order = {"exit": 1} if fatal else {}
            assert server.predict("puppet", json=order).status == (500 if fatal else 200)

    together(client, range(12))
    assert metric(server, "torchd_requests_total", outcome="failed") == 3


@pytest.mark.parametrize("frozen", [False, True])
def test_hung_worker_is_replaced_and_the_error_names_the_timeout(serve, puppet, later, frozen):
    server = serve(puppet.path, "--response-timeout", 1)
    [pid] = server.worker_pids("puppet")
    hung = later(server.predict, "puppet", json={"tag": "hung", "hold": "never"})
    puppet.wait_started("hung")
    if frozen:
        os.kill(pid, signal.SIGSTOP)
    assert server.predict("puppet", json={}).json()["pid"] != pid
    assert hung.result().status == 500
    assert "response timeout of 1 s" in hung.result().json()["message"]
    assert not is_alive(pid)


def test_request_that_a_frozen_worker_never_started_is_served_by_the_next(serve, puppet):
    server = serve(puppet.path, "--response-timeout", 1)
    os.kill(server.worker_pids("puppet")[0], signal.SIGSTOP)
    assert server.predict("puppet", json={"tag": 1}).status == 200
    assert puppet.journal == [1]


def test_killed_idle_worker_is_replaced_and_its_children_go(serve, puppet):
    server = serve(puppet.path)
    before = server.predict("puppet", json={"spawn": True}).json()
    os.kill(before["pid"], signal.SIGKILL)
    assert server.predict("puppet", json={}).json()["pid"] != before["pid"]
    wait_until(lambda: not os.path.exists(f"/proc/{before['child']}"), "the orphan to be reaped")
    server.wait_log("killed by SIGKILL")


@pytest.mark.parametrize(
    "frame",
    [
        struct.pack("<IIQ", 0, 99, 0),
        struct.pack("<IIQII", 8, 5, 777, 0, 0),
        struct.pack("<IIQII5I", 28, 5, 1, 1, 0, 9, 0, 200, 0, 0),
        struct.pack("<IIQII5I", 28, 5, 1, 1, 0, 0, 0, 200, 0, 1000),
        struct.pack("<IIQ", 0xFFFFFFFF, 5, 1),
        struct.pack("<IIQ", 0, 7, 1),
    ],
    ids=["type", "batch", "index", "length", "size", "unasked-skip"],
)
def test_malformed_frame_ends_only_that_worker(serve, puppet, frame):
    server = serve(puppet.path)
    reply = server.predict("puppet", json={"garbage": frame.hex()})
    assert reply.status == 500
    assert "frame" in reply.json()["message"]
    assert server.predict("puppet", json={}).status == 200


def test_failed_registration_shows_the_exception_everywhere_and_is_undone(start, store):
    write_mar(store / "bad.mar", BAD_IMPORT)
    server = start()
    reply = server.manage("POST", "/models?url=bad.mar&initial_workers=2")
    assert reply.status == 500
    assert reply.json()["message"].endswith(IMPORT_ERROR)
    assert "handler.py" in reply.json()["traceback"]
    described = server.manage("GET", "/models/bad")
    assert described.status == 404
    assert IMPORT_ERROR in described.json()["message"]
    assert server.manage("GET", "/models").json() == {"models": []}
    server.wait_log(IMPORT_ERROR)
    assert server.log.count("Traceback") == 1
    wait_until(lambda: not list(server.folder.glob("tmp/torchd-*")), "its files to go")


def test_startup_model_that_cannot_load_is_visible_and_bars_readiness(start, store, puppet):
    write_mar(store / "bad.mar", BAD_IMPORT)
    server = start("--models", "bad.mar", "puppet")
    reply = server.predict("bad", "x")
    assert reply.status == 503
    assert IMPORT_ERROR in reply.json()["message"]
    described = server.describe("bad")
    assert (described["state"], described["error"]) == ("FAILED", IMPORT_ERROR)
    assert "import no_such_package" in described["traceback"]
    assert server.predict("puppet", json={}).status == 200
    assert readiness(server)["reasons"] == [f'Model "bad" has failed: {IMPORT_ERROR}']
    assert server.infer("GET", "/v2/models/bad/ready").status == 503
    assert server.infer("GET", "/v2/models/puppet/ready").status == 200
    assert server.infer("GET", "/v2/health/live").json() == {"live": True}
    assert server.manage("DELETE", "/models/bad").status == 200
    assert readiness(server) == {"ready": True}


def test_serve_exits_with_the_cause_when_a_model_cannot_load(tmp_path, ports):
    write_mar(tmp_path / "bad.mar", BAD_IMPORT)
    done = run_torchd(tmp_path, "serve", "bad.mar", *ports)
    assert done.returncode == 1
    assert IMPORT_ERROR in done.stdout.splitlines()[-1]
    assert not list((tmp_path / "tmp").iterdir())


def test_worker_that_dies_while_loading_leaves_its_last_words(tmp_path, ports):
    (tmp_path / "h.py").write_text("import os\nos.write(2, b'libfoo: no AVX\\n')\nos.abort()\n")
    done = run_torchd(tmp_path, "serve", "h.py", *ports)
    assert done.returncode == 1
    assert "killed by SIGABRT after: libfoo: no AVX" in done.stdout.splitlines()[-1]


def test_truncated_archive_bars_readiness_while_others_serve(start, store, puppet):
    whole = write_mar(store / "half.mar", puppet.source).read_bytes()
    (store / "half.mar").write_bytes(whole[: len(whole) // 2])
    server = start("--models", "half.mar", "puppet")
    assert server.predict("puppet", json={}).status == 200
    [reason] = readiness(server)["reasons"]
    assert '"half"' in reason
    assert "cut short" in reason
    assert "cut short" in server.manage("GET", "/models/half").json()["message"]
    (store / "half.mar").write_bytes(whole)
    assert server.manage("POST", "/models?url=half.mar").status == 200
    assert readiness(server) == {"ready": True}


def test_slow_load_is_not_ready_and_is_not_a_response_timeout(serve, store, later):
    puppet = Puppet(store, config="responseTimeout: 1\nstartupTimeout: 30")
    puppet.set("hold-load")
    server = serve(puppet.path, ready=False)
    early = later(server.predict, "puppet", json={})
    with pytest.raises(TimeoutError):
        early.result(1.5)
    assert readiness(server)["reasons"] == ['Model "puppet" is loading']
    assert server.describe("puppet")["workers"][0]["status"] == "LOADING"
    puppet.set("load")
    assert early.result().status == 200
    assert readiness(server) == {"ready": True}


def test_load_that_never_ends_meets_the_startup_timeout(start, puppet):
    puppet.set("hold-load")
    reply = start().manage("POST", "/models?url=puppet&startup_timeout=1")
    assert reply.status == 500
    assert "startup timeout of 1 s" in reply.json()["message"]


def test_retries_are_bounded_and_scaling_starts_them_again(start, store):
    puppet = Puppet(store, config="maxRetryTimeoutInSec: 1")
    puppet.set("broken")
    server = start("--models", "puppet")
    wait_until(lambda: server.describe("puppet")["workers"][0]["status"] == "FAILED")
    assert server.describe("puppet")["error"] == "RuntimeError: the weights are missing"
    assert metric(server, "torchd_worker_restarts_total") == 1
    assert server.infer("GET", "/ping").json() == {"status": "Unhealthy"}
    puppet.clear("broken")
    assert server.manage("PUT", "/models/puppet?min_worker=1&synchronous=true").status == 200
    assert server.infer("GET", "/ping").json() == {"status": "Healthy"}
    assert "error" not in server.describe("puppet")


def test_queue_is_answered_when_the_restart_fails_and_the_model_recovers(serve, puppet):
    server = serve(puppet.path)
    puppet.set("broken")
    with send_raw(server.port, {"tag": 0, "hold": "go", "exit": 1}):
        puppet.wait_started(0)
        with send_raw(server.port, {}) as queued:
            wait_queued(server, 1)
            puppet.set("go")
            assert queued.recv(4096).startswith(b"HTTP/1.1 503")
    assert not readiness(server)["ready"]
    puppet.clear("broken")
    server.wait_ready()
    assert server.predict("puppet", json={}).status == 200


def test_errors_reach_the_log_at_its_strictest_level(serve, tmp_path):
    (tmp_path / "h.py").write_text(
        "import logging\n"
        "def handle(data, context):\n"
        "    logging.warning('quiet')\n"
        "    logging.error('loud')\n"
        "    return data and data[0]['missing']\n"
    )
    server = serve("h.py", "--log-level", "error")
    request_id = server.predict("h", "x").headers["x-request-id"]
    server.wait_log(f"request {request_id} failed: Prediction failed: KeyError: 'missing'")
    server.wait_log("ERROR W-9000-h_1.0: Traceback")
    server.wait_log("ERROR W-9000-h_1.0: loud")
    assert "quiet" not in server.log


@pytest.mark.parametrize(
    ("name", "content", "hint"),
    [
        ("h.py", BAD_IMPORT, "envs/bare/bin/python; install it there"),
        ("h.py", "def handle(data, context): return list(data)", "once at load, with data=None"),
        ("h.py", "async def handle(data, context): pass", "'async def handle'"),
        ("m.onnx", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("m.pth", "", "holds only weights"),
    ],
)
def test_common_first_mistakes_come_with_their_mend(tmp_path, ports, name, content, hint):
    (tmp_path / name).write_text(content)
    done = run_torchd(tmp_path, "serve", name, *ports)
    assert done.returncode == 1
    assert hint in done.stdout
