"""What is reported, and the targets. A run measures what the rows of FIGURES ask for."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from bench.servers import TORCHSERVE
from bench.workloads import DIGITS, ECHO, EXPORTED, RESNET, TINY_AOTI, Workload


class Metric(enum.Enum):
    """The value is its key in the results file."""

    RATE = "requests_per_s"
    P50 = "p50_ms"
    P99 = "p99_ms"
    LONE_P50 = "lone_p50_ms"
    START = "start_s"
    MEMORY = "pss_mb"
    PREPROCESSING = "images_per_cpu_s"

    @property
    def more_is_better(self) -> bool:
        return self in (Metric.RATE, Metric.PREPROCESSING)


@dataclass(frozen=True)
class Figure:
    title: str
    workload: Workload
    metric: Metric
    # By peer, a bound on torchd's figure over the peer's: the least for a rate, else the most.
    targets: Mapping[str, float] = field(default_factory=dict)


FIGURES = [
    Figure("Python echo, 64 B: requests/s", ECHO, Metric.RATE, {TORCHSERVE.name: 7}),
    Figure("Python echo: p50, ms", ECHO, Metric.P50),
    Figure("Python echo: p99, ms", ECHO, Metric.P99),
    Figure("Tiny ONNX model: requests/s", DIGITS, Metric.RATE, {TORCHSERVE.name: 15}),
    Figure("Tiny ONNX model: p50, ms", DIGITS, Metric.P50),
    Figure("Tiny ONNX model: p99, ms", DIGITS, Metric.P99),
    Figure("A lone client's echo: p50, ms", ECHO, Metric.LONE_P50, {TORCHSERVE.name: 0.4}),
    Figure("Start to first echo, s", ECHO, Metric.START, {TORCHSERVE.name: 1 / 10}),
    Figure("Memory under echo load, MB", ECHO, Metric.MEMORY, {TORCHSERVE.name: 1 / 20}),
    Figure("Tiny `.pt2` model: requests/s", TINY_AOTI, Metric.RATE, {TORCHSERVE.name: 15}),
    Figure("ResNet-18 archive: images/s", RESNET, Metric.RATE, {TORCHSERVE.name: 1.4}),
    Figure("ResNet-18 archive: memory, MB", RESNET, Metric.MEMORY, {TORCHSERVE.name: 0.5}),
    Figure("ResNet-18, exported: images/s", EXPORTED, Metric.RATE, {TORCHSERVE.name: 1.8}),
    Figure("Preprocessing alone: images/s", RESNET, Metric.PREPROCESSING, {TORCHSERVE.name: 2}),
]
