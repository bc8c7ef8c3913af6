"""How each server is asked for a workload's answer, and where in its reply that answer is."""

import base64
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from bench import grpc_echo
from bench.peers.text import IN_BASE_64
from bench.workloads import Workload


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes
    content_type: str
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Dialect:
    request: Callable[[Workload], Request]
    unwrap: Callable[[bytes], bytes] = bytes
    # An echo's method and message.
    grpc: Callable[[Workload], tuple[str, bytes]] | None = None


_BYTES = "application/octet-stream"
_JSON_LENGTH = "Inference-Header-Content-Length"


def _as_text(workload: Workload) -> str:
    body = workload.body
    return (base64.b64encode(body) if workload.work in IN_BASE_64 else body).decode()


def _json_request(path: str, document: object) -> Request:
    return Request(path, json.dumps(document).encode(), "application/json")


def _predictions(workload: Workload) -> Request:
    return Request(f"/predictions/{workload.name}", workload.body, workload.content_type)


def _undecoded_predictions(workload: Workload) -> Request:
    """TorchServe would decode JSON itself, more slowly than the shared work does."""
    content_type = _BYTES if workload.work else workload.content_type
    return Request(f"/predictions/{workload.name}", workload.body, content_type)


def _predictions_call(workload: Workload) -> tuple[str, bytes]:
    return grpc_echo.METHOD, grpc_echo.request(workload.name, workload.body)


def _raw_binary(workload: Workload) -> Request:
    """Triton's cheapest request: no JSON at all."""
    return Request("/v2/models/m/infer", workload.body, _BYTES, {_JSON_LENGTH: "0"})


def _after_json_and_length(reply: bytes) -> bytes:
    return reply[json.JSONDecoder().raw_decode(reply.decode("latin-1"))[1] + 4 :]


def _one_string(workload: Workload) -> Request:
    tensor = {"name": "body", "datatype": "BYTES", "shape": [1], "data": [_as_text(workload)]}
    # Without an id, each answer would have another.
    return _json_request("/v2/models/m/infer", {"id": "1", "inputs": [tensor]})


TORCHD = Dialect(_predictions, grpc=_predictions_call)
TORCHSERVE = Dialect(_undecoded_predictions, grpc=_predictions_call)
RAW = Dialect(lambda workload: Request("/inference", workload.body, _BYTES))
TRITON = Dialect(
    _raw_binary,
    _after_json_and_length,
    lambda workload: (grpc_echo.INFER_METHOD, grpc_echo.raw_infer_request("m", workload.body)),
)
LITSERVE = Dialect(
    lambda workload: _json_request("/predict", {"body": _as_text(workload)}),
    lambda reply: str(json.loads(reply)).encode(),
)
MLSERVER = Dialect(
    _one_string,
    lambda reply: str(json.loads(reply)["outputs"][0]["data"][0]).encode(),
    lambda workload: (grpc_echo.INFER_METHOD, grpc_echo.infer_request("m", workload.body)),
)
