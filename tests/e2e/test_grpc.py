"""TorchServe's gRPC services, through grpcio's stubs."""

import json
import queue
import signal

import pytest
from google.protobuf.empty_pb2 import Empty
from google.rpc.error_details_pb2 import ErrorInfo
from harness import ROOT, wait_until, write_mar, write_model
from harness.puppet import metric, wait_queued
from harness.rpc import Code, ask, failure, inference, management, manager, predictor
from harness.workflows import write_war

MIRROR = """
def handle(data, context):
    if data is None:
        return None
    if context.get_request_header(0, "describe"):
        return [{"mine": 1}]
    if data[0].get("status"):
        context.set_response_status(int(data[0]["status"]))
    headers = {k: v for k, v in context.get_all_request_header(0).items() if k not in data[0]}
    inputs = {name: [type(value).__name__, value.decode()] for name, value in data[0].items()}
    return [{"inputs": inputs, "headers": headers, "id": context.get_request_id(0)}]
"""
COUNTER = """
totals = {}
def handle(data, context):
    if data is None:
        return None
    sequence = context.get_sequence_id(0)
    totals[sequence] = totals.get(sequence, 0) + int(data[0]["body"])
    return [f"{totals[sequence]} {context.get_request_header(0, 'ts_request_sequence_start')}"]
"""


def answer(response):
    return json.loads(response.prediction)


class Conversation:
    """StreamPredictions2, a message at a time."""

    def __init__(self, stub):
        self.requests = queue.SimpleQueue()
        self.responses = stub.StreamPredictions2(iter(self.requests.get, None), timeout=30)

    def say(self, request):
        self.requests.put(request)
        return next(self.responses)


def test_handler_gets_inputs_as_bytes_and_only_the_callers_own_metadata(start, store):
    write_model(store / "m", MIRROR)
    stub = predictor(start("--models", "m"))
    request = inference.PredictionsRequest(model_name="m", input={"a": b'{"x": 1}', "b": b""})
    metadata = [("tenant", "t1"), ("explain", "True"), ("blob-bin", b"\0")]
    response, call = stub.Predictions.with_call(request, metadata=metadata)
    assert answer(response) == {
        "inputs": {"a": ["bytearray", '{"x": 1}'], "b": ["bytearray", ""]},
        "headers": {"tenant": "t1"},
        "id": dict(call.initial_metadata())["x-request-id"],
    }
    assert not response.HasField("status") and not response.HasField("sequence_id")
    assert json.loads(stub.Ping(Empty()).health) == {"status": "Healthy"}


def test_handlers_own_status_counts_under_serve_only(start, serve_grpc, store):
    write_model(store / "m", MIRROR)
    request = inference.PredictionsRequest(model_name="m", input={"status": b"404"})
    assert "inputs" in answer(predictor(start("--models", "m")).Predictions(request))
    code, details = failure(predictor(serve_grpc(store / "m")).Predictions, request)
    assert code == Code.NOT_FOUND and "inputs" in details


def test_native_model_answers_predictions(serve_grpc):
    stub = predictor(serve_grpc(ROOT / "examples/digits/digits.onnx"))
    seven = (ROOT / "examples/digits/seven.json").read_bytes()
    for name in ("body", "data"):
        request = inference.PredictionsRequest(model_name="digits", input={name: seven})
        assert answer(stub.Predictions(request))["label"] == [7]
    assert failure(stub.Predictions, ask("digits", b"[1, 2]"))[0] == Code.INVALID_ARGUMENT


def test_workflow_answers_predictions_by_its_name(serve_grpc, store):
    functions = """
        def twice(data, context): return data and [data[0]["body"] * 2]
        def shout(data, context): return data and [data[0]["body"].upper()]
    """
    write_war(store / "flow.war", "models: {}\ndag: {twice: [shout]}", functions)
    stub = predictor(serve_grpc(store / "flow.war"))
    assert stub.Predictions(ask("flow", b"ab")).prediction == b"ABAB"
    responses = stub.StreamPredictions2(ask("flow", word) for word in (b"a", b"b"))
    assert [response.prediction for response in responses] == [b"AA", b"BB"]


def test_errors_have_their_true_codes(serve_grpc, puppet):
    call = predictor(serve_grpc(puppet.path)).Predictions
    assert failure(call, ask("", {})) == (
        Code.INVALID_ARGUMENT,
        "Parameter model_name is required.",
    )
    assert failure(call, ask("nö 100%\n!", {})) == (Code.NOT_FOUND, "Model not found: nö 100%\n!")
    assert failure(call, ask("puppet", {}, model_version="9"))[0] == Code.NOT_FOUND
    code, details = failure(call, ask("puppet", {"raise": "é" * 30000}))
    assert code == Code.INTERNAL and "ValueError: éé" in details
    assert "exited with status 3" in failure(call, ask("puppet", {"exit": 3}))[1]
    many = inference.PredictionsRequest(
        model_name="puppet", input={str(i): b"" for i in range(1025)}
    )
    assert failure(call, many)[1] == "The request has 1025 inputs; the limit is 1024"
    assert answer(call(ask("puppet", {}, model_version="1.0")))["batch"] == 1


