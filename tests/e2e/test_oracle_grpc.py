"""The same gRPC calls to pip's TorchServe and to torchd, on one store."""

import json

import pytest
from google.protobuf.empty_pb2 import Empty
from harness import wait_until, write_mar
from harness.rpc import (
    Code,
    ask,
    channel,
    grpc,
    grpc_port,
    inference,
    management,
    manager,
    predictor,
)
from oracle.servers import running_pair
from oracle.setups import Setup
from tritonclient.grpc import service_pb2

pytestmark = [pytest.mark.full, pytest.mark.timeout(400)]

EVALUATES = """
from ts.handler_utils.utils import send_intermediate_predict_response
from ts.utils.util import PredictionException

def refuse(status):
    raise PredictionException("refused", status)

def handle(rows, context):
    def send(text):
        send_intermediate_predict_response([text], context.request_ids, "", 200, context)
    if rows and context.get_request_header(0, "describe"):
        return [{"mine": 1}]
    scope = {"context": context, "refuse": refuse, "send": send}
    return rows and [eval(bytes(row["body"]), {**scope, "row": row}) for row in rows]
"""
COUNTS = """
totals = {}
def handle(rows, context):
    answers = []
    for index, row in enumerate(rows or []):
        name = context.get_sequence_id(index)
        totals[name] = totals.get(name, 0) + int(row["body"])
        answers.append(f"{name} {totals[name]}")
    return answers
"""
# What it was given, as one BYTES output, and numbers.
READS_DOCUMENT = """
def handle(rows, context):
    return rows and [{
        "id": "a", "model_name": "document", "model_version": "1.0",
        "outputs": [
            {"name": "seen", "datatype": "BYTES", "shape": [1], "data": [row["body"]]},
            {"name": "word", "datatype": "BYTES", "shape": [1], "data": ["x"]},
            {"name": "real", "datatype": "FP32", "shape": [2], "data": [0.5, 2]},
            {"name": "whole", "datatype": "INT64", "shape": [1], "data": [-3]},
            {"name": "truth", "datatype": "BOOL", "shape": [1], "data": [True]},
        ],
    } for row in rows]
"""
MODELS = {
    "evaluate": (EVALUATES, None),
    "counts": (COUNTS, "sequenceBatching: true\nmaxNumSequence: 4\nsequenceMaxIdleMSec: 60000"),
    "document": (READS_DOCUMENT, None),
}
SETTINGS = {"default_workers_per_model": 1, "ts_open_inference_protocol": "true"}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oracle")
    for name, (source, config) in MODELS.items():
        write_mar(folder / f"store/{name}.mar", source, config=config)
    for version in ("1.0", "2.0"):
        write_mar(folder / f"store/spare{version}.mar", EVALUATES, name="spare", version=version)
    setup = Setup({}, [f"{name}.mar" for name in MODELS], SETTINGS)
    with running_pair(setup, folder, folder / "store") as sides:
        yield sides


def outcome(call, *args):
    """The answer, or the status with its first line: TorchServe adds a Java class's name."""
    try:
        answer = call(*args, timeout=100)
        return list(answer) if hasattr(answer, "__next__") else answer
    except grpc.RpcError as error:
        return error.code(), (error.details() or "").partition("\n")[0]


def predicted(pair, method, request):
    return [outcome(getattr(predictor(side), method), request) for side in pair]


def managed(pair, method, **fields):
    request = getattr(management, f"{method}Request")(**fields)
    answers = [outcome(getattr(manager(side), method), request) for side in pair]
    return [getattr(answer, "msg", answer) for answer in answers]


def test_ping(pair):
    theirs, ours = predicted(pair, "Ping", Empty())
    assert json.loads(ours.health) == json.loads(theirs.health)


@pytest.mark.parametrize(
    "code",
    [
        "'text é'",
        "b'\\0\\xff'",
        "''",
        "{'a': [1, 2.5, None]}",
        "[type(value).__name__ for value in row.values()]",
        "{name: value.hex() for name, value in sorted(row.items())}",
        "sorted(context.get_all_request_header(0).items())",
        "context.set_response_status(404) or 'still fine'",
        "context.set_response_header(0, 'a', 'b') or 'headers'",
        *(f"refuse({status})" for status in (400, 401, 403, 404, 409, 416, 418, 429, 499)),
        *(f"refuse({status})" for status in (500, 501, 502, 503, 504, 600)),
    ],
)
def test_prediction(pair, code):
    inputs = {"body": code.encode(), "other": b"\0{}"}
    request = inference.PredictionsRequest(model_name="evaluate", input=inputs)
    theirs, ours = predicted(pair, "Predictions", request)
    assert ours == theirs


def test_prediction_of_a_version(pair):
    theirs, ours = predicted(pair, "Predictions", ask("evaluate", b"1", model_version="1.0"))
    assert ours == theirs and ours.prediction == b"1"


def test_stream(pair):
    code = b"send('one') or send('') or send({'a': 1}) or 'end'"
    theirs, ours = predicted(pair, "StreamPredictions", ask("evaluate", code))
    assert ours == theirs and len(ours) == 4


def test_sequence(pair):
    def converse(side):
        answers = []

        def requests():
            for n in (1, 2, 3):
                yield ask("counts", n, sequence_id="s")
                wait_until(lambda: len(answers) == n, "the answer")  # noqa: B023

        answers.extend(r for r in predictor(side).StreamPredictions2(requests(), timeout=100))
        return answers

    theirs, ours = map(converse, pair)
    assert ours == theirs and ours[-1].prediction == b"s 6"


