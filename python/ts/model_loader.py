"""Loads a model's folder into this process as a worker would, for a handler's unit tests."""

from __future__ import annotations

import os
from typing import Any

from torchd_worker.loader import load_handler, put_in_envelope
from ts.service import Service
from ts.utils.util import read_json

__all__ = ["ModelLoaderFactory", "TsModelLoader"]


class TsModelLoader:
    def load(
        self,
        model_name: str,
        model_dir: str,
        handler: str | None = None,
        gpu_id: int | None = None,
        batch_size: int | None = None,
        envelope: str | None = None,
        limit_max_image_pixels: bool = True,
        metrics_cache: Any = None,
    ) -> Service:
        """Initializes `handler`, or else the manifest's, and makes its folder importable."""
        model_dir = os.fspath(model_dir)
        manifest = _read_manifest(model_dir)
        handler = handler or (manifest or {}).get("model", {}).get("handler")
        if not handler:
            raise ValueError(f"pass a handler: no manifest in {model_dir} names one")
        service = Service(
            model_name,
            model_dir,
            manifest,
            None,
            gpu_id,
            batch_size or 1,
            limit_max_image_pixels,
            metrics_cache,
        )
        entry = load_handler(handler, model_dir, service.context)
        service._entry_point = put_in_envelope(entry, envelope or "none")
        return service


class ModelLoaderFactory:
    @staticmethod
    def get_model_loader() -> TsModelLoader:
        return TsModelLoader()


def _read_manifest(model_dir: str) -> Any:
    path = os.path.join(model_dir, "MAR-INF", "MANIFEST.json")
    return read_json(path) if os.path.isfile(path) else None
