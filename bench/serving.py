"""Brings a server up on a workload, as far as its first right answer."""

import contextlib
import functools
import http.client
import json
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import grpc
from bench import BenchError, grpc_echo
from bench.arrivals import latencies_ms
from bench.dialects import Request
from bench.launch import Launch, Server
from bench.load import Exchange, Load, run_load
from bench.ports import free_ports
from bench.processes import ProcessTree
from bench.torchserve import GRPC_OFFSET, PORT_COUNT
from bench.workloads import Workload

_START_TIMEOUT_S = 90
_LAST_BATCH_S = 0.1


@dataclass(frozen=True)
class Serving:
    server: Server
    processes: ProcessTree
    exchange: Exchange
    start_s: float
    launch: Launch

    @property
    def connections(self) -> int:
        return self.launch.workload.connections

    def load(self, connections: int, seconds: int) -> Load:
        with _blaming(self.server, self.processes):
            load = run_load(self.exchange, connections, seconds)
            self._ask()  # behind what is still queued, which would run in the next turn's time
        return load

    def rest(self) -> None:
        """Until its processes are thawed."""
        if self.server.may_freeze:
            self.processes.freeze()
        else:
            time.sleep(_LAST_BATCH_S)

    def latencies_ms(self, per_s: int, seconds: int) -> list[float]:
        with _blaming(self.server, self.processes):
            return latencies_ms(self.exchange, per_s, seconds)

    def await_workers(self) -> list[int]:
        """Their process ids, once all are ready."""
        workload, deadline = self.launch.workload, time.monotonic() + _START_TIMEOUT_S
        while time.monotonic() < deadline:
            connection = http.client.HTTPConnection("127.0.0.1", self.launch.port + 1, 10)
            with contextlib.closing(connection):
                connection.request("GET", f"/models/{workload.name}")
                workers = json.load(connection.getresponse())[0]["workers"]
            pids = [worker["pid"] for worker in workers if worker["status"] == "READY"]
            if len(pids) == workload.workers:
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
            reply = self._ask()
            took_s = time.monotonic() - started
            _check(self.server, self.launch.workload, reply)
        return took_s

    def _ask(self) -> bytes:
        request = self.server.dialect.request(self.launch.workload)
        return _first_reply(self.processes, self.launch.port, request)


@contextlib.contextmanager
def serve(
    server: Server, workload: Workload, batch_size: int, build: Path, store: Path
) -> Iterator[Serving]:
    with tempfile.TemporaryDirectory(prefix="torchd-bench-") as folder:
        port = free_ports(PORT_COUNT)
        launch = Launch(workload, batch_size, build, store, Path(folder), port)
        command, request = server.command(launch), server.dialect.request(workload)
        started = time.monotonic()
        with ProcessTree(command, Path(folder)) as processes:
            with _blaming(server, processes):
                reply = _first_reply(processes, port, request)
                start_s = time.monotonic() - started
                _check(server, workload, reply)
                exchange = Exchange(
                    f"http://127.0.0.1:{port}{request.path}",
                    request.body,
                    request.content_type,
                    reply,
                    request.headers,
                    functools.partial(_is_right, server, workload),
                )
                if workload.over_grpc:
                    exchange = _first_call(server, launch)
            yield Serving(server, processes, exchange, start_s, launch)


def grpc_exchange(build: Path, port: int, model: str, body: bytes) -> Exchange:
    """For a model that echoes, on torchd."""
    request, answer = grpc_echo.request(model, body), grpc_echo.answer(body)
    return _over_grpc(build, port, grpc_echo.METHOD, request, answer)


def _over_grpc(build: Path, port: int, method: str, request: bytes, answer: bytes) -> Exchange:
    url, program = f"http://127.0.0.1:{port}{method}", build / "tools/grpc-load"
    return Exchange(url, request, "application/grpc", answer, grpc_load=program)


def _first_call(server: Server, launch: Launch) -> Exchange:
    assert server.dialect.grpc
    port, (method, request) = launch.port + GRPC_OFFSET, server.dialect.grpc(launch.workload)
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            call = channel.unary_unary(method)
            answer = call(grpc_echo.unframed(request), _START_TIMEOUT_S, wait_for_ready=True)
        except grpc.RpcError as error:
            raise BenchError(f"its first call failed: {error}") from error
    if answer.count(launch.workload.body) != 1:
        raise BenchError(f"a wrong answer over gRPC: {answer[:300]!r}")
    return _over_grpc(launch.build, port, method, request, grpc_echo.framed(answer))


@contextlib.contextmanager
def _blaming(server: Server, processes: ProcessTree) -> Iterator[None]:
    try:
        yield
    except BenchError as error:
        log = processes.log_tail()
        raise BenchError(f"{server.name}: {error}\nThe end of its log:\n{log}") from error


def _is_right(server: Server, workload: Workload, reply: bytes) -> bool:
    try:
        return workload.is_right(workload, server.dialect.unwrap(reply))
    except (ValueError, LookupError, TypeError):
        return False


def _check(server: Server, workload: Workload, reply: bytes) -> None:
    if not _is_right(server, workload, reply):
        raise BenchError(f"a wrong answer from {workload.name}: {reply[:300]!r}")


def _first_reply(processes: ProcessTree, port: int, request: Request) -> bytes:
    started, last = time.monotonic(), "nothing"
    headers = {"Content-Type": request.content_type, **request.headers}
    while (waited_s := time.monotonic() - started) < _START_TIMEOUT_S:
        if processes.has_exited():
            raise BenchError("it has exited")
        connection = http.client.HTTPConnection("127.0.0.1", port, _START_TIMEOUT_S - waited_s)
        try:
            connection.request("POST", request.path, request.body, headers)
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
