"""Runs a call under torch's profiler, for ENABLE_TORCH_PROFILER."""

from __future__ import annotations

import logging
import os

from ts.utils.modules import is_installed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

logger = logging.getLogger(__name__)

_TRACES = "/tmp/pytorch_profiler"  # not TMPDIR: this is where TorchServe's users look


def is_available() -> bool:
    if not is_installed("torch"):
        return False
    import torch

    return hasattr(torch, "profiler")


def stage(name: str, function: Callable[..., Any], *args: Any) -> Any:
    import torch

    with torch.profiler.record_function(name):
        return function(*args)


def profile(call: Callable[[], Any], arguments: dict[str, Any], model: str) -> tuple[Any, Any]:
    """The call's result, and its profile. `arguments` override ours for torch.profiler.profile."""
    import torch

    activities = [torch.profiler.ProfilerActivity.CPU]
    if torch.cuda.is_available():
        activities.append(torch.profiler.ProfilerActivity.CUDA)
    arguments = {"activities": activities, "record_shapes": True, **arguments}
    if "on_trace_ready" not in arguments:
        folder = os.path.join(_TRACES, model.replace("/", "_").lstrip(".") or "model")
        arguments["on_trace_ready"] = torch.profiler.tensorboard_trace_handler(folder)
        logger.info("Saving the profiler's trace in %s", folder)
    with torch.profiler.profile(**arguments) as profiled:
        result = call()
    logger.info("%s", profiled.key_averages().table(sort_by="cpu_time_total", row_limit=10))
    return result, profiled
