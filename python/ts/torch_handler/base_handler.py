"""The base class of most handlers: load a model, then preprocess, infer and postprocess.

torch is imported by the methods that use it, so an ONNX model, or a subclass that overrides them,
runs without it.

A private member that TorchServe's classes lack starts with `_td_`, here and in the subclasses:
users' handlers have helpers of their own called `_load_model` or `_read_image`.
"""

from __future__ import annotations

import logging
import os
import re
import sys
import time

from ts.handler_utils.timer import timed
from ts.torch_handler import _device, _formats, _optimize, _profiler, _rows
from ts.utils.modules import after_import, import_file, is_installed, require
from ts.utils.util import InvalidRequest, list_classes_from_module, load_label_mapping, read_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from ts.context import Context

__all__ = ["BaseHandler", "setup_ort_session"]

logger = logging.getLogger(__name__)

_TORCHSCRIPT = (".pt", ".ts")
_AHEAD_OF_TIME = (".so", ".pt2")
# Module attributes that are worked out when asked for, as some of them import torch.
_AVAILABLE: dict[str, Callable[[], bool]] = {
    "IPEX_AVAILABLE": lambda: _device.is_on("TS_IPEX_ENABLE") and is_installed(_device.IPEX),
    "ONNX_AVAILABLE": lambda: is_installed("onnxruntime"),
    "PROFILER_AVAILABLE": _profiler.is_available,
    "PT2_AVAILABLE": lambda: _torch_version() >= (2, 0),
    "PT230_AVAILABLE": lambda: _torch_version() >= (2, 3),
    "XLA_AVAILABLE": lambda: is_installed("torch_xla"),
}

# As in TorchServe, importing this module does both. Most handlers load their model themselves and
# count on them, and one that sets another precision afterwards keeps it.
after_import("torch", _device.allow_tf32)
_formats.register_tensorrt()


def __getattr__(name: str) -> bool:
    if name not in _AVAILABLE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _AVAILABLE[name]()


def setup_ort_session(model_pt_path: str, map_location: object) -> Any:
    """An onnxruntime.InferenceSession, on the GPU if `map_location` is "cuda" or "cuda:N"."""
    from ts.torch_handler import _onnx

    return _onnx.open_session(model_pt_path, map_location)


