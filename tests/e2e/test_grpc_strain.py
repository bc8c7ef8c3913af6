"""gRPC calls at bad moments: with the buffers full, the reader away, or the server half started."""

import os
import signal
import socket
import struct

import h2.events
import h2.settings
import psutil
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from harness import free_ports, wait_until, write_mar, write_model
from harness.puppet import metric
from harness.rpc import INFERENCE, Bare, ask, channel, framed, grpc_port, inference, predictor
from harness.workflows import write_war
from tritonclient.grpc.service_pb2 import ModelInferRequest, ModelStreamInferResponse

PREDICT = INFERENCE + "Predictions"
REFLECT = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
STREAM_INFER = "/inference.GRPCInferenceService/ModelStreamInfer"
TENSOR = {"name": "x", "datatype": "UINT8", "shape": [1], "contents": {"uint_contents": [1]}}
INFERS = framed(ModelInferRequest(model_name="m", inputs=[TENSOR]))
WAITS = """
import os, time
def handle(data, context):
    while data and not os.path.exists({path!r}):
        time.sleep(0.002)
    return data and [dict(y=[1])]
"""
TELLS_SEQUENCE = """
def handle(data, context):
    return data and [context.get_request_header(0, "ts_request_sequence_id")]
"""


def never_reading(server):
    client = Bare(grpc_port(server))
    client.h2.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 0})
    client.wait(h2.events.WindowUpdated)
    return client


def test_probes_are_answered_while_the_buffers_are_full(start, puppet):
    server = start("--models", "puppet", config="max_buffered_size=20000")
    with never_reading(server) as client:
        client.call(PREDICT, framed(ask("puppet", {"chunks": ["x" * 1000], "times": 30})))
        wait_until(lambda: metric(server, "torchd_buffered_bytes") > 30000, "full buffers")
        check = HealthStub(channel(grpc_port(server))).Check
        assert check(HealthCheckRequest(service="liveness")).status == HealthCheckResponse.SERVING


def test_calls_with_no_key_hold_little(start, puppet):
    server = start("--models", "puppet", config="max_buffered_size=1000000", flags=[])
    with Bare(grpc_port(server)) as client:
        for method in ("/grpc.health.v1.Health/Check", INFERENCE + "Ping", REFLECT):
            headers, _ = client.result(client.call(method, framed(bytes(20000))[:9], end=False))
            assert headers["grpc-status"] == "8" and "limit is 1024" in headers["grpc-message"]
    question = framed(ServerReflectionRequest(file_by_filename="oip.proto"))
    with never_reading(server) as client:
        client.call(REFLECT, question * 200)
        client.wait(h2.events.ResponseReceived)
        assert 400_000 < metric(server, "torchd_buffered_bytes") < 600_000


def test_request_is_freed_though_its_answer_is_not_read(start, puppet):
    # The sanitizer would keep what is freed.
    env = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"}
    server = start("--models", "puppet", env=env)
    process = psutil.Process(server.process.pid)
    message = framed(ask("puppet", {"pad": "x" * 1_000_000}))
    before = process.memory_info().rss
    with never_reading(server) as client:
        for _ in range(60):
            stream = client.call(PREDICT, end=False)
            client.upload(stream, message)
            client.wait(h2.events.ResponseReceived, stream)
        assert process.memory_info().rss - before < 30_000_000


def test_long_backlog_of_messages_is_answered_to_its_end(serve_grpc, puppet):
    server = serve_grpc(puppet.path)
    requests = [ask("puppet", {"hold": "go"}), *[ask("absent", bytes(1000))] * 500]
    responses = predictor(server).StreamPredictions2(iter(requests))
    wait_until(lambda: metric(server, "torchd_buffered_bytes") > 500_000, "the backlog")
    puppet.set("go")
    assert [response.status.code for response in responses] == [0, *[5] * 500]


