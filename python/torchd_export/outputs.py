"""Names a model's outputs, and compares them with those of its export."""

from __future__ import annotations

import functools
import math
from typing import Any, Iterator, Mapping

import torch

from torchd_export.job import ExportError

_TOLERANCE = 1e-4
_HALF_TOLERANCE = 1e-2


def flatten(value: Any) -> dict[str, Any]:
    """In torch's order, and named as a native worker names those of TorchScript."""
    leaves = list(_leaves(value, ""))
    if not leaves:
        raise ExportError("the model returns no tensor")
    return {path or "output": leaf for path, leaf in leaves}


def select(value: Any, places: list[int]) -> dict[str, Any]:
    named = list(flatten(value).items())
    return dict(named[at] for at in places)


def selecting(model: Any, places: list[int]) -> Any:
    """A model with only those outputs: a worker sends all of a package's, and takes no None."""

    # With the model's own signature, since torch's guards cannot refer into **kwargs.
    @functools.wraps(model.forward)
    def forward(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return tuple(select(holder.model(*args, **kwargs), places).values())

    holder: Any = torch.nn.Module()
    holder.model, holder.forward = model, forward
    return holder


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, torch.Tensor):
        yield path, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}" if path else str(key))
    elif isinstance(value, (tuple, list)):
        for at, item in enumerate(value):
            yield from _leaves(item, f"{path}.{at}" if path else f"output_{at}")
    elif value is not None:
        raise ExportError(f"the model returns a {type(value).__name__}; only tensors are exported")


def tolerance_for(outputs: dict[str, Any]) -> float:
    halves = any(t.dtype in (torch.float16, torch.bfloat16) for t in outputs.values())
    return _HALF_TOLERANCE if halves else _TOLERANCE


def compare(wanted: dict[str, Any], found: Any, tolerance: float, where: str) -> float:
    """The largest difference, which is relative for values above 1."""
    tensors = list(flatten(found).values())
    disagree = f"the outputs disagree {where}"
    if len(tensors) != len(wanted):
        raise ExportError(f"{disagree}: the model has {len(wanted)}, its export {len(tensors)}")
    largest = 0.0
    for (name, old), new in zip(wanted.items(), tensors):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise ExportError(
                f"{disagree}: '{name}' is {old.dtype} {list(old.shape)} in the model, and "
                f"{new.dtype} {list(new.shape)} in its export"
            )
        if not old.is_floating_point():
            if not torch.equal(old, new):
                raise ExportError(f"{disagree}: '{name}' differs in {(old != new).sum()} values")
            continue
        if old.isnan().any():
            raise ExportError(f"the model's '{name}' has NaN {where}; give a real example")
        old, new = old.double(), new.double()
        gaps = ((old - new).abs() / old.abs().clamp(min=1)).masked_fill(old == new, 0)
        gap = float(gaps.nan_to_num(math.inf, math.inf).max()) if gaps.numel() else 0.0
        if gap > tolerance:
            raise ExportError(
                f"{disagree}: '{name}' differs by {gap:.2g}, and the tolerance is {tolerance:g}.\n"
                "A small difference is rounding: raise --tolerance. A large one means that the "
                "model is random, keeps state, or was traced wrongly: try the other --format."
            )
        largest = max(largest, gap)
    return largest


def answers_agree(old: Any, new: Any, tolerance: float) -> bool:
    """For what a handler returns."""
    old, new = (value.tolist() if hasattr(value, "tolist") else value for value in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        same_keys = old.keys() == new.keys()
        return same_keys and all(answers_agree(old[key], new[key], tolerance) for key in old)
    if isinstance(old, (list, tuple)) and isinstance(new, (list, tuple)):
        pairs = zip(old, new)
        return len(old) == len(new) and all(answers_agree(a, b, tolerance) for a, b in pairs)
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance)
    return bool(old == new)
