"""Writes to report.json what the `ts` on this interpreter's path does. It runs on TorchServe's too.

Arguments: a scratch folder, then `MODULE:NAME` for each signature to report.
"""

import importlib
import inspect
import json
import socket
import struct
import sys
import types
from pathlib import Path
from unittest import mock

FOLDER = Path(sys.argv[1])
HANDLER = """
from ts.handler_utils.utils import send_intermediate_predict_response as send
from ts.service import PredictionException

def throw(error):
    raise error

def handle(data, context):
    return data and eval(data[0]["body"], {**globals(), "data": data, "context": context})
"""


def load(name):
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(f"ts.{module}"), attribute)


def outcome(function, *args):
    try:
        return repr(function(*args))
    except (Exception, SystemExit) as error:
        return f"raises {type(error).__name__}"


def signatures(names):
    """Each function's parameters, with their defaults; a class has its public methods'."""
    found = {}
    for name in names:
        value = load(name)
        members = {name: value}
        if inspect.isclass(value):
            public = [n for n in dir(value) if not n.startswith("_") or n == "__init__"]
            base = load("torch_handler.base_handler:BaseHandler")
            own = [n for n in public if getattr(value, n) is not getattr(base, n, None)]
            members = {f"{name}.{n}": getattr(value, n) for n in own}
        for label, member in members.items():
            if inspect.isfunction(member):
                parameters = inspect.signature(member).parameters.values()
                found[label] = [
                    [p.name] if p.default is p.empty else [p.name, repr(p.default)]
                    for p in parameters
                ]
    return found


def classes_by_name():
    cases = [("json.JSONDecoder",), ("decoder.JSONDecoder", "json"), ("json.X",), ("X",), ("",)]
    return [outcome(load("handler_utils.utils:import_class"), *case) for case in cases]


def timing():
    class Handler:
        @load("handler_utils.timer:timed")
        def step(self, value):
            return value

    seen = []
    for config in ({}, {"handler": {}}, {"handler": {"profile": True}}):
        handler = Handler()
        handler.context = mock.Mock(model_yaml_config=config)
        seen.append([handler.step(1), [c[1][0] for c in handler.context.metrics.method_calls]])
    return seen


def micro_batches():
    handler = load("torch_handler.base_handler:BaseHandler")()
    handler.preprocess = handler.postprocess = list
    handler.inference = lambda rows: [[batching.get_micro_batch_idx(), rows]] * len(rows)
    batching = load("handler_utils.micro_batching:MicroBatching")(handler, 2)
    context = mock.Mock(model_yaml_config={})
    try:
        seen = [batching([1, 2, 3], context), batching.handle([]), batching.parallelism]
    finally:
        batching.shutdown()  # or TorchServe's threads keep the process alive
    return [seen, handler.context is context, context.metrics.add_time.call_args[0][0]]


def otf_requests():
    def pack(*items):
        sized = (i if isinstance(i, int) else len(i) for i in items)
        bodies = (b"" if isinstance(i, int) else i for i in items)
        return b"".join(struct.pack("!i", n) + body for n, body in zip(sized, bodies, strict=True))

    def read(message):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            theirs.sendall(message)
            theirs.shutdown(socket.SHUT_WR)
            return load("protocol.otf_message_handler:retrieve_msg")(ours)

    inputs = (b"a", b"application/json", b"[1]", b"b", b"text/csv", b"x", b"c", b"", b"\xff")
    messages = [
        b"L" + pack(b"m", b"dir", 2, b"h.py", -1, b"") + b"\1",
        b"L" + pack(b"m", b"dir", 2, b"h.py", 1, b"json") + b"\0",
        b"I" + pack(b"id", b"Name", b"value", -1, *inputs, -1, b"second", -1, -1, -1),
        b"X",
        b"",
    ]
    loaded = load("protocol.otf_message_handler:create_load_model_response")(200, "ok")
    return [repr(loaded), *(outcome(read, message) for message in messages)]


