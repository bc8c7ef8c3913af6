"""The base class of envelopes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Callable

__all__ = ["BaseEnvelope"]


class BaseEnvelope(ABC):
    """Calls `handle_fn` on what `parse_input` gives, and answers with `format_output` of that."""

    context: Any = None

    def __init__(self, handle_fn: Callable[[Any, Any], Any]) -> None:
        self._handle_fn = handle_fn

    def handle(self, data: Any, context: Any) -> Any:
        self.context = context
        # Neither the call at load nor a describe has a body to open.
        if data is None or self._header_is_true("describe"):
            return self._handle_fn(data, context)
        outputs = self._run(self.parse_input(data))
        return None if outputs is None else self.format_output(outputs)

    @abstractmethod
    def parse_input(self, data: Any) -> Any:
        """From a row for each request to the handler's rows."""

    @abstractmethod
    def format_output(self, data: Any) -> Any:
        """From the handler's outputs to an answer for each request."""

    def _run(self, rows: Any) -> Any:
        return self._handle_fn(rows, self.context)

    def _header_is_true(self, name: str) -> bool:
        """Only predictions share a batch, so its first request speaks for all."""
        return self.context is not None and self.context.get_request_header(0, name) == "True"
