"""Accepted work finishes, within a limit, whatever takes the workers away."""

import os
import signal
import socket

import h2.events
import pytest
from harness import wait_until, write_mar
from harness.puppet import is_alive, wait_queued
from harness.rpc import Bare, ask, grpc_port, predictor


def accept_work(server, puppet, later):
    replies = [later(server.predict, "puppet", json={"tag": 0, "hold": "go"})]
    puppet.wait_started(0)
    replies += [later(server.predict, "puppet", json={"tag": i}) for i in range(1, 5)]
    wait_queued(server, 4)
    return replies


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_signal_drains(serve, puppet, later, number):
    server = serve(puppet.path)
    [pid] = server.worker_pids("puppet")
    replies = accept_work(server, puppet, later)
    server.process.send_signal(number)
    server.wait_log("Stopping")
    with pytest.raises(ConnectionError):
        server.predict("puppet", json={})
    puppet.set("go")
    assert [r.result().status for r in replies] == [200] * 5
    assert server.process.wait(20) == 0
    assert not is_alive(pid)


def test_during_the_delay_it_serves_but_is_not_ready_and_keeps_no_client(serve_grpc, puppet):
    server = serve_grpc(puppet.path, "--shutdown-delay", 3600)
    assert "Connection" not in server.predict("puppet", json={}).headers
    stub = predictor(server)
    with Bare(grpc_port(server)) as early:
        early.wait(h2.events.SettingsAcknowledged)
        stub.Predictions(ask("puppet", {}))
        server.process.terminate()
        server.wait_log("Leaving")
        server.process.terminate()
        early.wait(h2.events.ConnectionTerminated)
    with Bare(grpc_port(server)) as late:
        late.wait(h2.events.ConnectionTerminated)

    reply = server.predict("puppet", json={})
    assert (reply.status, reply.headers["Connection"]) == (200, "close")
    assert stub.Predictions(ask("puppet", {})).prediction
    assert server.infer("GET", "/v2/health/ready").status == 503
    assert server.infer("GET", "/ping").status == 200
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(20) == 0


def test_the_drain_follows_the_delay(serve, puppet, later):
    server = serve(puppet.path, "--shutdown-delay", 1)
    replies = accept_work(server, puppet, later)
    server.process.terminate()
    server.wait_log("Stopping")
    assert server.log.index("Leaving") < server.log.index("Stopping")
    puppet.set("go")
    assert [r.result().status for r in replies] == [200] * 5
    assert server.process.wait(20) == 0


def test_drain_has_a_deadline_at_which_everyone_is_answered(start, puppet, later):
    server = start("--models", "puppet", config="shutdown_timeout=1")
    replies = accept_work(server, puppet, later)
    server.process.terminate()
    assert [r.result().status for r in replies] == [503] * 5
    assert all("stopped" in r.result().json()["message"] for r in replies)
    assert server.process.wait(20) == 0


def test_second_ctrl_c_stops_at_once(start, puppet, later):
    server = start("--models", "puppet", config="shutdown_timeout=3600")
    replies = accept_work(server, puppet, later)
    server.process.send_signal(signal.SIGINT)
    server.wait_log("Press Ctrl-C again")
    server.process.send_signal(signal.SIGINT)
    assert [r.result().status for r in replies] == [503] * 5
    assert server.process.wait(20) == 0


@pytest.mark.parametrize(
    ("method", "query", "status"),
    [("DELETE", "", 404), ("PUT", "?min_worker=0&synchronous=true", 503)],
)
def test_unregister_and_scale_to_zero_drain(start, puppet, later, method, query, status):
    server = start("--models", "puppet")
    replies = accept_work(server, puppet, later)
    change = later(server.manage, method, f"/models/puppet{query}")
    wait_until(lambda: server.infer("GET", "/v2/models/puppet/ready").status != 200)
    assert server.predict("puppet", json={}).status == status
    assert not change.done()
    puppet.set("go")
    assert [r.result().status for r in replies] == [200] * 5
    assert change.result().status == 200
    assert not is_alive(replies[0].result().json()["pid"])


