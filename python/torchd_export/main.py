"""Checks that the packages are there, and turns a failure into a message."""

from __future__ import annotations

import logging
import os
import shlex
import shutil
import signal
import sys
import warnings

from torchd_export.job import ExportError, Job, explained
from torchd_worker import torchscript
from ts.utils.modules import is_installed

_PACKAGES = {
    "aoti": ("torch", "numpy", "setuptools"),
    "onnx": ("torch", "numpy", "onnx", "onnxscript", "onnxruntime"),
}


def main(folder: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # our parent cleans up
    try:
        job = Job(folder)
        _check_tools(job)
        _quieten()
        torchscript.keep_loadable()
        with explained("the export failed"):
            from torchd_export.steps import export

            export(job)
    except ExportError as error:
        print(f"torchd: {error}\nNothing was written.", file=sys.stderr)
        return 1
    return 0


def _check_tools(job: Job) -> None:
    missing = [name for name in _PACKAGES[job.format] if not is_installed(name)]
    if missing:
        raise ExportError(
            f"--format {job.format} needs {', '.join(missing)}. Name another --python, or run:\n"
            f"    {shlex.quote(sys.executable)} -m pip install {' '.join(missing)}"
        )
    compiler = os.environ.get("CXX") or "g++"
    if job.format == "aoti" and not shutil.which(compiler):
        raise ExportError(
            f"AOTInductor needs a C++ compiler, and found no {compiler}; install it, set CXX, or "
            "use --format onnx"
        )


def _quieten() -> None:
    """torch warns of its own internals, and the worker's advice is to run this very command."""
    if os.environ.get("TORCHD_TRACEBACK"):
        return
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