class BaseHandler:
    # On the class, since subclasses often skip __init__, initialize, or both.
    model: Any = None
    model_config: Any = None
    mapping: dict[str, Any] | None = None
    device: Any = None
    context: Any = None
    model_pt_path: str | None = None
    manifest: dict[str, Any] | None = None
    map_location: str | None = None
    initialized = False
    explain = False
    target: Any = 0

    def __init__(self) -> None:
        self.profiler_args: dict[str, Any] = {}

    def initialize(self, context: Context) -> None:
        """Loads the model that the manifest names, if it names one, and the labels."""
        self.model_yaml_config = getattr(context, "model_yaml_config", None) or {}
        self.manifest = context.manifest
        compile_arguments = _optimize.compile_arguments(self.model_yaml_config.get("pt2"))
        model_dir = context.system_properties["model_dir"]
        if self.model_config is None:  # a subclass may have made its own by now
            self.model_config = _read_model_config(os.path.join(model_dir, "model_config.json"))

        if self._td_load_model(model_dir, context.system_properties.get("gpu_id")):
            self.model.eval()
            self.model = _optimize.optimize(self.model, compile_arguments, self.device)
        else:
            _optimize.warn_of_unused(compile_arguments)
        if os.environ.get("ENABLE_TORCH_PROFILER") and not _profiler.is_available():
            logger.warning("Ignored ENABLE_TORCH_PROFILER, which needs torch 1.8.1 or later")
        self.mapping = load_label_mapping(os.path.join(model_dir, "index_to_name.json"))
        self.initialized = True

    def _td_load_model(self, model_dir: str, gpu_id: object) -> bool:
        """Sets the device and the model, and tells whether that is eager or TorchScript."""
        files = (self.manifest or {}).get("model") or {}
        model_file = files.get("modelFile")
        weights = files.get("serializedFile") or ""
        if weights:
            self.model_pt_path = weights = os.path.join(model_dir, weights)
        suffix = os.path.splitext(weights)[1].lower()

        if model_file or suffix in _TORCHSCRIPT + _AHEAD_OF_TIME:
            require("torch", model_file or os.path.basename(weights))
            self.map_location, self.device = _device.choose(gpu_id)
        if model_file:
            self.model = self._load_pickled_model(model_dir, model_file, weights)
            self.model.to(self.device)
            return True
        if suffix in _TORCHSCRIPT:
            self.model = self._load_torchscript_model(weights)
            return True
        if suffix in _AHEAD_OF_TIME:
            self.model = self._load_torch_export_aot_compile(weights)
            return False

        if suffix == ".onnx":
            self.model = setup_ort_session(weights, "cpu" if gpu_id is None else f"cuda:{gpu_id}")
            self.map_location = self.device = "cpu"  # of the inputs, wherever the session runs
        elif weights or self._td_is_built_in():
            raise RuntimeError(f"No model weights could be loaded: {_why_not_loadable(weights)}")
        if "torch" in sys.modules:
            # The subclass builds its own model or tensors, and may well want to know where.
            self.map_location, self.device = _device.choose(gpu_id)
        return False

    def _load_pickled_model(self, model_dir: str, model_file: str, model_pt_path: str) -> Any:
        """Builds the one class of `model_file`, and gives it the state dict if there is one."""
        import torch

        classes = list_classes_from_module(import_file(os.path.join(model_dir, model_file)))
        if len(classes) != 1:
            names = ", ".join(cls.__name__ for cls in classes) or "none"
            raise ValueError(f"{model_file} must define exactly one class, but it has {names}")
        model = classes[0]()
        if model_pt_path:
            # The model is still on the CPU, and torch.load knows no XLA.
            model.load_state_dict(torch.load(model_pt_path, map_location="cpu"))
        return model

    def _load_torchscript_model(self, model_pt_path: str) -> Any:
        return _formats.load_torchscript(model_pt_path, self.device)

    def _load_torch_export_aot_compile(self, model_so_path: str) -> Any:
        if model_so_path.lower().endswith(".pt2"):
            return _formats.load_pt2(model_so_path, self.device)
        return _formats.load_aot_library(model_so_path, self.device)

    @timed
    def preprocess(self, data: Any) -> Any:
        """Each row's JSON, stacked in a tensor; for ONNX, the inputs of each request."""
        # An `inference` that was written for TorchServe expects a tensor.
        own_inference = type(self).inference is not BaseHandler.inference
        if self._td_runs_onnx() and not (own_inference and is_installed("torch")):
            from ts.torch_handler import _onnx

            return _rows.read_all(data, lambda row: _onnx.read_request(self.model, row))
        import torch

        if isinstance(data, list) and data and isinstance(data[0], dict):
            return torch.stack(_rows.read_all(data, _read_tensor, _rows.layout)).to(self.device)
        return torch.as_tensor(data, device=self.device)

    @timed
    def inference(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        if self.model is None:
            raise RuntimeError(
                "there is no model to run: name one in the manifest, set self.model in "
                "initialize, or override inference"
            )
        if self._td_runs_onnx():
            from ts.torch_handler import _onnx

            return _onnx.infer(self.model, (data, *args) if args else data)
        import torch

        with getattr(torch, "inference_mode", torch.no_grad)():  # which came with torch 1.9
            return self.model(_device.move(data, self.device), *args, **kwargs)

    @timed
    def postprocess(self, data: Any) -> Any:
        if self._td_runs_onnx():
            from ts.torch_handler import _onnx

            return _onnx.to_answers(data)
        return data.tolist()

    def handle(self, data: Any, context: Context) -> Any:
        began = time.perf_counter()
        self.context = context
        if self._is_describe():
            output = [self.describe_handle()]
        else:
            try:
                output = self._td_answer(data)
            except _rows.MixedBatch as mixed:
                output = _rows.run_apart(mixed, data, context, self._td_answer)
        if context.metrics is not None:
            context.metrics.add_time("HandlerTime", round((time.perf_counter() - began) * 1000, 2))
        return output

    def _td_answer(self, data: Any) -> Any:
        if os.environ.get("ENABLE_TORCH_PROFILER") and _profiler.is_available():
            return self._infer_with_profiler(data)[0]
        inputs = self.preprocess(data)
        if self._is_explain():
            return self.explain_handle(inputs, data)
        return self.postprocess(self.inference(inputs))

    def _infer_with_profiler(self, data: Any) -> tuple[Any, Any]:
        """The output, and the profile of getting it."""

        def answer() -> Any:
            inputs = _profiler.stage("preprocess", self.preprocess, data)
            if self._is_explain():
                return _profiler.stage("explain", self.explain_handle, inputs, data)
            outputs = _profiler.stage("inference", self.inference, inputs)
            return _profiler.stage("postprocess", self.postprocess, outputs)

        name = ((self.manifest or {}).get("model") or {}).get("modelName")
        name = name or getattr(self.context, "model_name", "")
        return _profiler.profile(answer, getattr(self, "profiler_args", {}), str(name))

    def explain_handle(self, data_preprocess: Any, raw_data: Any) -> Any:
        """Calls the subclass's `get_insights(inputs, raw input, target)`."""
        get_insights = getattr(self, "get_insights", None)
        if get_insights is None:
            raise NotImplementedError(f"{type(self).__name__} has no get_insights to explain with")
        row = raw_data[0]
        if not isinstance(row, dict):
            return get_insights(data_preprocess, None, 0)
        raw_input = row.get("data") or row.get("body")
        return get_insights(data_preprocess, raw_input, row.get("target") or 0)

    def describe_handle(self) -> Any:
        """A subclass returns its own metadata here."""
        return None

    def get_device(self) -> Any:
        return self.device

    def _td_is_built_in(self) -> bool:
        return type(self).__module__.startswith("ts.torch_handler.")

    def _td_runs_onnx(self) -> bool:
        ort = sys.modules.get("onnxruntime")
        return ort is not None and isinstance(self.model, ort.InferenceSession)

    def _is_explain(self) -> bool:
        self.explain = self._td_header_is_true("explain")
        return self.explain

    def _is_describe(self) -> bool:
        return self._td_header_is_true("describe")

    def _td_header_is_true(self, name: str) -> bool:
        return self.context is not None and self.context.get_request_header(0, name) == "True"


def _read_model_config(path: str) -> Any:
    try:
        return read_json(path) if os.path.isfile(path) else None
    except ValueError as error:
        # No failure, as TorchServe never opens the file and a handler may read it its own way.
        logger.warning("model_config is None, since %s", error)
        return None


def _read_tensor(row: Any) -> Any:
    import torch

    value = _rows.parsed(_rows.value_of(row))
    try:
        return torch.as_tensor(value)
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise InvalidRequest(f"The input must be numbers in even JSON lists: {error}") from error


def _torch_version() -> tuple[int, ...]:
    """Empty without torch."""
    if not is_installed("torch"):
        return ()
    import torch

    return tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))


def _why_not_loadable(weights: str) -> str:
    if not weights:
        return "the manifest names neither a modelFile nor a serializedFile"
    return (
        f"{os.path.basename(weights)} ends in none of .pt, .ts, .so, .pt2 and .onnx, and a state "
        "dict needs a modelFile; load any other kind in your own initialize"
    )
