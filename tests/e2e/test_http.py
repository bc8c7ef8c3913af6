"""Bodies, limits and connections."""

import contextlib
import http.client
import json
import socket
import ssl
import subprocess

import psutil
import pytest
from harness import TORCHD, free_ports, wait_until, write_model
from harness.puppet import connect, metric, read_reply, send_raw

MIRROR = """
def show(value):
    return value.decode("latin-1") if isinstance(value, bytearray) else value

def handle(data, context):
    return data and [
        {"row": {k: show(v) for k, v in row.items()}, "headers": context.get_all_request_header(i)}
        for i, row in enumerate(data)
    ]
"""
LENGTH = 'def handle(data, context): return data and [len(row["body"]) for row in data]'
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture
def mirror(store):
    return write_model(store / "mirror", MIRROR)


def curl(server, model, *args):
    url = f"http://127.0.0.1:{server.port}/predictions/{model}"
    return json.loads(subprocess.check_output(["curl", "-sS", "-m", "20", url, *args]))


def test_no_answer_can_be_cached(serve, start, mirror):
    served, started = serve(mirror), start("--models", "mirror")
    assert served.infer("GET", "/predictions/mirror").headers["Cache-Control"] == "no-store"
    assert "Pragma" not in served.predict("mirror", "x").headers
    assert started.predict("mirror", "x").headers["Pragma"] == "no-cache"


def test_multipart_from_curl(serve, mirror, tmp_path):
    content = bytes(range(256)) * 1000
    (tmp_path / "f").write_bytes(content)
    server = serve(mirror)
    parts = [f"data=@{tmp_path}/f;type=Image/PNG", "empty=", "k=first", "k=next", "k=last"]
    answer = curl(server, "mirror", *(arg for part in parts for arg in ("-F", part)))
    assert answer["row"] == {"data": content.decode("latin-1"), "empty": "", "k": "last"}
    assert answer["headers"]["data"] == {"content-type": "image/png"}
    server.stop()
    assert server.log.count("the field 'k' twice") == 1


def test_broken_multipart_is_refused(serve, mirror):
    server = serve(mirror)
    cut = b'--b\r\nContent-Disposition: form-data; name="data"\r\n\r\nhalf of it'
    for kind in ("multipart/form-data; boundary=b", "multipart/form-data"):
        reply = server.predict("mirror", cut, headers={"Content-Type": kind})
        assert reply.status == 400
        assert "multipart" in reply.json()["message"]


def test_forms_and_what_curl_calls_forms(serve, start, mirror):
    served, started = serve(mirror), start("--models", "mirror")
    for server in (served, started):
        reply = server.predict("mirror", b"a=1+%32%00&b=aGk=\0x", headers=FORM)
        assert reply.json()["row"] == {"a": "1 2\0", "b": "aGk=\0x"}
    assert curl(served, "mirror", "-d", '{"a": 1}')["row"] == {"body": '{"a": 1}'}
    assert curl(started, "mirror", "-d", '{"a": 1}')["row"] == {}
    many = "&".join(f"f{i}=1" for i in range(2000))
    assert "1024 fields" in served.predict("mirror", many, headers=FORM).json()["message"]


def test_clients_cannot_set_the_headers_that_steer_handlers(serve, mirror):
    sent = {"Describe": "True", "explain": "True", "X-Mine": "v \t"}
    headers = serve(mirror).predict("mirror/1.0/a/b", "x", headers=sent).json()["headers"]
    assert (headers["explain"], headers["url_path"], headers["X-Mine"]) == ("False", "a/b", "v")
    assert "Describe" not in headers


def test_every_size_of_head_gets_an_answer(serve, store):
    source = """
    def handle(data, context):
        if data:
            context.set_response_header(0, "big", "r" * 8000)
            context.set_response_header(0, "empty", "")
        return data and ["ok"]
    """
    server = serve(write_model(store / "m", source))
    for name in ("X-Big", "Cookie"):
        replies = [server.predict("m", "x", headers={name: "q" * n}) for n in range(0, 7500, 250)]
        assert {reply.status for reply in replies} <= {200, 431}
        assert (replies[0].headers["empty"], len(replies[0].headers["big"])) == ("", 8000)
    statuses = [
        server.predict("m", "x", headers={"X-Big": "q" * n}).status
        for n in range(5500, 15000, 1000)
    ]
    assert statuses == [200, 200] + [431] * 8


