"""Turns what a handler gave for one request into that request's result.

Nothing here raises: an output that cannot be sent becomes a failure of its own request.
"""

from __future__ import annotations

import io
import json
import operator
import re
import sys

from torchd_worker import errors, wire
from ts.utils.util import InvalidRequest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from torchd_worker.oip.answer import Ask
    from ts.context import RequestProcessor

_JSON_TYPE = b"content-type\0application/json\0"
_STREAM_NEXT = b"ts_stream_next\0true\0"
_TOKEN = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")  # RFC 9110, 5.6.2
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Encoder:
    def __init__(self, compact_json: bool, max_response_size: int) -> None:
        self._max_response_size = min(max_response_size, wire.MAX_BODY_BYTES)
        self._json_headers = _JSON_TYPE if compact_json else b""
        if compact_json:
            self._json = json.JSONEncoder(separators=(",", ":"), default=to_list)
        else:
            self._json = json.JSONEncoder(indent=2, default=to_list)

    def answer(
        self, index: int, output: object, processor: RequestProcessor | None, ask: Ask | None
    ) -> wire.Result:
        """`processor` is None where the handler has set no status and no header."""
        headers = b""
        rewritten = False
        body: wire.Bytes
        if ask is None and isinstance(output, (bytearray, bytes)):
            body = output
        else:
            try:
                if ask is None:
                    headers, body = self._encode(output)
                else:
                    rewritten = ask.rewrites and _is_plain_success(output, processor)
                    headers, body = ask.write(output) if rewritten else self._pass_on(output, ask)
            except InvalidRequest as error:
                return invalid(index, error)
            except Exception as error:
                # Asked only here, where it costs an answer that can be encoded nothing.
                if isinstance(output, InvalidRequest):
                    return invalid(index, output)
                return errors.result(index, error, "Unsupported model output data type")
        if len(body) > self._max_response_size:
            message = (
                f"The response has {len(body)} bytes, "
                f"and max_response_size is {self._max_response_size}"
            )
            return index, wire.TOO_LARGE, 0, b"", wire.pack_message(message)
        if processor is None:
            return index, wire.OK, 200, headers, body
        try:
            code: object = processor.get_response_status_code()
            status = 200 if code is None else _status(code)
            given = processor.get_response_headers()
            if rewritten:  # the handler's type was that of its own result
                given = {k: v for k, v in given.items() if str(k).lower() != "content-type"}
            return index, wire.OK, status, _headers(given, headers), body
        except Exception as error:
            return errors.result(index, error, "Invalid model predict output")

    def chunk(
        self, index: int, output: object, processor: RequestProcessor, ask: Ask | None
    ) -> wire.Result:
        result = self.answer(index, output, processor, ask)
        return as_chunk(result) if result[1] == wire.OK else result

    def _pass_on(self, output: object, ask: Ask) -> tuple[bytes, wire.Bytes]:
        if isinstance(output, (bytearray, bytes)):
            return b"", output
        return self._encode(ask.narrow(output))

    def _encode(self, output: object) -> tuple[bytes, bytes]:
        """The default headers, and the body."""
        if isinstance(output, str):
            return b"", output.encode()
        # No tensor can exist before the handler has imported torch.
        torch: Any = sys.modules.get("torch")
        if torch is not None and isinstance(output, getattr(torch, "Tensor", ())):
            file = io.BytesIO()
            torch.save(_alone(torch, output), file)
            return b"", file.getvalue()
        return self._json_headers, self._json.encode(output).encode()


def _alone(torch: Any, tensor: Any) -> Any:
    """torch.save writes all of a view's storage: for a row of a batch, the others' answers too."""
    if tensor.layout != torch.strided:
        return tensor
    storage = getattr(tensor, "untyped_storage", tensor.storage)()
    shares = storage.size() * storage.element_size() > tensor.numel() * tensor.element_size()
    return tensor.clone() if shares else tensor


def _is_plain_success(output: object, processor: RequestProcessor | None) -> bool:
    """As opposed to an error, or an answer that the handler has put in binary form itself."""
    if isinstance(output, InvalidRequest):
        return False
    return processor is None or (
        (processor.get_response_status_code() or 200) in range(200, 300)
        and processor.get_response_header(wire.LENGTH_HEADER) is None
    )


def as_chunk(answer: wire.Result) -> wire.Result:
    index, _, status, headers, body = answer
    # A handler that streams through cl_socket has set the header itself.
    return index, wire.CHUNK, status, headers.replace(_STREAM_NEXT, b"") + _STREAM_NEXT, body


def invalid(index: int, error: InvalidRequest) -> wire.Result:
    # The OpenAI API's errors have these two.
    tags = {name: getattr(error, name, None) for name in ("param", "code")}
    block = b"".join(
        b"%b\0%b\0" % (name.encode(), value[:100].replace("\0", "").encode(errors="replace"))
        for name, value in tags.items()
        if isinstance(value, str)
    )
    return index, wire.BAD_INPUT, 0, block, wire.pack_message(errors.text_of(error))


def refusal(index: int, code: object, message: object) -> wire.Result:
    """An error with a status and a message of the handler's choice."""
    text = errors.text_of(message)
    try:
        return index, wire.REFUSED, _status(code), b"", wire.pack_message(text)
    except ValueError as error:
        return failure(index, f"Prediction failed: {text} ({error})")


def failure(index: int, message: str) -> wire.Result:
    return index, wire.FAILED, 0, b"", wire.pack_message(message)


def to_list(value: Any) -> object:
    """NumPy's arrays and scalars, and tensors inside a container."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return value.tolist()


def _status(code: Any) -> int:
    if hasattr(code, "__index__") and 200 <= operator.index(code) <= 999:
        return operator.index(code)
    raise ValueError(f"the status must be an int from 200 to 999, not {code!r}")


def _headers(headers: dict[Any, Any], own: bytes) -> bytes:
    """A content type among `headers` takes the place of `own`."""
    pairs = {b"content-type": own}
    for name, value in headers.items():
        if not (isinstance(name, str) and _TOKEN.fullmatch(name)):
            raise ValueError(f"{name!r} cannot be the name of a response header")
        if not isinstance(value, str):
            raise TypeError(f"response header '{name}' must be a str, not {type(value).__name__}")
        value = value.replace("\t", " ")  # the same to HTTP, and the server sends no tabs
        if _CONTROL.search(value):
            raise ValueError(f"response header '{name}' holds a line break, NUL or the like")
        pairs[name.lower().encode()] = b"%b\0%b\0" % (name.encode(), _header_bytes(value))
    block = b"".join(pairs.values())
    limit = wire.MAX_HEADERS_BYTES - len(_STREAM_NEXT)
    if len(block) > limit:
        raise ValueError(f"the response headers take {len(block)} bytes; the limit is {limit}")
    return block


def _header_bytes(value: str) -> bytes:
    """Latin-1 where it suffices, so that a request's header is echoed byte for byte."""
    try:
        return value.encode("latin-1")
    except UnicodeEncodeError:
        return value.encode()
