"""The LOAD document: which model to serve, and with which settings."""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Spec:
    def __init__(self, payload: bytes | bytearray, rank: int = 0) -> None:
        document = json.loads(payload)
        self.model_name: str = document["model_name"]
        self.model_version: str = document["model_version"]
        self.model_dir: str = document["model_dir"]
        self.handler: str = document["handler"]
        self.gpu_id: int | None = document.get("gpu_id")
        if self.gpu_id is not None:
            self.gpu_id += rank  # the group sees only its own GPUs
        self.rank = rank
        self.mode: str = document.get("mode", "batches")
        self.parallel: dict[str, Any] = document.get("parallel", {})
        self.template: str | None = document.get("template")
        self.manifest: dict[str, Any] | None = document["manifest"]
        self.model_config: dict[Any, Any] = unescape(document["model_config"])
        self.metrics: dict[str, Any] = document.get("metrics", {})

        settings = document["settings"]
        self.batch_size: int = settings["batch_size"]
        self.max_response_size: int = settings["max_response_size"]
        self.service_envelope: str = settings["service_envelope"]
        self.oip_rows: str = settings["oip_rows"]
        self.decode_input_request: bool = settings["decode_input_request"]
        self.limit_max_image_pixels: bool = settings["limit_max_image_pixels"]
        self.compact_json: bool = settings["compact_json"]
        self.isolate_batch_errors: bool = settings["isolate_batch_errors"]
        self.log_level: str = settings["log_level"]


def unescape(value: Any) -> Any:
    """Restores what YAML can hold and JSON cannot, such as `7: label` and `.inf`."""
    if isinstance(value, dict):
        return {unescape(key): unescape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unescape(item) for item in value]
    if isinstance(value, str) and value.startswith("\x01"):
        try:
            return json.loads(value[1:])
        except ValueError:
            return value
    return value
