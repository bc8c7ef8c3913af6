"""Brings a server up on a workload, as far as its first right answer."""

import contextlib
import http.client
import json
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import BenchError, grpc_echo
from bench.load import Exchange, Load, run_load
from bench.ports import free_ports
from bench.processes import ProcessTree
from bench.servers import Launch, Server
from bench.torchserve import GRPC_OFFSET, PORT_COUNT
from bench.workloads import Workload

_START_TIMEOUT_S = 90


@dataclass(frozen=True)
class Serving:
    server: Server
    processes: ProcessTree
    exchange: Exchange
    start_s: float
    workload: Workload
    port: int

    @property
    def connections(self) -> int:
        return self.workload.connections

    def load(self, connections: int, seconds: int) -> Load:
        with _blaming(self.server, self.processes):
            return run_load(self.exchange, connections, seconds)

    def await_workers(self) -> list[int]:
        """Their process ids, once all are ready."""
        deadline = time.monotonic() + _START_TIMEOUT_S
        while time.monotonic() < deadline:
            with contextlib.closing(
                http.client.HTTPConnection("127.0.0.1", self.port + 1, 10)
            ) as c:
                c.request("GET", f"/models/{self.workload.name}")
                workers = json.load(c.getresponse())[0]["workers"]
            pids = [worker["pid"] for worker in workers if worker["status"] == "READY"]
            if len(pids) == self.workload.workers:
                return pids
            time.sleep(0.1)
        raise BenchError(f"{self.server.name}: some workers are not ready: {workers}")

    def replacement_s(self) -> float:
        """From killing its only worker to the next right answer."""
        [pid] = self.await_workers()
        if pid not in self.processes.pids():
            raise BenchError(f"{self.server.name} names process {pid}, which is not its own")
        started = time.monotonic()
        os.kill(pid, signal.SIGKILL)
        with _blaming(self.server, self.processes):
            answer = _first_answer(self.processes, self.port, self.workload)
            took_s = time.monotonic() - started
            _check(self.workload, answer)
        return took_s


@contextlib.contextmanager
def serve(server: Server, workload: Workload, archive: Path, build: Path) -> Iterator[Serving]:
    with tempfile.TemporaryDirectory(prefix="torchd-bench-") as folder:
        port, path = free_ports(PORT_COUNT), f"/predictions/{workload.name}"
        command = server.command(Launch(workload, archive, build, Path(folder), port))
        started = time.monotonic()
        with ProcessTree(command, Path(folder)) as processes:
            with _blaming(server, processes):
                answer = _first_answer(processes, port, workload)
                start_s = time.monotonic() - started
                _check(workload, answer)
            url = f"http://127.0.0.1:{port}{path}"
            exchange = Exchange(url, workload.body, workload.content_type, answer)
            if workload.over_grpc:
                exchange = grpc_exchange(build, port + GRPC_OFFSET, workload.name, workload.body)
            yield Serving(server, processes, exchange, start_s, workload, port)


def grpc_exchange(build: Path, port: int, model: str, body: bytes) -> Exchange:
    """For a model that echoes."""
    return Exchange(
        f"http://127.0.0.1:{port}{grpc_echo.METHOD}",
        grpc_echo.request(model, body),
        "application/grpc",
        grpc_echo.answer(body),
        grpc_load=build / "tools/grpc-load",
    )


@contextlib.contextmanager
def _blaming(server: Server, processes: ProcessTree) -> Iterator[None]:
    try:
        yield
    except BenchError as error:
        log = processes.log_tail()
        raise BenchError(f"{server.name}: {error}\nThe end of its log:\n{log}") from error


def _check(workload: Workload, answer: bytes) -> None:
    if not workload.is_right(workload, answer):
        raise BenchError(f"a wrong answer from {workload.name}: {answer[:300]!r}")


def _first_answer(processes: ProcessTree, port: int, workload: Workload) -> bytes:
    path, started = f"/predictions/{workload.name}", time.monotonic()
    last = "nothing"
    while (waited_s := time.monotonic() - started) < _START_TIMEOUT_S:
        if processes.has_exited():
            raise BenchError("it exited before its first answer")
        connection = http.client.HTTPConnection("127.0.0.1", port, _START_TIMEOUT_S - waited_s)
        try:
            connection.request("POST", path, workload.body, {"Content-Type": workload.content_type})
            response = connection.getresponse()
            body = response.read()
            if response.status == 200:
                return body
            last = f"{response.status} {body[:300]!r}"
        except (OSError, http.client.HTTPException) as error:
            last = repr(error)
        finally:
            connection.close()
        # Exact to about 1%, without taking a core from a server that starts slowly.
        time.sleep(max(0.001, waited_s / 100))
    raise BenchError(f"no answer in {_START_TIMEOUT_S} s; the last try got {last}")