def test_any_call_suits_any_handler(serve_grpc, puppet):
    server = serve_grpc(puppet.path, "--max-response-size", 1000)
    stub, pids = predictor(server), server.worker_pids("puppet")
    stream = stub.StreamPredictions(ask("puppet", {"chunks": ["one", "two"], "hold": "go"}))
    assert [next(stream).prediction, next(stream).prediction] == [b"one", b"two"]
    puppet.set("go")
    assert [answer(response)["batch"] for response in stream] == [1]
    assert len(list(stub.StreamPredictions(ask("puppet", {})))) == 1
    joined = stub.Predictions(ask("puppet", {"chunks": ["one", "two"]}))
    assert joined.prediction.startswith(b"onetwo{")
    too_long = ask("puppet", {"chunks": ["x" * 600], "times": 3})
    assert "max_response_size" in failure(stub.Predictions, too_long)[1]

    stream = stub.StreamPredictions(ask("puppet", {"chunks": ["one"], "raise": "late"}))
    assert next(stream).prediction == b"one"
    assert "late" in failure(list, stream)[1]
    assert server.worker_pids("puppet") == pids


def test_continuous_batching_streams_to_its_end(serve_grpc, store):
    source = """
    steps = {}
    def handle(data, context):
        ids = [context.request_ids[i] for i in range(len(data or []))]
        for i in ids:
            steps[i] = steps.get(i, 0) + 1
        context.stopping_criteria = [lambda text: text == "3"] * len(ids)
        return [str(steps[i]) for i in ids]
    """
    config = "continuousBatching: true\nbatchSize: 4"
    stub = predictor(serve_grpc(write_model(store / "m", source, config=config)))
    streams = [stub.StreamPredictions(ask("m", b"")) for _ in range(6)]
    assert [[r.prediction for r in stream] for stream in streams] == [[b"1", b"2", b"3"]] * 6
    assert stub.Predictions(ask("m", b"")).prediction == b"123"


def test_two_way_stream_keeps_order_and_outlives_failures(serve_grpc, puppet):
    stub = predictor(serve_grpc(puppet.path, "--workers", 2))
    orders = [{"tag": i} for i in range(200)]
    orders[5] = {"raise": "five"}
    requests = [*(ask("puppet", order) for order in orders), ask("absent", {})]
    *responses, last = stub.StreamPredictions2(iter(requests))
    failed = responses.pop(5).status
    assert [answer(r)["tag"] for r in responses] == [i for i in range(200) if i != 5]
    assert failed.code == Code.INTERNAL.value[0] and "five" in failed.message
    info = ErrorInfo()
    assert last.status.details[0].Unpack(info) and info.reason == "ModelNotFoundException"
    assert list(stub.StreamPredictions2(iter([]))) == []


def test_sequences_with_an_id_and_without(serve_grpc, store):
    config = "sequenceBatching: true\nmaxNumSequence: 8\nminWorkers: 2"
    stub = predictor(serve_grpc(write_model(store / "m", COUNTER, config=config)))
    named = stub.StreamPredictions2(ask("m", n, sequence_id="a") for n in range(1, 6))
    assert [r.prediction.split()[0] for r in named] == [b"1", b"3", b"6", b"10", b"15"]
    assert stub.Predictions(ask("m", 5, sequence_id="a")).prediction == b"20 None"

    first, second = stub.StreamPredictions2(ask("m", n) for n in (1, 2))
    assert (first.prediction, second.prediction) == (b"1 true", b"3 None")
    assert first.sequence_id == second.sequence_id != ""
    assert stub.Predictions(ask("m", 4, sequence_id=first.sequence_id)).prediction == b"7 None"


@pytest.mark.parametrize(
    ("door", "code"), [("start", Code.UNAVAILABLE), ("serve", Code.RESOURCE_EXHAUSTED)]
)
def test_full_queue_refuses_at_once(start, serve_grpc, puppet, door, code):
    if door == "start":
        server = start("--models", "puppet", config="job_queue_size=1")
    else:
        server = serve_grpc(puppet.path, "--queue-size", 1)
    call = predictor(server).Predictions
    held = call.future(ask("puppet", {"tag": 0, "hold": "go"}))
    puppet.wait_started(0)
    queued = call.future(ask("puppet", {}))
    wait_queued(server, 1)
    for _ in range(3):
        refusal = failure(call, ask("puppet", {}))
        assert refusal[0] == code and "job_queue_size" in refusal[1]
    puppet.set("go")
    assert held.result().prediction and queued.result().prediction
    assert metric(server, "torchd_requests_total", outcome="queue_full") == 3


