"""Load from wrk, or over gRPC from a program of our own, with every answer checked."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from bench import ROOT, BenchError

_ANSWER_TIMEOUT_S = 10


@dataclass(frozen=True)
class Exchange:
    """A request, and an answer that is known to be right."""

    url: str
    body: bytes
    content_type: str
    answer: bytes
    headers: Mapping[str, str] = field(default_factory=dict)
    # Judges other answers: the last bits of a float depend on the batch that it was part of.
    is_right: Callable[[bytes], bool] = lambda answer: False
    # The build's grpc-load, if it is a gRPC call.
    grpc_load: Path | None = None


@dataclass(frozen=True)
class Load:
    requests_per_s: float
    p50_ms: float
    p99_ms: float
    # The generator's own use of a core, in percent, where it tells.
    generator_cpu: float | None = None


def run_load(exchange: Exchange, connections: int, seconds: int) -> Load:
    """Raises BenchError on one wrong answer or one socket error."""
    with tempfile.TemporaryDirectory() as folder:
        body, answer = Path(folder, "body"), Path(folder, "answer")
        body.write_bytes(exchange.body)
        answer.write_bytes(exchange.answer)
        command = _command(exchange, body, answer, connections, seconds)
        done = subprocess.run(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=seconds + 30,
        )
        others = {path.name: path.read_bytes() for path in Path(folder).glob("answer-*")}

    name = Path(command[0]).name

    def failure(what: str) -> BenchError:
        return BenchError(f"{what}. {name} said:\n{done.stdout}")

    if done.returncode != 0:
        raise failure(f"{name} ended with status {done.returncode}")
    counts = json.loads(done.stdout.splitlines()[-1])
    # Each file's name ends in how often its answer came.
    right = counts["right"] + sum(
        int(file.rpartition("-")[2]) for file, other in others.items() if exchange.is_right(other)
    )
    if wrong := counts["answers"] - right:
        raise failure(f"{wrong} of {counts['answers']} answers were wrong")
    if counts["socket_errors"]:
        raise failure(f"{counts['socket_errors']} socket errors")
    if not counts["answers"]:
        raise failure(f"no answer in {seconds} s")
    rate = counts["answers"] / counts["us"] * 1e6
    cpu = 100 * counts["cpu_us"] / counts["us"] if "cpu_us" in counts else None
    return Load(rate, counts["p50_us"] / 1000, counts["p99_us"] / 1000, cpu)


def _command(exchange: Exchange, body: Path, answer: Path, calls: int, seconds: int) -> list[str]:
    if exchange.grpc_load:
        url = urlsplit(exchange.url)
        args = [exchange.grpc_load, url.port, url.path, body, answer, calls, seconds]
        return list(map(str, args))
    flags = ["-t1", f"-c{calls}", f"-d{seconds}s", f"--timeout={_ANSWER_TIMEOUT_S}s"]
    flags += [f"-H{name}: {value}" for name, value in exchange.headers.items()]
    script = [f"-s{ROOT}/bench/wrk.lua", exchange.url, "--"]
    return ["wrk", *flags, *script, str(body), exchange.content_type, str(answer)]
