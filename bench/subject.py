"""A torchd on its own, with no peer: starting it by either command, and reading what it uses."""

import contextlib
import http.client
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from bench import BenchError, torchserve
from bench.ports import free_ports
from bench.processes import Command, ProcessTree

_WAIT_S = 300


@dataclass(frozen=True)
class Subject:
    port: int
    processes: ProcessTree

    @property
    def grpc_port(self) -> int:
        return self.port + torchserve.GRPC_OFFSET

    def call(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        port_offset: int = 0,
    ) -> bytes:
        """The answer, which must be a success. A body in pieces is sent chunked."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port + port_offset, _WAIT_S)
        with contextlib.closing(connection):
            connection.request(method, path, body, dict(headers or {}))
            response = connection.getresponse()
            answer = response.read()
        if response.status != 200:
            raise BenchError(f"{method} {path} got {response.status} {answer[:300]!r}")
        return answer

    def manage(self, method: str, path: str) -> bytes:
        return self.call(method, path, port_offset=1)

    def scrape(self) -> bytes:
        return self.call("GET", "/metrics", port_offset=2)

    def connection_count(self) -> int:
        """Apart from the one that asks."""
        page = self.call("GET", "/metrics?name[]=torchd_connections", port_offset=2)
        return int(float(page.split()[-1])) - 1

    def wait_for(self, what: str, condition: Callable[[], object], pause_s: float = 0.02) -> None:
        deadline = time.monotonic() + _WAIT_S
        while time.monotonic() < deadline and not self.processes.has_exited():
            with contextlib.suppress(BenchError, ConnectionError):
                if condition():
                    return
            time.sleep(pause_s)
        raise BenchError(f"waited in vain for {what}. The log ends:\n{self.processes.log_tail()}")

    def _pids(self, workers: bool) -> set[int]:
        return self.processes.pids() if workers else {self.processes.pid}

    def cpu_s(self, workers: bool = False) -> float:
        """Of all threads, to the nanosecond. The clock's number is clock_getcpuclockid's."""
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self._pids(workers))

    def resident_bytes(self, workers: bool = False, peak: bool = False) -> int:
        field = "VmHWM:" if peak else "VmRSS:"
        pages = (Path(f"/proc/{pid}/status").read_text() for pid in self._pids(workers))
        return sum(int(page.partition(field)[2].split()[0]) for page in pages) * 1024


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="torchd-bench-") as folder:
        yield Path(folder)


@contextlib.contextmanager
def _run(build: Path, folder: Path, port: int, args: list[str]) -> Iterator[Subject]:
    env = {"TORCHD_PYTHON": sys.executable, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    with ProcessTree(Command([build / "bin/torchd", *args], env), folder, 60) as processes:
        subject = Subject(port, processes)
        # Not by asking: that would count as work of the start.
        subject.wait_for("the start", lambda: b"Model server started" in processes.log())
        yield subject


def serve(
    build: Path, folder: Path, *args: str | Path, grpc: bool = True
) -> contextlib.AbstractContextManager[Subject]:
    """`torchd serve`, with that command's defaults."""
    port = free_ports(torchserve.PORT_COUNT)
    flags = [f"--port={port}", *([f"--grpc-port={port + torchserve.GRPC_OFFSET}"] * grpc)]
    return _run(build, folder, port, ["serve", *flags, *map(str, args)])


def start(
    build: Path,
    folder: Path,
    *args: str,
    snapshots: bool = False,
    settings: Mapping[str, object] | None = None,
) -> contextlib.AbstractContextManager[Subject]:
    """TorchServe's start, with its defaults but for the keys. `folder` is the store too."""
    port = free_ports(torchserve.PORT_COUNT)
    common = torchserve.start_args(folder, port, folder, settings or {})
    if snapshots:
        # It finds the file by itself, and naming one would keep it from restoring a snapshot.
        common = [arg for arg in common[: common.index("--ts-config")] if arg != "--ncs"]
    return _run(build, folder, port, [*common, *args])


def wait_ready(subject: Subject, pause_s: float = 0.02) -> None:
    subject.wait_for("readiness", lambda: subject.call("GET", "/v2/health/ready"), pause_s)


def write_handler(folder: Path, name: str, source: str) -> Path:
    """A model folder."""
    (folder / name / "MAR-INF").mkdir(parents=True)
    (folder / name / "handler.py").write_text(source)
    model = f'{{"modelName": "{name}", "modelVersion": "1.0", "handler": "handler.py"}}'
    (folder / name / "MAR-INF/MANIFEST.json").write_text(f'{{"model": {model}}}')
    return folder / name
