"""Makes the model's modules importable, in the worker and in the processes that it starts."""

from __future__ import annotations

import importlib
import os
import sys

# TorchServe's worker has loaded these before it looks at a model, so an archive may hold a
# random.py or a token.py that hides nothing. Here it would break the next library that wants
# the real one, unless that is loaded first.
_NEVER_HIDDEN = (
    "argparse array ast asyncio base64 bisect calendar copy ctypes dataclasses datetime decimal "
    "dis glob hashlib heapq inspect locale math multiprocessing numbers opcode pathlib pickle "
    "platform queue random select selectors shutil signal socket string subprocess tempfile "
    "textwrap timeit token tokenize typing unicodedata uuid warnings"
)


def add_folders(folders: list[str]) -> None:
    """Puts `folders` first, then the one that holds our `ts`, before any that holds another."""
    folders = list(dict.fromkeys(folders))
    for name in _NEVER_HIDDEN.split():
        paths = (os.path.join(folder, name) for folder in folders)
        if any(os.path.exists(f"{p}.py") or os.path.exists(f"{p}/__init__.py") for p in paths):
            importlib.import_module(name)

    sys.path[:0] = folders
    ours = os.path.dirname(os.path.dirname(__file__))
    inherited = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, ours, inherited]))
