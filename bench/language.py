"""A language model on torchd, beside llama.cpp's two servers and the library alone."""

import contextlib
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from bench import ROOT, BenchError
from bench.environments import program
from bench.figures import CLIENTS, LLAMA_SERVER, PYTHON_SERVER, Metric
from bench.fixtures import made_by
from bench.loop import ALONE, start_loop
from bench.ports import free_ports
from bench.processes import Command, ProcessTree
from bench.programs import conda_program
from bench.results import Results
from bench.servers import TORCHD
from bench.streams import Written, complete
from bench.trials import Plan, take_turns

THREADS, SLOTS, CONTEXT, TOKENS = 2, 8, 1024, 60
_START_TIMEOUT_S = 90
# The threads of the rival before may spin on for 200 ms, in the next one's time.
_SETTLE_S = 0.3

# From prompts and a number of clients.
Rival = Callable[[Sequence[str], int], Written]


def made_gguf(name: str) -> Path:
    return made_by(ROOT / "bench/makers/ggufs.py", "gguf") / name


def llama_program(name: str) -> Path:
    return conda_program("llama.cpp=*=cpu*", name)


def _counting(first: int, count: int) -> str:
    return "".join(f" {number}," for number in range(first, first + count))


def _command(name: str, build: Path, port: int) -> list[str | Path]:
    model, python = made_gguf("smol.gguf"), program("llm", "python")
    if name == TORCHD.name:
        flags = f"--port {port} --threads {THREADS} --slots {SLOTS} --context-size {CONTEXT}"
        return [build / "bin/torchd", "serve", f"m={model}", "--python", python, *flags.split()]
    if name == LLAMA_SERVER:
        flags = f"--port {port} -t {THREADS} -tb {THREADS} -np {SLOTS} -c {SLOTS * CONTEXT}"
        return [llama_program("llama-server"), "-m", model, "--log-disable", *flags.split()]
    # By default it keeps every position's logits, and a new request cuts off the one that runs.
    flags = f"--port {port} --n_threads {THREADS} --n_threads_batch {THREADS} --n_ctx {CONTEXT} "
    flags += "--logits_all False --interrupt_requests False --flash_attn True --verbose False"
    return [python, "-m", "llama_cpp.server", "--host=127.0.0.1", "--model", model, *flags.split()]


@contextlib.contextmanager
def _server(name: str, build: Path) -> Iterator[Rival]:
    port = free_ports(3)
    command = Command(_command(name, build, port))
    with (
        tempfile.TemporaryDirectory(prefix="torchd-bench-") as folder,
        ProcessTree(command, Path(folder)) as processes,
    ):
        deadline = time.monotonic() + _START_TIMEOUT_S
        while True:
            try:
                complete(port, ["Hello"], 1, 1)
                break
            except (OSError, BenchError) as error:
                if processes.has_exited() or time.monotonic() > deadline:
                    raise BenchError(f"{name}: {error}\n{processes.log_tail()}") from error
                time.sleep(0.2)
        yield lambda prompts, clients: complete(port, prompts, clients, TOKENS)


@contextlib.contextmanager
def _library() -> Iterator[Rival]:
    with contextlib.ExitStack() as stack:
        loops = {}
        for clients in CLIENTS.values():
            args = [str(each) for each in (made_gguf("smol.gguf"), THREADS, clients, TOKENS)]
            loops[clients] = stack.enter_context(start_loop("tokens.py", "llm", args))
        yield lambda prompts, clients: Written(**loops[clients].ask(prompts)[0])


def _write(name: str, rival: Rival, firsts: Sequence[int], clients: int) -> dict[Metric, float]:
    """The model goes on counting, so the right text is known. A number takes it five tokens."""
    time.sleep(_SETTLE_S)
    written = rival([_counting(first, 5) for first in firsts], clients)
    for first, text in zip(firsts, written.texts, strict=True):
        if text != _counting(first + 5, TOKENS // 5):
            raise BenchError(f"{name}: a wrong count from {first}: {text!r}")
    rate = len(firsts) * TOKENS / written.seconds
    return {Metric.TOKENS: rate, Metric.FIRST_TOKEN: statistics.median(written.first_s) * 1000}


def measure_language(plan: Plan, build: Path, results: Results) -> None:
    with contextlib.ExitStack() as stack:
        rivals = {TORCHD.name: stack.enter_context(_server(TORCHD.name, build))}
        rivals[ALONE] = stack.enter_context(_library())
        for name in (PYTHON_SERVER, LLAMA_SERVER):
            rivals[name] = stack.enter_context(_server(name, build))
        # No prompt comes twice to one server, whose cache would have it.
        firsts = {name: itertools.count(101, 2) for name in rivals}
        for workload, clients in CLIENTS.items():

            def write(name: str, clients: int = clients) -> dict[Metric, float]:
                some = list(itertools.islice(firsts[name], clients))
                return _write(name, rivals[name], some, clients)

            for name in rivals:
                write(name)
            # A lone client's round is one request.
            for name in take_turns(list(rivals), plan.language_rounds * (3 if clients == 1 else 1)):
                results.record(workload, name, write(name))