def test_failures_have_truer_codes_and_causes(pair):
    for request, code in [
        (ask("absent", b""), Code.NOT_FOUND),
        (ask("evaluate", b"", model_version="9"), Code.NOT_FOUND),
        (ask("", b""), Code.INVALID_ARGUMENT),
    ]:
        theirs, ours = predicted(pair, "Predictions", request)
        assert (theirs[0], ours[0], ours[1]) == (Code.INTERNAL, code, theirs[1])
    theirs, ours = predicted(pair, "Predictions", ask("evaluate", b"1 / 0"))
    assert ours[0] == theirs[0] and ours[1].startswith(theirs[1]) and "ZeroDivision" in ours[1]


def test_life_of_a_model(pair):
    def same(method, **fields):
        theirs, ours = managed(pair, method, **fields)
        assert ours == theirs, method

    def described(**fields):
        theirs, ours = map(json.loads, managed(pair, "DescribeModel", model_name="spare", **fields))
        for a, b in zip(theirs, ours, strict=True):
            assert len(a.pop("workers")) == len(b.pop("workers"))
            assert {key: b.get(key) for key in a} == a

    timeouts = {"response_timeout": 70, "startup_timeout": 80, "max_batch_delay": 9}
    same("RegisterModel", url="spare1.0.mar", synchronous=True, batch_size=2, **timeouts)
    described()
    same("RegisterModel", url="spare2.0.mar", initial_workers=1)
    same("ScaleWorker", model_name="spare", model_version="2.0", min_worker=2, synchronous=True)
    same("ScaleWorker", model_name="spare", synchronous=True)
    same("ScaleWorker", model_name="spare", min_worker=3, max_worker=2)
    described(model_version="all")
    same("SetDefault", model_name="spare", model_version="2.0")
    described()
    for fields in ({"limit": 100}, {"limit": 2}, {"limit": 2, "next_page_token": 3}):
        theirs, ours = map(json.loads, managed(pair, "ListModels", **fields))
        assert ours == theirs
    for method in ("DescribeModel", "ScaleWorker", "SetDefault", "UnregisterModel"):
        same(method, model_name="absent", model_version="1.0")
        same(method, model_name="spare", model_version="9")

    theirs, ours = managed(pair, "RegisterModel", url="spare1.0.mar")
    assert (theirs[0], ours[0]) == (Code.UNKNOWN, Code.ALREADY_EXISTS)
    theirs, ours = managed(pair, "UnregisterModel", model_name="spare", model_version="2.0")
    assert (theirs[0], ours[0]) == (Code.UNKNOWN, Code.FAILED_PRECONDITION)
    theirs, ours = map(json.loads, managed(pair, "ListModels"))
    assert (len(theirs["models"]), len(ours["models"])) == (0, 4)
    for fields in ({}, {"url": "absent.mar"}):
        theirs, ours = managed(pair, "RegisterModel", **fields)
        assert ours[0] == theirs[0] and ours[1].startswith(theirs[1])
    same("UnregisterModel", model_name="spare", model_version="1.0")
    same("UnregisterModel", model_name="spare")


def test_customized_describe(pair):
    answers = managed(pair, "DescribeModel", model_name="evaluate", customized=True)
    theirs, ours = (json.loads(answer)[0]["customizedMetadata"] for answer in answers)
    assert ours == theirs


def by_oip(pair, method, **fields):
    request = getattr(service_pb2, f"{method}Request")(**fields)
    response = getattr(service_pb2, f"{method}Response")
    path = f"/org.pytorch.serve.grpc.openinference.GRPCInferenceService/{method}"
    calls = [
        channel(grpc_port(side)).unary_unary(
            path, type(request).SerializeToString, response.FromString
        )
        for side in pair
    ]
    return [outcome(call, request) for call in calls]


def test_open_inference_probes(pair):
    for method, fields in [
        ("ServerLive", {}),
        ("ServerReady", {}),
        ("ModelReady", {"name": "counts"}),
    ]:
        theirs, ours = by_oip(pair, method, **fields)
        assert ours == theirs
    for method in ("ModelReady", "ModelMetadata"):
        theirs, ours = by_oip(pair, method, name="absent")
        assert ours == theirs
    theirs, ours = by_oip(pair, "ModelMetadata", name="counts")
    assert (ours.name, ours.versions) == (theirs.name, theirs.versions)


def test_open_inference_request_and_answer(pair):
    inputs = [
        {"name": name, "datatype": datatype, "shape": [len(values)], "contents": {name: values}}
        for name, datatype, values in [
            ("fp32_contents", "FP32", [0.1, 2.0, 1e-20]),
            ("fp64_contents", "FP64", [0.1, -3.0]),
            ("int_contents", "INT16", [-5]),
            ("int64_contents", "INT64", [2**40]),
            ("uint_contents", "UINT8", [200]),
            ("bool_contents", "BOOL", [True, False]),
            ("bytes_contents", "BYTES", [b"\xff\x00 image"]),
        ]
    ]
    theirs, ours = by_oip(pair, "ModelInfer", model_name="document", id="7", inputs=inputs)
    seen = [json.loads(each.outputs.pop(0).contents.bytes_contents[0]) for each in (theirs, ours)]
    assert seen[1] == seen[0]
    assert ours == theirs
