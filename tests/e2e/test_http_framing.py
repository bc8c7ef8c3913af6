"""Bytes that have two readings, or fill a connection's memory, are refused and harm nobody."""

import re
import socket
import subprocess

import psutil
import pytest
from harness import wait_until
from harness.puppet import connect, read_reply, send_raw

POST = b"POST /ping HTTP/1.1\r\nHost: a\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
LAST = b"GET /ping HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"


def get(url):
    return b"GET " + url + b" HTTP/1.1\r\nHost: a\r\n\r\n"


AMBIGUOUS = {
    "equal lengths": POST + b"Content-Length: 0\r\nContent-Length: 0\r\n\r\n",
    "a list of lengths": POST + b"Content-Length: 0, 0\r\n\r\n",
    "a plus": POST + b"Content-Length: +0\r\n\r\n",
    "a minus": POST + b"Content-Length: -1\r\n\r\n",
    "chunks and a length": CHUNKED[:-2] + b"Content-Length: 5\r\n\r\n0\r\n\r\n",
    "chunked twice": CHUNKED[:-2] + b"Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "chunks in HTTP/1.0": CHUNKED.replace(b"1.1", b"1.0\r\nConnection: keep-alive") + b"0\r\n\r\n",
    "a signed chunk": CHUNKED + b"+0\r\n\r\n",
    "a chunk that runs over": CHUNKED + b"1\r\nxyz0\r\n\r\n",
    "a blank before the colon": POST + b"Content-Length : 0\r\n\r\n",
    "a tab before the colon": POST + b"Transfer-Encoding\t: chunked\r\n\r\n",
    "an indented first header": b"GET /ping HTTP/1.1\r\n Host: a\r\n\r\n",
    "no name": POST + b": a\r\n\r\n",
    "a folded value": POST + b"X: a\r\n b\r\nY: c\r\n\r\n",
    "a fold that spells a length": POST + b"Content-: 1\r\n Length\r\n\r\nx",
    "a bare CR": POST + b"X: a\rContent-Length: 1\r\n\r\n",
    "one bare LF": POST + b"X: a\nContent-Length: 1\r\n\r\nx",
    "a bare LF for the empty line": POST + b"\n",
    "a NUL in a length": POST + b"Content-Length: 0\0001\r\n\r\n",
    "a NUL in a value": POST + b"X: a\0b\r\nY: c\r\n\r\n",
    "a NUL that starts a line": POST + b"\0X: a\r\n",
    "a NUL in the method": get(b"/ping").replace(b"GET", b"GET\0X"),
    "a NUL in the path": get(b"/ping\0/x"),
    "a NUL in the query": get(b"/ping?a\0b"),
    "an escaped NUL in the path": get(b"/ping%00/x"),
    "an escaped NUL in the query": get(b"/ping?model_name=a%00b"),
    "a CR in the query": get(b"/ping?a\rb"),
    "a tunnel": get(b"/ping").replace(b"GET", b"CONNECT"),
    "two hosts": POST + b"Host: b\r\n\r\n",
}
PLAIN = {
    "an empty line first": b"\r\n" + get(b"/ping"),
    "blanks around values": POST + b"X:\t a b \t\r\nY:\r\nZ: \r\n\r\n",
    "bytes past ASCII": POST + "X: é\r\n\r\n".encode(),
    "escapes": get(b"/%70ing?a=%2500&b=%0A&&c"),
    "trailers": CHUNKED + b"1\r\nx\r\n0\r\nX: a\r\n\r\n",
    "a long last header": CHUNKED[:-2] + b"X: " + b"a" * 5000 + b"\r\n\r\n0\r\n\r\n",
}

IS_MHD_1 = subprocess.call(["pkg-config", "--atleast-version=1", "libmicrohttpd"]) == 0
(AMBIGUOUS if IS_MHD_1 else PLAIN)["bare LFs throughout"] = b"GET /ping HTTP/1.1\nHost: a\nX: b\n\n"
if not IS_MHD_1:  # 1.0.1 refuses it, by a fault of its own
    PLAIN["a chunk's extension"] = CHUNKED + b"1;a=b\r\nx\r\n0\r\n\r\n"
