"""A runtime with no server around it: a script of loops/, which answers JSON lines with others."""

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import ROOT, BenchError
from bench.environments import program

ALONE = "the runtime in a loop"


@dataclass(frozen=True)
class Loop:
    processes: Sequence["subprocess.Popen[str]"]

    def ask(self, question: object) -> list[Any]:
        """Each process's answer. They work at the same time."""
        for process in self.processes:
            print(json.dumps(question), file=process.stdin, flush=True)
        lines = [process.stdout.readline() if process.stdout else "" for process in self.processes]
        if not all(lines):
            raise BenchError(f"{ALONE} ended early; its own message is above")
        return [json.loads(line) for line in lines]


@contextlib.contextmanager
def start_loop(
    script: str, environment: str, args: Sequence[str | Path], copies: int = 1
) -> Iterator[Loop]:
    command = [program(environment, "python"), "-Wignore", ROOT / "bench/loops" / script, *args]
    env, pipe = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}, subprocess.PIPE
    with contextlib.ExitStack() as stack:
        processes = []
        for _ in range(copies):
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield Loop(processes)
