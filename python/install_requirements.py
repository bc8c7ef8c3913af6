"""Installs one model's requirements into the cache that all models and servers of a user share.

The server runs this on the model's interpreter, in the model's folder. The job is JSON on standard
input, and the answer is JSON on descriptor 3.

For each KEY the cache holds `KEY.lock`, held while installing; folders `KEY-XXXXXXXX`, each one
install; and a link `KEY` to the newest complete one. A folder never changes once it is complete,
since workers import from it. Whoever uses one holds a shared lock on it.
"""

from __future__ import annotations

import codecs
import contextlib
import ctypes
import fcntl
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.parse
import venv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_ANSWER_FD = 3
_COMPLETE = "complete"
_NEW_LINK = "link"
_INSTALL_NAME = re.compile(r"([0-9a-f]{32})-\w{8}")
# Between this program's exit and the server's own lock, only its age protects a folder.
_GRACE_S = 600
_OPTION = re.compile(r"(--[a-z-]+)=(.*)|(-[rcef])(.+)")
_INCLUDES = ("-r", "--requirement", "-c", "--constraint")
_DISTRIBUTIONS = (".whl", ".zip", ".gz", ".tgz", ".bz2", ".xz", ".tar", ".html")
_PIP_SOURCES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_CONSTRAINT")


class InstallError(Exception):
    def __init__(self, message: str, *, at_venv: bool = False) -> None:
        super().__init__(message)
        self.at_venv = at_venv


def _lines(path: Path) -> list[str]:
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    # pip honours a line such as "# coding: latin-1".
    is_garbled = "\ufffd" in text and not re.search(r"coding[:=]", text[:200])
    if is_garbled or "\0" in text or text.startswith("{\\rtf"):
        raise InstallError(f"{path.name} is not plain text in UTF-8 or UTF-16; save it as UTF-8")
    joined = "\n".join(text.splitlines()).replace("\\\n", "")
    bare = (re.sub(r"(^|\s)#.*", "", line).strip() for line in joined.splitlines())
    return [os.path.expandvars(line) for line in bare if line]


def _mentions(line: str) -> Iterator[tuple[str, str]]:
    """Each part of a line that could be a path, with the option before it."""
    yield "", line.partition(";")[0].strip()  # a bare path may hold spaces
    try:
        words = shlex.split(line)
    except ValueError:
        words = line.split()
    for before, word in zip(["", *words], words):
        joined = _OPTION.fullmatch(word)
        yield (joined[1] or joined[3], joined[2] or joined[4] or "") if joined else (before, word)


def _local_paths(mention: str, folder: Path) -> list[Path]:
    """pip looks in the working folder, or for some options beside the requirements file."""
    if "file:" in mention:
        url = urllib.parse.urlsplit(mention[mention.index("file:") :])
        mention = urllib.parse.unquote(url.path)
    mention = re.sub(r"\[.*\]$", "", mention.rstrip(";"))
    candidates = dict.fromkeys([folder / mention, Path(mention)]) if mention else {}
    return [path for path in candidates if os.path.exists(path)]


def _files_in(path: Path, option: str) -> list[Path]:
    if not path.is_dir():
        return [path]
    if option in ("-f", "--find-links"):
        return sorted(file for file in path.iterdir() if file.name.endswith(_DISTRIBUTIONS))
    found = []
    for parent, folders, names in os.walk(path):
        # Building a project leaves these in it.
        built = (".git", "__pycache__", "build") if parent == str(path) else ("__pycache__",)
        folders[:] = [f for f in folders if f not in built and not f.endswith(".egg-info")]
        found += [Path(parent, name) for name in names]
    return sorted(found)


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _describe(requirements: Path, seen: set[Path]) -> Iterator[str]:
    """All that decides what the file installs, as far as this machine can tell."""
    if requirements.resolve() in seen:
        return
    seen.add(requirements.resolve())
    for line in _lines(requirements):
        yield line
        for option, mention in dict.fromkeys(_mentions(line)):
            for path in _local_paths(mention, requirements.parent):
                if option in _INCLUDES and path.is_file():
                    yield from _describe(path, seen)
                    continue
                if option in ("-e", "--editable"):  # the install points back at it
                    yield str(path.resolve())
                files = _files_in(path, option)
                yield from (f"{file} {_digest(file)}" for file in files if file.is_file())


def _key(requirements: Path, use_venv: bool) -> str:
    interpreter = [os.path.realpath(sys.executable), sys.prefix, sys.version]
    # An environment holds only what the interpreter lacked, so it is void once that changes.
    base = [sorted(_distributions(folder)) for folder in _site_folders()] if use_venv else None
    sources = [os.environ.get(name) for name in _PIP_SOURCES]
    facts = [interpreter, base, sources, list(_describe(requirements, set()))]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def _site_folders() -> list[str]:
    return [
        p for p in sys.path if p.endswith(("site-packages", "dist-packages")) and os.path.isdir(p)
    ]


