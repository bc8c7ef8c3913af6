"""Measures torchd beside its peers, and checks every answer that it times."""

import argparse
from pathlib import Path

from bench import ROOT
from bench.command import run_command
from bench.language import measure_language
from bench.report import render, rewrite_page
from bench.results import Results, describe_machine
from bench.servers import SERVERS
from bench.trials import FULL, QUICK, Trials
from bench.workloads import WORKLOADS

PUBLISHED = ROOT / "bench/results.json"
PAGE = ROOT / "docs/benchmarks.md"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=ROOT / "build", help="the build folder")
    add("--quick", action="store_true", help="one short round with no warm-up: not for figures")
    servers, workloads = (
        [s.name.lower() for s in SERVERS],
        [*(w.name for w in WORKLOADS), "language"],
    )
    add("--server", action="append", choices=servers, help="only this one; may be repeated")
    add("--workload", action="append", choices=workloads, help="only this one; may be repeated")
    add("--save", action="store_true", help="write bench/results.json, and redraw the docs' table")
    add("--redraw", action="store_true", help="only redraw that table from bench/results.json")
    options = parser.parse_args()
    if options.save and (options.quick or options.server or options.workload):
        parser.error("--save is for a whole run: leave out --quick, --server and --workload")
    return options


def measure(options: argparse.Namespace) -> Results:
    plan = QUICK if options.quick else FULL
    how = "One quick round" if options.quick else "Median (and range) of the rounds"
    results = Results(f"{how}.\n{describe_machine()}.")
    servers = [s for s in SERVERS if not options.server or s.name.lower() in options.server]
    trials = Trials(plan, servers, options.build.resolve(), results)
    for workload in WORKLOADS:
        if not options.workload or workload.name in options.workload:
            trials.measure(workload)
    if not options.workload or "language" in options.workload:
        measure_language(plan, trials.build, results)
    return results


def run(options: argparse.Namespace) -> None:
    if not options.redraw:
        results = measure(options)
        path = PUBLISHED if options.save else options.build / "bench-results.json"
        print(f"\n{render(results)}")
        results.write(path)
        print(f"Every sample is in {path}")
    if options.save or options.redraw:
        rewrite_page(PAGE, Results.read(PUBLISHED))


if __name__ == "__main__":
    run_command("bench", lambda: run(parse_options()))
