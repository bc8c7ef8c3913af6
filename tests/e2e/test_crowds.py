"""Idle and trickling connections, and floods of calls, leave room for a healthy client."""

import contextlib
import gzip
import http.client
import signal
import socket
import ssl
import time

import h2.events
import psutil
import pytest
from harness import free_ports, wait_until, write_model
from harness.keys import make_identity
from harness.puppet import connect, metric, read_reply, send_raw
from harness.rpc import INFERENCE, Bare, ask, framed, grpc_port, predictor
from harness.server import peak_bytes

from bench.crowd import MANNERS, crowd

PREDICT = INFERENCE + "Predictions"
LENGTH = """
def handle(rows, context):
    return rows and [len(row.get("data") or row.get("body")) for row in rows]
"""


@pytest.fixture
def echo(start, store, tmp_path):
    """A server, the port of that listener, and a prediction over a new connection to it."""

    def run(listener, config=""):
        write_model(store / "echo", LENGTH)
        tls_port = free_ports()
        if listener == "https":
            make_identity(tmp_path)
            config += f"\ninference_address=https://127.0.0.1:{tls_port}"
            config += "\nprivate_key_file=a.key\ncertificate_file=a.crt"
        server = start("--models", "echo", config=config)

        def over_tls():
            trust = ssl.create_default_context(cafile=tmp_path / "a.crt")
            client = http.client.HTTPSConnection("127.0.0.1", tls_port, context=trust, timeout=20)
            with contextlib.closing(client):
                client.request("POST", "/predictions/echo", b"abc")
                return client.getresponse().read()

        def over_grpc():
            return predictor(server).Predictions(ask("echo", b"abc"), timeout=20).prediction

        return server, *{
            "http": (server.port, lambda: server.predict("echo", b"abc").body),
            "https": (tls_port, over_tls),
            "grpc": (grpc_port(server), over_grpc),
        }[listener]

    return run


@pytest.mark.parametrize("manner", MANNERS)
@pytest.mark.parametrize(
    ("count", "limit"), [(300, 200), pytest.param(10_000, 16384, marks=pytest.mark.full)]
)
def test_crowd_leaves_room_for_a_healthy_client(echo, manner, count, limit):
    server, port, predict = echo(MANNERS[manner].listener, f"max_connections={limit}")
    with crowd(port, MANNERS[manner], count):
        assert [predict() for _ in range(5)] == [b"3"] * 5
        assert min(limit, 1000) - 20 < metric(server, "torchd_connections") <= limit * 1.1
        if count > limit:
            server.wait_log("closed to make room")
        assert server.log.count("closed to make room") <= 3
    wait_until(lambda: metric(server, "torchd_connections") <= 6, "the crowd to be forgotten")


def test_unfinished_handshakes_let_the_server_rest_and_stop(echo):
    server, port, predict = echo("https")
    assert predict() == b"3"
    process = psutil.Process(server.process.pid)

    def rests():
        before = process.num_ctx_switches()
        time.sleep(0.2)
        return process.num_ctx_switches() == before and process.status() == psutil.STATUS_SLEEPING

    # One stops in its first message, and one never answers the server's.
    out = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), out, False, "a").do_handshake()
    hello = out.read()
    with contextlib.ExitStack() as stack:
        cut, silent = (
            stack.enter_context(socket.create_connection(("127.0.0.1", port), 20)) for _ in "ab"
        )
        cut.sendall(hello[:50])
        silent.sendall(hello)
        assert silent.recv(1) == b"\x16"
        wait_until(rests, "the server to rest")
        cut.sendall(hello[50:])
        assert cut.recv(1) == b"\x16"
        server.stop()


def test_room_is_never_made_at_the_cost_of_a_request_or_a_lively_upload(start, puppet, later):
    server = start("--models", "puppet", config="max_connections=3")
    with (
        send_raw(server.port, {"hold": "go"}) as served,
        connect(server) as lively,
        connect(server) as idle,
    ):
        piece = b" " * 20_000
        lively.sendall(
            b"POST /predictions/puppet HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Length: 6000002\r\n\r\n"
        )
        ping, sent = later(server.infer, "GET", "/ping"), 0
        while not ping.done():
            lively.sendall(piece)
            sent += len(piece)
            time.sleep(0.05)
        assert ping.result().status == 200 and idle.recv(1) == b""
        lively.sendall(b" " * (6_000_000 - sent) + b"{}")
        puppet.set("go")
        assert read_reply(served).status == read_reply(lively).status == 200


def test_grpc_metadata_takes_at_most_half_of_the_buffers(echo):
    server, port, predict = echo("grpc", "max_buffered_size=1000000")
    with Bare(port) as client:
        streams = [client.call(PREDICT, end=False, padding="x" * 10_000) for _ in range(60)]
        headers, _ = client.result(streams[-1])
        assert headers["grpc-status"] == "14" and "max_buffered_size" in headers["grpc-message"]
        assert 450_000 < metric(server, "torchd_buffered_bytes") < 520_000
        assert predict() == b"3"
        assert server.predict("echo", bytes(400_000)).body == b"400000"
    wait_until(lambda: metric(server, "torchd_buffered_bytes") == 0, "the calls to be forgotten")


def test_grpc_inflates_in_slices_and_so_stops_at_the_buffer_limit(echo):
    config = "max_request_size=64000000\nmax_buffered_size=4000000"
    server, port, _ = echo("grpc", config)
    process = psutil.Process(server.process.pid)
    with Bare(port) as client:
        client.wait(h2.events.RemoteSettingsChanged)

        def call(size):
            packed = gzip.compress(ask("echo", bytes(size)).SerializeToString())
            return client.result(client.call(PREDICT, framed(packed, 1), grpc_encoding="gzip"))

        assert call(1_500_000)[1].endswith(b"1500000")
        before = peak_bytes(process)
        assert "max_buffered_size" in call(60_000_000)[0]["grpc-message"]
        assert peak_bytes(process) - before < 30_000_000


def test_body_that_is_being_inflated_at_a_stop_is_answered(start, store):
    write_model(store / "echo", LENGTH)
    server = start("--models", "echo", config="max_request_size=100000000\noip_rows=raw")
    server.wait_ready()
    body = gzip.compress(bytes(1_000_000)) * 90
    process = psutil.Process(server.process.pid)
    before = peak_bytes(process)
    with connect(server) as client:
        client.sendall(
            b"POST /v2/models/echo/infer HTTP/1.1\r\nHost: localhost\r\nContent-Encoding: gzip\r\n"
            b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
        )
        wait_until(lambda: peak_bytes(process) > before + 3_000_000, "the inflating")
        server.process.send_signal(signal.SIGTERM)
        reply = read_reply(client)
        assert (reply.status, reply.read()) == (200, b"90000000")


def test_flood_of_index_calls_shares_one_thread(start, store):
    for i in range(2000):
        (store / f"m{i}.mar").touch()
    server = start(config="disable_system_metrics=true")
    process = psutil.Process(server.process.pid)
    at_rest, most = process.num_threads(), 0
    request = b"POST /v2/repository/index HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with contextlib.ExitStack() as stack:
        address = ("127.0.0.1", server.port + 1)
        clients = [stack.enter_context(socket.create_connection(address, 20)) for _ in range(40)]
        process.suspend()  # so that they arrive together
        for client in clients:
            client.sendall(request)
        process.resume()
        for client in clients[::2]:
            client.close()
            most = max(most, process.num_threads())
        for client in clients[1::2]:
            most = max(most, process.num_threads())
            assert read_reply(client).read().count(b'"unloaded"') == 2000
    assert most <= at_rest + 2  # one may be on its way out
