"""The order in which things are measured. Servers take turns, so that drift hits them alike."""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from bench.figures import FIGURES, Metric
from bench.loop import ALONE, start_loop
from bench.preprocessing import PILLOW, images_per_s
from bench.results import Results
from bench.servers import TORCHD, Server
from bench.serving import Serving, serve
from bench.workloads import Workload, made, made_for_tensors

_WARM_UP_STEP_S = 5
_CLIMBING = 1.03

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    rounds: int
    load_s: int
    lone_s: int
    memory_s: int
    warm_up_limit_s: int
    # For rivals that are a few percent apart, which is less than a shared machine drifts.
    close_rounds: int
    close_s: int


FULL = Plan(rounds=3, load_s=8, lone_s=3, memory_s=5, warm_up_limit_s=60, close_rounds=7, close_s=4)
QUICK = Plan(rounds=1, load_s=2, lone_s=1, memory_s=4, warm_up_limit_s=1, close_rounds=1, close_s=1)


@dataclass(frozen=True)
class Trials:
    plan: Plan
    servers: Sequence[Server]
    build: Path
    results: Results

    def measure(self, workload: Workload) -> None:
        if not workload.handler:
            self._beside_loop(workload)
            return
        wanted = {figure.metric for figure in FIGURES if figure.workload == workload.name}
        with tempfile.TemporaryDirectory(prefix="torchd-bench-") as store:
            archive = workload.write_archive(Path(store))
            # Speed goes first: it leaves every server's files in the page cache for the starts.
            if Metric.RATE in wanted:
                self._speed(workload, archive, lone=Metric.LONE_P50 in wanted)
            if Metric.REPLACEMENT in wanted:
                self._replacement(workload, archive)
            if wanted & {Metric.START, Metric.MEMORY}:
                self._footprint(workload, archive)
        if Metric.PREPROCESSING in wanted:
            for name in take_turns([TORCHD.name, PILLOW], self.plan.rounds):
                rate = images_per_s(made("photo.jpg"), None if name == PILLOW else self.build)
                self.results.record(workload.name, name, {Metric.PREPROCESSING: rate})

    def _beside_loop(self, workload: Workload) -> None:
        assert workload.model_file
        files = [workload.model_file(), *map(made_for_tensors, ("image.npy", "scores.npy"))]
        with (
            serve(TORCHD, workload, files[0], self.build) as serving,
            start_loop("tensors.py", "bench", files, workload.workers) as loop,
        ):
            rates: dict[str, Callable[[int], float]] = {
                TORCHD.name: lambda s: serving.load(serving.connections, s).requests_per_s,
                ALONE: lambda s: sum(loop.ask(s)),
            }
            for rate in rates.values():
                rate(1)
            for name in take_turns(list(rates), self.plan.close_rounds):
                values = {Metric.RATE: rates[name](self.plan.close_s)}
                self.results.record(workload.name, name, values)

    def _speed(self, workload: Workload, archive: Path, lone: bool) -> None:
        """All servers stay up, and so stay warm; one at a time is under load."""
        with contextlib.ExitStack() as stack:
            servings = []
            for server in self.servers:
                print(f"{workload.name}, {server.name}: warming up", file=sys.stderr, flush=True)
                servings.append(stack.enter_context(serve(server, workload, archive, self.build)))
                warm_up(servings[-1], self.plan.warm_up_limit_s)
            for serving in take_turns(servings, self.plan.rounds):
                load = serving.load(serving.connections, self.plan.load_s)
                values = {
                    Metric.RATE: load.requests_per_s,
                    Metric.P50: load.p50_ms,
                    Metric.P99: load.p99_ms,
                }
                if load.generator_cpu is not None:
                    values[Metric.GENERATOR_CPU] = load.generator_cpu
                if lone:
                    values[Metric.LONE_P50] = serving.load(1, self.plan.lone_s).p50_ms
                self.results.record(workload.name, serving.server.name, values)

    def _replacement(self, workload: Workload, archive: Path) -> None:
        """A new server for each kill, as both wait longer after repeated deaths."""
        for server in take_turns(self.servers, self.plan.rounds):
            with serve(server, workload, archive, self.build) as serving:
                values = {Metric.REPLACEMENT: serving.replacement_s()}
            self.results.record(workload.name, server.name, values)

    def _footprint(self, workload: Workload, archive: Path) -> None:
        """Each server alone, or it would share the cost of Python's own pages with the others."""
        for server in take_turns(self.servers, self.plan.rounds):
            with serve(server, workload, archive, self.build) as serving:
                serving.await_workers()
                memory_mb = _peak_pss_bytes(serving, self.plan.memory_s) / 1e6
            values = {Metric.START: serving.start_s, Metric.MEMORY: memory_mb}
            self.results.record(workload.name, server.name, values)


def take_turns(items: Sequence[T], rounds: int) -> Iterator[T]:
    """Every item once a round, with another one first each time."""
    for round_number in range(rounds):
        first = round_number % len(items)
        yield from (*items[first:], *items[:first])


def warm_up(serving: Serving, limit_s: int) -> None:
    """Loads the server for its warm-up time, and on up to the limit while its rate climbs."""
    least_s = serving.server.warm_up_s
    step_s = min(_WARM_UP_STEP_S, least_s, limit_s)
    best = 0.0
    for spent_s in range(step_s, limit_s + 1, step_s):
        rate = serving.load(serving.connections, step_s).requests_per_s
        if spent_s >= least_s and rate < best * _CLIMBING:
            return
        best = max(best, rate)


def _peak_pss_bytes(serving: Serving, seconds: int) -> int:
    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(serving.load, serving.connections, seconds)
        peak = serving.processes.pss_bytes()
        while not wait([load], timeout=0.5).done:
            peak = max(peak, serving.processes.pss_bytes())
        load.result()
    return peak
