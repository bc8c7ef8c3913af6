"""The Open Inference Protocol over gRPC, through Triton's own client and its messages."""

import json
import queue

import numpy as np
import pytest
import tritonclient.grpc as triton
from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from harness import ROOT, write_mar, write_model
from harness.rpc import Code, channel, failure, grpc_port
from native import oip
from native.models import write_onnx
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

DIGITS = ROOT / "examples/digits/digits.onnx"
SEVEN = np.array(json.loads((ROOT / "examples/digits/seven.json").read_text()), np.float32)
STANDARD, TORCHSERVES = "inference", "org.pytorch.serve.grpc.openinference"
FIELDS = {
    "BOOL": "bool",
    **dict.fromkeys(["INT8", "INT16", "INT32"], "int"),
    **dict.fromkeys(["UINT8", "UINT16", "UINT32"], "uint"),
    **{name: name.lower() for name in ("INT64", "UINT64", "FP32", "FP64", "BYTES")},
}


def client_of(server, offset=0):
    return triton.InferenceServerClient(f"127.0.0.1:{grpc_port(server) + offset}")


def tensor(name, datatype, array):
    array = oip.for_client(datatype, np.asarray(array, object if datatype == "BYTES" else None))
    return triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array)


def typed(name, datatype, values, shape=None, field=None):
    contents = {f"{field or FIELDS[datatype]}_contents": values}
    return {
        "name": name,
        "datatype": datatype,
        "shape": shape or [len(values)],
        "contents": contents,
    }


def infer(server, package, *inputs, model_name="m", **fields):
    call = channel(grpc_port(server)).unary_unary(f"/{package}.GRPCInferenceService/ModelInfer")
    request = service_pb2.ModelInferRequest(model_name=model_name, inputs=inputs, **fields)
    return service_pb2.ModelInferResponse.FromString(call(request.SerializeToString()))


def refusal(call, *args, **options):
    with pytest.raises(InferenceServerException) as caught:
        call(*args, **options)
    return caught.value.status().removeprefix("StatusCode."), caught.value.message()


def plain(array):
    return [x.decode() if isinstance(x, bytes) else x for x in array.ravel().tolist()]


def streaming(client):
    answers = queue.SimpleQueue()
    client.start_stream(lambda result, error: answers.put(error or result))
    return lambda: answers.get(timeout=20)


@pytest.mark.parametrize("kind", ["native", "fields", "document"])
def test_every_type_comes_back(serve_grpc, store, kind):
    if kind == "native":
        model = write_onnx(store / "m.onnx", oip.EVERY_TYPE_GRAPH)
    elif kind == "fields":
        model = write_model(store / "m", oip.EVERY_TYPE, config=oip.EVERY_TYPE_YAML)
    else:
        model = write_model(store / "m", oip.READS_DOCUMENT, config="oipRows: document")
    client = client_of(serve_grpc(model))
    inputs = [tensor(f"{t}_in", t, array) for t, (_, array) in oip.TYPES.items()]
    for compression in (None, "gzip", "deflate"):
        result = client.infer("m", inputs, request_id="é1", compression_algorithm=compression)
        assert result.get_response().id == "é1"
        for name, (_, sent) in oip.TYPES.items():
            output = result.get_output(f"{name}_out")
            assert (output.datatype, output.shape, output.parameters) == (name, [2, 2], {})
            assert plain(result.as_numpy(f"{name}_out")) == plain(sent)
    chosen = client.infer("m", inputs, outputs=[triton.InferRequestedOutput("FP16_out")])
    assert [output.name for output in chosen.get_response().outputs] == ["FP16_out"]