@pytest.mark.parametrize(("method", "query"), [("DELETE", ""), ("PUT", "?min_worker=0")])
def test_drain_of_one_model_has_a_deadline_too(start, puppet, later, method, query):
    server = start("--models", "puppet", config="unregister_model_timeout=1")
    replies = accept_work(server, puppet, later)
    [pid] = server.worker_pids("puppet")
    assert server.manage(method, f"/models/puppet{query}").status in (200, 202)
    assert [r.result().status for r in replies] == [503] * 5
    wait_until(lambda: not is_alive(pid), "the worker to end")


def test_scaling_down_lets_a_busy_worker_finish(start, puppet, later):
    server = start("--models", "puppet", config="default_workers_per_model=2")
    replies = [later(server.predict, "puppet", json={"tag": i, "hold": "go"}) for i in range(2)]
    wait_until(lambda: len(puppet.journal) == 2)
    assert server.manage("PUT", "/models/puppet?min_worker=1").status == 202
    assert [w["status"] for w in server.describe("puppet")["workers"]] == ["READY", "UNLOADING"]
    puppet.set("go")
    assert [r.result().status for r in replies] == [200, 200]
    wait_until(lambda: len(server.describe("puppet")["workers"]) == 1)


def test_stop_during_a_registration_answers_it(start, puppet, later):
    puppet.set("hold-load")
    server = start()
    registration = later(server.manage, "POST", "/models?url=puppet")
    wait_until(lambda: server.manage("GET", "/models/puppet").status == 200)
    server.stop()
    assert registration.result().status == 503


def test_no_worker_outlives_a_killed_server(serve, puppet, later):
    server = serve(puppet.path)
    [pid] = server.worker_pids("puppet")
    later(server.predict, "puppet", json={"tag": 0, "hold": "never"})
    puppet.wait_started(0)
    server.process.kill()
    server.process.wait()
    wait_until(lambda: not is_alive(pid), "the worker to end")


def test_scaling_down_takes_an_idle_worker_first(start, puppet, later):
    server = start("--models", "puppet", config="default_workers_per_model=2")
    wait_until(lambda: len(server.worker_pids("puppet")) == 2)
    older, _ = server.worker_pids("puppet")
    wait_until(lambda: server.predict("puppet", json={}).json()["pid"] == older)
    busy = later(server.predict, "puppet", json={"tag": "newer", "hold": "go"})
    puppet.wait_started("newer")
    assert server.manage("PUT", "/models/puppet?min_worker=1&synchronous=true").status == 200
    puppet.set("go")
    assert busy.result().json()["pid"] != older


def test_stalled_upload_does_not_hold_up_the_exit(start):
    server = start(config="shutdown_timeout=3600")
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(
            b"PUT /ping HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Length: 9\r\nExpect: 100-continue\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        server.stop()


def test_unregistering_a_loading_startup_model_is_no_failure(serve, puppet):
    puppet.set("hold-load")
    server = serve(puppet.path, "--enable-model-api", ready=False)
    assert server.manage("DELETE", "/models/puppet").status == 200
    server.wait_ready()


def test_start_removes_what_a_killed_server_unpacked_and_no_more(serve, puppet, tmp_path):
    archive = write_mar(tmp_path / "m.mar", puppet.source)
    killed = serve(archive)
    [left] = tmp_path.glob("tmp/torchd-*")
    serve(archive)
    [in_use] = set(tmp_path.glob("tmp/torchd-*")) - {left}
    killed.process.kill()
    killed.process.wait()
    for folder in (left, in_use):
        os.utime(folder, (0, 0))
    serve(puppet.path).stop()
    assert list(tmp_path.glob("tmp/torchd-*")) == [in_use]
