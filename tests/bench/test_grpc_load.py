"""The benchmark checks every answer over gRPC too."""

import pytest
from harness import BUILD, write_model
from harness.rpc import grpc_port

from bench import BenchError
from bench.load import run_load
from bench.serving import grpc_exchange

SOURCE = """
count = 0
def handle(rows, context):
    global count
    count += 1
    body = rows and rows[0]["data"]
    return [eval(body) if count == 20 else body]
"""


def load(serve_grpc, store, twentieth):
    server = serve_grpc(write_model(store / "m", SOURCE))
    return run_load(grpc_exchange(BUILD, grpc_port(server), "m", twentieth), 10, seconds=1)


def test_right_answers_give_figures(serve_grpc, store):
    figures = load(serve_grpc, store, b"body")
    assert figures.requests_per_s > 20 and figures.generator_cpu > 0
    assert 0 < figures.p50_ms <= figures.p99_ms


@pytest.mark.parametrize("twentieth", [b"body[::-1]", b"1 / 0"], ids=["body", "status"])
def test_one_bad_answer_fails_the_run(serve_grpc, store, twentieth):
    with pytest.raises(BenchError, match=r"^1 of \d+ answers were wrong"):
        load(serve_grpc, store, twentieth)
