"""The order in which things are measured. Servers take turns, so that drift hits them alike."""

import contextlib
import functools
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from bench.figures import FIGURES, Metric
from bench.launch import Server
from bench.loop import ALONE, Loop, start_loop
from bench.preprocessing import PILLOW, images_per_s
from bench.results import Results
from bench.servers import FIXED_DELAYS, TORCHD
from bench.serving import Serving, serve
from bench.workloads import Workload, made

_WARM_UP_STEP_S = 5
_CLIMBING = 1.03
# Every peer keeps up with this.
ARRIVALS_PER_S = 500

T = TypeVar("T")
# From a server and a batch size.
Start = Callable[[Server, int], contextlib.AbstractContextManager[Serving]]
Values = dict[Metric, float]


@dataclass(frozen=True)
class Plan:
    rounds: int
    # For what takes a new server each time.
    starts: int
    load_s: int
    lone_s: int
    memory_s: int
    warm_up_limit_s: int
    # For a heavy model or a trial of batch sizes, where a JIT's last gains change nothing.
    short_warm_up_limit_s: int
    # For rivals that are a few percent apart, which is less than a shared machine drifts.
    close_rounds: int
    close_s: int
    language_rounds: int


FULL = Plan(
    rounds=5,
    starts=3,
    load_s=3,
    lone_s=1,
    memory_s=4,
    warm_up_limit_s=60,
    short_warm_up_limit_s=5,
    close_rounds=9,
    close_s=3,
    language_rounds=7,
)
QUICK = Plan(1, 1, 2, 1, 4, 1, 1, 1, 2, 1)


@dataclass(frozen=True)
class Trials:
    plan: Plan
    servers: Sequence[Server]
    build: Path
    results: Results

    def measure(self, workload: Workload) -> None:
        wanted = {figure.metric for figure in FIGURES if figure.workload == workload.name}
        servers = [server for server in self.servers if server.takes(workload)]
        with tempfile.TemporaryDirectory(prefix="torchd-bench-") as store:

            def start(server: Server, size: int) -> contextlib.AbstractContextManager[Serving]:
                return serve(server, workload, size, self.build, Path(store))

            # Speed goes first: it leaves every server's files in the page cache for the starts.
            if Metric.RATE in wanted:
                self._speed(workload, servers, start, wanted)
            for server in take_turns(servers, self.plan.starts):
                if Metric.REPLACEMENT in wanted:
                    # A new server for each kill, as both wait longer after repeated deaths.
                    with start(server, 1) as serving:
                        values = {Metric.REPLACEMENT: serving.replacement_s()}
                    self.results.record(workload.name, server.name, values)
                if wanted & {Metric.START, Metric.MEMORY}:
                    self.results.record(workload.name, server.name, self._footprint(server, start))
        if Metric.PREPROCESSING in wanted:
            for name in take_turns([TORCHD.name, PILLOW], self.plan.rounds):
                rate = images_per_s(made("photo.jpg"), None if name == PILLOW else self.build)
                self.results.record(workload.name, name, {Metric.PREPROCESSING: rate})

    def _speed(
        self, workload: Workload, servers: Sequence[Server], start: Start, wanted: set[Metric]
    ) -> None:
        """All servers stay up, and so stay warm. They are frozen between turns, as some poll."""
        plan, is_close = self.plan, workload.is_heavy or workload.compares_batching
        seconds = plan.close_s if is_close else plan.load_s
        limit_s = plan.short_warm_up_limit_s if workload.is_heavy else plan.warm_up_limit_s
        turns: dict[str, Callable[[], Values]] = {}
        with contextlib.ExitStack() as stack:
            for server in servers:
                print(f"{workload.name}, {server.name}: warming up", file=sys.stderr, flush=True)
                size = self._best_batch_size(workload, server, start)
                serving = stack.enter_context(start(server, size))
                if server.lists_workers:
                    serving.await_workers()
                warm_up(serving, limit_s)
                serving.rest()
                turns[server.name] = functools.partial(self._turn, serving, seconds, wanted)
            if workload.loop_files and workload.model_file:
                files: list[str | Path] = [
                    workload.model_file(),
                    *workload.loop_files(),
                    str(max(workload.batch_sizes)),
                ]
                loop = stack.enter_context(
                    start_loop("tensors.py", "bench", files, workload.workers)
                )
                loop.ask(1)
                turns[ALONE] = functools.partial(_loop_turn, loop, seconds)
            for name in take_turns(list(turns), plan.close_rounds if is_close else plan.rounds):
                self.results.record(workload.name, name, turns[name]())

    def _best_batch_size(self, workload: Workload, server: Server, start: Start) -> int:
        if len(workload.batch_sizes) == 1:
            return workload.batch_sizes[0]
        rates = {}
        for size in workload.batch_sizes:
            with start(server, size) as serving:
                warm_up(serving, min(server.warm_up_s, self.plan.short_warm_up_limit_s))
                rates[size] = serving.load(serving.connections, self.plan.close_s).requests_per_s
        best = max(rates, key=rates.__getitem__)
        self.results.record(workload.name, server.name, {Metric.BATCH_SIZE: best})
        return best

    def _turn(self, serving: Serving, seconds: int, wanted: set[Metric]) -> Values:
        serving.processes.thaw()
        load = serving.load(serving.connections, seconds)
        values = {Metric.RATE: load.requests_per_s, Metric.P99: load.p99_ms}
        if load.generator_cpu is not None:
            values[Metric.GENERATOR_CPU] = load.generator_cpu
        if Metric.LONE_P50 in wanted and serving.server not in FIXED_DELAYS:
            values[Metric.LONE_P50] = serving.load(1, self.plan.lone_s).p50_ms
        if Metric.STEADY_P99 in wanted:
            latencies = serving.latencies_ms(ARRIVALS_PER_S, seconds)
            values[Metric.STEADY_P50] = statistics.median(latencies)
            values[Metric.STEADY_P99] = statistics.quantiles(latencies, n=100)[-1]
        serving.rest()
        return values

    def _footprint(self, server: Server, start: Start) -> Values:
        """Each server alone, or it would share the cost of Python's own pages with the others."""
        with start(server, 1) as serving:
            if server.lists_workers:
                serving.await_workers()
            memory_mb = _peak_pss_bytes(serving, self.plan.memory_s) / 1e6
        return {Metric.START: serving.start_s, Metric.MEMORY: memory_mb}


def _loop_turn(loop: Loop, seconds: int) -> Values:
    return {Metric.RATE: sum(loop.ask(seconds))}


def take_turns(items: Sequence[T], rounds: int) -> Iterator[T]:
    """Every item once a round, with another one first each time."""
    for round_number in range(rounds if items else 0):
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
