"""Imports a handler's libraries, and runs none of the model's own code.

Only the `import` statements at the head of the file count. They would run first anyway, so a
handler that sets a variable before it imports a library still does. torch is the exception, for a
BaseHandler: TorchServe has imported it before any handler.
"""

from __future__ import annotations

import ast
import importlib
import importlib.util
import os
import sys
import warnings
from functools import partial

from ts.utils.modules import is_installed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__))
_STANDARD_FOLDER = os.path.dirname(os.__file__)
_TORCH_SUFFIXES = (".pt", ".pth", ".ts", ".pt2", ".so")
# What our handlers import only once they need it.
_IMPLIED = {
    "ts.torch_handler.base_handler": "torch",
    "ts.torch_handler.vision_handler": "torchvision",
}


def is_built_in(path: str) -> bool:
    return os.path.dirname(path) == os.path.join(_OUR_FOLDER, "ts", "torch_handler")


def is_for_torch(model: dict[str, Any]) -> bool:
    """`model` is that part of the manifest."""
    weights = str(model.get("serializedFile")).lower()
    return bool(model.get("modelFile")) or weights.endswith(_TORCH_SUFFIXES)


def import_libraries(path: str, model_dir: str, needs_torch: bool) -> bool:
    """Whether any of them is more than Python's own or ours. What they raise passes through."""
    if is_built_in(path):
        importlib.import_module(f"ts.torch_handler.{os.path.basename(path)[:-3]}")
    names: list[str] = []
    try:
        _run_head(path, {os.path.dirname(path), model_dir}, set(), names)
    except BaseException as error:
        _drop_own_frames(error.__traceback__)
        raise
    for ours, library in _IMPLIED.items():
        if needs_torch and ours in sys.modules and is_installed(library):
            importlib.import_module(library)
            names.append(library)
    return any(map(_is_library, names))


def _run_head(path: str, own_folders: set[str], seen: set[str], imported: list[str]) -> None:
    """At one of the model's own modules it goes on with that one's head."""
    seen.add(path)
    for statement in _statements(path):
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            continue
        if isinstance(statement, ast.Import):
            names = [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            names = [statement.module]
        else:
            return
        own = [_own_file(name.partition(".")[0], own_folders) for name in names]
        if any(own):
            if own[0] and own[0] not in seen:
                descend = partial(_run_head, own[0], own_folders, seen, imported)
                _run(_call_in_place_of(statement), path, {"call": descend})
            return
        _run(statement, path, {})
        imported += names


def _run(statement: ast.stmt, path: str, variables: dict[str, object]) -> None:
    """Under the file's name and line, so that a traceback reads as that of a real import."""
    exec(compile(ast.Module([statement], []), path, "exec", dont_inherit=True), variables)


def _call_in_place_of(statement: ast.stmt) -> ast.stmt:
    call = ast.Expr(ast.Call(ast.Name("call", ast.Load()), [], []))
    return ast.fix_missing_locations(ast.copy_location(call, statement))


def _drop_own_frames(frames: TracebackType | None) -> None:
    while frames and frames.tb_next:
        if frames.tb_next.tb_frame.f_globals is globals():
            frames.tb_next = frames.tb_next.tb_next
        else:
            frames = frames.tb_next


def _statements(path: str) -> list[ast.stmt]:
    try:
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(file.read()).body
    except (OSError, SyntaxError, ValueError):
        return []  # the real import says what is wrong


def _own_file(name: str, own_folders: set[str]) -> str | None:
    """Where a top-level module is, if it is the model's. For a bare folder, that folder."""
    loaded = sys.modules.get(name)
    spec = getattr(loaded, "__spec__", None) if loaded else importlib.util.find_spec(name)
    if spec is None:
        return None
    for place in spec.submodule_search_locations or [spec.origin or ""]:
        if os.path.dirname(place) in own_folders:
            return spec.origin or place
    return None


def _is_library(name: str) -> bool:
    path = getattr(sys.modules.get(name), "__file__", None)
    if not path or path.startswith(_OUR_FOLDER + os.sep):
        return False
    return "-packages" in path or not path.startswith(_STANDARD_FOLDER + os.sep)
