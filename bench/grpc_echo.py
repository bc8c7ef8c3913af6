"""The bytes of TorchServe's Predictions call, for a request whose answer is its input."""

import struct

METHOD = "/org.pytorch.serve.grpc.inference.InferenceAPIsService/Predictions"


def request(model: str, body: bytes) -> bytes:
    entry = _field(1, b"data") + _field(2, body)
    return framed(_field(1, model.encode()) + _field(3, entry))


def answer(body: bytes) -> bytes:
    return framed(_field(1, body))


def _field(number: int, value: bytes) -> bytes:
    assert len(value) < 128, "a longer length takes more than one byte"
    return bytes([number << 3 | 2, len(value)]) + value


def framed(message: bytes) -> bytes:
    return struct.pack(">BI", 0, len(message)) + message
