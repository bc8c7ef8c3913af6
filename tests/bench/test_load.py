"""The benchmark times no answer that it has not checked."""

import contextlib
import dataclasses
import http.server
import itertools
import threading
import time

import pytest

from bench import BenchError
from bench.arrivals import latencies_ms
from bench.load import Exchange, run_load

BODY = b"bytes \x00 of \xff every kind"


@contextlib.contextmanager
def echo_server(twentieth=lambda body: (200, body)):
    """Echoes, but for its twentieth answer, which is `twentieth(body)`; None hangs up."""
    counter = itertools.count(1)

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with contextlib.suppress(ConnectionError):
                super().handle()

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            answer = twentieth(body) if next(counter) == 20 else (200, body)
            if answer is None:
                self.close_connection = True
                return
            self.send_response_only(answer[0] if self.headers["Content-Type"] == "a/b" else 415)
            self.send_header("Content-Length", str(len(answer[1])))
            self.end_headers()
            self.wfile.write(answer[1])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield Exchange(f"http://127.0.0.1:{server.server_port}/", BODY, "a/b", BODY)
        finally:
            server.shutdown()


def test_right_answers_give_figures():
    with echo_server() as exchange:
        load = run_load(exchange, connections=2, seconds=1)
    assert load.requests_per_s > 0
    assert 0 < load.p50_ms <= load.p99_ms


@pytest.mark.parametrize(
    ("twentieth", "message"),
    [
        (
            lambda body: (200, body[:-1] + b"D"),
            r"(?s)^1 of \d+ answers were wrong.*200 bytes.*kinD",
        ),
        (lambda body: (202, body), r"(?s)^1 of \d+ answers were wrong.*202 bytes"),
        (lambda body: None, "^1 socket errors"),
    ],
    ids=["body", "status", "hang-up"],
)
def test_one_bad_answer_fails_the_run(twentieth, message):
    with echo_server(twentieth) as exchange, pytest.raises(BenchError, match=message):
        run_load(exchange, connections=2, seconds=1)


@pytest.mark.parametrize(
    "measure",
    [lambda e: run_load(e, 2, 1), lambda e: latencies_ms(e, 100, 0.5)],
    ids=["wrk", "rate"],
)
def test_an_answer_of_other_bytes_is_judged_anew(measure):
    def with_twentieth(other):
        with echo_server(lambda body: (200, other)) as exchange:
            return measure(dataclasses.replace(exchange, is_right=b"close\0".__eq__))

    assert with_twentieth(b"close\0")
    with pytest.raises(BenchError, match="wrong"):
        with_twentieth(b"far")


def test_at_a_fixed_rate_a_stall_is_waited_for_and_holds_no_request_back():
    with echo_server(lambda body: time.sleep(1) or (200, body)) as exchange:
        latencies = latencies_ms(exchange, 100, 0.5)
    assert len(latencies) > 20 and max(latencies) >= 1000
