"""Python handlers on the Open Inference Protocol, through Triton's own client and by hand."""

import json
import struct

import numpy as np
import pytest
import tritonclient.http as triton
from harness import ROOT, python_of, run_torchd, together, write_model
from native import oip
from native.oip import LENGTH, binary_request, client_of, refusal_of, tensor, text

FORMS = [(True, True), (True, False), (False, True), (False, False)]


@pytest.fixture
def handler(serve, tmp_path):
    def run(source, *flags, config=None):
        return serve(write_model(tmp_path / "m", source, config=config), *flags)

    return run


@pytest.fixture
def as_torchserve(start, store):
    def run(source, properties="", config=None):
        write_model(store / "m", source, config=config)
        return start("--models", "m", config=properties)

    return run


def entry(data, shape=None, name="x", datatype="FP32", **fields):
    shape = [len(data)] if shape is None else shape
    return {"name": name, "datatype": datatype, "shape": shape, "data": data, **fields}


def sized(size, shape, datatype="FP32"):
    return entry(None, shape, datatype=datatype, parameters={"binary_data_size": size})


def infer(server, *inputs, **fields):
    return server.infer("POST", "/v2/models/m/infer", json={"inputs": inputs, **fields})


def infer_binary(server, *args, **fields):
    return server.infer("POST", "/v2/models/m/infer", **binary_request(*args, **fields))


def evaluate(server, code, *inputs, **fields):
    return infer(server, entry([code], name="code", datatype="BYTES"), *inputs, **fields)


def outputs_of(result):
    names = [output["name"] for output in result.get_response()["outputs"]]
    return {name: result.as_numpy(name).tolist() for name in names}


def assert_refused(reply, cause, status=400):
    assert (reply.status, cause in reply.json()["error"]) == (status, True), reply.text


@pytest.mark.parametrize("rows", ["fields", "arrays"])
def test_every_type_through_declared_fields(handler, rows):
    python = python_of("test" if rows == "arrays" else "bare")
    server = handler(
        oip.EVERY_TYPE, "--python", python, config=f"oipRows: {rows}\n{oip.EVERY_TYPE_YAML}"
    )
    with client_of(server) as client:
        for binary_in, binary_out in FORMS:
            oip.every_type_comes_back(client, binary_in, binary_out)
        metadata, config = client.get_model_metadata("m"), client.get_model_config("m")
    assert metadata["platform"] == config["backend"] == "python"
    assert metadata["outputs"][-1] == {"name": "BYTES_out", "datatype": "BYTES", "shape": [-1, 2]}
    assert config["input"][0] == {"name": "INT8_in", "data_type": "TYPE_INT8", "dims": [2]}

    # No client sends BF16 in JSON, though the protocol allows it.
    sent = [entry(a.tolist(), [2, 2], f"{t}_in", t) for t, (_, a) in oip.TYPES.items()]
    assert [output["data"] for output in infer(server, *sent).json()["outputs"]] == [
        array.ravel().tolist() for _, array in oip.TYPES.values()
    ]
    assert_refused(infer(server, *sent[1:]), "lacks the input 'INT8_in'")
    assert_refused(infer(server, entry([1]), *sent), "There is no input 'x'")
    assert_refused(infer(server, {**sent[0], "shape": [4]}, *sent[1:]), "must be INT8 [-1, 2]")
    assert_refused(infer(server, *sent, outputs=[{"name": "y"}]), "There is no output 'y'")


@pytest.mark.parametrize("decodes", ["true", "false"])
def test_every_type_through_a_handler_that_reads_the_json(as_torchserve, decodes):
    server = as_torchserve(oip.READS_DOCUMENT, f"decode_input_request={decodes}")
    with client_of(server) as client:
        for binary_in, binary_out in FORMS:
            oip.every_type_comes_back(client, binary_in, binary_out)
        result = client.infer("m", [tensor("x", "FP32", np.ones(2, "f4"), False)], request_id="7")
    assert (result.get_response()["model_name"], result.get_response()["id"]) == ("own", "7")
    assert result.get_output("x")["parameters"] == {"binary_data_size": 8}


