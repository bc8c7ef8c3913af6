"""As much of a context as BaseHandler needs, for a handler's unit tests."""

from __future__ import annotations

import os
import uuid
from typing import Any

__all__ = ["MockContext"]


class MockContext:
    def __init__(
        self,
        model_pt_file: str | None = "model.pt",
        model_dir: str = "ts/torch_handler/unit_tests/models/tmp",
        model_file: str | None = "model.py",
        gpu_id: str | int | None = "0",
        model_name: str = "mnist",
        model_yaml_config_file: str | None = None,
    ) -> None:
        from ts.metrics.metrics_store import MetricsStore

        files = {"serializedFile": model_pt_file, "modelFile": model_file}
        self.manifest = {"model": {field: name for field, name in files.items() if name}}
        self.system_properties: dict[str, Any] = {"model_dir": model_dir}
        if gpu_id is not None and _has_cuda():
            self.system_properties["gpu_id"] = gpu_id
        self.explain = False
        self.metrics = MetricsStore(str(uuid.uuid4()), model_name)
        self.model_yaml_config: dict[Any, Any] = {}
        if model_yaml_config_file:
            from ts.utils.util import get_yaml_config

            path = os.path.join(model_dir, model_yaml_config_file)
            self.model_yaml_config = get_yaml_config(path)

    def get_request_header(self, idx: int, exp: str) -> bool:
        """Never the str "True", so BaseHandler neither explains nor describes."""
        return bool(idx and exp and self.explain)


def _has_cuda() -> bool:
    try:
        import torch
    except ImportError:
        return False
    return bool(torch.cuda.is_available())
