"""JSON requests as editors and shells really send them, on each route that reads one."""

import json

import pytest
from harness import Server, free_ports, write_mar, write_model
from harness.saving import HARMLESS, JSON_SLIPS
from native import models
from native.language import write_parrot

JSON = {"Content-Type": "application/json"}
ECHO = "def handle(data, context): return data and [repr(row['body']) for row in data]"
FIELDS = "def handle(data, context): return data and [{'y': row['x']} for row in data]"
TENSOR = {"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [1, 2, 3]}
PROMPT = {"prompt": "café €", "max_tokens": 20}


def outputs(reply):
    return reply["id"], reply["outputs"][0]["data"]


def completion(reply):
    return reply["choices"][0]["text"]


# name: path, request, the part of the answer to look at, and what that must be
ROUTES = {
    "native": ("/predictions/double", {"x": [[1, 2, 3]]}, list, [[2, 4, 6]]),
    "native-oip": (
        "/v2/models/double/infer",
        {"id": "café €", "inputs": [TENSOR]},
        outputs,
        ("café €", [2, 4, 6]),
    ),
    "python-oip": (
        "/v2/models/fields/infer",
        {"id": "café €", "inputs": [TENSOR]},
        outputs,
        ("café €", [1, 2, 3]),
    ),
    "envelope": (
        "/predictions/envelope",
        {"instances": ["café €"]},
        dict,
        {"predictions": ["café €"]},
    ),
    "native-openai": (
        "/v1/completions",
        {"id": None, "model": "native", **PROMPT},
        completion,
        "café €",
    ),
    "python-openai": (
        "/v1/completions",
        {"id": None, "model": "python", **PROMPT},
        completion,
        "café €",
    ),
}
# JSON on a network is UTF-8, so these may be refused instead.
OTHER_ENCODINGS = ("notepad-ansi", "powershell", "big-endian", "utf-32")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("requests"), free_ports()
    (folder / "store").mkdir()
    write_mar(folder / "store/café €.mar", ECHO)
    served = [
        models.write_onnx(folder / "double.onnx", models.DOUBLE),
        write_model(folder / "echo", ECHO),
        write_model(folder / "fields", FIELDS),
        write_model(
            folder / "envelope", "def handle(d, c): return d", config="serviceEnvelope: json"
        ),
        write_parrot(folder / "native", kind="native"),
        write_parrot(folder / "python", kind="python"),
    ]
    flags = ["--workers", 1, "--enable-model-api", "--model-store", "store"]
    server = Server(folder, ["serve", "--port", port, *flags, *served], port)
    try:
        server.wait_ready()
        yield server
    finally:
        server.stop()


def typed(document):
    return json.dumps(document, indent="\t", ensure_ascii=False) + "\n"


@pytest.mark.parametrize("route", ROUTES)
def test_request_gives_the_same_answer_or_names_its_encoding(server, route):
    path, document, part, expected = ROUTES[route]
    for name, save in HARMLESS.items():
        reply = server.infer("POST", path, save(typed(document)), headers=JSON)
        if reply.status == 400 and name in OTHER_ENCODINGS:
            assert "save it as UTF-8" in reply.text, name
        else:
            assert reply.status == 200, (name, reply.text)
            assert part(reply.json()) == expected, name


@pytest.mark.parametrize("route", ROUTES)
def test_slip_in_a_request_is_named(server, route):
    path, document, _, _ = ROUTES[route]
    for name, (slip, cause) in JSON_SLIPS.items():
        reply = server.infer("POST", path, slip(typed(document)), headers=JSON)
        assert (reply.status, cause in reply.text) == (400, True), (name, reply.text)


def test_handler_gets_the_document_or_else_the_bytes(server):
    document = {"name": "café €"}
    for name, save in HARMLESS.items():
        body = save(typed(document))
        expected = bytearray(body) if name in ("notepad-ansi", "utf-32") else document
        assert server.predict("echo", body, headers=JSON).text == repr(expected), name
    for slip, _ in JSON_SLIPS.values():
        body = slip(typed(document)).encode()
        assert server.predict("echo", body, headers=JSON).text == repr(bytearray(body))


def test_registration_is_read_or_its_fault_is_named(server):
    def register(name, save):
        body = save(typed({"url": "café €.mar", "model_name": name, "batch_size": 3.0}))
        return server.manage("POST", "/models", body, headers=JSON)

    for name, save in HARMLESS.items():
        reply = register(name, save)
        if name in OTHER_ENCODINGS:
            assert (reply.status, "save it as UTF-8" in reply.text) == (400, True), reply.text
        else:
            assert server.describe(name)["batchSize"] == 3, reply.text
    for name, (slip, cause) in JSON_SLIPS.items():
        reply = register(name, slip)
        assert (reply.status, cause in reply.text) == (400, True), reply.text