def test_plain_json_stays_the_handlers_own_under_torchserve(as_torchserve):
    server = as_torchserve("def handle(rows, context): return rows and [rows[0]]")
    own = {"parameters": {"timeout": 1, "priority": "high"}, "outputs": [{"name": "absent"}]}
    reply = infer(server, "anything", **own)
    assert reply.text == json.dumps({"body": {"inputs": ["anything"], **own}}, indent=2)


def test_a_handler_may_read_and_write_binary_data_itself(as_torchserve):
    source = f"""
        def handle(rows, context):
            if rows:
                length = context.get_request_header(0, "{LENGTH}")
                context.set_response_header(0, "{LENGTH}", length)
                return [rows[0]["body"]]
    """
    server = as_torchserve(source, config="oipRows: raw")
    sent = binary_request([sized(4, [1])], b"abcd", parameters={"binary_data_output": True})
    reply = server.infer("POST", "/v2/models/m/infer", **sent)
    assert (reply.body, reply.headers[LENGTH]) == (sent["body"], sent["headers"][LENGTH])


def test_the_envelope_takes_binary_tensors_and_a_choice_of_outputs(as_torchserve):
    server = as_torchserve(oip.IN_ENVELOPE, "service_envelope=kservev2")
    numbers = {name: array for name, (_, array) in oip.TYPES.items() if name != "BYTES"}
    inputs = [tensor(name, name, array) for name, array in numbers.items()]
    inputs += [text("words", "é"), text("file", b"\xff\0")]
    with client_of(server) as client:
        assert outputs_of(client.infer("m", inputs)) == {
            **{name: array.tolist() for name, array in numbers.items()},
            **{"words": ["é".encode()], "file": [b"\xff\0"]},
        }
        chosen = [triton.InferRequestedOutput("words", False), triton.InferRequestedOutput("INT8")]
        result = client.infer("m", inputs, outputs=chosen)
        assert list(outputs_of(result).items()) == [
            ("words", ["é"]),
            ("INT8", [[-128, 0], [1, 127]]),
        ]
        absent = [triton.InferRequestedOutput("absent")]
        assert refusal_of(client.infer, "m", inputs, outputs=absent)[0] == 400

    both = entry([1], name="a"), entry([2], name="b")
    for asked, given in [("b", ["b"]), ("absent", ["a", "b"])]:  # TorchServe ignores the second
        reply = infer(server, *both, outputs=[{"name": asked}])
        assert [output["name"] for output in reply.json()["outputs"]] == given


def test_the_envelopes_outputs_take_the_declared_names_and_types(handler):
    config = "oip: {outputs: [{name: y, datatype: fp16, shape: [-1]}]}"
    server = handler(oip.IN_ENVELOPE, "--envelope", "kservev2", config=config)
    assert infer(server, entry([0.5])).json()["outputs"] == [entry([0.5], [1], "y", "FP16")]


def test_the_envelopes_handler_may_fill_one_buffer_for_each_request(as_torchserve):
    source = """
        buffer = [0]

        def handle(rows, context):
            if rows:
                buffer[0] = rows[0]["data"][0]
                return [buffer]
    """
    properties = "service_envelope=kservev2\nadaptive_batching=false"
    server = as_torchserve(source, properties, "batchSize: 2\nmaxBatchDelay: 20000")
    replies = together(lambda number: infer(server, entry([number])), [1, 2])
    assert [reply.json()["outputs"][0]["data"] for reply in replies] == [[1], [2]]


def test_the_echo_example_needs_no_change(serve):
    server = serve(f"echo={ROOT}/examples/echo/handler.py")
    matrix = np.array([[1, 2], [3, 4]], "i4")
    with client_of(server) as client:
        for binary in (True, False):
            for inputs, expected in [
                ([text("any", "é", binary)], {"output": ["é".encode()]}),
                ([tensor("data", "INT32", matrix, binary)], {"output": matrix.tolist()}),
                (
                    [text("a", "hi", binary), tensor("b", "INT32", matrix, binary)],
                    {"a": [b"hi"], "b": matrix.tolist()},
                ),
            ]:
                assert outputs_of(client.infer("echo", inputs)) == expected
        assert client.get_model_metadata("echo")["inputs"] == []