def test_message_that_the_server_holds_back_is_not_late(start, store):
    write_model(store / "m", WAITS.format(path=str(store)))
    server = start("--models", "m", config="upload_timeout=1\nmax_response_size=1000")
    server.wait_ready()
    with never_reading(server) as client:
        stream = client.call(STREAM_INFER, INFERS * 30 + INFERS[:9], end=False)
        wait_until(lambda: metric(server, "torchd_requests_total") == 30, "answers")
        client.send(stream, INFERS[9:], end=True)
        late = client.call(PREDICT, INFERS[:9], end=False)
        assert client.result(late)[0]["grpc-status"] == "4"
        client.h2.increment_flow_control_window(10000, stream)
        client.flush()
        assert client.result(stream)[0]["grpc-status"] == "0"


def test_stop_lets_a_stream_finish_and_sends_an_upload_elsewhere(serve_grpc, store):
    server = serve_grpc(write_model(store / "m", WAITS.format(path=str(store / "go"))))
    with Bare(grpc_port(server)) as client:
        stream = client.call(STREAM_INFER, INFERS + INFERS[:9], end=False)
        upload = client.call(PREDICT, INFERS[:9], end=False)
        client.sync()
        server.process.send_signal(signal.SIGTERM)
        assert client.result(upload)[0]["grpc-status"] == "14"
        (store / "go").touch()
        headers, data = client.result(stream)
    assert headers["grpc-status"] == "14"
    assert ModelStreamInferResponse.FromString(data[5:]).infer_response.outputs


def test_call_during_start_up_waits_to_learn_what_it_names(launch, store):
    write_mar(store / "m.mar", TELLS_SEQUENCE, config="sequenceBatching: true")
    functions = "same = again = lambda d, _: d and [d[0]['body']]"
    write_war(store / "flow.war", "models: {}\ndag: {same: [again]}", functions)
    port = free_ports()
    with socket.create_server(("127.0.0.1", 0)) as origin:
        urls = [f"http://127.0.0.1:{origin.getsockname()[1]}/{n}" for n in ("m.mar", "flow.war")]
        launch(["serve", *urls, "--port", port, "--grpc-port", port + 3], port)
        downloads = [origin.accept()[0] for _ in urls]
    with Bare(port + 3) as client:
        flow = client.call(PREDICT, framed(ask("flow", b"hi")))
        named = client.call(PREDICT, framed(ask("m", b"")))
        client.sync()
        for download in downloads:
            with download:
                body = (store / download.recv(1 << 16).split()[1].decode()[1:]).read_bytes()
                head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body)
                download.sendall(head + body)
        assert client.result(flow)[1].endswith(b"hi")
        response = inference.PredictionResponse.FromString(client.result(named)[1][5:])
        assert response.sequence_id == response.prediction.decode() != ""


def test_names_that_are_no_utf8_cost_no_worker(serve_grpc, puppet):
    server = serve_grpc(puppet.path)
    pids = server.worker_pids("puppet")
    odd = ask("puppet", {}, sequence_id="QQ")
    odd.input["QQ"] = b""
    with Bare(grpc_port(server)) as client:
        message = framed(odd.SerializeToString().replace(b"QQ", b"\xff\n"))
        assert client.result(client.call(PREDICT, message, odd=b"\xff"))[0]["grpc-status"] == "0"
    assert server.worker_pids("puppet") == pids


def test_reset_that_comes_with_a_request_is_noticed(serve_grpc, puppet):
    server = serve_grpc(puppet.path)
    process = psutil.Process(server.process.pid)
    with Bare(grpc_port(server)) as client:
        # Twice, so that the server has nothing left to write, by which it would find out too.
        client.sync()
        client.sync()
        process.suspend()
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED, "the server to stand still")
        client.call(PREDICT, framed(ask("puppet", {"hold": "go"})))
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    process.resume()
    try:
        wait_until(lambda: metric(server, "torchd_requests_total", outcome="cancelled") == 1)
    finally:
        puppet.set("go")
