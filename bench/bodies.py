"""One tensor of a given size, sent in each way to a model `m` that gives `x` back as `y`."""

import gzip
import io
import json
from collections.abc import Callable
from pathlib import Path

import numpy
import onnx
import onnx.parser
from numpy.typing import NDArray
from tritonclient.grpc import service_pb2

import grpc
from bench import BenchError, subject
from bench.subject import Subject

Tensor = NDArray[numpy.int32]

_INFER = "/v2/models/m/infer"
_LENGTH = "Inference-Header-Content-Length"
_HANDLER = """
import io
import numpy

def answer(row):
    if "body" in row:
        return {"y": row["body"]}
    return [int(numpy.load(io.BytesIO(row["x"])).sum(dtype="int64"))]

def handle(rows, context):
    return rows and [answer(row) for row in rows]
"""
_GRAPH = """<ir_version: 8, opset_import: ["" : 17]>
graph (int32[N] x) => (int32[N] y) { y = Identity(x) }"""


def write_python_model(folder: Path) -> Path:
    return subject.write_handler(folder, "m", _HANDLER)


def write_native_model(folder: Path) -> Path:
    onnx.save(onnx.parser.parse_model(_GRAPH), folder / "m.onnx")
    return folder / "m.onnx"


def _tensor(count: int) -> Tensor:
    """Numbers of seven digits, so that each takes 8 bytes in JSON."""
    return 1_000_000 + numpy.arange(count, dtype=numpy.int32) % 1009


def _expect(right: bool, answer: bytes) -> None:
    if not right:
        raise BenchError(f"a wrong answer of {len(answer)} bytes: {answer[:200]!r}")


def _document(x: Tensor, **data: object) -> bytes:
    inputs = [{"name": "x", "datatype": "INT32", "shape": [len(x)], **data}]
    document = {"inputs": inputs, "parameters": {"binary_data_output": True}}
    return json.dumps(document, separators=(",", ":")).encode()


def _binary(server: Subject, size: int, chunked: bool = False, packed: bool = False) -> None:
    x = _tensor(size // 4)
    head = _document(x, parameters={"binary_data_size": x.nbytes})
    body, headers = head + x.tobytes(), {_LENGTH: str(len(head))}
    if packed:
        body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
    pieces = (body[at : at + 16384] for at in range(0, len(body), 16384))
    answer = server.call("POST", _INFER, pieces if chunked else body, headers)
    _expect(answer.endswith(x.tobytes()), answer)


def _json(server: Subject, size: int) -> None:
    x = _tensor(size // 8 // 1009 * 1009)
    period = ",".join(map(str, x[:1009])).encode()
    body = _document(x, data=[]).replace(b"[]", b"[%b]" % b",".join([period] * (len(x) // 1009)))
    answer = server.call("POST", _INFER, body, {"Content-Type": "application/json"})
    _expect(answer.endswith(x.tobytes()), answer)


def _multipart(server: Subject, size: int) -> None:
    x, file = _tensor(size // 4), io.BytesIO()
    numpy.save(file, x)
    head = b'--edge\r\nContent-Disposition: form-data; name="x"; filename="x.npy"\r\n\r\n'
    body = head + file.getvalue() + b"\r\n--edge--\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    answer = server.call("POST", "/predictions/m", body, headers)
    # The answer is JSON: the native model's tensor, or from Python its sum.
    numbers = numpy.fromstring(answer.strip(b"[] \n"), numpy.int64, sep=",")
    _expect(numbers.sum() == x.sum(dtype=numpy.int64), answer)


def _grpc(server: Subject, size: int) -> None:
    x = _tensor(size // 4)
    request = service_pb2.ModelInferRequest(
        model_name="m",
        inputs=[{"name": "x", "datatype": "INT32", "shape": [len(x)]}],
        raw_input_contents=[x.tobytes()],
    )
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}", options) as channel:
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        try:
            answer = infer(request.SerializeToString(), timeout=120)
        except grpc.RpcError as error:
            raise BenchError(str(error)) from error
    _expect(answer.endswith(x.tobytes()), answer)


# Each sends about that many bytes, and checks the answer.
WAYS: dict[str, Callable[[Subject, int], None]] = {
    "raw": _binary,
    "chunked": lambda server, size: _binary(server, size, chunked=True),
    "gzip": lambda server, size: _binary(server, size, packed=True),
    "multipart": _multipart,
    "gRPC": _grpc,
    "tensor JSON": _json,
}
