"""The base class of most handlers: load a model, then preprocess, infer and postprocess.

torch is imported by the methods that use it, so a subclass that overrides them runs without it.
"""

from __future__ import annotations

import logging
import os
import sys
import time

from ts.handler_utils.timer import timed
from ts.utils.modules import import_file
from ts.utils.util import list_classes_from_module, load_label_mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ts.context import Context

__all__ = ["BaseHandler"]

logger = logging.getLogger(__name__)


class BaseHandler:
    # On the class, since subclasses often skip __init__, initialize, or both.
    model: Any = None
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
        _warn_of_ignored(self.model_yaml_config)

        model_dir = context.system_properties["model_dir"]
        gpu_id = context.system_properties.get("gpu_id")
        files = (self.manifest or {}).get("model") or {}
        model_file = files.get("modelFile")
        weights = files.get("serializedFile") or ""
        if weights:
            self.model_pt_path = weights = os.path.join(model_dir, weights)

        if model_file:
            self.map_location, self.device = _choose_device(gpu_id)
            self.model = self._load_pickled_model(model_dir, model_file, weights)
            self.model.to(self.device)
            self.model.eval()
        elif weights.endswith(".pt"):
            self.map_location, self.device = _choose_device(gpu_id)
            self.model = self._load_torchscript_model(weights)
            self.model.eval()
        elif weights or type(self) is BaseHandler:
            raise RuntimeError(f"No model weights could be loaded: {_why_not_loadable(weights)}")
        elif "torch" in sys.modules:
            # The subclass builds its own model, and may well want to know where.
            self.map_location, self.device = _choose_device(gpu_id)

        self.mapping = load_label_mapping(os.path.join(model_dir, "index_to_name.json"))
        self.initialized = True

    def _load_pickled_model(self, model_dir: str, model_file: str, model_pt_path: str) -> Any:
        """Builds the one class of `model_file`, and gives it the state dict if there is one."""
        import torch

        classes = list_classes_from_module(import_file(os.path.join(model_dir, model_file)))
        if len(classes) != 1:
            names = ", ".join(cls.__name__ for cls in classes) or "none"
            raise ValueError(f"{model_file} must define exactly one class, but it has {names}")
        model = classes[0]()
        if model_pt_path:
            model.load_state_dict(torch.load(model_pt_path, map_location=self.device))
        return model

    def _load_torchscript_model(self, model_pt_path: str) -> Any:
        import torch

        return torch.jit.load(model_pt_path, map_location=self.device)

    @timed
    def preprocess(self, data: Any) -> Any:
        import torch

        return torch.as_tensor(data, device=self.device)

    @timed
    def inference(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        if self.model is None:
            raise RuntimeError(
                "there is no model to run: name one in the manifest, set self.model in "
                "initialize, or override inference"
            )
        import torch

        with torch.inference_mode():
            return self.model(data.to(self.device), *args, **kwargs)

    @timed
    def postprocess(self, data: Any) -> Any:
        return data.tolist()

    def handle(self, data: Any, context: Context) -> Any:
        began = time.perf_counter()
        self.context = context
        if self._is_describe():
            output = [self.describe_handle()]
        else:
            inputs = self.preprocess(data)
            if self._is_explain():
                output = self.explain_handle(inputs, data)
            else:
                output = self.postprocess(self.inference(inputs))
        if context.metrics is not None:
            context.metrics.add_time("HandlerTime", round((time.perf_counter() - began) * 1000, 2))
        return output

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

    def _is_explain(self) -> bool:
        self.explain = self._header_is_true("explain")
        return self.explain

    def _is_describe(self) -> bool:
        return self._header_is_true("describe")

    def _header_is_true(self, name: str) -> bool:
        return self.context is not None and self.context.get_request_header(0, name) == "True"


def _choose_device(gpu_id: object) -> tuple[str, Any]:
    """The device's kind, and the device."""
    import torch

    if gpu_id is not None and torch.cuda.is_available():
        device = torch.device(f"cuda:{gpu_id}")
        if torch.cuda.get_device_capability(device) >= (8, 0):
            torch.set_float32_matmul_precision("high")  # TF32, for the same answers as TorchServe
        return "cuda", device
    return "cpu", torch.device("cpu")


def _why_not_loadable(weights: str) -> str:
    if not weights:
        return "the manifest names neither a modelFile nor a serializedFile"
    name = os.path.basename(weights)
    if name.endswith((".onnx", ".so", ".pt2")):
        return f"torchd's BaseHandler cannot load {name} yet; load it in your own initialize"
    return (
        f"{name} is no TorchScript file (.pt), and a state dict needs a modelFile; "
        "load any other kind in your own initialize"
    )


def _warn_of_ignored(config: dict[Any, Any]) -> None:
    ignored = ["the model YAML's key 'pt2'"] if "pt2" in config else []
    if os.environ.get("ENABLE_TORCH_PROFILER"):
        ignored.append("ENABLE_TORCH_PROFILER")
    if os.environ.get("TS_IPEX_ENABLE") == "true":
        ignored.append("TS_IPEX_ENABLE")
    for setting in ignored:
        logger.warning("Ignored %s: torchd's BaseHandler does not support it yet", setting)
