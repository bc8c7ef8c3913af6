"""Compressed requests and answers on the Open Inference Protocol."""

import gzip
import json
import os
import socket
import zlib

import numpy as np
import pytest
from harness import wait_until, write_model
from harness.puppet import metric
from native import models
from native.oip import client_of, tensor

PATH = "/v2/models/m/infer"
SHOWS = """
def handle(rows, context):
    if rows:
        for name in ("Content-Encoding", "Content-Length"):
            context.set_response_header(0, f"x-{name}", str(context.get_request_header(0, name)))
        return [rows[0]["body"]]
"""


@pytest.fixture
def shows(start, store):
    def run(config=""):
        write_model(store / "m", SHOWS)
        return start("--models", "m", config=config)

    return run


def send(server, body, coding="gzip", path=PATH):
    return server.infer("POST", path, body, headers={"Content-Encoding": coding})


def coding_of(server, accepted, body=b"a" * 2000, path=PATH):
    reply = server.infer("POST", path, body, headers={"Accept-Encoding": accepted})
    coding = reply.headers["Content-Encoding"]
    assert {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}[coding](
        reply.body
    ) == body
    return coding


def test_tritonclient_compresses_both_ways(serve, tmp_path):
    server = serve(models.write_onnx(tmp_path / "m.onnx", models.DOUBLE))
    with client_of(server) as client:
        for coding, rows, binary in [
            ("gzip", 300_000, True),
            ("deflate", 300, True),
            ("gzip", 300, False),
        ]:
            x = np.arange(rows * 3, dtype="f4").reshape(-1, 3) % 100
            result = client.infer(
                "m",
                [tensor("x", "FP32", x, binary)],
                request_compression_algorithm=coding,
                response_compression_algorithm=coding,
            )
            assert np.array_equal(result.as_numpy("y"), 2 * x)


def test_a_handler_sees_the_plain_body_but_not_on_other_routes(shows):
    server, plain = shows(), json.dumps({"inputs": ["a" * 100]}).encode()
    packed = gzip.compress(plain)
    reply = send(server, packed, " GZip ")
    assert (reply.body, reply.headers["x-Content-Encoding"]) == (plain, "None")
    assert reply.headers["x-Content-Length"] == str(len(plain))
    reply = send(server, packed, path="/predictions/m")
    assert (reply.body, reply.headers["x-Content-Encoding"]) == (packed, "gzip")

    for body, coding, cause in [
        (packed[:-4], "gzip", "cut short"),
        (b"", "gzip", "cut short"),
        (plain, "deflate", "damaged"),
        (packed, "br", "'br' is not supported"),
    ]:
        reply = send(server, body, coding)
        assert (reply.status, cause in reply.json()["error"]) == (400, True), reply.text


@pytest.mark.parametrize(
    ("limit", "status"), [("max_request_size", 413), ("max_buffered_size", 503)]
)
def test_the_plain_size_is_limited(shows, limit, status):
    server = shows(f"{limit}=1000000")
    reply = send(server, gzip.compress(bytes(1_000_001)))
    assert (reply.status, limit in reply.json()["error"]) == (status, True), reply.text
    assert send(server, gzip.compress(bytes(400_000))).body == bytes(400_000)


def test_a_client_may_leave_while_its_body_is_decompressed(shows):
    server = shows("max_request_size=100000000")
    body = gzip.compress(bytes(1_000_000)) * 90
    head = f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Encoding: gzip\r\n"
    head += f"Content-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(head.encode() + body)
        wait_until(lambda: metric(server, "torchd_buffered_bytes") > 1_000_000)
    wait_until(lambda: metric(server, "torchd_buffered_bytes") == 0)


def test_an_answer_is_compressed_only_for_a_client_that_chose_to_ask(shows):
    server = shows()
    for accepted, coding in {
        "gzip": "gzip",
        "Deflate;q=0.5": "deflate",
        "gzip;q=0.0, deflate": "deflate",
        "gzip, identity;q=0": "gzip",
        "gzip, deflate": None,
        "gzip;q=0": None,
        "br": None,
    }.items():
        assert coding_of(server, accepted) == coding, accepted
    assert coding_of(server, "gzip", b"a" * 1_000_000) == "gzip"
    assert coding_of(server, "gzip", b"small") is None
    assert coding_of(server, "gzip", os.urandom(50_000)) is None
    assert coding_of(server, "gzip", path="/predictions/m") is None


@pytest.mark.parametrize(("when", "coding"), [("offered", "gzip"), ("never", None)])
def test_a_setting_chooses_otherwise(shows, when, coding):
    server = shows(f"compress_answers={when}")
    assert coding_of(server, "deflate, gzip, br") == coding_of(server, "gzip") == coding
