"""Sequence batching: a sequence's requests reach one worker, in order."""

import os
import signal

import pytest
from harness import together, wait_until, write_model
from harness.modes import ADDER
from harness.puppet import wait_queued

ID = "ts_request_sequence_id"


@pytest.fixture
def adder(start, store):
    def run(yaml="", workers=1, **options):
        config = f"sequenceBatching: true\nminWorkers: {workers}\nmaxBatchDelay: 1\n{yaml}"
        write_model(store / "m", ADDER, config=config)
        server = start("--models", "m", **options)
        wait_until(lambda: len(server.worker_pids("m")) == workers)
        return server

    return run


def add(server, name, number=1, headers=None, **order):
    order = {"add": number, "where": 1, **order}
    return server.predict("m", json=order, headers={ID: name, **(headers or {})})


def hold(server, later, name, path):
    running = later(add, server, name, hold=str(path))
    wait_until(path.with_suffix(".held").exists)
    return running


def test_sequences_stick_to_their_workers_which_share_them_evenly(adder):
    server = adder("batchSize: 4\nmaxNumSequence: 6", workers=2)

    def client(name):
        return [add(server, name, number).json() for number in range(1, 21)]

    runs = together(client, "abcdef")
    for answers in runs:
        assert [answer["sum"] for answer in answers] == [n * (n + 1) // 2 for n in range(1, 21)]
        assert len({answer["pid"] for answer in answers}) == 1
    assert sorted(run[0]["pid"] for run in runs) == sorted(server.worker_pids("m") * 3)


def test_server_makes_the_id_of_a_request_that_has_none(adder):
    server = adder()
    first = server.predict("m", json={"add": 2})
    assert first.headers[ID].startswith("ts-seq-")
    assert first.json() == {"sum": 2, "start": "true"}
    second = server.predict("m", json={"add": 3}, headers={ID.upper(): first.headers[ID]})
    assert second.json() == {"sum": 5, "start": None}


def test_header_names_can_be_changed(adder):
    server = adder(config="ts_header_key_sequence_id=x-talk\nts_header_key_sequence_start=x-new")
    first = server.predict("m", json={"add": 2})
    assert first.json()["start"] == "true"
    again = server.predict("m", json={"add": 2}, headers={"x-talk": first.headers["x-talk"]})
    assert again.json()["sum"] == 4


def test_waiting_requests_run_in_order_one_to_a_batch_up_to_their_limit(adder, later, tmp_path):
    server = adder("batchSize: 4\nmaxNumSequence: 2\nmaxSequenceJobQueueSize: 2")
    calls = [hold(server, later, "a", tmp_path / "go")]
    for count, (name, number) in enumerate([("a", 10), ("a", 100), ("b", 7)], 1):
        calls.append(later(add, server, name, number))
        wait_queued(server, count, "m")
    refused = add(server, "a")
    assert (refused.status, "maxSequenceJobQueueSize" in refused.text) == (503, True)
    (tmp_path / "go").touch()
    answers = [(call.result().json()["sum"], call.result().json()["batch"]) for call in calls]
    assert answers == [(1, 1), (11, 2), (111, 1), (7, 2)]


@pytest.mark.parametrize("limit", ["sequenceMaxIdleMSec: 1000", "sequenceTimeoutMSec: 1000"])
def test_further_sequence_is_refused_until_one_has_ended(adder, limit):
    server = adder(limit)
    assert add(server, "a").status == 200
    refused = add(server, "b")
    assert (refused.status, "maxNumSequence" in refused.text) == (503, True)
    wait_until(lambda: add(server, "b").status == 200, "the first to end")


def test_sequence_whose_worker_died_is_told_so_and_never_goes_on_silently(adder, later, tmp_path):
    server = adder("maxNumSequence: 3")
    pid = add(server, "idle").json()["pid"]
    running = hold(server, later, "busy", tmp_path / "never")
    waiting = later(add, server, "busy")
    wait_queued(server, 1, "m")
    os.kill(pid, signal.SIGKILL)
    assert "Worker died" in running.result().text
    for reply in waiting.result(), add(server, "idle"), add(server, "busy"):
        assert (reply.status, "Start a new sequence" in reply.text) == (503, True)
    assert add(server, "idle", 5, {"ts_request_sequence_start": "true"}).json()["sum"] == 5
    assert [add(server, name).status for name in ("new", "newer")] == [200, 200]


def test_scaling_down_spares_the_worker_with_sequences_and_finishes_accepted_work(
    adder, later, tmp_path
):
    server = adder("maxNumSequence: 4", workers=2)
    pid = add(server, "a").json()["pid"]
    assert server.manage("PUT", "/models/m?min_worker=1&synchronous=true").status == 200
    assert server.worker_pids("m") == [pid]

    server.manage("PUT", "/models/m?min_worker=2&synchronous=true")
    calls = [hold(server, later, name, tmp_path / f"go-{name}") for name in "ab"]
    calls += [later(add, server, name) for name in "ab"]
    wait_queued(server, 2, "m")
    server.manage("PUT", "/models/m?min_worker=1")
    for name in "ab":
        (tmp_path / f"go-{name}").touch()
    assert [call.result().json()["sum"] for call in calls] == [2, 1, 3, 2]
    wait_until(lambda: len(server.describe("m")["workers"]) == 1)


def test_failed_batch_is_not_run_again_since_that_would_count_twice(serve, store):
    config = "sequenceBatching: true\nmaxNumSequence: 2\n"
    config += "batchSize: 2\nadaptiveBatching: false\nmaxBatchDelay: 5000"
    server = serve(write_model(store / "m", ADDER, config=config))
    replies = together(lambda pair: add(server, *pair), [("a", 1), ("b", "text")])
    assert [reply.status for reply in replies] == [500, 500]


def test_overlong_id_is_refused(adder):
    reply = add(adder(), "x" * 257)
    assert (reply.status, "the limit is 256" in reply.text) == (400, True)
