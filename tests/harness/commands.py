"""Runs TorchServe's commands: ours, which are links to the binary, and the original archivers."""

import shlex
import subprocess

from harness.files import environment
from harness.server import BUILD, SANITIZER_REPORT, torchd_env


def run_program(program, folder, args, env=None, **options):
    done = subprocess.run(
        [program, *map(str, args)],
        cwd=folder,
        env=torchd_env(folder, {"SOURCE_DATE_EPOCH": None, **(env or {})}),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=200,
        **options,
    )
    assert not SANITIZER_REPORT.search(done.stderr), done.stderr
    return done


def run_ours(folder, line, env=None, **options):
    name, *args = shlex.split(line)
    return run_program(BUILD / "bin" / name, folder, args, env, **options)


def run_original(folder, line):
    name, *args = shlex.split(line)
    return run_program(environment("archivers") / "bin" / name, folder, args)
