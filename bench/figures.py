"""What is reported, and the targets. A run measures what the rows of FIGURES ask for."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from bench.loop import ALONE
from bench.preprocessing import PILLOW
from bench.servers import TORCHSERVE
from bench.workloads import (
    DIGITS,
    ECHO,
    EIGHT,
    EXPORTED,
    GRPC_ECHO,
    KILLED,
    KILLED_UNSHARED,
    RESNET,
    TENSORS,
    TINY_AOTI,
)

PYTHON_SERVER = "`llama_cpp.server`"
LLAMA_SERVER = "`llama-server` with no AVX"
# The language model's two workloads.
CLIENTS = {"language-1": 1, "language-8": 8}


class Metric(enum.Enum):
    """The value is its key in the results file."""

    RATE = "requests_per_s"
    P50 = "p50_ms"
    P99 = "p99_ms"
    LONE_P50 = "lone_p50_ms"
    GENERATOR_CPU = "generator_cpu_percent"
    START = "start_s"
    REPLACEMENT = "replacement_s"
    MEMORY = "pss_mb"
    PREPROCESSING = "images_per_cpu_s"
    TOKENS = "tokens_per_s"
    FIRST_TOKEN = "first_token_ms"

    @property
    def more_is_better(self) -> bool:
        return self in (Metric.RATE, Metric.PREPROCESSING, Metric.TOKENS)


@dataclass(frozen=True)
class Figure:
    title: str
    workload: str
    metric: Metric
    # By peer, a bound on torchd's figure over the peer's: the least for a rate, else the most.
    targets: Mapping[str, float] = field(default_factory=dict)


FIGURES = [
    Figure("Python echo, 64 B: requests/s", ECHO.name, Metric.RATE, {TORCHSERVE.name: 7}),
    Figure("Python echo: p50, ms", ECHO.name, Metric.P50),
    Figure("Python echo: p99, ms", ECHO.name, Metric.P99),
    Figure("Python echo, gRPC: requests/s", GRPC_ECHO.name, Metric.RATE, {TORCHSERVE.name: 5}),
    Figure("Python echo, gRPC: p99, ms", GRPC_ECHO.name, Metric.P99),
    Figure("Its load generator: % of a core", GRPC_ECHO.name, Metric.GENERATOR_CPU),
    Figure("Tiny ONNX model: requests/s", DIGITS.name, Metric.RATE, {TORCHSERVE.name: 15}),
    Figure("Tiny ONNX model: p50, ms", DIGITS.name, Metric.P50),
    Figure("Tiny ONNX model: p99, ms", DIGITS.name, Metric.P99),
    Figure("A lone client's echo: p50, ms", ECHO.name, Metric.LONE_P50, {TORCHSERVE.name: 0.4}),
    Figure("Start to first echo, s", ECHO.name, Metric.START, {TORCHSERVE.name: 1 / 10}),
    Figure("Memory under echo load, MB", ECHO.name, Metric.MEMORY, {TORCHSERVE.name: 1 / 20}),
    Figure("Tiny `.pt2` model: requests/s", TINY_AOTI.name, Metric.RATE, {TORCHSERVE.name: 15}),
    Figure("ResNet-18 archive: images/s", RESNET.name, Metric.RATE, {TORCHSERVE.name: 1.4}),
    Figure("ResNet-18 archive: memory, MB", RESNET.name, Metric.MEMORY, {TORCHSERVE.name: 0.5}),
    Figure("ResNet-18, exported: images/s", EXPORTED.name, Metric.RATE, {TORCHSERVE.name: 1.8}),
    Figure(
        "Replacing a killed ResNet-18 worker, s",
        KILLED.name,
        Metric.REPLACEMENT,
        {TORCHSERVE.name: 0.1},
    ),
    Figure("The same, with no shared weights", KILLED_UNSHARED.name, Metric.REPLACEMENT),
    Figure(
        "Eight ResNet-50 workers: memory, MB", EIGHT.name, Metric.MEMORY, {TORCHSERVE.name: 0.333}
    ),
    Figure("Preprocessing alone: images/s", RESNET.name, Metric.PREPROCESSING, {PILLOW: 2}),
    *(
        Figure(f"ResNet-18 from tensors, {runtime}: images/s", w.name, Metric.RATE, {ALONE: 0.95})
        for runtime, w in TENSORS.items()
    ),
    Figure(
        "SmolLM2, 1 client: tokens/s", "language-1", Metric.TOKENS, {ALONE: 0.9, PYTHON_SERVER: 1}
    ),
    Figure(
        "SmolLM2, 8 clients: tokens/s",
        "language-8",
        Metric.TOKENS,
        {ALONE: 0.9, PYTHON_SERVER: 3, LLAMA_SERVER: 2},
    ),
    Figure(
        "SmolLM2, 1 client: first token, ms", "language-1", Metric.FIRST_TOKEN, {PYTHON_SERVER: 1}
    ),
    Figure(
        "SmolLM2, 8 clients: first token, ms", "language-8", Metric.FIRST_TOKEN, {PYTHON_SERVER: 1}
    ),
]