def test_expired_and_cancelled_calls_are_never_computed(serve_grpc, puppet):
    server = serve_grpc(puppet.path)
    call, pids = predictor(server).Predictions, server.worker_pids("puppet")
    held = call.future(ask("puppet", {"tag": "held", "hold": "go"}))
    puppet.wait_started("held")
    hasty = [call.future(ask("puppet", {"tag": i}), timeout=0.1) for i in range(50)]
    assert {future.code() for future in hasty} == {Code.DEADLINE_EXCEEDED}
    wait_queued(server, 0)
    leavers = [call.future(ask("puppet", {"tag": "left"})) for _ in range(5)]
    wait_queued(server, 5)
    for future in [*leavers, held]:
        future.cancel()
    wait_queued(server, 0)
    puppet.set("go")
    assert [answer(call(ask("puppet", {"tag": "patient"})))["pid"]] == pids
    assert puppet.journal == ["held", "patient"]
    wait_until(lambda: metric(server, "torchd_buffered_bytes") == 0, "the buffers to be freed")


def test_stop_answers_accepted_calls_and_ends_idle_streams(serve_grpc, puppet):
    server = serve_grpc(puppet.path)
    stub = predictor(server)
    idle = Conversation(stub)
    idle.say(ask("puppet", {}))
    calls = [stub.Predictions.future(ask("puppet", {"tag": i, "hold": "go"})) for i in range(4)]
    wait_queued(server, 3)
    server.process.send_signal(signal.SIGTERM)
    assert failure(list, idle.responses) == (Code.UNAVAILABLE, "The server is stopping")
    puppet.set("go")
    assert [answer(call.result())["tag"] for call in calls] == [0, 1, 2, 3]
    assert server.process.wait(20) == 0


def test_management(start, store):
    for version in ("1.0", "2.0"):
        write_mar(store / f"m{version}.mar", MIRROR, name="m", version=version)
    server = start()
    stub = manager(server)

    def call(method, **fields):
        return getattr(stub, method)(getattr(management, f"{method}Request")(**fields)).msg

    def describe(**fields):
        return json.loads(call("DescribeModel", model_name="m", **fields))

    assert call("RegisterModel", url="m1.0.mar", batch_size=3, synchronous=True) == (
        'Model "m" Version: 1.0 registered with 1 initial workers'
    )
    assert call("RegisterModel", url="m2.0.mar") == "Processing worker updates..."
    assert failure(call, "RegisterModel", url="m2.0.mar")[0] == Code.ALREADY_EXISTS
    assert failure(call, "RegisterModel", url="absent.mar")[0] == Code.NOT_FOUND
    assert failure(call, "RegisterModel")[0] == Code.INVALID_ARGUMENT
    assert json.loads(call("ListModels")) == server.manage("GET", "/models").json()
    assert [(v["modelVersion"], v["batchSize"]) for v in describe(model_version="all")] == [
        ("1.0", 3),
        ("2.0", 1),
    ]
    assert describe(customized=True)[0]["customizedMetadata"] == {"mine": 1}

    assert "scaled to 2" in call("ScaleWorker", model_name="m", min_worker=2, synchronous=True)
    assert len(server.worker_pids("m")) == 2
    assert failure(call, "UnregisterModel", model_name="m")[0] == Code.FAILED_PRECONDITION
    assert failure(call, "SetDefault", model_name="m")[0] == Code.INVALID_ARGUMENT
    call("SetDefault", model_name="m", model_version="2.0")
    assert call("UnregisterModel", model_name="m", model_version="1.0") == 'Model "m" unregistered'
    assert [v["modelVersion"] for v in describe(model_version="all")] == ["2.0"]
    line = '"gRPC org.pytorch.serve.grpc.management.ManagementAPIsService/SetDefault HTTP/2.0" '
    server.wait_log(line + "0 ")
    assert line + "3 " in server.log


def test_registration_obeys_the_model_api_switch(start, puppet):
    stub = manager(start("--models", "puppet", flags=["--disable-token-auth"]))
    for call, request in [
        (stub.RegisterModel, management.RegisterModelRequest(url="puppet")),
        (stub.UnregisterModel, management.UnregisterModelRequest(model_name="puppet")),
    ]:
        code, details = failure(call, request)
        assert code == Code.PERMISSION_DENIED and "--enable-model-api" in details
