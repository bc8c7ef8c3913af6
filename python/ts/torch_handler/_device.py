"""Chooses the device that a torch model runs on."""

from __future__ import annotations

import importlib
import logging
import os
from contextlib import contextmanager, suppress

from ts.utils.modules import is_installed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

logger = logging.getLogger(__name__)

IPEX = "intel_extension_for_pytorch"

# torch, if `allow_tf32` was called within `leaving_cuda_alone`; None outside it.
_postponed: list[Any] | None = None


def is_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() == "true"


@contextmanager
def leaving_cuda_alone() -> Iterator[None]:
    """Asking about a GPU starts CUDA, after which a process cannot be forked."""
    global _postponed
    waiting: list[Any] = []
    _postponed = waiting
    try:
        yield
    finally:
        _postponed = None
    for torch in waiting:
        allow_tf32(torch)


def allow_tf32(torch: Any) -> None:
    """For TorchServe's speed and answers, on the GPUs that have it."""
    if _postponed is not None:
        _postponed.append(torch)
        return
    if not (hasattr(torch, "set_float32_matmul_precision") and torch.cuda.is_available()):
        return
    # A GPU that does not answer is for the code that uses it to report, not for `import torch`.
    with suppress(RuntimeError, AssertionError):
        if torch.cuda.get_device_capability() >= (8, 0):
            torch.set_float32_matmul_precision("high")


def choose(gpu_id: object) -> tuple[str, Any]:
    """The device's kind, and the device. `gpu_id` is None where the server gave no GPU."""
    import torch

    if gpu_id is not None:
        if torch.cuda.is_available():
            return "cuda", torch.device(f"cuda:{gpu_id}")
        if is_on("TS_IPEX_GPU_ENABLE") and _has_xpu(torch):
            return "xpu", torch.device(f"xpu:{gpu_id}")
        if hasattr(torch.backends, "mps") and torch.backends.mps.is_available():
            return "mps", torch.device("mps")
    if is_installed("torch_xla"):
        return "xla", importlib.import_module("torch_xla.core.xla_model").xla_device()
    if gpu_id is not None:
        logger.warning(
            "This worker was given GPU %s, but torch %s sees no GPU, so the model runs on the CPU",
            gpu_id,
            torch.__version__,
        )
    return "cpu", torch.device("cpu")


def _has_xpu(torch: Any) -> bool:
    if is_installed(IPEX):
        importlib.import_module(IPEX)  # which gives an older torch its torch.xpu
    return hasattr(torch, "xpu") and bool(torch.xpu.is_available())


def move(data: Any, device: Any) -> Any:
    """`data` is a tensor, anything else with `to`, or a list of such."""
    if isinstance(data, list):
        return [move(item, device) for item in data]
    return data.to(device)
