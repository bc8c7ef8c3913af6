"""Handler bases from before BaseHandler. A subclass defines `inference`, or its three steps."""

from __future__ import annotations

import ast
import json
import os
from typing import Any

from ts.utils._text import read_json

__all__ = ["ModelService", "SingleNodeService"]


class ModelService:
    # On the class, since subclasses often skip __init__.
    ctx: Any = None
    _context: Any = None
    _signature: Any = None

    def __init__(
        self,
        model_name: str | None = None,
        model_dir: str | None = None,
        manifest: dict[str, Any] | None = None,
        gpu: int | None = None,
    ) -> None:
        """A server passes none of these: `initialize` finds them in the context."""

    def initialize(self, context: Any) -> None:
        """Reads the JSON file that the manifest names as `Model.Signature`, if it names one."""
        self._context = context
        name = (context.manifest or {}).get("Model", {}).get("Signature")
        if not name:
            return
        path = os.path.join(context.system_properties["model_dir"], name)
        if not os.path.isfile(path):
            raise ValueError(f"Signature file is not found: {path}")
        self._signature = read_json(path)

    def inference(self, data: list[Any]) -> Any:
        """From a list of one request's input to a list of its answer."""
        raise NotImplementedError(f"{type(self).__name__} must define inference(data)")

    def ping(self) -> Any:
        return None

    def signature(self) -> Any:
        return self._signature

    def handle(self, data: list[dict[str, Any]], context: Any) -> list[Any]:
        answers = []
        for row in data:
            output = self.inference([self._input_of(row)])
            answers += output if isinstance(output, list) else [output]
        return answers

    def _input_of(self, row: dict[str, Any]) -> Any:
        signature = self._signature or {}
        names = [entry.get("data_name") for entry in signature.get("inputs", [])[:1]]
        value = next((row[n] for n in (*names, "body", "data") if row.get(n) is not None), None)
        if signature.get("input_type") == "application/json" and isinstance(
            value, (bytes, bytearray)
        ):
            try:
                return json.loads(value)
            except ValueError:
                return ast.literal_eval(value.decode())  # clients of this class also send Python's
        return value


class SingleNodeService(ModelService):
    def inference(self, data: list[Any]) -> Any:
        return self._postprocess(self._inference(self._preprocess(data)))

    def _preprocess(self, data: Any) -> Any:
        return data

    def _inference(self, data: Any) -> Any:
        return data

    def _postprocess(self, data: Any) -> Any:
        return data
