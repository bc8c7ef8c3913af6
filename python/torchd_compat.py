"""`torchd compat link|unlink`: run by an environment's interpreter, with torchd's lib folder.

The packages come in through a .pth file, not through links: pip, installing the real ones later,
would write through a link into torchd's own folder.
"""

from __future__ import annotations

import os
import site
import sys
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path

COMMANDS = ("torchserve", "torch-model-archiver", "torch-workflow-archiver")
PACKAGES = ("ts", "model_archiver")


def _folder(kind: str) -> str:
    """The user's own, if `pip install --user` put this torchd there."""
    is_users = (
        sys.prefix == sys.base_prefix
        and Path(site.getuserbase(), "lib/torchd/python").resolve() == Path(__file__).parent
        and any(Path(site.getusersitepackages()).glob("torchd-*.dist-info"))
    )
    return sysconfig.get_path(kind, "posix_user") if is_users else sysconfig.get_path(kind)


def _command_paths() -> list[Path]:
    return [Path(_folder("scripts"), name) for name in COMMANDS]


def _pth_path() -> Path:
    return Path(_folder("purelib"), "torchd-compat.pth")


def _is_our_link(path: Path) -> bool:
    return path.is_symlink() and os.path.basename(os.readlink(path)) == "torchd"


def _obstacles() -> list[str]:
    found = [str(p) for p in _command_paths() if os.path.lexists(p) and not _is_our_link(p)]
    for folder in dict.fromkeys([_folder("purelib"), *sys.path]):
        if os.path.isdir(os.path.join(folder, "torchd_worker")):
            continue
        specs = (PathFinder.find_spec(name, [folder]) for name in PACKAGES)
        # A folder that an uninstall left behind has no origin, and hides nothing.
        found += [spec.origin for spec in specs if spec and spec.origin]
    return found


def _remove() -> list[Path]:
    ours = [path for path in _command_paths() if _is_our_link(path)]
    if _pth_path().exists():
        ours.append(_pth_path())
    for path in ours:
        path.unlink()
    return ours


def link(lib: Path) -> None:
    obstacles = _obstacles()
    if obstacles:
        sys.exit(
            "\n  ".join([f"torchd: {sys.prefix} already has TorchServe's own:", *obstacles])
            + f"\nUse another environment, or run: {sys.executable} -m pip uninstall "
            + " ".join(COMMANDS)
        )
    _remove()
    try:
        _pth_path().write_bytes(os.fsencode(lib / "python") + b"\n")
        for path in _command_paths():
            path.symlink_to(lib.parents[1] / "bin/torchd")
    except OSError:
        _remove()
        raise
    for path in [*_command_paths(), _pth_path()]:
        print(f"Made {path}")


def unlink() -> None:
    lines = [f"Removed {path}" for path in _remove()]
    print("\n".join(lines) or f"torchd is not linked into {sys.prefix}")


def main(action: str, lib: str) -> None:
    try:
        if action == "link":
            link(Path(lib))
        else:
            unlink()
    except OSError as error:
        sys.exit(f"torchd: cannot change {sys.prefix}: {error}; name an environment that you own")


if __name__ == "__main__":
    main(*sys.argv[1:])
