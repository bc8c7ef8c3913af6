"""Traces a model into a program, and writes that in each format."""

from __future__ import annotations

import contextlib
import importlib
import io
import re
import zipfile
from typing import Any, Callable, Iterator

import torch

from torchd_export.example import Example
from torchd_export.job import ExportError, Job, explained
from torchd_export.outputs import selecting
from ts.torch_handler import _formats, _onnx

SUFFIXES = {"aoti": ".pt2", "onnx": ".onnx"}
TITLES = {"aoti": "AOTInductor", "onnx": "ONNX"}
_OLDEST_TORCH = "2.7"


def check_torch() -> None:
    if not hasattr(getattr(getattr(torch, "export", None), "Dim", None), "DYNAMIC"):
        raise ExportError(
            f"exporting needs torch {_OLDEST_TORCH} or later, and this is {torch.__version__}; "
            "upgrade it, or name another --python"
        )


def most_rows(job: Job, model: Any) -> int:
    """A program from torch.export keeps the limit that it was exported with."""
    if not isinstance(model, torch.fx.GraphModule):
        return job.max_batch
    ranges = getattr(model, "range_constraints", {})
    inputs = (node.meta.get("val") for node in model.graph.nodes if node.op == "placeholder")
    rows = (t.shape[0] for t in inputs if isinstance(t, torch.Tensor) and t.dim())
    symbols = (size.node.expr for size in rows if isinstance(size, torch.SymInt))
    return int(min([job.max_batch, *(ranges[s].upper for s in symbols if s in ranges)]))


def _with_defaults(model: Any, given: list[str]) -> Any:
    """torch's converter wants a tensor for each parameter, even for one that has a default."""
    if len(model.forward.schema.arguments[1:]) == len(given):
        return model
    holder = torch.nn.Module()
    holder.model = model
    caller, names = torch.jit.script(holder.eval()), ", ".join(given)
    caller.define(f"def forward(self, {names}):\n    return self.model({names})\n")
    return caller


def trace(job: Job, model: Any, example: Example, places: list[int] | None) -> Any:
    """`places` are those of the outputs to keep; None keeps the model's own structure."""
    example = example.with_rows(2)  # torch takes a size of 1 for a constant
    # torch prints the graph so far when it fails.
    with torch.no_grad(), contextlib.redirect_stderr(io.StringIO()):
        if isinstance(model, torch.jit.ScriptModule):
            with explained(
                "torch cannot convert this TorchScript",
                "Export the eager model instead, with --model-file.",
            ):
                converter = importlib.import_module("torch._export.converter")
                model = _with_defaults(model, list(example.tensors))
                model = converter.TS2EPConverter(model, example.args).convert().module()
        if places is not None:
            model = selecting(model, places)
        batch = torch.export.Dim("batch", min=1, max=job.max_batch)
        shapes = torch.export.ShapesCollection()
        for tensor in example.tensors.values():
            free = [dim for dim in job.dynamic_dims if dim < tensor.dim()]
            shapes[tensor] = {0: batch, **dict.fromkeys(free, torch.export.Dim.DYNAMIC)}
        with explained(
            "torch.export cannot trace this model",
            "Its code must not branch on a tensor's values, nor fix the batch's size. It can still "
            "be served as it is.",
        ):
            return torch.export.export(
                model, example.args, example.kwargs, dynamic_shapes=shapes, strict=False
            )


def write(job: Job, program: Any, path: str, inputs: list[str], outputs: list[str]) -> None:
    other = "onnx" if job.format == "aoti" else "aoti"
    failure = explained(f"{TITLES[job.format]} cannot take this model", f"Try --format {other}.")
    with failure, torch.no_grad(), _any_batch_for_convolutions():
        if job.format == "aoti":
            # Freezing folds batch norms into the weights, and lays those out for this CPU.
            importlib.import_module("torch._inductor").aoti_compile_and_package(
                program, package_path=path, inductor_configs={"freezing": True}
            )
        else:
            converted = torch.onnx.export(
                program, input_names=inputs, output_names=outputs, dynamo=True, verbose=False
            )
            converted.save(path)  # weights of over 2 GB go to a file beside it


@contextlib.contextmanager
def _any_batch_for_convolutions() -> Iterator[None]:
    """To predict a convolution's layout, torch asks whether the batch has 16 rows, and would keep
    the answer as a limit of the package. The code does not depend on it, as the checks confirm."""
    select = getattr(torch._C, "_select_conv_backend", None)
    if select is None:
        yield
        return

    def unguarded(*args: Any, **kwargs: Any) -> Any:
        mode = getattr(args[0] if args else kwargs.get("input"), "fake_mode", None)
        sizes = getattr(mode, "shape_env", None)
        with contextlib.nullcontext() if sizes is None else sizes.suppress_guards():
            return select(*args, **kwargs)

    torch._C._select_conv_backend = unguarded
    try:
        yield
    finally:
        torch._C._select_conv_backend = select


def size_limits(job: Job, path: str) -> dict[int, int]:
    """The most that a package takes in each free dimension, which the compiler may have lowered.

    Python's loader does not enforce these; a native worker does, from the same source.
    """
    limits: dict[int, int] = {}
    if job.format != "aoti":
        return limits
    with zipfile.ZipFile(path) as package:
        for name in (name for name in package.namelist() if name.endswith(".cpp")):
            for dim, most in re.findall(rb"if \(\w+_size\[(\d+)\] > (\d+)\)", package.read(name)):
                limits[int(dim)] = min(int(most), limits.get(int(dim), int(most)))
    return limits


def load(job: Job, path: str) -> Callable[[Example], Any]:
    """By BaseHandler's own loaders."""
    if job.format == "aoti":
        model = _formats.load_pt2(path, torch.device("cpu"))
        return lambda example: example.run(model)
    session = _onnx.open_session(path, "cpu")

    def run(example: Example) -> Any:
        feed = {p.name: t.numpy() for p, t in zip(session.get_inputs(), example.tensors.values())}
        return [torch.from_numpy(output) for output in session.run(None, feed)]

    return run
