"""The Python environments that requirements/ describes."""

import functools
import subprocess
from pathlib import Path

from bench import ROOT


@functools.cache
def program(environment: str, name: str) -> Path:
    """A program of the environment, which is installed first if need be."""
    folder = subprocess.check_output([ROOT / "scripts/env.sh", environment], text=True)
    return Path(folder.strip()) / "bin" / name


def site_packages(environment: str) -> Path:
    return next(program(environment, "python").parents[1].glob("lib/python*/site-packages"))