# Version 1 hangs up without a word on a first line that is not HTTP.
UNANSWERED = {f"a NUL in the {part}" for part in ("method", "path", "query") if IS_MHD_1}


def statuses(server, sent, step=None):
    """Of the answers to `sent` and one more request, up to the connection's end."""
    sent += LAST
    with connect(server) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for at in range(0, len(sent), step or len(sent)):
            connection.sendall(sent[at : at + (step or len(sent))])
        text = connection.makefile("rb").read()
    return [int(status) for status in re.findall(rb"HTTP/1.1 (\d+)", text)]


def test_ambiguous_request_is_refused_and_nothing_after_it_is_read(start):
    server = start()
    # libmicrohttpd 0.9 sends the head of some of its own refusals twice.
    got = {name: set(statuses(server, sent)) for name, sent in AMBIGUOUS.items()}
    assert got == {name: set() if name in UNANSWERED else {400} for name in AMBIGUOUS}
    assert server.infer("GET", "/ping").status == 200


@pytest.mark.parametrize("step", [None, 1])
def test_unusual_but_plain_request_is_served_however_it_is_cut(start, step):
    server = start()
    got = {name: statuses(server, sent, step) for name, sent in PLAIN.items()}
    assert got == {name: [200, 200] for name in PLAIN}


def test_long_run_of_requests_is_read_whole(start):
    sent = b"".join(POST + b"X: " + b"a" * size + b"\r\n\r\n" for size in range(0, 7000, 71))
    assert statuses(start(), sent) == [200] * 100


def test_length_past_63_bits_is_too_large(start):
    server = start()
    for length in (2**63, 2**64 - 1, 2**64):
        assert set(statuses(server, POST + b"Content-Length: %d\r\n\r\n" % length)) == {413}


def first_status(server, sent):
    with connect(server) as connection:
        connection.sendall(sent)
        return int(connection.recv(12)[9:] or 0)


@pytest.mark.parametrize(
    ("make", "counts"),
    [
        (lambda n: get(b"/ping?" + b"a" * n), range(9000, 10400, 7)),
        (lambda n: get(b"/ping?" + b"a&" * n), range(20, 1000, 5)),
        (lambda n: CHUNKED + b"0\r\n" + b"X: a\r\n" * n + b"\r\n", range(20, 300)),
        (lambda n: CHUNKED + b"0\r\nX: " + b"a" * n + b"\r\n\r\n", range(8000, 10400, 13)),
    ],
    ids=["url", "parameters", "trailers", "trailer"],
)
def test_whatever_fills_the_connections_memory_gets_an_answer(start, make, counts):
    server = start(config="max_head_size=1024")
    process = psutil.Process(server.process.pid)
    before = process.num_fds()
    assert [n for n in counts if first_status(server, make(n)) not in (414, 431)] == []
    wait_until(lambda: process.num_fds() <= before, "the connections to close")


def test_endless_chunk_size_line_does_not_keep_the_server_busy(start):
    server = start()
    process = psutil.Process(server.process.pid)
    with connect(server) as connection:
        connection.sendall(CHUNKED + b"1;" + b"e" * 40_000)
        assert server.infer("GET", "/ping").status == 200
        # A loop that spins never sleeps of its own accord.
        naps = process.num_ctx_switches().voluntary
        wait_until(lambda: process.num_ctx_switches().voluntary > naps + 20, "the loop to sleep")


def test_half_closed_client_is_told_why_among_other_connections(serve, puppet):
    server = serve(puppet.path)
    with connect(server), send_raw(server.port, {"tag": 0, "hold": "go"}) as connection:
        puppet.wait_started(0)
        connection.shutdown(socket.SHUT_WR)
        reply = read_reply(connection)
        assert (reply.status, b"closed its side" in reply.read()) == (499, True)
    puppet.set("go")