def _distributions(folder: str) -> list[str]:
    return [name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info"))]


def _cache_folder(chosen: str, temp: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(chosen or os.path.join(home, "torchd", "requirements"))
    if chosen:
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    with contextlib.suppress(OSError):
        if folder.is_absolute():
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    # A container's user often has no home.
    folder = Path(temp, f"torchd-requirements-{os.geteuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != os.geteuid():
        raise InstallError(f"{folder} is another user's; set requirements_cache")
    return folder


def _make_venv(folder: Path) -> str:
    try:
        venv.EnvBuilder(symlinks=True).create(folder)
        lines = (f"import site; site.addsitedir({path!r})\n" for path in _site_folders())
        next(folder.glob("lib/*/site-packages")).joinpath("base.pth").write_text("".join(lines))
    except (OSError, ValueError) as error:
        raise InstallError(str(error), at_venv=True) from error
    return str(folder / "bin/python")


def _run_pip(folder: Path, requirements: Path, use_venv: bool, locks: list[int]) -> None:
    python, where = sys.executable, ["--target", str(folder / "packages")]
    if use_venv:
        python, where = _make_venv(folder / "venv"), ["--upgrade-strategy", "only-if-needed"]
    # What a killed pip leaves then goes with the folder.
    temp = folder / "tmp"
    temp.mkdir()
    # -m would put the model's folder on pip's own path, where a random.py breaks it.
    start = "import runpy, sys; sys.path[:] = filter(None, sys.path); "
    start += "runpy.run_module('pip', run_name='__main__', alter_sys=True)"
    quiet = ["--no-input", "--disable-pip-version-check", "--progress-bar", "off"]
    command = [python, "-c", start, "install", "--upgrade", *quiet, *where, "-r", str(requirements)]
    env = {**os.environ, "TMPDIR": str(temp)}
    status = subprocess.call(command, stdin=subprocess.DEVNULL, env=env, pass_fds=locks)
    if status != 0:
        raise InstallError(f"pip exited with status {status}")
    shutil.rmtree(temp, ignore_errors=True)


def _hold(folder: Path) -> int:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    with contextlib.suppress(OSError):  # where folders cannot be locked, none is pruned either
        fcntl.flock(fd, fcntl.LOCK_SH)
    return fd


def _cached(link: Path, not_before: float) -> Path | None:
    with contextlib.suppress(FileNotFoundError):
        folder = link.resolve(strict=True)
        _hold(folder)
        if (folder / _COMPLETE).stat().st_mtime >= not_before:
            with contextlib.suppress(OSError):  # a cache may be read-only
                os.utime(folder)
            return folder
    return None


def _install(link: Path, requirements: Path, use_venv: bool, lock: int) -> Path:
    folder = Path(tempfile.mkdtemp(prefix=f"{link.name}-", dir=link.parent))
    folder.chmod(0o755)
    try:
        _run_pip(folder, requirements, use_venv, [lock, _hold(folder)])
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    (folder / _NEW_LINK).symlink_to(folder.name)
    (folder / _COMPLETE).touch()
    # Or a power cut could leave empty files in an install that counts as complete.
    if ctypes.CDLL(None, use_errno=True).syncfs(lock) != 0:
        raise InstallError(f"cannot write {folder}: {os.strerror(ctypes.get_errno())}")
    (folder / _NEW_LINK).replace(link)
    return folder


def _remove_unfinished(cache: Path) -> None:
    """What killed runs left. One that is under way holds its key's lock."""

    def is_finished(folder: Path) -> bool:
        return (folder / _COMPLETE).exists() and not (folder / _NEW_LINK).is_symlink()

    for folder in cache.iterdir():
        named = _INSTALL_NAME.fullmatch(folder.name)
        with contextlib.suppress(OSError):
            if named and not is_finished(folder):
                with (cache / f"{named[1]}.lock").open("a") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if not is_finished(folder):
                        shutil.rmtree(folder)


def _prune(cache: Path, keep_s: float) -> None:
    """Removes installs that are unfinished, replaced or long unused, unless someone holds them."""
    for folder in cache.iterdir():
        named = _INSTALL_NAME.fullmatch(folder.name)
        if not named:
            continue
        link = cache / named[1]
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, fd)
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            current = link.resolve() == folder.resolve()
            if time.time() - os.fstat(fd).st_mtime < (keep_s if current else _GRACE_S):
                continue
            (folder / _COMPLETE).unlink(missing_ok=True)
            if current:
                link.unlink()
            shutil.rmtree(folder)


def provide(job: dict[str, Any]) -> dict[str, object]:
    requirements, use_venv = Path(job["requirements"]), job["use_venv"]
    if not requirements.is_file():
        raise InstallError(
            f"the manifest names the requirementsFile {requirements}, which is missing"
        )
    cache = _cache_folder(job["cache"], job["temp"])
    _remove_unfinished(cache)
    link = cache / _key(requirements, use_venv)
    folder = _cached(link, job["not_before"])
    installed = False
    if not folder:
        with link.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            folder = _cached(link, job["not_before"])
            if not folder:
                folder, installed = _install(link, requirements, use_venv, lock.fileno()), True
        _prune(cache, job["keep_days"] * 86400)
    path = folder / ("venv/bin/python" if use_venv else "packages")
    return {"folder": str(folder), "path": str(path), "installed": installed}


def main() -> None:
    try:
        answer = provide(json.load(sys.stdin.buffer))
    except InstallError as error:
        answer = {"error": str(error), "at_venv": error.at_venv}
    except OSError as error:
        answer = {"error": str(error)}
    with open(_ANSWER_FD, "w") as out:
        json.dump(answer, out)


if __name__ == "__main__":
    main()
