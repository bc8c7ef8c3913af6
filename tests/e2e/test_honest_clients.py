"""The guards against crowds and floods spare the clients that only resemble them."""

import time

import h2.events
import psutil
from harness.puppet import connect, read_reply
from harness.rpc import INFERENCE, Bare, ask, framed, grpc_port

PREDICT = INFERENCE + "Predictions"
HEAD = b"POST /predictions/puppet HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n"


def used(connection):
    connection.sendall(HEAD + b"\r\n{}")
    assert b"pid" in read_reply(connection).read()
    return connection


def test_pooled_connection_that_begins_a_request_outlasts_an_idle_one(start, puppet):
    server = start("--models", "puppet", config="max_connections=2")
    with used(connect(server)) as older, used(connect(server)) as idle:
        older.sendall(HEAD + b"Expect: 100-continue\r\n\r\n")
        assert older.recv(100).startswith(b"HTTP/1.1 100")
        used(connect(server)).close()
        older.sendall(b"{}")
        assert read_reply(older).status == 200
        assert idle.recv(1) == b""


def test_request_that_comes_together_with_a_newcomer_is_answered(start, puppet):
    server = start("--models", "puppet", config="max_connections=2")
    process = psutil.Process(server.process.pid)
    with used(connect(server)) as older, used(connect(server)) as idle:
        time.sleep(1.1)  # after which either may have to make way
        process.suspend()
        with connect(server) as newcomer:
            older.sendall(HEAD + b"\r\n{}")
            process.resume()
            assert read_reply(older).status == 200
            used(newcomer)
        assert idle.recv(1) == b""


def test_grpc_channel_that_makes_way_is_the_idle_one_and_is_told(start, puppet):
    port = grpc_port(start("--models", "puppet", config="max_connections=2"))
    message = framed(ask("puppet", {}))
    with Bare(port) as older, Bare(port) as idle:
        last = idle.call(PREDICT, message)
        idle.result(last)
        begun = older.call(PREDICT, message[:3], end=False)
        older.sync()
        with Bare(port) as newcomer:
            newcomer.sync()
        older.send(begun, message[3:], end=True)
        assert older.result(begun)[0]["grpc-status"] == "0"
        goodbye = idle.wait(h2.events.ConnectionTerminated)
        assert (goodbye.error_code, goodbye.last_stream_id) == (0, last)


def test_long_token_that_hpack_repeats_costs_only_its_own_calls(start):
    with Bare(grpc_port(start(config="max_head_size=1024"))) as client:
        for _ in range(3):
            headers, _ = client.result(client.call(PREDICT, token="x" * 3000))
            assert headers["grpc-status"] == "8" and "max_head_size" in headers["grpc-message"]
