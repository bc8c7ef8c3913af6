"""The DeepSpeed inference engine that a model's YAML describes. Untested on a GPU."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from ts.utils.modules import require

__all__ = ["get_ds_engine"]

logger = logging.getLogger(__name__)

_UNREAD = (
    "DeepSpeed reads deepspeed.checkpoint only with replace_with_kernel_inject, or a "
    "tensor_parallel.tp_size over 1. Set one in deepspeed.config, or load the weights yourself"
)


def get_ds_engine(model: Any, ctx: Any) -> Any:
    """Reads `deepspeed.config`, and `deepspeed.checkpoint` with `handler.model_path`."""
    deepspeed = require("deepspeed", "get_ds_engine")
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
    # Asked before, since DeepSpeed gives such a model whatever its new memory holds.
    has_no_weights = any(tensor.is_meta for tensor in getattr(model, "parameters", list)())
    engine = deepspeed.init_inference(model, **options)
    if "checkpoint" in options and not _reads_checkpoint(engine._config):
        if has_no_weights:
            raise ValueError(f"the model has no weights: {_UNREAD}")
        logger.warning("The model keeps the weights that it came with: %s", _UNREAD)
    return engine


def _reads_checkpoint(config: Any) -> bool:
    """DeepSpeed loads weights only into the layers that it replaces."""
    splits = config.tensor_parallel.tp_size > 1
    return bool(splits or config.replace_with_kernel_inject or config.injection_policy)


def _list_weights(folder: Path) -> dict[str, object]:
    """Not written to a file, for which the ranks would race, in a folder that may be read-only."""
    files = sorted(str(path) for path in folder.rglob("*") if path.suffix in (".bin", ".pt"))
    if not files:
        raise ValueError(f"handler.model_path: there is no .bin or .pt file under {folder}")
    return {"type": "ds_model", "checkpoints": files, "version": 1.0}
