"""Large requests and answers pass through memory that a worker's batches share in turn."""

import http.client
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import write_model

SOURCE = """
def answer(body):
    if isinstance(body, bytearray) and body.startswith(b"grow"):
        return body * 4000
    if isinstance(body, bytearray) and body.startswith(b"fail"):
        raise ValueError("told to")
    return body if isinstance(body, bytearray) else f"{type(body).__name__} {body}"

def handle(rows, context):
    return rows and [answer(row["body"]) for row in rows]
"""
KIB = 1024


def post(connection, body, content_type="application/octet-stream"):
    connection.request("POST", "/predictions/m", body, {"Content-Type": content_type})
    response = connection.getresponse()
    return response.status, response.read()


@pytest.fixture
def connect(serve, store):
    def start(*flags):
        port = serve(write_model(store / "m", SOURCE), *flags).port
        return lambda: http.client.HTTPConnection("127.0.0.1", port, 30)

    return start


@pytest.mark.parametrize("batch_size", [1, 4])
def test_no_answer_has_another_requests_bytes(connect, batch_size):
    open_connection = connect(f"--batch-size={batch_size}")

    def client(seed):
        chance, connection = random.Random(seed), open_connection()
        for _ in range(150):
            kind = chance.choice([b"tiny", b"grow", b"grow", b"grow", b"wide", b"wide", b"fail"])
            size = chance.randrange(31 * KIB, 80 * KIB) if kind in (b"wide", b"fail") else 8
            body = kind + chance.randbytes(size)
            status, answer = post(connection, body)
            if kind == b"fail":
                assert status == 500 and b"told to" in answer
            else:
                assert status == 200 and answer == body * (4000 if kind == b"grow" else 1)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(client, range(12)))


def test_values_at_and_past_the_room_come_back_whole(connect):
    connection = connect()()
    for size in (32 * KIB - 1, 32 * KIB, 8 * KIB * KIB, 8 * KIB * KIB, 8 * KIB * KIB + 1):
        body = b"wide" + random.randbytes(size - 4)
        assert post(connection, body) == (200, body)


def test_large_text_and_json_are_decoded_like_small_ones(connect):
    connection, text = connect()(), "é" * 40 * KIB
    assert post(connection, text.encode(), "text/plain") == (200, f"str {text}".encode())
    document = json.dumps([text]).encode()
    assert post(connection, document, "application/json") == (200, f"list {[text]}".encode())
    assert post(connection, document[:-1], "application/json") == (200, document[:-1])


def test_a_handlers_child_that_returns_writes_nothing_to_shared_memory(serve, store):
    source = """
    import gc, os
    from torchd_worker.shelf import Shelf

    def handle(rows, context):
        if rows and os.fork() == 0:
            return [b"c" * 65536]
        if rows:
            os.wait()
            [shelf] = [each for each in gc.get_objects() if isinstance(each, Shelf)]
            return [str(bytes(shelf.bytes).count(b"c"))]
    """
    port = serve(write_model(store / "m", source)).port
    assert post(http.client.HTTPConnection("127.0.0.1", port, 30), b"b" * 65536) == (200, b"0")
