"""`context.cl_socket`. In TorchServe it is the socket to the front end, and handlers stream by
writing `create_predict_response(..., ts_stream_next=True)` to it. Here such bytes become chunks."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

from ts.protocol.otf_message_handler import _Reader

if TYPE_CHECKING:
    from ts.context import Context


class _Bytes(io.BytesIO):
    def recv(self, count: int) -> bytes:
        if piece := self.read(count):
            return piece
        raise ValueError("cl_socket takes whole replies, as create_predict_response makes them")


class OtfSocket:
    def __init__(self, context: Context) -> None:
        self._context = context

    def sendall(self, data: bytes | bytearray) -> None:
        reader = _Reader(_Bytes(data))
        code, message = reader.number(), reader.field().decode()
        outputs: dict[str, object] = {}
        for request_id in reader.entries():
            # The type, status and headers were taken from the context, and are again.
            reader.field(), reader.number(), reader.field()
            for _ in range(2 * reader.number()):
                reader.field()
            outputs[request_id.decode()] = reader.field()
        self._context._send_intermediate(outputs, message, code)

    def send(self, data: bytes | bytearray) -> int:
        self.sendall(data)
        return len(data)