def test_results_become_outputs(handler):
    server = handler(oip.EVALUATES, "--python", python_of("test"))

    def strings(*data, name="output"):
        return entry(list(data), None, name, "BYTES")

    for code, expected in {
        "7": [entry([7], None, "output", "INT64")],
        "[[True], [False]]": [entry([True, False], [2, 1], "output", "BOOL")],
        "[1, float('nan'), -1e999]": [entry([1, "NaN", "-Infinity"], None, "output", "FP64")],
        "imp('numpy').arange(4, dtype='>u2').reshape(2, 2).T": [
            entry([0, 2, 1, 3], [2, 2], "output", "UINT16")
        ],
        "[0, imp('numpy').float32(0.5)]": [entry([0, 0.5], None, "output", "FP64")],
        "None": [strings("null")],
        "{'cat': 0.5}": [strings('{"cat":0.5}')],
        "[{'a': 1}, 'b']": [strings('{"a":1}', "b")],
        "{'n': 'a', 'v': [1.5]}": [strings("a", name="n"), entry([1.5], None, "v", "FP64")],
        "{'outputs': [{'name': 'y', 'datatype': 'BF16', 'data': [1.01171875, 1.00390625]}]}": [
            entry([1.015625, 1.0], None, "y", "BF16")  # ties go to the even neighbour
        ],
        "context.set_response_content_type(0, 'image/png') or [*row]": [strings("code", "body")],
    }.items():
        reply = evaluate(server, code)
        assert reply.headers["Content-Type"] == "application/json"
        assert reply.json()["outputs"] == expected, code

    by_name = evaluate(server, "{'cat': 0.5, 'dog': 1}", outputs=[{"name": "cat"}], id="7")
    assert by_name.json() == {
        "model_name": "m",
        "model_version": "1.0",
        "id": "7",
        "outputs": [entry([0.5], None, "cat", "FP64")],
    }
    typed = entry(['{"a": [1]}'], datatype="BYTES", parameters={"content_type": "application/json"})
    assert evaluate(server, "row['x']['a']", typed).json()["outputs"][0]["data"] == [1]
    assert_refused(evaluate(server, "b'\\xff'"), "ask for it as binary data", 500)
    assert_refused(evaluate(server, "object()"), "not JSON serializable", 500)
    assert_refused(evaluate(server, "imp('ts.utils.util').utils.util.InvalidRequest('no')"), "no")
    assert_refused(evaluate(server, "1", outputs=[{"name": "y"}]), "the outputs are 'output'")
    own_status = evaluate(server, "context.set_response_status(422) or 'mine'")
    assert (own_status.status, own_status.text) == (422, "mine")


@pytest.mark.parametrize("envelope", ["none", pytest.param("kservev2", marks=pytest.mark.full)])
def test_torchs_tensors_keep_their_type_and_shape(handler, envelope):
    source = """
        import torch

        def handle(rows, context):
            matrix = torch.tensor([[1.5, 2], [3, 4]], requires_grad=True).T
            tensors = [matrix, matrix.bfloat16(), matrix.half(), matrix > 2, torch.tensor(7)]
            return tensors if rows and "name" in rows[0] else [dict(enumerate(tensors))]
    """
    server = handler(source, "--envelope", envelope, "--python", python_of("torch"))
    with client_of(server) as client:
        result = client.infer("m", [text("x", "")])
    types = [output["datatype"] for output in result.get_response()["outputs"]]
    assert types == ["FP32", "BF16", "FP16", "BOOL", "INT64"]
    assert list(outputs_of(result).values()) == [
        *[[[1.5, 3], [2, 4]]] * 3,
        [[False, True], [False, True]],
        [7],
    ]


