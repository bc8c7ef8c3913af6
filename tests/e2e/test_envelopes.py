"""service_envelope: each request of a batch keeps its own outputs, id and faults."""

import pytest
from harness import python_of, run_torchd, together, write_model

# A batch goes only when it is full, so these tests know what shares one.
BATCH_OF_4 = "batchSize: 4\nmaxBatchDelay: 20000"

ROWS = """
    def handle(data, context):
        if data is None:
            return None
        if context.get_request_header(0, "describe"):
            return [{"rows": data}]
        for idx in range(len(data)):
            context.set_response_header(idx, "x-seen", context.get_request_id(idx))
        return [f"{row!r} of {len(data)}" for row in data]
"""

TENSORS = """
    def handle(data, context):
        if data is None:
            return None
        for idx in range(len(data)):
            context.set_response_header(idx, "x-rows", str(len(data)))
        return [row["data"] for row in data]
"""


def tensor(data, shape, name="x", datatype="FP32"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


@pytest.fixture
def enveloped(start, store):
    def run(envelope, source, config=None):
        write_model(store / "m", source, config=config)
        return start("--models", "m", config=f"service_envelope={envelope}")

    return run


def infer(server, *inputs, **fields):
    return server.infer("POST", "/v2/models/m/infer", json={"inputs": inputs, **fields})


@pytest.mark.parametrize("envelope", ["json", "kserve"])
def test_instances_share_a_call_and_a_malformed_request_fails_alone(enveloped, envelope):
    server = enveloped(envelope, ROWS, BATCH_OF_4)
    bodies = [{"instances": [1, 2]}, {"instance": [0]}, {"instances": [3]}, {"instances": [4, 5]}]
    replies = together(lambda body: server.infer("POST", "/v1/models/m:predict", json=body), bodies)
    malformed = replies.pop(1)
    assert (malformed.status, malformed.json()["type"]) == (400, "BadRequestException")
    assert '{"instances": [...]}' in malformed.json()["message"]
    assert [reply.json() for reply in replies] == [
        {"predictions": [f"{n} of 5" for n in numbers]} for numbers in ([1, 2], [3], [4, 5])
    ]
    assert all(reply.headers["x-seen"] == reply.headers["x-request-id"] for reply in replies)


def test_too_few_outputs_reach_nobody(enveloped):
    server = enveloped("kserve", "def handle(data, context): return data and data[:3]", BATCH_OF_4)
    for reply in together(lambda n: server.predict("m", json={"instances": [n]}), range(4)):
        assert reply.status == 503
        assert "a list of 3 for 4 rows" in reply.json()["message"]


def test_json_envelope_decodes_base64(enveloped):
    server = enveloped("json", ROWS)
    instances = [{"b64": "aGk="}, {"image": {"b64": "AP8="}, "n": 1}]
    assert server.predict("m", json={"instances": instances}).json()["predictions"] == [
        "b'hi' of 2",
        "{'image': b'\\x00\\xff', 'n': 1} of 2",
    ]
    for body, cause in [
        ('{"instances": [{"b64": "a"}]}', "base64"),
        ('{"instances": []}', "at least one"),
        ("[1]", "at least one"),
        ("{broken", "no JSON"),
        (b"\xff", "no JSON"),
    ]:
        reply = server.predict("m", body)
        assert (reply.status, cause in reply.text) == (400, True), reply.text


def test_kserve_envelope_explains_and_lets_describe_through(enveloped):
    server = enveloped("kserve", ROWS)
    reply = server.infer("POST", "/v1/models/m:explain", '{"instances": [{"b64": "aGk="}]}')
    assert reply.json() == {"explanations": ["{'b64': 'aGk='} of 1"]}
    assert server.describe("m?customized=true")["customizedMetadata"] == {"rows": [{}]}
    as_form = server.predict(
        "m", '{"instances": [1]}', headers={"Content-Type": "application/x-www-form-urlencoded"}
    )
    assert (as_form.status, "Content-Type: application/json" in as_form.text) == (400, True)


def test_v2_requests_of_a_batch_keep_their_outputs_and_ids(enveloped):
    server = enveloped("kservev2", TENSORS, BATCH_OF_4)
    orders = [(0, [1, 2], "first"), (1, [3], None), (2, [2, 1], None), (3, [2], "last")]

    def ask(order):
        number, shape, own_id = order
        return infer(server, tensor([number, 0.5], shape), **({"id": own_id} if own_id else {}))

    # Requests share a call once the handler has shown that it answers one input with one output.
    for rows in ("1", "3"):
        replies = together(ask, orders)
        for (number, shape, own_id), reply in zip(orders, replies, strict=True):
            if number == 1:
                assert reply.status == 400
                assert reply.json()["error"] == "Input 'x': 2 values do not fill the shape [3]"
                continue
            assert reply.headers["x-rows"] == rows
            assert reply.json() == {
                "id": own_id or reply.headers["x-request-id"],
                "model_name": "m",
                "model_version": "1.0",
                "outputs": [tensor([number, 0.5], shape, datatype="FP64")],
            }


def test_v2_handler_with_more_outputs_than_inputs_mixes_up_no_requests(enveloped):
    source = "def handle(data, context): return data and [data[0]['data'], True]"
    server = enveloped("kservev2", source, "batchSize: 2\nmaxBatchDelay: 20000")
    for _ in range(2):
        replies = together(lambda n: infer(server, tensor([n], [1])), range(2))
        assert [reply.json()["outputs"] for reply in replies] == [
            [tensor([n], [1], datatype="INT64"), tensor([True], [1], "output_1", "BOOL")]
            for n in range(2)
        ]


def test_v2_tensors_are_checked_and_nested(enveloped):
    server = enveloped("kservev2", TENSORS)
    reply = infer(server, tensor([[1, 2], [3, 4]], [-1, 1]), tensor(["é"], [1], "t", "BYTES"))
    assert reply.json()["outputs"] == [
        tensor([1, 2, 3, 4], [4, 1], datatype="INT64"),
        tensor(["é"], [1], "t", "BYTES"),
    ]
    for bad, cause in [
        (7, "must be an object"),
        (tensor([1], [1], datatype=None), "datatype"),
        (tensor(1, [1]), "must be a list"),
        (tensor([], [0], datatype="BYTES"), "is empty"),
        (tensor([1], [1.0]), "sizes"),
        (tensor([1], [-1, -1]), "do not fill"),
        (tensor([[1], [2, 3]], [3]), "evenly nested"),
        (tensor(["1"], [1]), "only numbers"),
    ]:
        reply = infer(server, bad)
        assert (reply.status, cause in reply.json()["error"]) == (400, True), reply.text


def test_v2_arrays_keep_their_type_and_shape(serve, tmp_path):
    source = """
        import numpy as np

        def handle(data, context):
            return [np.ones((2, 1), np.float32), np.uint8(7), [np.arange(2), np.arange(2)]]
    """
    model = write_model(tmp_path / "m", source)
    server = serve(model, "--envelope", "kservev2", "--python", python_of("test"))
    assert infer(server, tensor([1], [1])).json()["outputs"] == [
        tensor([1, 1], [2, 1]),
        tensor([7], [1], "output_1", "UINT8"),
        tensor([0, 1, 0, 1], [2, 2], "output_2", "INT64"),
    ]


def test_stream_in_an_envelope_reaches_its_own_request(enveloped):
    source = """
        from ts.handler_utils.utils import send_intermediate_predict_response

        def handle(data, context):
            if data:
                send_intermediate_predict_response(data, context.request_ids, "", 200, context)
            return data
    """
    server = enveloped("json", source, BATCH_OF_4)
    bodies = [{}, {}, {"instances": ["a"]}, {"instances": ["b"]}]
    replies = together(lambda body: server.predict("m", json=body), bodies)
    assert [reply.text for reply in replies[2:]] == [
        f'{word}{{"predictions": ["{word}"]}}' for word in "ab"
    ]


def test_one_model_can_have_an_envelope_and_others_import_none(start, store):
    write_model(store / "bare", ROWS, config="serviceEnvelope: body")
    source = "import sys\ndef handle(*_): return [[m for m in sys.modules if 'envelope' in m]]"
    write_model(store / "plain", source)
    server = start("--models", "bare", "plain", config="service_envelope=")
    assert server.predict("bare", json={"a": 1}).text == "{'a': 1} of 1"
    assert server.predict("plain").json() == []
    assert "ignored" not in server.log


def test_unknown_envelope_is_refused_with_the_choices(tmp_path):
    done = run_torchd(tmp_path, "serve", "m", "--envelope", "kfserving")
    assert done.returncode != 0
    assert "body|json|kserve|kservev2" in done.stdout
