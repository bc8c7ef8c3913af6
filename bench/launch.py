"""What a server of the benchmark is, and what one start of it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import ROOT
from bench.dialects import Dialect
from bench.processes import Command
from bench.workloads import Workload

# Two workers have a core each. Every server gets the same environment.
ENV = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
# How long a peer lets a batch fill.
DELAY_MS = 1


@dataclass(frozen=True)
class Launch:
    workload: Workload
    batch_size: int
    build: Path
    # For archives, which outlast one start.
    store: Path
    folder: Path
    # The first of torchserve.PORT_COUNT.
    port: int

    @property
    def work_env(self) -> dict[str, str]:
        """For the files in peers/."""
        workload = self.workload
        return {
            **ENV,
            "PYTHONPATH": str(ROOT),
            "BENCH_WORK": workload.work or "",
            "BENCH_MODEL": str(workload.model_file()) if workload.model_file else "",
            "BENCH_WORKERS": str(workload.workers),
            "BENCH_BATCH_SIZE": str(self.batch_size),
            "BENCH_DELAY_MS": str(DELAY_MS),
            "BENCH_PORT": str(self.port),
        }


@dataclass(frozen=True)
class Server:
    name: str
    command: Callable[[Launch], Command]
    dialect: Dialect
    takes: Callable[[Workload], bool]
    # Load before anything is timed. It goes on, to a limit, while the rate still climbs.
    warm_up_s: int = 2
    lists_workers: bool = False
    may_freeze: bool = True
