"""What the commands of this package share: how they end, and how they show targets."""

import argparse
import signal
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from bench import ROOT, BenchError
from bench.report import table
from bench.results import describe_machine


@dataclass(frozen=True)
class Row:
    # By their columns' titles.
    cells: Mapping[str, str]
    met: bool


@dataclass(frozen=True)
class Part:
    """One table. `measure` is given the build folder."""

    target: str
    measure: Callable[[Path], Iterable[Row]]


def run_command(name: str, run: Callable[[], None]) -> None:
    # The servers have sessions of their own, so they end only if every signal unwinds the stack.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        run()
    except (BenchError, OSError) as error:
        sys.exit(f"{name}: {error}")
    except KeyboardInterrupt:
        sys.exit(f"{name}: interrupted")


def check_targets(name: str, parts: Mapping[str, Part]) -> None:
    """Prints a table for each part that the command line asks for, and fails on a miss."""
    parser = argparse.ArgumentParser(prog=f"python -m bench.{name}")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--only", action="append", choices=list(parts), help="may be repeated")
    options = parser.parse_args()
    print(describe_machine(("onnxruntime",)) + ".")
    missed = 0
    for part in (parts[key] for key in options.only or parts):
        print(f"\n{part.target}\n", flush=True)
        rows = list(part.measure(options.build.resolve()))
        body = [[*row.cells.values(), "met" if row.met else "MISSED"] for row in rows]
        print(table([[*rows[0].cells, "Target"], *body]), end="", flush=True)
        missed += sum(not row.met for row in rows)
    if missed:
        raise BenchError(f"{missed} of the targets missed")
