"""Continuous batching: one call of the handler for each step."""

import http.client
import json

import pytest
from harness import together, wait_until, write_model
from harness.modes import COUNTER
from harness.puppet import read_reply, send_raw, wait_queued


@pytest.fixture
def counter(start, store):
    def run(config=""):
        config = f"continuousBatching: true\nbatchSize: 2\nmaxBatchDelay: 1\n{config}"
        write_model(store / "m", COUNTER, config=config)
        server = start("--models", "m")
        server.wait_ready()
        return server

    return run


def steps(reply):
    assert reply.status == 200, reply.text
    return [json.loads(line) for line in reply.text.splitlines()]


def begin(server, order):
    """A stream that has had its first step."""
    connection = send_raw(server.port, {"sleep": 0.002, **order}, "m")
    reply = read_reply(connection)
    assert json.loads(reply.readline())[0] == 0
    return connection, reply


def test_each_request_gets_its_own_steps(counter):
    server = counter()
    lengths = [1, 2, 3, 5, 8, 13, 21, 34]
    replies = together(lambda n: server.predict("m", json={"steps": n}), lengths)
    for length, reply in zip(lengths, replies, strict=True):
        assert [at for at, _ in steps(reply)] == list(range(length))
        assert all(batch <= 2 for _, batch in steps(reply))
    assert server.describe("m")["continuousBatching"] is True


@pytest.mark.parametrize("order", [{}, {"steps": 3, "no_criteria": True}])
def test_request_that_is_not_streamed_gets_a_plain_answer(counter, order):
    reply = counter().predict("m", json=order)
    assert steps(reply) == [[0, 1]]
    assert reply.headers["Content-Length"]


def test_request_joins_and_leaves_a_running_batch(counter, tmp_path):
    server = counter()
    connection, long = begin(server, {"until": str(tmp_path / "stop")})
    with connection:
        assert steps(server.predict("m", json={"steps": 3})) == [[0, 2], [1, 2], [2, 2]]
        described = server.manage("GET", "/models/m?customized=true").json()
        assert described[0]["customizedMetadata"] == {"batch": 1}
        (tmp_path / "stop").touch()
        rest = [json.loads(line) for line in long.read().splitlines()]
    assert [at for at, _ in rest] == list(range(1, len(rest) + 1))
    assert sum(batch == 2 for _, batch in rest) == 3


def test_client_that_leaves_frees_its_place(counter, later):
    server = counter()
    [pid] = server.worker_pids("m")
    streams = [begin(server, {"steps": 10**9}) for _ in range(2)]
    third = later(server.predict, "m", json={"steps": 2})
    wait_queued(server, 1, "m")
    for part in streams[0]:
        part.close()
    assert steps(third.result()) == [[0, 2], [1, 2]]
    for part in streams[1]:
        part.close()
    wait_until(lambda: steps(server.predict("m", json={})) == [[0, 1]], "an empty batch")
    assert server.worker_pids("m") == [pid]


def test_step_that_raises_cuts_its_streams_and_the_worker_goes_on(counter):
    server = counter()
    with pytest.raises(http.client.IncompleteRead) as caught:
        server.predict("m", json={"steps": 9, "raise_at": 2})
    assert caught.value.partial == b"[0, 1]\n[1, 1]\n"
    first_step = server.predict("m", json={"steps": 9, "raise_at": 0})
    assert (first_step.status, "a bad step" in first_step.text) == (503, True)
    assert steps(server.predict("m", json={"steps": 2})) == [[0, 1], [1, 1]]


def test_criterion_that_raises_fails_only_its_request(counter, tmp_path):
    server = counter()
    connection, long = begin(server, {"until": str(tmp_path / "stop")})
    with connection:
        assert "no such state" in server.predict("m", json={"bad_criterion": 1}).json()["message"]
        (tmp_path / "stop").touch()
        assert long.read().endswith(b"]\n")


def test_response_timeout_is_for_one_step(counter):
    server = counter("responseTimeout: 1")
    assert len(steps(server.predict("m", json={"steps": 4, "sleep": 0.3}))) == 4
    hung = server.predict("m", json={"sleep": 30})
    assert (hung.status, "timed out" in hung.text) == (500, True)


def test_stream_is_finished_before_its_worker_goes(counter, tmp_path, later):
    server = counter()
    connection, long = begin(server, {"until": str(tmp_path / "stop")})
    with connection:
        removal = later(server.manage, "DELETE", "/models/m")
        wait_until(lambda: server.manage("GET", "/models/m").status == 404)
        (tmp_path / "stop").touch()
        assert long.read().endswith(b"]\n")
    assert removal.result().status == 200


def test_sequence_may_speak_while_it_streams_and_its_handler_closes_it(counter, tmp_path):
    server = counter("sequenceBatching: true\nsequenceMaxIdleMSec: 60000\nbatchSize: 1")

    def call(name, **order):
        return server.predict("m", json=order, headers={"ts_request_sequence_id": name})

    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=20)
    headers = {"ts_request_sequence_id": "a", "Content-Type": "application/json"}
    order = {"until": str(tmp_path / "stop"), "sleep": 0.002}
    connection.request("POST", "/predictions/m", json.dumps(order), headers)
    stream = connection.getresponse()
    assert "maxNumSequence" in call("b").json()["message"]
    assert steps(call("a", closes=1)) == [[0, 2]]
    assert "is closed" in call("a").json()["message"]
    (tmp_path / "stop").touch()
    stream.read()
    connection.close()
    assert steps(call("b")) == [[0, 1]]
