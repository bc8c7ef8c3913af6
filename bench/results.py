"""Every sample of a run and where it was taken, as kept in a JSON file."""

import dataclasses
import importlib.metadata
import json
import os
import platform
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench.figures import Metric


@dataclass
class Results:
    setting: str
    # By workload, server and metric, one value for each round.
    samples: dict[str, dict[str, dict[str, list[float]]]] = field(default_factory=dict)

    def add(self, workload: str, server: str, metric: Metric, value: float) -> None:
        metrics = self.samples.setdefault(workload, {}).setdefault(server, {})
        metrics.setdefault(metric.value, []).append(round(value, 4))

    def record(self, workload: str, server: str, values: Mapping[Metric, float]) -> None:
        """Adds them, and shows them to whoever watches the run."""
        for metric, value in values.items():
            self.add(workload, server, metric, value)
        text = ", ".join(f"{metric.value} {value:.5g}" for metric, value in values.items())
        print(f"{workload}, {server}: {text}", file=sys.stderr, flush=True)

    def get(self, workload: str, server: str, metric: Metric) -> list[float]:
        return self.samples.get(workload, {}).get(server, {}).get(metric.value, [])

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(dataclasses.asdict(self), indent=2) + "\n")

    @classmethod
    def read(cls, path: Path) -> "Results":
        return cls(**json.loads(path.read_text()))


def describe_machine(names: tuple[str, ...] = ("torch", "onnxruntime")) -> str:
    """The hardware, and the versions that every server's workers run on."""
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    packages = ", ".join(f"{p} {importlib.metadata.version(p)}" for p in names)
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}), "
        f"{memory_gib:.0f} GiB; Python {platform.python_version()}, {packages}"
    )
