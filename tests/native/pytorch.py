"""Workers on the two runtimes of PyTorch."""

import json

from harness import environment

from native import wire

OIP = 1


def start(worker, runtime, path, yaml=None, torch="torch", **load):
    """`worker` is what wire.workers gives, and `torch` names the environment of libtorch."""
    plugin = wire.LIB / f"runtimes/{runtime}.so"
    environments = [environment(torch)]
    return worker(path, plugin=plugin, environments=environments, model_config=yaml or {}, **load)


def infer(worker, **inputs):
    """The outputs by name, as (datatype, shape, data) like the inputs."""
    fields = ("datatype", "shape", "data")
    listed = [{"name": name, **dict(zip(fields, t, strict=True))} for name, t in inputs.items()]
    (result,) = worker.batch(json.dumps({"inputs": listed}).encode(), kind=OIP)
    return {each["name"]: tuple(map(each.get, fields)) for each in result.json()["outputs"]}


def refusal(worker, body):
    (result,) = worker.batch(body)
    assert result.outcome == wire.BAD_INPUT, result.text
    return result.text


def assert_not_loaded(worker, text, unsupported):
    assert not worker.ready
    assert text in worker.loaded["message"]
    assert worker.loaded.get("unsupported", False) is unsupported
