"""The benchmark times no answer that it has not checked."""

import contextlib
import http.server
import itertools
import threading

import pytest

from bench import BenchError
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