def loaded_service():
    (FOLDER / "MAR-INF").mkdir()
    (FOLDER / "MAR-INF/MANIFEST.json").write_text('{"model": {"configFile": "c.yaml"}}')
    (FOLDER / "c.yaml").write_text("a: 1")
    (FOLDER / "probed.py").write_text(HANDLER)
    sys.path.append(str(FOLDER))
    loader = load("model_loader:ModelLoaderFactory").get_model_loader()
    service = loader.load("m", str(FOLDER), "probed.py", None, 2, metrics_cache=mock.Mock())
    sent = []
    service.set_cl_socket(types.SimpleNamespace(sendall=sent.append))

    def predict(expression):
        body = {"name": "body", "contentType": "text/plain", "value": expression}
        headers = [{"name": b"H", "value": b"v"}]
        return service.predict([{"requestId": b"id", "headers": headers, "parameters": [body]}])

    expressions = [
        "[[context.model_yaml_config, context.manifest, context.get_all_request_header(0)]]",
        "[{**context.system_properties, 'model_dir': None}]",
        "['é']",
        "context.set_response_status(418, 'T') or context.set_response_content_type(0, 'a/b') "
        "or [b'x']",
        "send(['a'], context.request_ids, 'Chunk', 200, context) or ['b']",
        "[object()]",
        "[1, 2]",
        "1",
        "1 / 0",
        "throw(MemoryError())",
        "throw(PredictionException('no', 422))",
    ]
    return [[repr(predict(expression)) for expression in expressions], repr(sent)]


def legacy_service():
    seen = []
    for input_type in ("application/json", "image/png"):
        signature = {"inputs": [{"data_name": "x"}], "input_type": input_type}
        (FOLDER / "s.json").write_text(json.dumps(signature))
        service = load("model_service.model_service:SingleNodeService")("m", str(FOLDER), {})
        context = mock.Mock(system_properties={"model_dir": str(FOLDER)})
        context.manifest = {"Model": {"Signature": "s.json"}}
        service.initialize(context)
        rows = [{"x": b"[1]"}, {"body": b"{'a': 1}"}, {"data": "text"}, {"other": b"1"}]
        seen += [service.signature(), *(outcome(service.handle, [row], context) for row in rows)]
    context.manifest = {"Model": {"Signature": "absent"}}
    return [*seen, service.ping(), outcome(service.initialize, context)]


def mock_contexts():
    (FOLDER / "mock.yaml").write_text("a: 1")
    seen = []
    for args in [(), (None, "d", None), ("w.pt", str(FOLDER), "m.py", "0", "n", "mock.yaml")]:
        context = load("torch_handler.unit_tests.test_utils.mock_context:MockContext")(*args)
        seen += [sorted(vars(context)), context.manifest, list(context.system_properties)]
        seen += [context.model_yaml_config, context.metrics.model_name]
        for context.explain in (False, True):
            seen += [context.get_request_header(index, "explain") for index in (0, 1)]
    return seen


def streamed_text():
    import torch

    tokenizer = types.SimpleNamespace(
        decode=lambda ids, joint: "".join(f"{number}{joint}" for number in ids)
    )
    streamer = load("handler_utils.hf_batch_streamer:TextIteratorStreamerBatch")
    seen = []
    for skip_prompt in (False, True):
        batch = streamer(tokenizer, 2, skip_prompt, 20, joint=" ")
        for ids in ([[1, 2], [3, 4]], [5, 6], [7, 8]):
            batch.put(torch.tensor(ids))
        batch.end()
        seen.append(list(batch))
    return [*seen, outcome(batch.put, torch.tensor([1]))]


PROBES = [
    classes_by_name,
    timing,
    micro_batches,
    otf_requests,
    loaded_service,
    legacy_service,
    mock_contexts,
    streamed_text,
]
report = {probe.__name__: probe() for probe in PROBES}
# TorchServe's modules import these at once, and only their signatures are read.
ABSENT = (
    "deepspeed requests nvidia nvidia.dali nvidia.dali.fn nvidia.dali.pipeline nvidia.dali.types"
)
importlib.import_module("captum.attr")  # which would take a stand-in for the real thing
sys.modules.update({name: mock.MagicMock() for name in ABSENT.split()})
report["signatures"] = signatures(sys.argv[2:])
report["home"] = importlib.import_module("ts").__file__
(FOLDER / "report.json").write_text(json.dumps(report))
