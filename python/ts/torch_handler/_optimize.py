"""Speeds up a loaded model, with torch.compile or with IPEX. Without either it still serves."""

from __future__ import annotations

import importlib
import logging

from ts.torch_handler import _device
from ts.utils.modules import is_installed, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

logger = logging.getLogger(__name__)

# Backends that exist only once their package has been imported.
_BACKEND_MODULES = {
    "ipex": _device.IPEX,
    "openvino": "openvino.torch",
    "tensorrt": "torch_tensorrt",
    "torch_tensorrt": "torch_tensorrt",
}


def compile_arguments(pt2: object) -> dict[str, Any] | None:
    """What the model YAML's `pt2` gives to torch.compile; None if it asks for no compiling."""
    if pt2 is None:
        return None
    if isinstance(pt2, str):
        return {"backend": pt2.strip()}
    if not isinstance(pt2, dict):
        raise ValueError(f"pt2 in the model's YAML must be a backend's name or a map, not {pt2!r}")
    if "compile" not in pt2:
        return None if "export" in pt2 else dict(pt2)
    section = pt2["compile"]
    arguments = dict(section) if isinstance(section, dict) else {}
    enable = str(arguments.pop("enable", "")).strip().lower()
    if enable not in ("true", "false", "1", "0"):
        raise ValueError("pt2.compile in the model's YAML needs 'enable: true' or 'enable: false'")
    return arguments if enable in ("true", "1") else None


def optimize(model: Any, arguments: dict[str, Any] | None, device: Any) -> Any:
    """`model` is an eager or TorchScript module."""
    if arguments is not None:
        return _compile(model, arguments)
    if not _device.is_on("TS_IPEX_ENABLE"):
        return model
    if not is_installed(_device.IPEX):
        logger.warning(
            "Ignored ipex_enable, since IPEX is missing: pip install intel-extension-for-pytorch"
        )
        return model
    import torch

    ipex = importlib.import_module(_device.IPEX)
    model = ipex.optimize(model.to(memory_format=torch.channels_last).to(device))
    logger.info("Optimized the model with IPEX")
    return model


def warn_of_unused(arguments: dict[str, Any] | None) -> None:
    why = "it applies to an eager or TorchScript model that BaseHandler loads"
    if arguments is not None:
        logger.warning("Ignored the model YAML's key 'pt2': %s", why)
    if _device.is_on("TS_IPEX_ENABLE"):
        logger.warning("Ignored ipex_enable: %s", why)


def _compile(model: Any, arguments: dict[str, Any]) -> Any:
    import torch

    described = ", ".join(f"{key} {value}" for key, value in arguments.items()) or "the defaults"
    try:
        if not hasattr(torch, "compile"):
            raise RuntimeError(f"torch.compile came with torch 2.0; this is {torch.__version__}")
        backend = str(arguments.get("backend"))
        if backend in _BACKEND_MODULES:
            require(_BACKEND_MODULES[backend], f"the backend {backend}")
        compiled = torch.compile(model, **arguments)
    except Exception as error:
        logger.warning("The model runs uncompiled, as pt2 (%s) failed: %s", described, error)
        return model
    logger.info("Compiled model with %s", described)
    return compiled
