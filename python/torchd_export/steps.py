"""The export from start to end: load, trace, write, check."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any

import torch

from torchd_export import example as examples
from torchd_export import formats, handlers, layout, outputs
from torchd_export.example import Example
from torchd_export.handlers import CARRY_MEND, Handler, cannot_carry
from torchd_export.job import ExportError, Job, explained

_BATCH_SIZES = (1, 2, 17)  # torch changes kernels at 16
_MOST_CHECKED_ROWS = 32


def export(job: Job) -> None:
    formats.check_torch()
    _check_device(job)
    old = handlers.load_old(job)
    job.max_batch = formats.most_rows(job, old.model)
    example = examples.find(job, old)
    trials = _run_trials(job, old.model, example)
    places = None  # a handler gets all that the model returns
    if not job.handler:
        places = job.places("outputs", list(next(iter(trials.values()))[1]))
    inputs, results = _describe(job, example, trials)
    if places is not None:
        results = [results[at] for at in places]
        trials = {at: (trial, outputs.select(all_, places)) for at, (trial, all_) in trials.items()}
    tolerance = job.tolerance
    if tolerance is None:
        tolerance = outputs.tolerance_for(next(iter(trials.values()))[1])

    print(f"Exporting {job.model['modelName']} to {formats.TITLES[job.format]}")
    program = formats.trace(job, old.model, example, places)
    model = layout.link_files(job, formats.SUFFIXES[job.format])
    path = os.path.join(job.new_dir, model["serializedFile"])
    formats.write(job, program, path, *([p["name"] for p in each] for each in (inputs, results)))
    config = layout.new_config(job, inputs, results)
    layout.write_yaml(os.path.join(job.new_dir, model["configFile"]), config)

    limits = formats.size_limits(job, path)
    if limits.get(0, job.batch_size) < job.batch_size:
        raise ExportError(
            f"AOTInductor compiled this model for at most {limits[0]} rows, and its batchSize is "
            f"{job.batch_size}; lower that, or use --format onnx"
        )
    with explained("the export does not load"):
        run = formats.load(job, path)
    for where, (trial, wanted) in trials.items():
        with explained(f"the export fails {where}"):
            gap = outputs.compare(wanted, run(trial), tolerance, where)
        print(f"The outputs agree {where}, within {gap:.1g}")
    if job.handler:
        _check_handler(job, old, example, model, config, tolerance)
    _report(job, inputs, results)
    for dim, most in sorted(limits.items()):
        print(f"Dimension {dim} of the inputs may be up to {most}")
    with open(job.answer_path, "w", encoding="utf-8") as file:
        json.dump(model, file)


def _check_device(job: Job) -> None:
    on_gpu = str(job.config.get("deviceType")).lower() == "gpu" or job.config.get("deviceIds")
    if on_gpu and job.format == "aoti":
        raise ExportError(
            "the model's YAML asks for a GPU, and this command compiles for the CPU; use "
            "--format onnx, whose file runs on either"
        )


def _run_trials(job: Job, model: Any, example: Example) -> dict[str, tuple[Example, Any]]:
    """The inputs that the export is checked on, each with the model's outputs."""
    rank = max(tensor.dim() for tensor in example.tensors.values())
    if job.dynamic_dims and job.dynamic_dims[-1] >= rank:
        raise ExportError(f"--dynamic-dims goes up to {rank - 1} for this model's inputs")
    sizes = {*_BATCH_SIZES, min(job.batch_size, _MOST_CHECKED_ROWS)}
    wanted = {
        f"at batch size {size}": example.with_rows(size)
        for size in sorted({min(size, job.max_batch) for size in sizes})
    }
    trials = {}
    for where, trial in wanted.items():
        with explained(f"the model itself fails {where}", "Each input must have the batch first."):
            trials[where] = trial, outputs.flatten(trial.run(model))
    if not job.dynamic_dims:
        return trials
    # Which sizes a model takes is its own affair: longer may be past its limit.
    for label, scale in (("halved", 0.5), ("doubled", 2)):
        trial = example.with_rows(2).map(lambda t, by=scale: _resized(t, job.dynamic_dims, by))
        with contextlib.suppress(Exception):
            trials[f"with the free sizes {label}"] = trial, outputs.flatten(trial.run(model))
    if len(trials) == len(wanted):
        raise ExportError("the model itself fails at other sizes of --dynamic-dims")
    return trials


def _resized(tensor: Any, dims: list[int], scale: float) -> Any:
    for dim in (dim for dim in dims if dim < tensor.dim()):
        size = max(2, int(tensor.shape[dim] * scale))
        tensor = torch.cat([tensor, tensor], dim).narrow(dim, 0, size)
    return tensor.contiguous()


def _describe(job: Job, example: Example, trials: dict[str, tuple[Example, Any]]) -> list[Any]:
    """The YAML's `inputs` and `outputs`. An output's size is free if it varied in the trials."""
    runs = [list(found.values()) for _, found in trials.values()]
    if len({tuple(tensor.dim() for tensor in run) for run in runs}) != 1:
        raise ExportError(
            "the number of the model's outputs, or of their dimensions, depends on the batch size; "
            "squeeze() without a dimension does that"
        )
    varying = [
        [dim for dim in range(each[0].dim()) if len({t.shape[dim] for t in each}) > 1]
        for each in zip(*runs)
    ]
    tensors = list(example.tensors.values())
    ins = layout.port_names(job, "inputs", list(example.tensors))
    outs = layout.port_names(job, "outputs", list(next(iter(trials.values()))[1]))
    outs = [f"{name}_out" if name in ins else name for name in outs]  # ONNX has one namespace
    return [
        layout.describe(ins, tensors, [[0, *job.dynamic_dims]] * len(ins)),
        layout.describe(outs, runs[0], varying),
    ]


def _check_handler(
    job: Job, old: Handler, example: Example, model: Any, config: Any, tolerance: float
) -> None:
    name = model["handler"]

    def answer(handler: Handler) -> Any:
        if example.request is not None:
            return handler.ask(example.request)
        return handler.finish(*example.with_rows(1).tensors.values())

    try:
        wanted = answer(old)
    except Exception:
        wanted = None  # its stages need not take tensors
    file = model["serializedFile"]
    with explained(cannot_carry(job, f"it fails on {file}"), CARRY_MEND):
        new = Handler(name, job.new_dir, {**job.manifest, "model": model}, config)
        if isinstance(new.model, torch.nn.Module):
            why = f"it builds a model of its own, and would not use {file}"
            raise ExportError(f"{cannot_carry(job, why)}.\n{CARRY_MEND}")
        if wanted is None:
            print(f"The handler {name} loads {file}. To check its answers, give --input a request")
            return
        found = answer(new)
    # The built-in ones rank classes, and rounding may swap two that tie.
    trusted = handlers.is_built_in(name, job.new_dir) and name != "base_handler"
    if not trusted and not outputs.answers_agree(wanted, found, tolerance):
        why = f"it answered {wanted!r:.200}, and with {file} it answers {found!r:.200}"
        raise ExportError(f"{cannot_carry(job, why)}.\n{CARRY_MEND}")
    print(f"The handler {name} serves {file}")


def _report(job: Job, inputs: list[Any], results: list[Any]) -> None:
    if not job.handler:
        print("There is no handler: the model is served natively")
    for key in handlers.STALE_KEYS:
        if key in job.config:
            print(f"The YAML's `{key}` is left out: it does not apply to an exported model")
    for kind, ports in (("Input", inputs), ("Output", results)):
        for port in ports:
            print(f"{kind} {port['name']}: {port['datatype']} {port['shape']}")
