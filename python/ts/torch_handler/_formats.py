"""Reads the files that torch exports models to."""

from __future__ import annotations

import importlib
import logging
import os

from ts.utils.modules import is_installed, require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

logger = logging.getLogger(__name__)

# The class of an engine is named near the start of the pickle that holds it.
_TENSORRT_MARK = b"__torch__.torch.classes.tensorrt"
_MARK_SEARCH_BYTES = 1 << 20


def register_tensorrt() -> None:
    """Importing torch_tensorrt is what lets torch read a file with an engine in it."""
    if not is_installed("torch_tensorrt"):
        return
    try:
        importlib.import_module("torch_tensorrt")
    except Exception as error:  # as on a machine with no GPU, where other models must still load
        logger.warning("TensorRT models cannot load, as importing torch_tensorrt failed: %s", error)


def load_torchscript(path: str, device: Any) -> Any:
    import zipfile

    import torch

    name = os.path.basename(path)
    with _open_zip(path, "TorchScript") as archive:
        # Each member lies in one folder, whose name was the file's when it was saved.
        members = {member.partition("/")[2]: member for member in archive.namelist()}
        if "data.pkl" in members and "constants.pkl" not in members:
            raise ValueError(
                f"{name} comes from torch.save and is no TorchScript; a state dict needs a "
                "modelFile (--model-file in the archiver)"
            )
        if "data.pkl" in members:
            try:
                with archive.open(members["data.pkl"]) as file:
                    head = file.read(_MARK_SEARCH_BYTES)
            except zipfile.BadZipFile:
                head = b""  # torch is less strict, and has the last word
            if _TENSORRT_MARK in head:
                require("torch_tensorrt", f"the TensorRT engine in {name}", "torch-tensorrt")
    return torch.jit.load(path, map_location=device)


def load_aot_library(path: str, device: Any) -> Any:
    """A `.so` from AOTInductor."""
    return _torch_function("torch._export", "aot_load", "2.3", path)(path, str(device))


def load_pt2(path: str, device: Any) -> Any:
    """A package from AOTInductor, or else a program from `torch.export.save`."""
    with _open_zip(path, "torch's .pt2") as archive:
        compiled = any("aotinductor" in member.split("/") for member in archive.namelist())
    if not compiled:
        return _torch_function("torch.export", "load", "2.1", path)(path).module().to(device)
    load = _torch_function("torch._inductor", "aoti_load_package", "2.6", path)
    # Releases before 2.8 have no such argument, and use the first GPU.
    return load(path, device_index=device.index) if device.index else load(path)


def _open_zip(path: str, kind: str) -> Any:
    import zipfile

    try:
        return zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise ValueError(
            f"{os.path.basename(path)} is not in {kind} format, or is cut short; "
            "a state dict needs a modelFile"
        ) from error


def _torch_function(module: str, name: str, since: str, path: str) -> Any:
    import torch

    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise RuntimeError(
            f"{os.path.basename(path)} needs {module}.{name}, which came with torch {since} and "
            f"which torch {torch.__version__} does not have"
        ) from error
