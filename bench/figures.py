"""What is reported, and the targets. A run measures what the rows of FIGURES ask for."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from bench.loop import ALONE
from bench.preprocessing import PILLOW
from bench.servers import BARE, FIXED_DELAYS, OTHER_PEERS, TORCHD, TORCHSERVE, UNBATCHED
from bench.workloads import (
    ADAPTIVE,
    BATCHED_ECHO,
    DIGITS,
    ECHO,
    EIGHT,
    EXPORTED,
    GRPC_ECHO,
    JPEGS,
    KILLED,
    KILLED_UNSHARED,
    LARGE_ECHO,
    MINILM,
    RESNET,
    TENSORS,
    TINY_AOTI,
)

# A target may name a group, and is then held against its best member.
OTHERS, DELAYS = "the best other peer", "the best fixed delay"
GROUPS = {OTHERS: [s.name for s in OTHER_PEERS], DELAYS: [s.name for s in FIXED_DELAYS]}
# Of the table that has every server. A workload has at most one of the limits.
COLUMNS = {
    **{server.name: [server.name] for server in (TORCHD, TORCHSERVE, *OTHER_PEERS)},
    "Limit": [BARE.name, ALONE],
}

PYTHON_SERVER = "`llama_cpp.server`"
LLAMA_SERVER = "`llama-server` with no AVX"
# The language model's two workloads.
CLIENTS = {"language-1": 1, "language-8": 8}


class Metric(enum.Enum):
    """The value is its key in the results file."""

    RATE = "requests_per_s"
    P99 = "p99_ms"
    LONE_P50 = "lone_p50_ms"
    STEADY_P50 = "steady_p50_ms"
    STEADY_P99 = "steady_p99_ms"
    BATCH_SIZE = "batch_size"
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
    is_charted: bool = False


def _charted(title: str, workload: str, metric: Metric, torchserve: float, others: float) -> Figure:
    return Figure(title, workload, metric, {TORCHSERVE.name: torchserve, OTHERS: others}, True)


BESIDE_ALL = [
    _charted("Python echo, 64 B: requests/s", ECHO.name, Metric.RATE, 15, 3),
    _charted("Echo in batches of 16: requests/s", BATCHED_ECHO.name, Metric.RATE, 5, 2),
    _charted("Echo, 602 KB: requests/s", LARGE_ECHO.name, Metric.RATE, 6, 3),
    _charted("Echo over gRPC: requests/s", GRPC_ECHO.name, Metric.RATE, 5, 1),
    Figure("Its load generator: % of a core", GRPC_ECHO.name, Metric.GENERATOR_CPU),
    _charted("Tiny ONNX model: requests/s", DIGITS.name, Metric.RATE, 10, 3),
    Figure("Its best batch size", DIGITS.name, Metric.BATCH_SIZE),
    _charted("MiniLM: sentences/s", MINILM.name, Metric.RATE, 1, 1),
    *(
        _charted(f"ResNet-18, {size} JPEG: images/s", workload.name, Metric.RATE, 1, 1)
        for size, workload in JPEGS.items()
    ),
    Figure("ResNet-18, tensors: images/s", TENSORS["ONNX"].name, Metric.RATE, {ALONE: 0.95}, True),
    _charted("Echo, a lone client: p50, ms", ECHO.name, Metric.LONE_P50, 1 / 3, 0.7),
    Figure("Echo, 500 arrivals/s: p50, ms", ECHO.name, Metric.STEADY_P50),
    Figure("Echo, 500 arrivals/s: p99, ms", ECHO.name, Metric.STEADY_P99),
    Figure("Echo, 32 clients: p99, ms", ECHO.name, Metric.P99),
    _charted("Start to first echo, s", ECHO.name, Metric.START, 1 / 20, 1 / 2),
    _charted("Memory under echo load, MB", ECHO.name, Metric.MEMORY, 1 / 25, 1 / 3),
]
FIGURES = [
    *BESIDE_ALL,
    *(
        figure
        for title, w in ADAPTIVE.items()
        for figure in (
            Figure(f"Adaptive batches, {title}: requests/s", w.name, Metric.RATE, {DELAYS: 0.95}),
            Figure("Its lone client's p50, ms", w.name, Metric.LONE_P50, {UNBATCHED.name: 1.1}),
        )
    ),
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
        "Eight ResNet-50 workers: memory, MB", EIGHT.name, Metric.MEMORY, {TORCHSERVE.name: 1 / 3}
    ),
    Figure("Preprocessing alone: images/s", RESNET.name, Metric.PREPROCESSING, {PILLOW: 2}),
    *(
        Figure(f"ResNet-18 from tensors, {runtime}: images/s", w.name, Metric.RATE, {ALONE: 0.95})
        for runtime, w in TENSORS.items()
        if not w.work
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
