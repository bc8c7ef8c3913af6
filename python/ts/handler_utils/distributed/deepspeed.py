"""The DeepSpeed inference engine that a model's YAML describes. Untested on a GPU."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Any

__all__ = ["get_ds_engine"]


def get_ds_engine(model: Any, ctx: Any) -> Any:
    """Reads `deepspeed.config`, and `deepspeed.checkpoint` with `handler.model_path`."""
    try:
        deepspeed = importlib.import_module("deepspeed")
    except ImportError as error:
        raise ModuleNotFoundError(
            f"get_ds_engine needs the package deepspeed: {error}", name="deepspeed"
        ) from error

    config = ctx.model_yaml_config or {}
    section = config.get("deepspeed")
    if not isinstance(section, dict):
        raise ValueError("the model's YAML needs `deepspeed:`, with the name of a `config` file")
    model_dir = Path(ctx.system_properties["model_dir"])
    options: dict[str, Any] = {}
    if section.get("config"):
        path = model_dir / section["config"]
        if not path.is_file():
            raise ValueError(f"deepspeed.config: there is no file {path}")
        options["config"] = str(path)
    if section.get("checkpoint"):
        weights = model_dir / (config.get("handler") or {}).get("model_path", "")
        listing = model_dir / section["checkpoint"]
        options["base_dir"] = str(weights)
        options["checkpoint"] = str(listing) if listing.is_file() else _list_weights(weights)
    return deepspeed.init_inference(model, **options)


def _list_weights(folder: Path) -> dict[str, object]:
    """Not written to a file, for which the ranks would race, in a folder that may be read-only."""
    files = sorted(str(path) for path in folder.rglob("*") if path.suffix in (".bin", ".pt"))
    if not files:
        raise ValueError(f"handler.model_path: there is no .bin or .pt file under {folder}")
    return {"type": "ds_model", "checkpoints": files, "version": 1.0}
