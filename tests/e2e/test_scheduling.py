"""Batches, the queue, and time limits."""

import os
import signal

import pytest
from harness import together, wait_until
from harness.puppet import Puppet, metric, send_raw, wait_queued


def warm_up(server):
    """After many quick answers the server sends batches ahead."""
    for _ in range(300):
        assert server.predict("puppet", json={}).status == 200


def test_requests_that_arrive_together_share_a_batch(start, store):
    Puppet(store, config="batchSize: 4\nmaxBatchDelay: 20000")
    server = start("--models", "puppet")
    answers = together(lambda i: server.predict("puppet", json={"tag": i}).json(), range(8))
    assert [(a["tag"], a["batch"]) for a in answers] == [(i, 4) for i in range(8)]
    assert metric(server, "torchd_batch_size_count") == 2


def test_short_batch_goes_after_the_delay(start, store):
    Puppet(store, config="batchSize: 4\nmaxBatchDelay: 50")
    assert start("--models", "puppet").predict("puppet", json={}).json()["batch"] == 1


def test_serve_does_not_make_a_lone_client_wait_out_the_delay(serve, puppet):
    server = serve(puppet.path, "--batch-size", 8, "--max-batch-delay", 3_600_000)
    assert [server.predict("puppet", json={}).json()["batch"] for _ in range(3)] == [1, 1, 1]


def test_requests_that_wait_for_a_busy_worker_form_one_batch(serve, puppet, later):
    server = serve(puppet.path, "--batch-size", 8)
    first = later(server.predict, "puppet", json={"tag": "first", "hold": "go"})
    puppet.wait_started("first")
    rest = [later(server.predict, "puppet", json={}) for _ in range(5)]
    wait_queued(server, 5)
    puppet.set("go")
    assert [r.result().json()["batch"] for r in [first, *rest]] == [1, 5, 5, 5, 5, 5]


def test_full_queue_refuses_at_once_and_says_so(serve, puppet, later):
    server = serve(puppet.path, "--queue-size", 1)
    running = later(server.predict, "puppet", json={"tag": 0, "hold": "go"})
    puppet.wait_started(0)
    queued = later(server.predict, "puppet", json={"tag": 1})
    wait_queued(server, 1)
    refused = server.predict("puppet", json={"tag": 2})
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    assert "job_queue_size" in refused.json()["message"]
    assert metric(server, "torchd_requests_total", outcome="queue_full") == 1
    assert metric(server, "torchd_queue_depth", model="puppet") == 1
    server.wait_log('The queue of model "puppet" is full')
    puppet.set("go")
    assert (running.result().status, queued.result().status) == (200, 200)
    assert puppet.journal == [0, 1]


def test_full_queue_is_a_503_under_torchserve(start, puppet, later):
    server = start("--models", "puppet", config="job_queue_size=1")
    later(server.predict, "puppet", json={"tag": 0, "hold": "go"})
    puppet.wait_started(0)
    later(server.predict, "puppet", json={})
    wait_queued(server, 1)
    assert server.predict("puppet", json={}).status == 503
    puppet.set("go")


def test_queued_requests_whose_clients_left_are_never_computed(serve, puppet, later):
    server = serve(puppet.path)
    first = later(server.predict, "puppet", json={"tag": "first", "hold": "go"})
    puppet.wait_started("first")
    leavers = [send_raw(server.port, {"tag": i}) for i in range(9)]
    wait_queued(server, 9)
    for connection in leavers:
        connection.close()
    wait_queued(server, 0)
    puppet.set("go")
    assert (
        server.predict("puppet", json={"tag": "last"}).json()["pid"] == first.result().json()["pid"]
    )
    assert puppet.journal == ["first", "last"]
    assert metric(server, "torchd_requests_total", outcome="cancelled") == 9


def test_requests_sent_ahead_are_not_computed_once_their_clients_leave(serve, puppet):
    server = serve(puppet.path)
    warm_up(server)
    os.kill(pid := server.worker_pids("puppet")[0], signal.SIGSTOP)
    connections = [send_raw(server.port, {"tag": i}) for i in range(6)]
    wait_until(lambda: server.describe("puppet")["jobQueueStatus"]["pendingRequests"] >= 5)
    for connection in connections[1:]:
        connection.close()
    wait_until(lambda: metric(server, "torchd_requests_total", outcome="cancelled") == 5)
    os.kill(pid, signal.SIGCONT)
    assert connections[0].recv(4096).startswith(b"HTTP/1.1 200")
    assert server.predict("puppet", json={"tag": "last"}).status == 200
    assert puppet.journal == [0, "last"]
    connections[0].close()


