"""Load from wrk, with every answer checked."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench import ROOT, BenchError

_ANSWER_TIMEOUT_S = 10


@dataclass(frozen=True)
class Exchange:
    """A request, and the one answer that counts as right."""

    url: str
    body: bytes
    content_type: str
    answer: bytes


@dataclass(frozen=True)
class Load:
    requests_per_s: float
    p50_ms: float
    p99_ms: float


def run_load(exchange: Exchange, connections: int, seconds: int) -> Load:
    """Raises BenchError on one wrong answer or one socket error."""
    with tempfile.TemporaryDirectory() as folder:
        body, answer = Path(folder, "body"), Path(folder, "answer")
        body.write_bytes(exchange.body)
        answer.write_bytes(exchange.answer)
        flags = ["-t1", f"-c{connections}", f"-d{seconds}s", f"--timeout={_ANSWER_TIMEOUT_S}s"]
        script = [f"-s{ROOT}/bench/wrk.lua", exchange.url, "--"]
        done = subprocess.run(
            ["wrk", *flags, *script, body, exchange.content_type, answer],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=seconds + 30,
        )

    def failure(what: str) -> BenchError:
        return BenchError(f"{what}. wrk said:\n{done.stdout}")

    if done.returncode != 0:
        raise failure(f"wrk ended with status {done.returncode}")
    counts = json.loads(done.stdout.splitlines()[-1])
    if wrong := counts["answers"] - counts["right"]:
        raise failure(f"{wrong} of {counts['answers']} answers were wrong")
    if counts["socket_errors"]:
        raise failure(f"{counts['socket_errors']} socket errors")
    if not counts["answers"]:
        raise failure(f"no answer in {seconds} s")
    rate = counts["answers"] / counts["us"] * 1e6
    return Load(rate, counts["p50_us"] / 1000, counts["p99_us"] / 1000)
