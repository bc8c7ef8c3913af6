"""Answers that come in chunks."""

import http.client
import json

import pytest
from harness import write_model
from harness.puppet import connect, read_reply, send_raw


def test_stream_arrives_chunk_by_chunk(serve, puppet):
    server = serve(puppet.path)
    with send_raw(server.port, {"chunks": ["one", "two"], "hold": "go"}) as connection:
        reply = read_reply(connection)
        assert [reply.read1(), reply.read1()] == [b"one", b"two"]
        puppet.set("go")
        assert json.loads(reply.read())["batch"] == 1


@pytest.mark.parametrize("end", [{"raise": "late"}, {"exit": 1}])
def test_stream_that_fails_ends_detectably(serve, puppet, end):
    server = serve(puppet.path)
    with pytest.raises(http.client.IncompleteRead) as caught:
        server.predict("puppet", json={"chunks": ["one"], **end})
    assert caught.value.partial == b"one"


def test_stream_whose_reader_leaves_or_never_reads_harms_nobody(serve, puppet):
    server = serve(puppet.path, "--max-response-size", 200_000)
    [pid] = server.worker_pids("puppet")
    flood = {"chunks": ["x" * 100_000], "times": 500}
    with send_raw(server.port, flood):
        server.wait_log("its reader stayed over max_response_size behind")
    with send_raw(server.port, {"chunks": ["one"], "hold": "go"}) as leaver:
        assert read_reply(leaver).read1() == b"one"
    puppet.set("go")
    assert server.predict("puppet", json={}).json()["pid"] == pid


def test_stream_far_larger_than_the_backlog_reaches_a_steady_reader(start, puppet):
    order = {"chunks": ["x" * 1_000_000], "times": 40}
    server = start("--models", "puppet", config="max_response_size=2000000")
    assert server.predict("puppet", json=order).body.count(b"x") >= 40_000_000


def test_endless_stream_without_a_client_loses_its_worker(serve, store):
    source = """
    import time
    from ts.handler_utils.utils import send_intermediate_predict_response as send
    def handle(data, context):
        while data and data[0]["body"] == "endless":
            send(["tick"], context.request_ids, "", 200, context)
            time.sleep(0.01)
        return data and ["done"]
    """
    server = serve(write_model(store / "m", source), "--response-timeout", 1)
    with send_raw(server.port, "endless", "m") as connection:
        assert read_reply(connection).read1() == b"tick"
    assert server.predict("m", json="short").text == "done"


def test_streams_stay_unambiguous_for_http_1_0_and_head(serve, puppet):
    server = serve(puppet.path)

    def ask(method, version, order):
        body = json.dumps(order)
        with connect(server) as connection:
            connection.sendall(
                f"{method} /predictions/puppet HTTP/{version}\r\nContent-Type: application/json\r\n"
                f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            return connection.makefile().read()

    assert "\n\none{" in ask("POST", "1.0", {"chunks": ["one"]})
    with pytest.raises(ConnectionResetError):
        ask("POST", "1.0", {"chunks": ["one"], "raise": "late"})
    assert "Connection: close" in ask("HEAD", "1.1", {"chunks": ["one"]})


def test_handler_may_write_its_chunks_to_cl_socket(serve, store):
    source = """
        from ts.protocol.otf_message_handler import create_predict_response

        def handle(data, context):
            for word in ["one ", b"two "] if data else []:
                reply = create_predict_response([word], context.request_ids, "", 200, context, True)
                context.cl_socket.sendall(reply)
            return ["end"]
    """
    reply = serve(write_model(store / "m", source)).predict("m")
    assert (reply.text, reply.headers.get_all("ts_stream_next")) == ("one two end", ["true"])
