"""From --input or --shape to the tensors that the model is called with."""

from __future__ import annotations

import contextlib
import inspect
import io
import os
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from torchd_export.handlers import Handler
from torchd_export.job import ExportError, Job, explained
from ts.torch_handler.vision_handler import VisionHandler
from ts.utils._text import parse_json

_SHAPE = re.compile(r"(?:(\w+)=)?[\[(]?((?:-1|[1-9]\d*)(?:[,x][1-9]\d*)*),?[\])]?(?::(\w+))?", re.I)
_TYPE_NAMES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}


@dataclass(frozen=True)
class Example:
    """`tensors` are in the order of `forward`, and the first `positional` go without names."""

    tensors: dict[str, Any]
    positional: int
    request: object = None  # what the handler made them from, if it did

    @property
    def args(self) -> tuple[Any, ...]:
        return tuple(self.tensors.values())[: self.positional]

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(list(self.tensors.items())[self.positional :])

    def run(self, model: Any) -> Any:
        copy = self.map(torch.clone)  # a model may write to its inputs
        with torch.no_grad():
            return model(*copy.args, **copy.kwargs)

    def map(self, change: Any) -> Example:
        return replace(self, tensors={name: change(t) for name, t in self.tensors.items()})

    def with_rows(self, count: int) -> Example:
        """Repeated rows are rotated: that tells them apart, and keeps token ids in range."""

        def grow(tensor: Any) -> Any:
            rows = (tensor[at % len(tensor)] for at in range(count))
            turned = (r.roll(at // len(tensor), -1) if r.dim() else r for at, r in enumerate(rows))
            return torch.stack(list(turned)).contiguous()

        return self.map(grow)


def find(job: Job, handler: Handler) -> Example:
    model = handler.model
    if job.shape is not None:
        return _bind(job, model, _random(job.shape), "--shape")
    if job.input is None:
        if isinstance(handler.instance, VisionHandler):
            return _record(handler, _noise_image(), "a random image")
        raise ExportError("give an example, with --input FILE or --shape 1,3,224,224")
    name = os.path.basename(job.input)
    with explained(f"cannot read {name}"):
        with open(job.input, "rb") as file:
            data = file.read()
        if data.startswith(b"\x93NUMPY") or name.lower().endswith((".npy", ".npz")):
            return _bind(job, model, _from_numpy(np.load(io.BytesIO(data))), name)
        body = parse_json(data) if name.lower().endswith(".json") else bytearray(data)
        if job.handler or (job.old_handler and isinstance(body, bytearray)):
            return _record(handler, body, name)
        if isinstance(body, bytearray):
            raise ExportError(
                f"{name} is no .npy, .npz or .json file, and there is no handler to read it; give "
                "--shape, or one such as --handler image_classifier"
            )
        named = body if isinstance(body, dict) else {0: body}
        return _bind(job, model, {key: torch.tensor(value) for key, value in named.items()}, name)


def _from_numpy(loaded: Any) -> dict[Any, Any]:
    arrays = {0: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    if all(re.fullmatch(r"arr_\d+", str(key)) for key in arrays):  # as savez names the unnamed
        arrays = dict(enumerate(arrays.values()))
    return {
        key: torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))
        for key, array in arrays.items()
    }


def _random(text: str) -> dict[Any, Any]:
    generator = torch.Generator().manual_seed(0)
    tensors = {}
    for place, part in enumerate("".join(text.split()).strip(";").split(";")):
        found = _SHAPE.fullmatch(part)
        dtype = _dtype_named(found[3] or "float32") if found else None
        if not found or dtype is None:
            raise ExportError(f"--shape takes [NAME=]SIZES[:TYPE], as in 1,16:int64; not '{part}'")
        sizes = [abs(int(size)) for size in re.split("[,xX]", found[2])]
        values = torch.randn(sizes, generator=generator)
        if not dtype.is_floating_point:  # zeros and ones pass for ids and for masks
            values = values > 0
            values[..., 0] = True
        tensors[found[1] or place] = values.to(dtype)
    return tensors


def _noise_image() -> bytearray:
    pixels = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
    return bytearray(b"P6 256 256 255\n" + pixels.tobytes())


def _record(handler: Handler, body: object, source: str) -> Example:
    with explained(f"the handler fails on {source}"), handler.recording() as calls:
        handler.ask(body)
    if len(calls) != 1:
        raise ExportError(
            f"the handler called self.model(...) {len(calls)} times for {source}, and only a model "
            "that is called once can be exported from a request; give its tensors instead"
        )
    args, kwargs = calls[0]
    example = _arrange(handler.model, {**dict(enumerate(args)), **kwargs}, source)
    # Cloned, as those made under inference_mode cannot be traced.
    return replace(example.map(lambda tensor: tensor.detach().clone()), request=body)


def _parameters(model: Any) -> list[str]:
    if isinstance(model, torch.jit.ScriptModule):
        return [argument.name for argument in model.forward.schema.arguments[1:]]
    found = inspect.signature(model.forward).parameters.values()
    return [p.name for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _arrange(model: Any, given: dict[Any, Any], source: str) -> Example:
    """The keys of `given` are places or names."""
    parameters = _parameters(model)
    places = [key for key in given if isinstance(key, int)]
    names = [parameters[at] if at < len(parameters) else f"input_{at}" for at in places]
    tensors = {name: given[at] for name, at in zip(names, places)}
    keywords = [key for key in given if isinstance(key, str)]
    keywords.sort(key=lambda key: [*parameters, key].index(key))
    tensors.update((key, given[key]) for key in keywords)
    for name, value in tensors.items():
        if not isinstance(value, torch.Tensor) or not value.dim() or not len(value):
            raise ExportError(f"with {source}, the input '{name}' is no tensor with a batch first")
    if len({len(tensor) for tensor in tensors.values()}) != 1:
        shapes = ", ".join(f"{name} {list(t.shape)}" for name, t in tensors.items()) or "none"
        raise ExportError(f"the inputs must all have the batch first, but {source} gives {shapes}")
    scripted = isinstance(model, torch.jit.ScriptModule)
    if scripted and list(tensors) != parameters[: len(tensors)]:
        raise ExportError(
            f"{source} gives {', '.join(tensors)}, but the model takes {', '.join(parameters)}"
        )
    return Example(tensors, len(tensors) if scripted else len(places))


def _bind(job: Job, model: Any, given: dict[Any, Any], source: str) -> Example:
    """JSON writes 1.0 as 1, and NumPy makes float64 unasked, so the model's own type is tried."""
    example = _arrange(model, given, source)
    own = next((p.dtype for p in model.parameters() if p.is_floating_point()), torch.float32)
    floats = example.map(lambda t: t.to(own) if t.is_floating_point() else t)
    guesses = (floats, example, example.map(lambda t: t.to(own)))
    attempts = [_as_declared(job, guess) for guess in guesses]
    for attempt in attempts:
        with contextlib.suppress(Exception):
            attempt.run(model)
            return attempt
    with explained(f"the model fails on {source}", "The first size must be the batch's."):
        attempts[0].run(model)
    return attempts[0]


def _as_declared(job: Job, example: Example) -> Example:
    """The YAML's types stay: clients send them, and `preprocess` rescales only for floats."""
    tensors = dict(example.tensors)
    for name, entry in zip(example.tensors, job.entries("inputs", list(tensors))):
        dtype = _dtype_named(str(entry.get("datatype")))
        tensors[name] = tensors[name].to(dtype or tensors[name].dtype)
    return replace(example, tensors=tensors)


def _dtype_named(name: str) -> Any:
    """None if there is no such type."""
    dtype = getattr(torch, _TYPE_NAMES.get(name.lower(), name.lower()), None)
    return dtype if isinstance(dtype, torch.dtype) else None
