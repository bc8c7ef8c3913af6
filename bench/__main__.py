"""Measures torchd beside its peers, and checks every answer that it times."""

import argparse
from pathlib import Path

from bench import ROOT, BenchError
from bench.chart import draw
from bench.command import run_command
from bench.figures import FIGURES
from bench.language import measure_language
from bench.report import render, rewrite_page
from bench.results import Results, describe_machine
from bench.servers import SERVERS
from bench.trials import FULL, QUICK, Trials
from bench.workloads import WORKLOADS

PUBLISHED = ROOT / "bench/results.json"
PAGE = ROOT / "docs/benchmarks.md"
CHARTS = ROOT / "docs/benchmarks.svg"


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
    add("--save", action="store_true", help="put the samples in bench/results.json, and redraw")
    add(
        "--redraw",
        action="store_true",
        help="only redraw the docs' tables and charts from that file",
    )
    options = parser.parse_args()
    if options.save and (options.quick or options.server):
        parser.error("--save needs every server in full rounds: leave out --quick and --server")
    return options


def measure(options: argparse.Namespace) -> Results:
    plan = QUICK if options.quick else FULL
    how = (
        "One quick round"
        if options.quick
        else "Median of the rounds, with their range, or half of it as ±"
    )
    results = Results(f"{how}.\n{describe_machine()}.")
    servers = [s for s in SERVERS if not options.server or s.name.lower() in options.server]
    trials = Trials(plan, servers, options.build.resolve(), results)
    for workload in WORKLOADS:
        if not options.workload or workload.name in options.workload:
            trials.measure(workload)
    if not options.workload or "language" in options.workload:
        measure_language(plan, trials.build, results)
    return results


def publish(results: Results, is_whole: bool) -> None:
    """A workload's samples are replaced together, so each ratio stays that of one run."""
    if not is_whole:
        earlier = Results.read(PUBLISHED)
        if earlier.setting != results.setting:
            raise BenchError(f"{PUBLISHED} is from another machine or version: save a whole run")
        results = Results(results.setting, earlier.samples | results.samples)
    results.write(PUBLISHED)


def run(options: argparse.Namespace) -> None:
    if not options.redraw:
        results, path = measure(options), options.build / "bench-results.json"
        print(f"\n{render(results)}")
        results.write(path)
        print(f"Every sample is in {path}")
        if options.save:
            publish(results, is_whole=not options.workload)
    if options.save or options.redraw:
        published = Results.read(PUBLISHED)
        rewrite_page(PAGE, published)
        CHARTS.write_text(draw(published, [figure for figure in FIGURES if figure.is_charted]))


if __name__ == "__main__":
    run_command("bench", lambda: run(parse_options()))