def test_declared_outputs_are_named_converted_and_checked(handler):
    config = """oip:
      inputs:
        - {name: code, datatype: BYTES, shape: [1]}
        - {name: note, datatype: BYTES, shape: [1], optional: true, content_type: text/plain}
      outputs:
        - {name: scores, datatype: FP32, shape: [-1, 2]}
        - {name: label, datatype: BYTES, shape: [1]}
    """
    server = handler(oip.EVALUATES, "--python", python_of("test"), config=config)
    note = entry(["cat"], name="note", datatype="BYTES")
    for code in ("[1, 2], row['note'] + '!'", "{'label': 'cat!', 'scores': [[1, 2]], 'more': 0}"):
        assert evaluate(server, code, note).json()["outputs"] == [
            entry([1, 2], [1, 2], "scores"),
            entry(["cat!"], None, "label", "BYTES"),
        ]
    assert_refused(evaluate(server, "[1, 2, 3], ''"), "the model declares [-1, 2]", 500)
    assert_refused(evaluate(server, "imp('numpy').array([1e300, 0]), ''"), "cannot hold", 500)
    assert_refused(evaluate(server, "{'label': ''}"), "a dict with those keys", 500)


def test_a_wrong_declaration_fails_the_load(tmp_path, ports):
    for section, cause in {
        "{inputs: [{name: x, datatype: float, shape: [1]}]}": "oip.inputs[0] in the model's YAML",
        "{outputs: [{name: x, datatype: FP32, dims: [1]}]}": "has the key 'dims'",
    }.items():
        model = write_model(tmp_path / "m", oip.EVALUATES, config=f"oip: {section}")
        done = run_torchd(tmp_path, "serve", model, *ports)
        assert (done.returncode, cause in done.stdout) == (1, True), done.stdout


def test_wrong_requests_are_refused_with_their_cause(handler):
    server = handler("def handle(rows, context): return rows and ['seen'] * len(rows)")
    for bad, cause in [
        (7, "must be an object"),
        (entry([1], datatype="FLOAT"), '"datatype" must be one of'),
        (entry([1], datatype=["FP32"]), '"datatype" must be one of'),
        (entry([1], [1.0]), '"shape" must be'),
        (entry([1], [2]), "do not fill"),
        (entry([], [10**12, 0]), "over the limit"),
        (entry(None, [1]), "neither"),
        (entry(["a"]), "cannot hold"),
        (entry([[1], [2, 3]], [3]), "cannot hold"),
        (entry([256], datatype="UINT8"), "cannot hold"),
        (entry([1.5], datatype="INT8"), "cannot hold"),
        (entry([1e5], datatype="FP16"), "cannot hold"),
        (entry([3.4e38], datatype="BF16"), "cannot hold"),
        (entry([2], datatype="BOOL"), "only true and false"),
        (entry([1], parameters=[1]), "must be an object"),
        (entry(None, [1], parameters={"shared_memory_region": "r"}), "shared_memory_region"),
    ]:
        assert_refused(infer(server, bad), cause)
    good = entry([1])
    for fields, cause in [
        ({"id": 7}, '"id"'),
        ({"outputs": [{"name": "y"}] * 2}, "twice"),
        ({"outputs": [{"name": "y", "parameters": {"classification": 2}}]}, "classification"),
        ({"parameters": {"priority": 1}}, "priority"),
        ({"parameters": {"binary_data_output": "yes"}}, "true or false"),
        ({"parameters": {"timeout": -1}}, "microseconds"),
        ({"parameters": {"sequence_id": [1]}}, "sequence_id"),
        ({"parameters": {"sequence_id": "a\0b"}}, "sequence_id"),
        ({"parameters": {"sequence_id": "a\r\nb: c"}}, "sequence_id"),
        ({"parameters": {"timeout": 1, "more": "a" * 2**20}}, "send data as an input"),
        ({"parameters": {"sequence_end": 1}}, "sequence_end"),
    ]:
        assert_refused(infer(server, good, **fields), cause)
    assert_refused(infer(server, good, good), "twice")
    for bad, binary, cause in [
        (sized(8, [2]), b"1234", "4 bytes are left"),
        (sized(4, [1]), b"12345", "belong to no input"),
        (sized(3, [1]), b"123", "no whole number"),
        (sized(5, [1], "BYTES"), struct.pack("<I", 2) + b"a", "4-byte length"),
        (sized(1 << 20, [1 << 20] + [1] * 15, "UINT8"), bytes(1 << 20), "lists"),
        ({**sized(4, [1]), "data": [1]}, b"1234", "both"),
    ]:
        assert_refused(infer_binary(server, [bad], binary), cause)
    body = binary_request([sized(4, [1])], b"1234")["body"]
    for headers in ({}, {LENGTH: "0"}, {LENGTH: "x"}, {LENGTH: "9" * 30}):
        assert_refused(server.infer("POST", "/v2/models/m/infer", body, headers=headers), LENGTH)
    assert infer(server, entry([3.0, 1], [-1], datatype="INT8")).status == 200


