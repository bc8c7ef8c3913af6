"""Loads a model as a worker would, and runs its handler."""

from __future__ import annotations

import contextlib
import importlib.util
import os
from typing import Any, Iterator

import torch

import ts
from torchd_export.job import ExportError, Job, explained
from torchd_worker.loader import load_handler
from ts.context import Context, RequestProcessor
from ts.metrics.metric_cache import MetricCache

# The YAML's keys that tune what is being replaced.
STALE_KEYS = ("pt2", "torchscript")
_UNBATCHED = {
    "object_detector": "a detector's outputs have no row for each image",
    "text_classifier": "its model takes tokens and offsets, which have no row for each text",
}


def is_built_in(name: str, folder: str) -> bool:
    return (
        name.isidentifier()
        and not os.path.isfile(os.path.join(folder, f"{name}.py"))
        and importlib.util.find_spec(f"ts.torch_handler.{name}") is not None
    )


class Handler:
    """An initialized handler. `instance` is None if it is a function."""

    def __init__(self, name: str, folder: str, manifest: dict[str, Any], config: Any) -> None:
        self.name = name
        model_name = manifest["model"]["modelName"]
        config = {key: value for key, value in config.items() if key not in STALE_KEYS}
        self._context = Context(model_name, folder, manifest, 1, None, ts.__version__)
        self._context.model_yaml_config = config
        self._context.metrics = MetricCache(model_name, None, self._context)
        os.chdir(folder)
        self._entry = load_handler(name, folder, self._context)
        self.instance: Any = getattr(self._entry, "__self__", None)

    @property
    def model(self) -> Any:
        return getattr(self.instance, "model", None)

    def ask(self, body: object) -> Any:
        self._context.request_ids = {0: "0"}
        self._context.request_processor = [RequestProcessor({})]
        answers: Any = self._entry([{"body": body}], self._context)
        if isinstance(answers, list) and answers and isinstance(answers[0], Exception):
            raise answers[0]  # as the built-in handlers refuse a request
        return answers

    def finish(self, batch: Any) -> Any:
        """The answers for what `preprocess` might have returned."""
        return self.instance.postprocess(self.instance.inference(batch))

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[tuple[tuple[Any, ...], dict[str, Any]]]]:
        """Yields the list of the model's calls."""
        recorder = self.instance.model = _Recorder(self.model)
        try:
            yield recorder.calls
        finally:
            self.instance.model = recorder.recorded


class _Recorder:
    """A stand-in, as TorchScript modules take no hooks."""

    def __init__(self, model: Any) -> None:
        self.recorded = model
        self.calls: list[tuple[tuple[Any, ...], dict[str, Any]]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.recorded, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.calls.append((args, kwargs))
        return self.recorded(*args, **kwargs)

    forward = __call__


def cannot_carry(job: Job, why: str) -> str:
    return f"the handler {job.handler} cannot be carried over: {why}"


CARRY_MEND = (
    "A handler can if it leaves loading to BaseHandler.initialize and only calls self.model. "
    "Otherwise give --handler another one, or `none` to serve the model's own tensors natively."
)


def load_old(job: Job) -> Handler:
    """The handler that the new archive will have, or failing that the old one, on the old model."""
    weights = job.model.get("serializedFile", "")
    if not job.model.get("modelFile") and weights.lower().endswith((".onnx", ".so")):
        raise ExportError(f"{weights} is exported already; start from the PyTorch model")
    name = job.handler or job.old_handler or "base_handler"
    if job.handler in _UNBATCHED:
        raise ExportError(f"a model for {name} cannot be exported: {_UNBATCHED[name]}")
    if job.handler_file:
        name = os.path.join(os.path.dirname(job.handler_file), name)
    manifest = {**job.manifest, "model": job.model}
    with explained("the model does not load"):
        handler = Handler(name, job.old_dir, manifest, job.config)
        if handler.model is None and job.handler:
            raise ExportError(f"{cannot_carry(job, 'it has no self.model')}.\n{CARRY_MEND}")
        if handler.model is None:
            handler = Handler("base_handler", job.old_dir, manifest, job.config)
    if not isinstance(handler.model, torch.nn.Module):
        raise ExportError(
            f"the model is a {type(handler.model).__name__}, and only a torch.nn.Module or "
            "TorchScript can be exported; if it is compiled already, start from the PyTorch model"
        )
    with contextlib.suppress(NotImplementedError):  # an exported program's mode is fixed
        handler.model.eval()
    return handler
