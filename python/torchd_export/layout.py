"""The new archive's folder: links to the files that stay, the YAML and the manifest's `model`."""

from __future__ import annotations

import json
import math
import os
import re
from typing import Any

from torchd_export.handlers import STALE_KEYS, is_built_in
from torchd_export.job import ExportError, Job

_DATATYPES = {"float16": "FP16", "bfloat16": "BF16", "float32": "FP32", "float64": "FP64"}
_PLAIN = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[A-Za-z_][\w.]*", re.I | re.A)
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def link_files(job: Job, suffix: str) -> dict[str, Any]:
    """Returns the manifest's `model`. The two files that it names anew are yet to be written."""
    model = {k: v for k, v in job.model.items() if k not in ("modelFile", "handler")}
    gone = [job.model.get("serializedFile"), job.model.get("configFile")]
    # A custom handler may import the model's file, and another handler the old one.
    if not job.handler or is_built_in(job.handler, job.old_dir):
        gone += [job.model.get("modelFile"), job.old_handler]
    if job.handler_file:
        gone.append(os.path.basename(job.handler_file))
    dropped = {os.path.normpath(name).lower() for name in gone if name} | {"mar-inf"}
    _link_tree(job.old_dir, job.new_dir, "", dropped)
    if job.handler_file:
        link = os.path.join(job.new_dir, os.path.basename(job.handler_file))
        os.symlink(job.handler_file, link)
    if job.handler:
        model["handler"] = job.handler
    config_name = os.path.basename(job.model.get("configFile") or "model-config.yaml")
    model["serializedFile"] = _unused(job.new_dir, "model" + suffix)
    model["configFile"] = _unused(job.new_dir, config_name)
    return model


def _link_tree(old: str, new: str, prefix: str, dropped: set[str]) -> None:
    os.mkdir(new)
    for name in os.listdir(old):
        source, relative = os.path.join(old, name), prefix + name.lower()
        if relative in dropped:
            continue
        if os.path.isdir(source) and any(each.startswith(f"{relative}/") for each in dropped):
            _link_tree(source, os.path.join(new, name), f"{relative}/", dropped)
        else:
            os.symlink(source, os.path.join(new, name))


def _unused(folder: str, name: str) -> str:
    """Writing to a name that is taken would go through its link, into the user's own file."""
    while any(taken.lower().startswith(name.lower()) for taken in os.listdir(folder)):
        name = f"exported-{name}"
    return name


def port_names(job: Job, key: str, found: list[str]) -> list[str]:
    """Those that the old YAML gave stay, since clients use them."""
    return [str(old.get("name", name)) for old, name in zip(job.entries(key, found), found)]


def describe(names: list[str], tensors: list[Any], free: list[list[int]]) -> list[dict[str, Any]]:
    ports = []
    for name, tensor, dims in zip(names, tensors, free):
        kind = str(tensor.dtype).rpartition(".")[2]
        if kind not in _DATATYPES and not re.fullmatch(r"bool|u?int(8|16|32|64)", kind):
            raise ExportError(f"'{name}' is of the type {kind}, which torchd cannot serve")
        shape = [-1 if at in dims else size for at, size in enumerate(tensor.shape)]
        ports.append({"name": name, "datatype": _DATATYPES.get(kind, kind.upper()), "shape": shape})
    return ports


def new_config(job: Job, inputs: object, outputs: object) -> dict[Any, Any]:
    config = {key: value for key, value in job.config.items() if key not in STALE_KEYS}
    if job.format == "aoti":
        config["deviceType"] = "cpu"  # or a worker would move the inputs to a GPU, if there is one
    return {**config, "inputs": inputs, "outputs": outputs}


def write_yaml(path: str, config: dict[Any, Any]) -> None:
    with open(path, "w", encoding="utf-8") as file:
        for key, value in config.items():
            if value and isinstance(value, list) and isinstance(value[0], dict):
                body = "".join(f"\n  - {_flow(item)}" for item in value)
            elif value and isinstance(value, dict):
                body = "".join(f"\n  {_flow(k)}: {_flow(v)}" for k, v in value.items())
            else:
                body = f" {_flow(value)}"
            file.write(f"{_flow(key)}:{body}\n")


def _flow(value: Any) -> str:
    """JSON, but for what YAML 1.1 spells otherwise. The workers' Python need not have PyYAML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(k)}: {_flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).replace("inf", ".inf").replace("nan", ".nan")
    if isinstance(value, float) and "." not in repr(value):
        return repr(value).replace("e", ".0e")
    text = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