def test_typed_contents_of_every_type_that_has_them(serve_grpc, store):
    source = oip.READS_DOCUMENT
    server = serve_grpc(write_model(store / "m", source, config="oipRows: document"))
    sent = {name: plain(oip.TYPES[name][1]) for name in FIELDS}
    inputs = [
        typed(t, t, [v.encode() for v in values] if t == "BYTES" else values, [2, 2])
        for t, values in sent.items()
    ]
    result = triton.InferResult(infer(server, STANDARD, *inputs))
    assert {name: plain(result.as_numpy(name)) for name in sent} == sent

    # TorchServe's name for the service gives typed contents back.
    numbers = [each for each in inputs if each["name"] not in ("BYTES", "UINT64")]
    response = infer(server, TORCHSERVES, *numbers)
    assert not response.raw_output_contents and len(response.outputs) == len(numbers)
    for output in response.outputs:
        assert getattr(output.contents, f"{FIELDS[output.name]}_contents") == sent[output.name]
    assert "send raw contents" in failure(infer, server, TORCHSERVES, *inputs)[1]
    large = [float(n) for n in range(50000)]
    assert (
        infer(server, TORCHSERVES, typed("x", "FP32", large)).outputs[0].contents.fp32_contents
        == large
    )
    raw = {"name": "x", "datatype": "FP16", "shape": [1]}
    assert infer(server, TORCHSERVES, raw, raw_input_contents=[b"\0<"]).raw_output_contents == [
        b"\0<"
    ]


def test_bad_tensors_are_refused_by_name(serve_grpc):
    server = serve_grpc(f"m={DIGITS}")
    name = client_of(server).get_model_metadata("m").inputs[0].name
    bare = {"name": name, "datatype": "FP32", "shape": [1, 64]}
    cases = [
        ([typed(name, "FP32", [1.0], [1, 64])], {}, "needs 256"),
        ([typed(name, "FP32", [1], field="int")], {}, "has int_contents, but FP32 belongs in"),
        ([typed(name, "INT8", [128])], {}, "128, which is no INT8"),
        ([typed(name, "UINT16", [65536])], {}, "65536, which is no UINT16"),
        ([{**bare, "datatype": "FP16"}], {}, "Use raw contents"),
        ([{**bare, "shape": [1] * 65}], {}, "over 64 dimensions"),
        ([typed('"\\\n', "FP32", [1.0])], {}, "no input"),
        ([bare], {"raw_input_contents": [b"", b""]}, "1 inputs and 2 raw_input_contents"),
        ([typed(name, "FP32", [1.0])], {"raw_input_contents": [b"1234"]}, "raw contents too"),
        ([bare] * 1025, {}, "over 1024"),
    ]
    for inputs, fields, cause in cases:
        code, details = failure(infer, server, STANDARD, *inputs, **fields)
        assert code == Code.INVALID_ARGUMENT and cause in details, details


def test_health_metadata_config_and_statistics_are_those_of_http(serve_grpc):
    server = serve_grpc(DIGITS, "--batch-size", 4)
    client = client_of(server)
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("digits") and not client.is_model_ready("absent")
    assert client.get_server_metadata(as_json=True) == server.infer("GET", "/v2").json()
    metadata = client.get_model_metadata("digits")
    [spec], [version] = metadata.inputs, metadata.versions
    assert (metadata.name, spec.datatype, spec.shape) == ("digits", "FP32", [-1, 64])
    assert refusal(client.get_model_metadata, "digits", "99")[0] == "NOT_FOUND"

    config, over_http = (
        client.get_model_config("digits").config,
        server.infer("GET", "/v2/models/digits/config").json(),
    )
    assert set(client.get_model_config("digits", as_json=True)["config"]) >= {
        key for key, value in over_http.items() if value
    }
    assert config.input[0].data_type == triton.model_config_pb2.TYPE_FP32
    assert config.input[0].dims == over_http["input"][0]["dims"]
    assert config.parameters["batchSize"].string_value == "4"
    assert config.instance_group[0].kind == config.instance_group[0].KIND_CPU

    for _ in range(3):
        result = client.infer("digits", [tensor(spec.name, "FP32", SEVEN)], model_version=version)
        assert result.as_numpy("label").tolist() == [7]
    for name in ("digits", ""):
        [stats] = client.get_inference_statistics(name).model_stats
        assert stats.inference_count == stats.inference_stats.success.count == 3
        assert stats.inference_stats.success.ns > 0 and stats.batch_stats[0].batch_size == 1
    assert refusal(client.get_system_shared_memory_status)[0] == "UNIMPLEMENTED"


