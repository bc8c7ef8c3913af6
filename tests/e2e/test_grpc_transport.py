"""What every gRPC method shares: ports, keys, TLS, limits, compression and flow control."""

import gzip
import json
import socket
import subprocess
import zlib

import h2.events
import pytest
from google.protobuf.empty_pb2 import Empty
from harness import ROOT, free_ports, request, run_torchd, wait_until
from harness.keys import make_identity
from harness.puppet import metric
from harness.rpc import (
    INFERENCE,
    Bare,
    Code,
    ask,
    channel,
    failure,
    framed,
    grpc,
    grpc_port,
    inference,
    management,
    management_stubs,
    manager,
    predictor,
)

ECHO = ROOT / "examples/echo/handler.py"
PREDICT = INFERENCE + "Predictions"


@pytest.fixture
def echo(start, store):
    (store / "echo").mkdir()
    (store / "echo/handler.py").write_text(ECHO.read_text())

    def run(config="", **options):
        config = f"default_service_handler=handler.py\n{config}"
        return start("--models", "echo", config=config, **options)

    return run


def sized(total):
    """A request of exactly that many bytes."""
    spare = ask("echo", bytes(total)).ByteSize() - total
    sent = ask("echo", bytes(total - spare))
    assert sent.ByteSize() == total
    return sent


def test_serve_has_no_grpc_unless_asked(serve, puppet):
    assert "gRPC" not in serve(puppet.path).log


def test_port_in_use_stops_the_start(tmp_path, puppet):
    port = free_ports()
    with socket.create_server(("127.0.0.1", port + 4)):
        done = run_torchd(tmp_path, "serve", puppet.path, "--port", port, "--grpc-port", port + 3)
    assert done.returncode == 1
    assert f"127.0.0.1:{port + 4}: Address already in use" in done.stdout
    assert "--grpc-port" in done.stdout


def test_methods_keep_to_their_ports_unless_those_are_one(echo):
    def list_models(port):
        stub = management_stubs.ManagementAPIsServiceStub(channel(port))
        return stub.ListModels(management.ListModelsRequest())

    server = echo()
    code, details = failure(list_models, grpc_port(server))
    assert code == Code.UNIMPLEMENTED and "belongs to the gRPC management port" in details
    for method in ("/a.B/C", INFERENCE + "Absent"):
        assert failure(channel(grpc_port(server)).unary_unary(method), b"")[0] == Code.UNIMPLEMENTED
    reply = request(grpc_port(server), "GET", "/ping")
    assert reply.status == 400 and "speaks gRPC" in reply.text

    server.stop()
    port = free_ports()
    echo(f"grpc_inference_port={port}\ngrpc_management_port={port}")
    assert "echo" in list_models(port).msg


def test_extra_listener_has_only_the_inference_routes(echo):
    port = free_ports()
    echo(f"extra_inference_address=http://127.0.0.1:{port}")
    assert request(port, "POST", "/predictions/echo", b"hi").body == b"hi"
    assert request(port, "GET", "/models").status == 404


@pytest.mark.parametrize(
    ("config", "code"), [("", Code.PERMISSION_DENIED), ("bad_key_status=401", Code.UNAUTHENTICATED)]
)
def test_keys(echo, tmp_path, config, code):
    server = echo(config, flags=[])
    keys = json.loads((tmp_path / "key_file.json").read_text())
    stub = predictor(server)
    calls = {
        "inference": lambda **options: stub.Predictions(ask("echo", b"a"), **options),
        "management": lambda **options: manager(server).ListModels(
            management.ListModelsRequest(), **options
        ),
    }
    for role, call in calls.items():
        assert failure(call)[0] == code
        for name, entry in keys.items():
            metadata = [("authorization", f"Bearer {entry['key']}")]
            if name == role:
                assert call(metadata=metadata).ByteSize()
            else:
                assert failure(call, metadata=metadata)[0] == code
    assert failure(stub.StreamPredictions2, iter([]))[0] == code
    assert stub.Ping(Empty()).health


