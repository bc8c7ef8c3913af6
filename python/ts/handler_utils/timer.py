"""Times a handler's methods when the model's YAML says `handler: {profile: true}`."""

from __future__ import annotations

import functools
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, TypeVar

    Result = TypeVar("Result")

__all__ = ["timed"]


def timed(func: Callable[..., Result]) -> Callable[..., Result]:
    """Emits the gauge `ts_handler_<method>`, in ms, through the handler's `self.context`."""

    @functools.wraps(func)
    def method(self: Any, *args: Any, **kwargs: Any) -> Result:
        context: Any = getattr(self, "context", None)
        if not _profiles(context):
            return func(self, *args, **kwargs)
        began_ms = _now_ms()
        result = func(self, *args, **kwargs)
        context.metrics.add_time(f"ts_handler_{func.__name__}", _now_ms() - began_ms)
        return result

    return method


def _profiles(context: object) -> bool:
    config = getattr(context, "model_yaml_config", None)
    section = config.get("handler") if config else None
    return isinstance(section, dict) and bool(section.get("profile"))


def _now_ms() -> float:
    # CUDA calls return before their work is done.
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized():
        cuda.synchronize()
    return time.perf_counter() * 1000