@pytest.mark.parametrize("mode", ["", "asyncCommunication: true", "continuousBatching: true"])
def test_a_wrong_request_fails_alone_in_its_batch(handler, mode):
    config = f"batchSize: 4\nmaxBatchDelay: 20000\nadaptiveBatching: false\n{mode}"
    server = handler(oip.EVALUATES, config=config)
    own_id = "context.get_request_id(rows.index(row))"
    # Under continuous batching, what a handler raises fails its whole step.
    third = "0" if "continuous" in mode else "1 / 0"
    asks = [(own_id, [1]), (own_id, ["a"]), (third, [2]), (own_id, [3])]
    for order in (asks, asks[::-1]):
        replies = together(lambda ask: evaluate(server, ask[0], entry(ask[1])), order)
        for (code, data), reply in zip(order, replies, strict=True):
            assert reply.status == (400 if data == ["a"] else 500 if code == "1 / 0" else 200)
            if reply.status == 200 and code == own_id:
                assert reply.json()["outputs"][0]["data"] == [reply.headers["x-request-id"]]


def test_a_stream_is_a_line_for_each_answer_and_cannot_be_binary(handler):
    server = handler(oip.STREAMS)
    with client_of(server) as client:
        status, message = refusal_of(client.infer, "m", [text("x", "one two")])
    assert (status, "ModelStreamInfer" in message) == (400, True)
    lines = infer(server, entry(["one two"], datatype="BYTES")).text.splitlines()
    assert [json.loads(line)["outputs"][0]["data"] for line in lines] == [["one"], ["two"], ["end"]]


def test_sequences_are_named_and_ended_by_parameters(handler):
    server = handler(oip.SUMS, config="sequenceBatching: true\nmaxNumSequence: 2")
    with client_of(server) as client:

        def add(name, number, **marks):
            x = tensor("x", "INT32", np.array([number], "i4"))
            return outputs_of(client.infer("m", [x], sequence_id=name, **marks))

        large = 2**64 - 1
        assert add(large, 1, sequence_start=True)["id"] == [str(large).encode()]
        assert add("b", 10, sequence_start=True) == {"sum": [10], "id": [b"b"], "ends": [False]}
        assert refusal_of(add, 3, 0, sequence_start=True)[0] == 429
        assert add(large, 2)["sum"] == [3]
        assert add("b", 5, sequence_end=True) == {"sum": [15], "id": [b"b"], "ends": [True]}
        assert add(3, 7, sequence_start=True)["sum"] == [7]
        assert "sequence_batching" in client.get_model_config("m")


def test_timeout_ends_a_request_that_waits(handler, tmp_path):
    server = handler(oip.EVALUATES)
    released = tmp_path / "released"
    wait = (
        f"[imp('time').sleep(0.01) for _ in iter(imp('pathlib').Path('{released}').exists, True)]"
    )
    with client_of(server) as client:
        status, message = refusal_of(client.infer, "m", [text("code", wait)], timeout=20_000)
        released.touch()
        assert (status, "clientTimeoutInMills" in message) == (504, False), message
        assert outputs_of(client.infer("m", [text("code", "1")], timeout=2**62)) == {"output": [1]}
