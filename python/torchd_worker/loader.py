"""From a handler's name, such as `dir/file.py:function`, to something that takes a batch."""

from __future__ import annotations

import importlib
import importlib.util
import os

from torchd_worker import import_path
from ts.utils.modules import import_file
from ts.utils.util import list_classes_from_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, Callable

    from ts.context import Context

    Entry = Callable[[Any, Context], object]
    # Waits for what a call has returned. Only a worker with an event loop has one.
    Settle = Callable[[object], None]
    # Is told the handler's file just before that runs.
    Found = Callable[[str], None]

_CO_COROUTINE = 0x80

_ENVELOPES = {
    "body": "BodyEnvelope",
    "json": "JSONEnvelope",
    "kserve": "KServeEnvelope",
    "kservev2": "KServev2Envelope",
}


def load_handler(
    handler: str,
    model_dir: str,
    context: Context,
    settle: Settle | None = None,
    found: Found = lambda path: None,
) -> Entry:
    """Imports and initializes the handler. Whatever it raises passes through."""
    target, colon, attribute = handler.rpartition(":")
    if not (colon and attribute.isidentifier()):
        target, attribute = handler, "handle"
    module = _import_handler(target, model_dir, found)

    entry = getattr(module, attribute, None)
    if entry is None:
        return _start_class(_only_class(module, target, attribute), context, settle)
    if isinstance(entry, type):
        return _start_class(entry, context, settle)
    if not callable(entry):
        raise TypeError(f"'{attribute}' in {target} is a {type(entry).__name__}, not a function")
    function: Entry = entry
    _check_runnable(function, settle)
    try:
        _call_at_load(settle, function, None, context)
    except (TypeError, AttributeError) as error:
        hint = f"{attribute}() is called once at load, with data=None: return at once in that case."
        vars(error)["torchd_hint"] = hint
        raise
    return function


def _check_runnable(function: Any, settle: Settle | None) -> None:
    # By its flag, as importing inspect would slow every start.
    flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
    if flags & _CO_COROUTINE and not settle:
        raise ValueError(
            f"'async def {function.__name__}' needs 'asyncCommunication: true' in the model's "
            "YAML, or the flag --async"
        )


def _call_at_load(settle: Settle | None, function: Callable[..., object], *args: object) -> None:
    outcome = function(*args)
    if settle:
        settle(outcome)


def put_in_envelope(entry: Entry, name: str) -> Entry:
    """`name` is the setting service_envelope."""
    if name == "none":
        return entry
    module = importlib.import_module(f"ts.torch_handler.request_envelope.{name}")
    envelope = getattr(module, _ENVELOPES[name])(entry)
    envelope.keeps_arrays = True
    handle: Entry = envelope.handle
    return handle


def _import_handler(target: str, model_dir: str, found: Found) -> ModuleType:
    """Chooses the module before it runs any, so that no failure is taken for an absence."""
    stem, suffix = (target[:-3], target[-3:]) if target[-3:].lower() == ".py" else (target, ".py")
    name = os.path.basename(stem)
    # The archiver drops a handler's folders, but a registration may still name them.
    for relative in (stem, name):
        path = os.path.abspath(os.path.join(model_dir, relative + suffix))
        if os.path.isfile(path):
            import_path.add_folders([os.path.dirname(path), model_dir])
            found(path)
            return import_file(path)

    import_path.add_folders([model_dir])
    for candidate in (name, f"ts.torch_handler.{name}"):
        if origin := _origin(candidate):
            found(origin)
            return importlib.import_module(candidate)
    raise ModuleNotFoundError(
        f"handler '{target}' was not found: it is no file in {model_dir}, no installed module "
        "and no built-in handler"
    )


def _origin(name: str) -> str | None:
    if not all(name.split(".")):
        return None
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        # Finding a.b runs a, whose own missing imports are the user's to see.
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise
    # Any folder passes for a namespace package, which has no origin.
    return spec.origin if spec else None


def _only_class(module: ModuleType, target: str, attribute: str) -> type:
    classes = list_classes_from_module(module)
    if not classes:
        raise ValueError(f"{target} defines neither a function '{attribute}' nor a class")
    if len(classes) > 1:
        names = ", ".join(cls.__name__ for cls in classes)
        raise ValueError(
            f"{target} must define a function '{attribute}' or exactly one class, but it has "
            f"{names}; move the others to another file, or name one, as in {target}:CLASS"
        )
    return classes[0]


def _start_class(cls: type, context: Context, settle: Settle | None) -> Entry:
    instance = cls()
    # Before initialize, as in TorchServe: a handler that rebinds `handle` there is not followed.
    handle: Entry | None = getattr(instance, "handle", None)
    if not callable(handle):
        raise TypeError(f"class {cls.__name__} has no method handle(data, context)")
    _check_runnable(handle, settle)
    if hasattr(instance, "initialize"):
        _check_runnable(instance.initialize, settle)
        _call_at_load(settle, instance.initialize, context)
    return handle
