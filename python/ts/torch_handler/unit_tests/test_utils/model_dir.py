"""Fills a model's folder for a handler's unit tests."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
import urllib.request
from pathlib import Path
from typing import Mapping

__all__ = ["copy_files", "download_model"]

_SILENCE_LIMIT_S = 60


def download_model(model_url: str, model_dir: Path) -> None:
    """To `model.pt`. Each URL is fetched once, into the user's cache folder."""
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    cached = Path(root, "torchd/downloads", hashlib.sha256(model_url.encode()).hexdigest())
    if not cached.is_file():
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
            draft = Path(scratch, "draft")
            _fetch(model_url, draft)
            draft.replace(cached)
    shutil.copyfile(cached, Path(model_dir, "model.pt"))


def _fetch(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=_SILENCE_LIMIT_S) as source, path.open("wb") as file:
        shutil.copyfileobj(source, file)
        promised = source.headers.get("Content-Length")
        if promised and int(promised) != file.tell():
            raise OSError(f"{url} ended after {file.tell()} of {promised} bytes; try again")


def copy_files(src_dir: Path, dst_dir: Path, files: Mapping[str, str]) -> None:
    """`files` maps each name in `src_dir` to its name in `dst_dir`."""
    for old, new in files.items():
        shutil.copyfile(Path(src_dir, old), Path(dst_dir, new))
