"""The bytes of unary calls to a model that echoes: TorchServe's Predictions, and ModelInfer."""

import struct

METHOD = "/org.pytorch.serve.grpc.inference.InferenceAPIsService/Predictions"
INFER_METHOD = "/inference.GRPCInferenceService/ModelInfer"


def request(model: str, body: bytes) -> bytes:
    entry = _field(1, b"data") + _field(2, body)
    return framed(_field(1, model.encode()) + _field(3, entry))


def answer(body: bytes) -> bytes:
    return framed(_field(1, body))


def infer_request(model: str, body: bytes) -> bytes:
    """With an id, or each answer would have another."""
    tensor = _tensor(rank=1) + _field(5, _field(8, body))
    return framed(_field(1, model.encode()) + _field(3, b"1") + _field(5, tensor))


def raw_infer_request(model: str, body: bytes) -> bytes:
    contents = _field(7, struct.pack("<I", len(body)) + body)
    return framed(_field(1, model.encode()) + _field(5, _tensor(rank=2)) + contents)


def _tensor(rank: int) -> bytes:
    return _field(1, b"body") + _field(2, b"BYTES") + _field(3, bytes([1] * rank))


def _field(number: int, value: bytes) -> bytes:
    assert len(value) < 128, "a longer length takes more than one byte"
    return bytes([number << 3 | 2, len(value)]) + value


def framed(message: bytes) -> bytes:
    return struct.pack(">BI", 0, len(message)) + message


def unframed(frame: bytes) -> bytes:
    return frame[5:]