def test_stream_ends_with_its_key(echo, tmp_path):
    server = echo(flags=[])
    keys = json.loads((tmp_path / "key_file.json").read_text())
    with Bare(grpc_port(server)) as client:
        message, key = framed(ask("echo", b"a")), keys["inference"]["key"]
        method = INFERENCE + "StreamPredictions2"
        stream = client.call(method, message, end=False, authorization=f"Bearer {key}")
        client.wait(h2.events.DataReceived)
        headers = {"Authorization": f"Bearer {keys['API']['key']}"}
        assert server.manage("GET", "/token?type=inference", headers=headers).status == 200
        client.send(stream, message)
        assert client.result(stream)[0]["grpc-status"] == "7"


@pytest.mark.parametrize("version", ["-tls1_2", "-tls1_3"])
def test_tls(echo, tmp_path, version):
    make_identity(tmp_path)
    server = echo("enable_grpc_ssl=true\nprivate_key_file=a.key\ncertificate_file=a.crt")
    trust = grpc.ssl_channel_credentials((tmp_path / "a.crt").read_bytes())
    body = bytes(range(256)) * 20000
    assert predictor(server, credentials=trust).Predictions(ask("echo", body)).prediction == body
    assert manager(server, credentials=trust).ListModels(management.ListModelsRequest()).msg
    assert failure(predictor(server).Ping, Empty())[0] == Code.UNAVAILABLE
    address = f"127.0.0.1:{grpc_port(server)}"
    command = ["openssl", "s_client", version, "-alpn", "h2", "-connect", address]
    assert b"ALPN protocol: h2" in subprocess.run(command, input=b"", capture_output=True).stdout


@pytest.mark.parametrize("compression", list(grpc.Compression))
def test_size_limit_is_exact_and_named(echo, compression):
    call = predictor(echo(), compression=compression).Predictions
    assert len(call(sized(6553500)).prediction) > 6553400
    for total in (6553501, 40_000_000):
        code, details = failure(call, sized(total))
        assert code == Code.RESOURCE_EXHAUSTED and "max_request_size is 6553500" in details
    assert call(ask("echo", b"still here" * 500)).prediction == b"still here" * 500


@pytest.mark.parametrize(("name", "codec"), [("gzip", gzip), ("deflate", zlib)])
def test_compressed_call_gets_a_compressed_answer(echo, name, codec):
    body = b"again and " * 1000
    with Bare(grpc_port(echo())) as client:
        sent = framed(codec.compress(ask("echo", body).SerializeToString()), flag=1)
        headers, data = client.result(client.call(PREDICT, sent, grpc_encoding=name))
    assert (headers["grpc-status"], headers["grpc-encoding"], data[0]) == ("0", name, 1)
    assert inference.PredictionResponse.FromString(codec.decompress(data[5:])).prediction == body


def test_malformed_calls_are_refused_and_the_connection_goes_on(echo):
    good = framed(ask("echo", b"fine"))
    cases = [
        (b"", {}, 3, "exactly one message"),
        (good + good, {}, 3, "exactly one message"),
        (good[:-1], {}, 3, "middle of a message"),
        (good[:3], {}, 3, "middle of a message"),
        (framed(b"\xff\xff\xff"), {}, 3, "is no org.pytorch"),
        (framed(b"a", flag=1), {}, 3, "grpc-encoding"),
        (framed(b"no gzip", flag=1), {"grpc_encoding": "gzip"}, 3, "damaged"),
        (framed(gzip.compress(b"abc")[:-2], flag=1), {"grpc_encoding": "gzip"}, 3, "cut short"),
        (framed(gzip.compress(b"\x1a\0" * 500000), flag=1), {"grpc_encoding": "gzip"}, 8, "small"),
        (b"\0\xff\xff\xff\xff", {}, 8, "max_request_size"),
        (good, {"grpc_encoding": "snappy"}, 12, "snappy"),
        (good, {"grpc_timeout": "5 s"}, 3, "grpc-timeout"),
        (good, {"filler": "x" * 20000}, 8, "max_head_size"),
    ]
    server = echo()
    with Bare(grpc_port(server)) as client:
        for data, headers, status, words in cases:
            answer, _ = client.result(client.call(PREDICT, data, **headers))
            assert answer["grpc-status"] == str(status) and words in answer["grpc-message"], answer
        assert client.result(client.call(PREDICT, content_type="text/html"))[0][":status"] == "415"
        stream = client.call(PREDICT, end=False, grpc_timeout="99999999H")
        for at in range(len(good)):
            client.send(stream, good[at : at + 1], end=at == len(good) - 1)
        assert client.result(stream)[1].endswith(b"fine")
    wait_until(lambda: metric(server, "torchd_buffered_bytes") == 0, "the buffers to be freed")