def test_repository_is_on_the_management_port(start, store):
    write_mar(store / "m.mar", oip.IN_ENVELOPE)
    server = start()
    assert refusal(client_of(server).load_model, "m")[0] == "UNIMPLEMENTED"
    client = client_of(server, 1)

    def states():
        return {model.name: model.state for model in client.get_model_repository_index().models}

    assert list(states()) == ["m"] and states()["m"] != "READY"
    client.load_model("m")
    assert states() == {"m": "READY"} and client_of(server).is_model_ready("m")
    assert refusal(client.load_model, "m", files={"file:1/x": b"\xff"}, config="{}")[0] == (
        "INVALID_ARGUMENT"
    )
    assert refusal(client.load_model, "absent")[0] == "NOT_FOUND"
    client.unload_model("m")
    assert not client_of(server).is_model_ready("m")


def test_timeout_parameter(serve_grpc, store):
    client = client_of(serve_grpc(write_model(store / "m", oip.EVALUATES)))
    code = tensor("code", "BYTES", ["str(imp('time').sleep(1))"])
    assert refusal(client.infer, "m", [code], timeout=50_000)[0] == "DEADLINE_EXCEEDED"


def test_stream_takes_many_requests_and_outlives_failures(serve_grpc):
    with client_of(serve_grpc(DIGITS, "--workers", 2, "--queue-size", 64)) as client:
        name, answer = client.get_model_metadata("digits").inputs[0].name, streaming(client)
        for i in range(500):
            model = "absent" if i == 7 else "digits"
            client.async_stream_infer(model, [tensor(name, "FP32", SEVEN)], request_id=str(i))
        answers = [answer() for _ in range(500)]
    [error] = [each for each in answers if isinstance(each, InferenceServerException)]
    assert error.message() == "Model not found: absent"
    answers.remove(error)
    assert {int(each.get_response().id) for each in answers} == set(range(500)) - {7}
    assert {each.as_numpy("label").item() for each in answers} == {7}


def test_streaming_handler_gives_a_response_for_each_chunk(serve_grpc, store):
    with client_of(serve_grpc(write_model(store / "m", oip.STREAMS))) as client:
        words, answer = [tensor("text", "BYTES", ["one two"])], streaming(client)
        client.async_stream_infer("m", words)
        responses = [answer().get_response() for _ in range(3)]
        assert [r.raw_output_contents[0][4:] for r in responses] == [b"one", b"two", b"end"]
        ends = [r.parameters["triton_final_response"].bool_param for r in responses]
        assert ends == [False, False, True]
        assert "Call ModelStreamInfer" in refusal(client.infer, "m", words)[1]


def test_sequence_that_is_sent_all_at_once(serve_grpc, store):
    model = write_model(store / "m", oip.SUMS, config="sequenceBatching: true")
    with client_of(serve_grpc(model)) as client:
        answer = streaming(client)
        for n in range(1, 7):
            inputs = [tensor("n", "INT64", [n])]
            client.async_stream_infer("m", inputs, sequence_id=9, sequence_start=n == 1)
        assert [answer().as_numpy("sum").item() for _ in range(6)] == [1, 3, 6, 10, 15, 21]


def test_our_messages_have_the_numbers_of_tritons(serve_grpc):
    database = ProtoReflectionDescriptorDatabase(channel(grpc_port(serve_grpc(DIGITS))))
    name = "inference.GRPCInferenceService"
    ours = descriptor_pool.DescriptorPool(database).FindServiceByName(name)
    theirs = descriptor_pool.Default().FindServiceByName(name)

    def compare(mine, reference):
        for field in mine.fields:
            other = reference.fields_by_name[field.name]
            shape = (field.number, field.type, field.is_repeated)
            assert shape == (other.number, other.type, other.is_repeated), field.full_name
            for value in field.enum_type.values if field.enum_type else []:
                assert other.enum_type.values_by_name[value.name].number == value.number
            if field.message_type:
                compare(field.message_type, other.message_type)

    assert len(ours.methods) == 12
    for method in ours.methods:
        compare(method.input_type, theirs.methods_by_name[method.name].input_type)
        compare(method.output_type, theirs.methods_by_name[method.name].output_type)