def test_slow_request_holds_up_no_other_while_a_worker_is_free(serve, puppet):
    server = serve(puppet.path, "--workers", 2)
    wait_until(lambda: len(server.worker_pids("puppet")) == 2)
    warm_up(server)
    slow = send_raw(server.port, {"tag": "slow", "hold": "go"})
    others = [send_raw(server.port, {"tag": i}) for i in range(20)]
    for connection in others:
        with connection:
            assert connection.recv(4096).startswith(b"HTTP/1.1 200")
    puppet.set("go")
    with slow:
        assert slow.recv(4096).startswith(b"HTTP/1.1 200")
    assert len(puppet.journal) == 21


def test_expired_requests_get_an_error_and_never_reach_the_handler(serve, store):
    puppet = Puppet(store, config="clientTimeoutInMills: 1000")
    server = serve(puppet.path)
    replies = together(lambda i: server.predict("puppet", json={"tag": i, "hold": "go"}), range(10))
    assert [r.status for r in replies] == [504] * 10
    assert "clientTimeoutInMills" in replies[0].json()["message"]
    puppet.set("go")
    assert server.predict("puppet", json={"tag": "after"}).status == 200
    assert len(puppet.journal) == 2


def test_wait_for_a_worker_has_a_deadline(serve, store):
    puppet = Puppet(store, config="queueTimeout: 1")
    puppet.set("hold-load")
    reply = serve(puppet.path, ready=False).predict("puppet", json={})
    assert reply.status == 504
    assert "queue_timeout" in reply.json()["message"]


def test_under_load_each_client_gets_its_own_answers(serve, puppet):
    server = serve(puppet.path, "--workers", 2, "--batch-size", 4)

    def client(number):
        tags = [f"{number}/{i}" for i in range(50)]
        return [server.predict("puppet", json={"tag": tag}).json()["tag"] for tag in tags] == tags

    assert all(together(client, range(16)))
    assert len(puppet.journal) == len(set(puppet.journal)) == 800


def test_with_job_tickets_no_request_waits(start, store, later):
    puppet = Puppet(store, config="useJobTicket: true\nminWorkers: 2")
    server = start("--models", "puppet")
    wait_until(lambda: len(server.worker_pids("puppet")) == 2)
    held = [later(server.predict, "puppet", json={"tag": tag, "hold": "go"}) for tag in "ab"]
    for tag in "ab":
        puppet.wait_started(tag)
    refused = server.predict("puppet", json={})
    assert (refused.status, "useJobTicket" in refused.text) == (503, True)
    puppet.set("go")
    assert [call.result().status for call in held] == [200, 200]
    assert {server.predict("puppet", json={}).status for _ in range(50)} == {200}


def test_pinned_workers_share_out_the_cpus_again_when_scaled(start, puppet):
    server = start("--models", "puppet", config="cpu_launcher_enable=true")
    server.wait_ready()
    cpus = os.sched_getaffinity(0)
    assert [os.sched_getaffinity(pid) for pid in server.worker_pids("puppet")] == [cpus]
    server.manage("PUT", "/models/puppet?min_worker=2&synchronous=true")
    first, second = map(os.sched_getaffinity, server.worker_pids("puppet"))
    assert len(first) == len(second) == max(len(cpus) // 2, 1)
    assert first.isdisjoint(second) or len(cpus) == 1


def test_workers_are_told_torchserves_variables(start, puppet):
    server = start("--models", "puppet", config="ipex_enable=TRUE")
    names = ["TS_IPEX_ENABLE", "TS_IPEX_GPU_ENABLE", "TS_DECODE_INPUT_REQUEST"]
    assert server.predict("puppet", json={"env": names}).json()["env"] == ["true", "false", "true"]


@pytest.mark.parametrize(
    ("config", "warning"),
    [
        ("maxNumSequence: 4", "maxNumSequence of puppet is ignored: it needs sequenceBatching"),
        ("parallelType: tp", "parallelType of puppet is ignored: it needs parallelLevel"),
        ("parallelLevel: 2", "parallelLevel of puppet is ignored: it needs parallelType"),
        ("asyncCommunication: true\ncontinuousBatching: true", "continuousBatching of puppet is"),
    ],
)
def test_mode_setting_with_no_effect_is_named(serve, store, config, warning):
    server = serve(Puppet(store, config=config).path)
    assert warning in server.log
    assert server.predict("puppet", json={}).status == 200
