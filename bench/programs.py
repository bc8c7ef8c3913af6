"""Programs that come from conda-forge, kept beside the environments."""

import fcntl
import functools
import shutil
import subprocess
from pathlib import Path

from bench import BenchError
from bench.environments import program


@functools.cache
def conda_program(package: str, name: str) -> Path:
    """`package` may name a version and a build too, as in `a=1=cpu*`."""
    prefix = program("bare", "python").parents[3] / "programs" / package.partition("=")[0]
    prefix.parent.mkdir(exist_ok=True)
    path = prefix / "bin" / name
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            if not shutil.which("micromamba"):
                raise BenchError(f"{name} comes from conda-forge: put micromamba on PATH")
            shutil.rmtree(prefix, ignore_errors=True)
            create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
            subprocess.run([*create, "-p", prefix, package], check=True, timeout=900)
    return path
