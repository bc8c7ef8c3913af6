"""Brings a server up on a workload, as far as its first right answer."""

import contextlib
import http.client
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
    connections: int

    def load(self, connections: int, seconds: int) -> Load:
        with _blaming(self.server, self.processes):
            return run_load(self.exchange, connections, seconds)


@contextlib.contextmanager
def serve(server: Server, workload: Workload, archive: Path, build: Path) -> Iterator[Serving]:
    with tempfile.TemporaryDirectory(prefix="torchd-bench-") as folder:
        port, path = free_ports(PORT_COUNT), f"/predictions/{workload.name}"
        command = server.command(Launch(workload, archive, build, Path(folder), port))
        started = time.monotonic()
        with ProcessTree(command, Path(folder)) as processes:
            with _blaming(server, processes):
                answer = _first_answer(processes, port, path, workload)
                start_s = time.monotonic() - started
                if not workload.is_right(workload, answer):
                    raise BenchError(f"a wrong answer from {workload.name}: {answer[:300]!r}")
            url = f"http://127.0.0.1:{port}{path}"
            exchange = Exchange(url, workload.body, workload.content_type, answer)
            if workload.over_grpc:
                exchange = grpc_exchange(build, port + GRPC_OFFSET, workload.name, workload.body)
            yield Serving(server, processes, exchange, start_s, workload.connections)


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


def _first_answer(processes: ProcessTree, port: int, path: str, workload: Workload) -> bytes:
    started = time.monotonic()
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
