"""What a handler knows of its model and of the requests in hand."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

__all__ = ["Context", "RequestProcessor"]


def _look_up(headers: dict[str, Any], key: str) -> Any:
    """The value under that very spelling, or else the last one under any."""
    if key in headers or not isinstance(key, str):
        return headers.get(key)
    key = key.lower()
    for name in reversed(headers):
        if isinstance(name, str) and name.lower() == key:
            return headers[name]
    return None


class RequestProcessor:
    """One request's headers, and the status and headers of its response."""

    parameters: Any = None  # set by an envelope

    def __init__(self, request_header: dict[str, Any]) -> None:
        self._request_header = request_header
        self._status_code = 200
        self._reason_phrase: str | None = None
        self._response_header: dict[str, str] = {}

    def get_request_property(self, key: str) -> Any:
        return _look_up(self._request_header, key)

    def get_request_properties(self) -> dict[str, Any]:
        return self._request_header

    def report_status(self, code: int, reason_phrase: str | None = None) -> None:
        self._status_code = code
        self._reason_phrase = reason_phrase

    def get_response_status_code(self) -> int:
        return self._status_code

    def get_response_status_phrase(self) -> str | None:
        return self._reason_phrase

    def add_response_property(self, key: str, value: str) -> None:
        for name in [n for n in self._response_header if str(n).lower() == str(key).lower()]:
            del self._response_header[name]
        self._response_header[key] = value

    def get_response_header(self, key: str) -> Any:
        return _look_up(self._response_header, key)

    def get_response_headers(self) -> dict[str, str]:
        return self._response_header


class Context:
    """One object serves all batches. `idx` is a request's place in the batch."""

    _is_stepped = False  # by continuous batching

    def __init__(
        self,
        model_name: str,
        model_dir: str,
        manifest: dict[str, Any] | None,
        batch_size: int,
        gpu: int | None,
        mms_version: str,
        limit_max_image_pixels: bool = True,
        metrics: Any = None,
        model_yaml_config: dict[Any, Any] | None = None,
    ) -> None:
        self.model_name = model_name
        self.manifest = manifest
        self.metrics = metrics
        self.model_yaml_config = {} if model_yaml_config is None else model_yaml_config
        self.system_properties: dict[str, Any] = {
            "model_dir": model_dir,
            "gpu_id": gpu,
            "batch_size": batch_size,
            "server_name": "MMS",
            "server_version": mms_version,
            "limit_max_image_pixels": limit_max_image_pixels,
        }
        # Both are None while the model loads.
        self.request_ids: dict[int, str] | None = None
        self.request_processor: list[RequestProcessor] | None = None
        self.stopping_criteria: list[Callable[[Any], bool | None]] | None = None
        self.header_key_sequence_id = _header_key("ts_request_sequence_id")
        self.header_key_sequence_start = _header_key("ts_request_sequence_start")
        self.header_key_sequence_end = _header_key("ts_request_sequence_end")

    def get_request_id(self, idx: int = 0) -> str | None:
        return (self.request_ids or {}).get(idx)

    def get_sequence_id(self, idx: int) -> Any:
        return self.get_request_header(idx, self.header_key_sequence_id)

    def get_request_header(self, idx: int, key: str) -> Any:
        """`key` may be in any letter case. An input's name gives {"content-type": its type}."""
        return self._processor(idx).get_request_property(key)

    def get_all_request_header(self, idx: int) -> dict[str, Any]:
        return self._processor(idx).get_request_properties()

    def get_request_parameters(self, idx: int) -> Any:
        """torchd's own: the "parameters" beside the instances of the json envelope, or {}."""
        parameters = self._processor(idx).parameters
        return {} if parameters is None else parameters

    def set_response_content_type(self, idx: int, value: str) -> None:
        self.set_response_header(idx, "content-type", value)

    def get_response_content_type(self, idx: int) -> Any:
        return self._processor(idx).get_response_header("content-type")

    def set_response_header(self, idx: int, key: str, value: str) -> None:
        self._processor(idx).add_response_property(key, value)

    def get_response_headers(self, idx: int) -> dict[str, str]:
        return self._processor(idx).get_response_headers()

    def set_response_status(self, code: int = 200, phrase: str = "", idx: int = 0) -> None:
        self._processor(idx).report_status(code, phrase)

    def set_all_response_status(self, code: int = 200, phrase: str = "") -> None:
        for processor in self.request_processor or ():
            processor.report_status(code, phrase)

    def get_response_status(self, idx: int) -> tuple[int, str | None]:
        processor = self._processor(idx)
        return processor.get_response_status_code(), processor.get_response_status_phrase()

    def _processor(self, idx: int) -> RequestProcessor:
        if self.request_processor is None:
            raise RuntimeError("there is no request while the model loads")
        return self.request_processor[idx]

    def _fail_alone(self, error: Exception) -> object:
        """An output that fails its request as the exception would, and spares the others."""
        raise error

    def _send_intermediate(self, outputs: dict[str, object], message: str, code: int) -> None:
        """Sends a chunk to each request, by its id. The worker's own context overrides this."""
        raise RuntimeError("streaming needs the context that the server gave to the handler")


def _header_key(default: str) -> str:
    return os.environ.get(default.upper(), default)
