"""HTTP/2's published ways to wear a server out: each is cut short, and other clients are served."""

import contextlib
import struct

import h2.events
import h2.settings
import hpack
import pytest
from harness import wait_until, write_model
from harness.puppet import metric, wait_queued
from harness.rpc import INFERENCE, Bare, ask, framed, grpc_port, predictor

DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, PING, WINDOW_UPDATE, CONTINUATION = (
    0, 1, 2, 3, 4, 6, 8, 9,
)  # fmt: skip
END_STREAM, END_HEADERS = 1, 4
PREDICT = INFERENCE + "Predictions"
NEWEST_HEADER = b"\xbe"  # HPACK's index 62


def frame(kind, stream=0, payload=b"", flags=0):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def head(*more):
    """Needs nothing from HPACK's table, so it may be sent any number of times."""
    fields = [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", PREDICT)]
    fields += [("content-type", "application/grpc"), *more]
    return hpack.Encoder().encode(fields, huffman=False)


def streams(count):
    return range(1, 2 * count, 2)


def cancelled(count):
    opening, message = head(), framed(ask("puppet", {"tag": "cancelled"}))
    return b"".join(
        frame(HEADERS, stream, opening, END_HEADERS)
        + frame(DATA, stream, message, END_STREAM)
        + frame(RST_STREAM, stream, struct.pack(">I", 8))
        for stream in streams(count)
    )


@pytest.fixture
def busy(serve_grpc, puppet, later):
    """A server whose one worker is held, and which must go on to serve with that same worker."""
    server = serve_grpc(puppet.path, "--workers", 1)
    pids = server.worker_pids("puppet")
    held = later(server.predict, "puppet", json={"tag": "held", "hold": "go"})
    puppet.wait_started("held")
    yield server
    wait_queued(server, 0)
    puppet.set("go")
    assert held.result().status == 200
    assert predictor(server).Predictions(ask("puppet", {"tag": "next"}), timeout=20).prediction
    assert (puppet.journal, server.worker_pids("puppet")) == (["held", "next"], pids)


def connected(server):
    client = Bare(grpc_port(server))
    client.sync()
    client.sync()  # by now the server's settings are acknowledged, and so in force
    return client


def ends(client, flood):
    """False if the server answers a ping after the flood."""
    mark, got = b"the last", b""
    with contextlib.suppress(ConnectionError):
        client.socket.sendall(flood + frame(PING, payload=mark))
        while data := client.socket.recv(1 << 20):
            got = got[-len(mark) :] + data
            if mark in got:
                return False
    return True


def test_client_may_cancel_all_its_calls_several_times_over(busy):
    with connected(busy) as client:
        client.socket.sendall(cancelled(4096))
        client.sync()
        client.sync()
        assert not any(isinstance(e, h2.events.ConnectionTerminated) for e in client.events)


def test_rapid_reset_ends_the_connection_and_reaches_no_model(busy):
    with connected(busy) as client:
        with contextlib.suppress(ConnectionError):
            client.socket.sendall(cancelled(40_000))
        assert client.wait(h2.events.ConnectionTerminated).last_stream_id < 2 * 40_000 - 1


def test_resets_that_the_server_is_made_to_send_reach_no_model(busy):
    opening, message = head(), framed(ask("puppet", {"tag": "reset"}))
    overflow = struct.pack(">I", 2**31 - 1)
    flood = b"".join(
        frame(HEADERS, stream, opening, END_HEADERS)
        + frame(DATA, stream, message, END_STREAM)
        + frame(WINDOW_UPDATE, stream, overflow)
        for stream in streams(2000)
    )
    with connected(busy) as client:
        ends(client, flood)
        wait_until(lambda: metric(busy, "torchd_buffered_bytes") < 1000, "the calls to be freed")


BIG = ("x", "a" * 4000)
FLOODS = {
    "continuations": frame(HEADERS, 1, head()) + frame(CONTINUATION, 1) * 100,
    "a repeated header": frame(HEADERS, 1, head(BIG) + NEWEST_HEADER * 16_000, END_HEADERS),
    "a repeated trailer": frame(HEADERS, 1, head(BIG), END_HEADERS)
    + frame(HEADERS, 1, NEWEST_HEADER * 16_000, END_HEADERS | END_STREAM),
    "pings": frame(PING, payload=bytes(8)) * 200_000,
    "settings": frame(SETTINGS) * 200_000,
    "a long list of settings": frame(SETTINGS, payload=struct.pack(">HI", 4, 1) * 2000),
    "too many calls": b"".join(frame(HEADERS, n, head(), END_HEADERS) for n in streams(1100)),
}


def test_floods_end_their_connection(busy):
    for name, flood in FLOODS.items():
        with connected(busy) as client:
            assert ends(client, flood), name


def test_frames_that_do_nothing_hold_nothing(busy):
    idle = b"".join(frame(PRIORITY, n + 2, struct.pack(">IB", n, 1)) for n in streams(20_000))
    empty = frame(HEADERS, 1, head(), END_HEADERS) + frame(DATA, 1) * 100_000
    for flood in (idle, empty):
        with connected(busy) as client:
            ends(client, flood)
            assert metric(busy, "torchd_buffered_bytes") < 10_000


def test_large_head_may_come_in_many_small_frames(start, puppet):
    server = start("--models", "puppet", config="max_head_size=400000")
    block = head(*((f"x-{n}", "a" * 10_000) for n in range(30)))
    pieces = [block[at : at + 16384] for at in range(0, len(block), 16384)]
    sent = frame(HEADERS, 1, pieces[0]) + b"".join(frame(CONTINUATION, 1, p) for p in pieces[1:])
    sent += frame(CONTINUATION, 1, flags=END_HEADERS)
    with connected(server) as client:
        client.socket.sendall(sent + frame(DATA, 1, framed(ask("puppet", {"tag": 1})), END_STREAM))
        puppet.wait_started(1)


@pytest.mark.parametrize("bytes_a_time", [0, 1])
def test_answer_behind_a_shut_or_dribbling_window_is_dropped(start, store, bytes_a_time):
    write_model(store / "big", "def handle(data, context): return data and [bytes(1_000_000)]")
    server = start("--models", "big", config="idle_timeout=1")
    with Bare(grpc_port(server)) as client:
        client.h2.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 0})
        stream = client.call(PREDICT, framed(ask("big", {})))
        client.wait(h2.events.ResponseReceived)

        def is_reset():
            if bytes_a_time:
                client.h2.increment_flow_control_window(bytes_a_time, stream)
            client.sync()
            return any(isinstance(event, h2.events.StreamReset) for event in client.events)

        wait_until(is_reset, "the reset")
        assert metric(server, "torchd_buffered_bytes") == 0
    assert len(predictor(server).Predictions(ask("big", {}), timeout=20).prediction) == 1_000_000