def test_server_keeps_deadlines_that_the_client_does_not(start, puppet):
    server = start("--models", "puppet", config="upload_timeout=1")
    held = framed(ask("puppet", {"hold": "go"}))
    with Bare(grpc_port(server)) as client:
        hasty = client.call(PREDICT, held, grpc_timeout="200m")
        slow = client.call(PREDICT, held[:9], end=False)
        quiet = client.call(INFERENCE + "StreamPredictions2", end=False)
        assert client.result(hasty)[0]["grpc-status"] == "4"
        assert "upload_timeout" in client.result(slow)[0]["grpc-message"]
        puppet.set("go")
        client.send(quiet, held, end=True)
        assert client.result(quiet)[0]["grpc-status"] == "0"


def test_uploads_share_the_buffer_limit(echo):
    with Bare(grpc_port(echo("max_buffered_size=20000"))) as client:
        streams = [client.call(PREDICT, framed(bytes(50000))[:15000], end=False) for _ in range(2)]
        assert "max_buffered_size" in client.result(streams[1])[0]["grpc-message"]


def test_stream_that_is_not_read_is_bounded_and_cut(serve_grpc, puppet):
    server = serve_grpc(puppet.path, "--max-response-size", 200_000)
    pids = server.worker_pids("puppet")
    flood = ask("puppet", {"chunks": ["x" * 10_000], "times": 3000})
    with Bare(grpc_port(server)) as client:
        client.call(INFERENCE + "StreamPredictions", framed(flood))
        wait_until(lambda: metric(server, "torchd_buffered_bytes") > 200_000, "a backlog")
        assert metric(server, "torchd_buffered_bytes") < 2_000_000
        client.wait(h2.events.StreamReset)
    assert len(list(predictor(server).StreamPredictions(flood))) == 3001
    assert server.worker_pids("puppet") == pids


def test_client_that_writes_ahead_is_held_back_on_that_stream_alone(serve_grpc, puppet):
    server = serve_grpc(puppet.path, "--workers", 2)
    stub = predictor(server)
    requests = (ask("puppet", {"tag": i, "hold": "go", "pad": "x" * 100_000}) for i in range(100))
    responses = stub.StreamPredictions2(requests)
    wait_until(lambda: metric(server, "torchd_buffered_bytes") > 1_500_000, "a full window")
    assert stub.Predictions(ask("puppet", {"pad": "x" * 20_000_000})).prediction
    assert metric(server, "torchd_buffered_bytes") < 3_000_000
    puppet.set("go")
    assert [json.loads(r.prediction)["tag"] for r in responses] == list(range(100))


def test_keepalive_drops_only_a_silent_peer(start, puppet):
    server = start("--models", "puppet", config="grpc_keepalive_time=1")
    eager = [("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)]
    held = ask("puppet", {"hold": "go"})
    futures = [predictor(server, options=o).Predictions.future(held) for o in ([], eager)]
    with Bare(grpc_port(server)) as client:
        client.call(PREDICT, framed(held))
        client.wait(h2.events.PingReceived)
        while client.read():
            pass
    puppet.set("go")
    assert all(future.result().prediction for future in futures)


def test_old_connections_are_renewed_with_no_failed_call(echo):
    server = echo("grpc_inference_max_connection_age_ms=50")
    stub = predictor(server)

    def peers():
        assert stub.Predictions(ask("echo", b"a")).prediction == b"a"
        return {word for word in server.log.split() if word.startswith("/127.0.0.1:")}

    wait_until(lambda: len(peers()) >= 5, "five connections")


def test_grace_bounds_an_old_connections_calls(start, puppet):
    config = (
        "grpc_inference_max_connection_age_ms=200\ngrpc_inference_max_connection_age_grace_ms=1"
    )
    server = start("--models", "puppet", config=config)
    held = ask("puppet", {"hold": "go"})
    assert failure(predictor(server).Predictions, held)[0] == Code.UNAVAILABLE
    puppet.set("go")


def test_idle_connections_are_closed(echo):
    server = echo("idle_timeout=1")
    with socket.create_connection(("127.0.0.1", grpc_port(server)), timeout=20) as mute:
        with Bare(grpc_port(server)) as client:
            client.wait(h2.events.ConnectionTerminated)
        assert mute.recv(1) == b""