@pytest.mark.parametrize("size", [20_000, 100_000, 8_000_000])
def test_a_head_far_over_the_limit_is_refused_in_words(start, size):
    server = start()
    process = psutil.Process(server.process.pid)
    before = process.num_fds()
    assert server.infer("GET", "/ping", headers={"X-Big": "q" * size}).status == 431
    assert server.infer("GET", f"/ping?{'q' * size}").status in (414, 431)
    many = {f"X-{n}": "q" * (size // 2000) for n in range(2000)}
    assert server.infer("GET", "/ping", headers=many).status == 431
    wait_until(lambda: process.num_fds() <= before, "the connections to close")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_head_that_just_fills_the_connections_memory_gets_a_431(start, scheme):
    port = free_ports()
    start(config=f"inference_address={scheme}://127.0.0.1:{port}\nmax_head_size=1024")
    tls = {"context": ssl._create_unverified_context()} if scheme == "https" else {}
    kind = http.client.HTTPSConnection if tls else http.client.HTTPConnection
    for size in range(8500, 10500, 100):
        with contextlib.closing(kind("127.0.0.1", port, timeout=20, **tls)) as connection:
            connection.request("GET", "/ping", headers={"X-Big": "q" * size})
            assert connection.getresponse().status == 431


def test_a_refused_client_that_keeps_sending_is_dropped(start):
    with connect(start()) as connection:
        connection.sendall(b"GET /ping HTTP/1.1\r\nHost: localhost\r\nX: " + b"q" * 100_000)
        assert connection.recv(4096).startswith(b"HTTP/1.1 431")
        with pytest.raises(ConnectionError):
            wait_until(lambda: connection.sendall(b"q"), "the server to hang up")


def test_long_refusal_arrives_whole(serve, store):
    source = """
    from ts.utils.util import PredictionException
    def handle(data, context):
        if data:
            print("€" * 20000)
            raise PredictionException("é" * 10000, 422)
    """
    server = serve(write_model(store / "m", source))
    reply = server.predict("m", "x")
    assert (reply.status, reply.json()["message"]) == (422, "é" * 10000)
    wait_until(lambda: server.log.count("€") == 20000, "its output, in whole characters")


def test_request_size_limit_is_exact_and_readable(start, store):
    write_model(store / "length", LENGTH)
    server = start("--models", "length")
    limit = 6553500
    for body in (lambda n: b"x" * n, lambda n: iter([b"x" * (n - 10), b"x" * 10])):
        assert server.predict("length", body(limit)).json() == limit
        for size in (limit + 1, 4 * limit):
            reply = server.predict("length", body(size))
            assert reply.status == 413
            assert "max_request_size is 6553500" in reply.json()["message"]
    with connect(server) as connection:
        connection.sendall(
            b"POST /predictions/length HTTP/1.1\r\nHost: localhost\r\nContent-Length: 7000000\r\n"
            b"Expect: 100-continue\r\n\r\n"
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_buffered_bytes_have_a_cap_and_are_given_back(start, store):
    write_model(store / "length", LENGTH)
    server = start("--models", "length", config="max_buffered_size=1000000")
    with connect(server) as hog:
        hog.sendall(
            b"POST /predictions/length HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Length: 900000\r\n\r\n"
        )
        hog.sendall(b"x" * 800_000)
        wait_until(lambda: metric(server, "torchd_buffered_bytes") >= 800_000)
        reply = server.predict("length", b"x" * 500_000)
        assert reply.status == 503
        assert "max_buffered_size" in reply.json()["message"]
    wait_until(lambda: server.predict("length", b"x" * 999_000).status == 200)


def test_cut_off_uploads_leave_no_descriptors(serve, mirror):
    server = serve(mirror)
    process = psutil.Process(server.process.pid)
    before = process.num_fds()
    for _ in range(200):
        with connect(server) as connection:
            connection.sendall(
                b"PUT /predictions/mirror HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nx"
            )
    assert server.predict("mirror", "x").status == 200
    wait_until(lambda: process.num_fds() <= before, "the connections to close")
    assert metric(server, "torchd_buffered_bytes") == 0


@pytest.mark.parametrize(
    "head",
    [
        b"GET /ping HTTP/1.1\r\nHost: localhost\r\nX: ",
        b"PUT /ping HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n",
    ],
)
def test_trickling_cannot_hold_a_connection_for_ever(start, head):
    server = start(config="idle_timeout=1\nupload_timeout=1")
    with connect(server) as connection:
        connection.sendall(head)
        with pytest.raises(ConnectionError):
            wait_until(lambda: connection.sendall(b"x"), "the server to hang up")


def test_pipelined_requests_are_answered_in_order(serve, puppet):
    server = serve(puppet.path, "--workers", 2)
    head = (
        "POST /predictions/puppet HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    )
    with connect(server) as connection:
        connection.sendall(
            "".join(
                f'{head}{close}Content-Length: 10\r\n\r\n{{"tag": {tag}}}'
                for tag, close in [(1, ""), (2, ""), (3, "Connection: close\r\n")]
            ).encode()
        )
        text = connection.makefile().read()
    assert [part[0] for part in text.split('"tag":')[1:]] == ["1", "2", "3"]


def test_client_that_closes_its_sending_side_is_told_why_it_gets_no_answer(serve, puppet):
    server = serve(puppet.path)
    with send_raw(server.port, {"tag": 0, "hold": "go"}) as connection:
        puppet.wait_started(0)
        connection.shutdown(socket.SHUT_WR)
        assert read_reply(connection).status == 499
    puppet.set("go")


def test_access_log_keeps_client_text_as_text(serve, puppet):
    server = serve(puppet.path, "--access-log")
    reply = server.predict("a%0Afake", "x", headers={"x-request-id": "mine " + "y" * 500})
    ours = reply.headers["x-request-id"]
    server.wait_log(f"id={ours} client_id=mine%20{'y' * 123}\n")
    assert '"POST /predictions/a%0Afake" 404' in server.log
    server.predict("puppet", json={"print": "\x1b[2Jwiped"})
    server.wait_log("W-9000-puppet_1.0: \\x1B[2Jwiped")


@pytest.mark.parametrize(
    "framing",
    [
        "Content-Length: 1\r\nContent-Length: 2",
        "Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: gzip, chunked",
    ],
)
def test_ambiguous_body_length_is_refused_and_the_connection_closed(start, framing):
    with connect(start()) as connection:
        connection.sendall(f"POST /ping HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n\r\n".encode())
        assert connection.makefile().read().startswith("HTTP/1.1 400")


def test_unread_answers_count_against_the_cap(start, store):
    write_model(store / "big", "def handle(data, context): return data and [bytes(30_000_000)]")
    server = start("--models", "big", config="max_buffered_size=1000\nmax_response_size=40000000")
    with send_raw(server.port, {}, "big"):
        wait_until(lambda: metric(server, "torchd_buffered_bytes") > 1000)
        assert server.infer("GET", "/predictions/big").status == 503
        assert server.infer("GET", "/ping").status == 200


def test_connections_over_the_limit_wait_their_turn(start, puppet, later):
    server = start("--models", "puppet", config="max_connections=4")
    held = [send_raw(server.port, {"hold": "go"}) for _ in range(4)]
    waiting = later(server.infer, "GET", "/ping")
    server.wait_log("New connections must wait, with 4 open")
    assert not waiting.done()
    puppet.set("go")
    for connection in held:
        assert read_reply(connection).status == 200
        connection.close()
    assert waiting.result().status == 200


def test_clients_cannot_take_the_descriptors_that_workers_need(start, puppet, tmp_path):
    limited = tmp_path / "limited"
    limited.write_text(f'#!/bin/sh\nulimit -n 100\nexec "{TORCHD}" "$@"\n')
    limited.chmod(0o755)
    server = start("--models", "puppet", command=limited)
    held = [connect(server) for _ in range(120)]
    server.wait_log("New connections must wait")
    assert server.manage("PUT", "/models/puppet?min_worker=2&synchronous=true").status == 200
    for connection in held:
        connection.close()
    assert server.predict("puppet", json={}).status == 200


def test_unknown_routes_answer_in_their_protocols_form_and_name_the_port(start, serve, mirror):
    assert list(serve(mirror).infer("GET", "/v2/nothing").json()) == ["error"]
    server = start()
    both = server.infer("GET", "/v2/nothing").json()
    assert list(both) == ["code", "type", "message", "error"]
    assert both["message"] == both["error"]
    assert "the management port" in server.infer("GET", "/models").json()["message"]
