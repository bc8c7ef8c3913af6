"""Imports a model's Python file, whatever it is called, and packages that may be missing."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, Callable

__all__ = ["after_import", "import_file", "is_installed", "require"]


def is_installed(name: str) -> bool:
    """Whether a top-level package could be imported, which this does not do."""
    if name in sys.modules:
        return sys.modules[name] is not None
    spec = importlib.util.find_spec(name)
    # Any folder passes for a namespace package, which has no origin.
    return spec is not None and spec.origin is not None


def require(name: str, user: str, package: str = "") -> Any:
    """Imports a module, or says that `user` needs it. `package` is pip's name, if another."""
    top = name.partition(".")[0]
    if not is_installed(top):
        message = f"No module named '{top}', which {user} needs: pip install {package or top}"
        raise ModuleNotFoundError(message, name=top)
    return importlib.import_module(name)


def import_file(path: str) -> ModuleType:
    """Runs the file once, as the module that `import` would give if its name allowed that."""
    path = os.path.abspath(path)
    name = os.path.splitext(os.path.basename(path))[0].replace(".", "_")
    while name in sys.modules or name in sys.builtin_module_names:
        if getattr(sys.modules.get(name), "__file__", None) == path:
            return sys.modules[name]
        name += "_"  # a json.py must not replace the json that others use

    # Named, or the file's suffix would have to be ".py" to the letter.
    loader = importlib.machinery.SourceFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    if spec is None:
        raise ImportError(f"{path} is not a Python file")
    with open(path, "rb") as file:
        source = file.read()
    try:
        # Not through the loader, which would leave a __pycache__ in the user's folder.
        code = compile(source, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        _check_source(source, path)
        raise
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        exec(code, vars(module))
    except BaseException:
        sys.modules.pop(name, None)
        raise
    return module


def _check_source(source: bytes, path: str) -> None:
    """Python's own complaint about these is of null bytes, or of syntax."""
    from ts.utils._text import check_text, wide_encoding

    wide = wide_encoding(source)
    if wide:
        raise ValueError(f"{path} is {wide}, which Python cannot run; save it as UTF-8")
    check_text(source.decode("utf-8-sig", "replace"), path)


def after_import(name: str, then: Callable[[ModuleType], None]) -> None:
    """Calls `then` with the module: now, or else as soon as someone has imported it."""
    if sys.modules.get(name) is not None:
        then(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, then))


class _Watcher:
    """A finder that finds nothing of its own."""

    def __init__(self, name: str, then: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._then = then
        self._asking = False

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != self._name or self._asking:
            return None
        self._asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._asking = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self._then)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, real: Any, then: Callable[[ModuleType], None]) -> None:
        self._real = real
        self._then = then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        self._then(module)
