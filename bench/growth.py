"""Whether time and memory grow in step with the work. Run by `make growth`.

Each case is measured at one size and at five times that. Time is CPU time, which other programs
disturb least. A quadratic cost would grow 25 times.
"""

import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import ROOT, BenchError, archives, bodies, subject
from bench.command import Part, Row, check_targets, run_command
from bench.crowd import MANNERS, crowd
from bench.load import Exchange, run_load
from bench.report import number
from bench.subject import Subject

FACTOR = 5
# Twice linear, which leaves room for caches and noise.
MOST_GROWTH = 2 * FACTOR
# For what should not grow at all.
MOST_DRIFT = 2

MB = 1_000_000
BODY_BYTES = 100 * MB
ARCHIVE_BYTES = 4400 * MB
MODELS = 1000
CONNECTIONS = 10_000

# By what was measured, with its unit.
Figures = dict[str, float]


def _compare(
    measure: Callable[[int], Figures], size: int, flat: tuple[str, ...] = ()
) -> Iterator[Row]:
    small, large = measure(size // FACTOR), measure(size)
    for name in small:
        limit = MOST_DRIFT if any(word in name for word in flat) else MOST_GROWTH
        growth = large[name] / small[name]
        cells = {"": name, "At a fifth": number(small[name]), "At full size": number(large[name])}
        yield Row({**cells, "Growth": f"{growth:.1f}", "At most": f"{limit:g}"}, growth <= limit)


def _cpu_ms(server: Subject, work: Callable[[], object], workers: bool = False) -> float:
    before_s = server.cpu_s(workers)
    work()
    return 1000 * (server.cpu_s(workers) - before_s)


def _send_body(build: Path, model: Path, way: str, size: int) -> tuple[float, float]:
    """To a server of its own, since memory that is freed may stay."""
    limits = ["--max-request-size", str(2 * BODY_BYTES), "--max-response-size", str(3 * BODY_BYTES)]
    with subject.serve(build, model.parent, model, "--oip-rows=arrays", *limits) as server:
        subject.wait_ready(server)
        send = bodies.WAYS[way]
        send(server, 10_000)
        before = server.resident_bytes(workers=True)
        cpu_ms = _cpu_ms(server, lambda: send(server, size), workers=True)
        return cpu_ms, (server.resident_bytes(workers=True, peak=True) - before) / MB


def _least_cost(build: Path, model: Path, way: str, size: int) -> tuple[float, float]:
    """A virtual machine's first touch of memory that its host took back counts as CPU time too."""
    cpu_ms, memory_mb = zip(*(_send_body(build, model, way, size) for _ in range(3)), strict=True)
    return min(cpu_ms), max(memory_mb)


def measure_bodies(build: Path) -> Iterator[Row]:
    with subject.scratch() as folder:
        models = {
            "Python": bodies.write_python_model(folder),
            "native": bodies.write_native_model(folder),
        }
        for worker, model in models.items():
            for way in bodies.WAYS:
                small = _least_cost(build, model, way, BODY_BYTES // FACTOR)
                large = _least_cost(build, model, way, BODY_BYTES)
                cells = {"Worker": worker, "Body": way}
                for title, a, b in zip(["CPU (ms)", "Peak memory (MB)"], small, large, strict=True):
                    cells[title] = f"{number(a)} to {number(b)} ({b / a:.1f} times)"
                yield Row(
                    cells, all(b <= MOST_GROWTH * a for a, b in zip(small, large, strict=True))
                )


def measure_archives(build: Path) -> Iterator[Row]:
    def measure(size: int) -> Figures:
        figures = {}
        for kind, title in [("default", "deflated"), ("zip-store", "stored")]:
            with subject.scratch() as folder:
                packed = archives.pack(build, folder, size, kind)
                with subject.serve(build, folder, packed.path) as server:
                    subject.wait_ready(server)
                    figures[f"Pack {title}: CPU (s)"] = packed.cpu_s
                    figures[f"Pack {title}: peak memory (MB)"] = packed.peak_bytes / MB
                    figures[f"Unpack {title}: CPU (s)"] = server.cpu_s()
                    peak_bytes = server.resident_bytes(peak=True)
                    figures[f"Unpack {title}: peak memory (MB)"] = peak_bytes / MB
                    if not archives.is_whole(server.call("POST", "/predictions/big"), size):
                        raise BenchError(f"a {title} archive of {size} bytes came out damaged")
        return figures

    return _compare(measure, ARCHIVE_BYTES, flat=("memory",))


def _list_all(server: Subject, count: int) -> None:
    names, token = set(), "0"
    while token:
        page = json.loads(server.manage("GET", f"/models?next_page_token={token}"))
        names |= {model["modelName"] for model in page["models"]}
        token = page.get("nextPageToken")
    if len(names) != count:
        raise BenchError(f"{len(names)} models are listed, not {count}")


def _prediction_us(server: Subject, model: str, body: bytes) -> float:
    """The server's own CPU time for one."""
    path, kind = f"/predictions/{model}", "application/json"
    answer = server.call("POST", path, body, {"Content-Type": kind})
    exchange = Exchange(f"http://127.0.0.1:{server.port}{path}", body, kind, answer)

    def one_second() -> float:
        before_s = server.cpu_s()
        load = run_load(exchange, 8, 1)
        return 1e6 * (server.cpu_s() - before_s) / load.requests_per_s

    return min(one_second(), one_second())


def _least_ms(server: Subject, work: Callable[[], object]) -> float:
    return min(_cpu_ms(server, work) for _ in range(5))


def _with_idle_models(build: Path, folder: Path, count: int) -> Figures:
    """With no workers, so that only the server's own records cost anything."""
    model = bodies.write_native_model(folder)
    with subject.start(build, folder, "--enable-model-api", snapshots=True) as server:
        before_s, before = server.cpu_s(), server.resident_bytes()
        for i in range(count):
            server.manage("POST", f"/models?url={model.name}&model_name=m{i:04}")
        figures = {
            "Register all, with snapshots: CPU (ms)": 1000 * (server.cpu_s() - before_s),
            "Register all: memory (MB)": (server.resident_bytes() - before) / MB,
        }
        figures["List all: CPU (ms)"] = _least_ms(server, lambda: _list_all(server, count))
        figures["Repository index: CPU (ms)"] = _least_ms(
            server, lambda: server.manage("POST", "/v2/repository/index")
        )
    with subject.start(build, folder, snapshots=True) as server:
        figures["Start from the snapshot: CPU (ms)"] = 1000 * server.cpu_s()
        _list_all(server, count)
    return figures


def _with_working_models(build: Path, folder: Path, count: int) -> Figures:
    model = bodies.write_native_model(folder)
    named = [f"m{i:04}={model}" for i in range(count)]
    with subject.serve(build, folder, *named) as server:
        server.wait_for("workers", lambda: server.processes.log().count(b"is READY") == count, 0.2)
        return {
            "Start with a native worker each: CPU (ms)": 1000 * server.cpu_s(),
            "The server's memory then (MB)": server.resident_bytes() / MB,
            "Scrape: CPU (ms)": _least_ms(server, server.scrape),
            "One prediction: CPU (us)": _prediction_us(server, f"m{count - 1:04}", b"[1]"),
        }


def measure_models(build: Path) -> Iterator[Row]:
    def measure(count: int) -> Figures:
        with subject.scratch() as idle, subject.scratch() as working:
            figures = _with_idle_models(build, idle, count)
            return figures | _with_working_models(build, working, count)

    return _compare(measure, MODELS, flat=("prediction",))


def _with_connections(server: Subject, name: str, count: int) -> Figures:
    manner = MANNERS[name]
    port = server.grpc_port if manner.listener == "grpc" else server.port
    before_s, before = server.cpu_s(), server.resident_bytes()
    with crowd(port, manner, count):
        server.wait_for("the connections", lambda: server.connection_count() == count, 0.1)
        time.sleep(0.1)  # for their first bytes to be read
        open_s, memory = server.cpu_s() - before_s, server.resident_bytes() - before
        prediction_us = _prediction_us(server, "echo", b'"a"')
        before_s = server.cpu_s()
    server.wait_for("their end", lambda: server.connection_count() == 0, 0.1)
    return {
        f"Open and close, {name}: CPU (ms)": 1000 * (open_s + server.cpu_s() - before_s),
        f"Hold, {name}: memory (MB)": memory / MB,
        f"One prediction beside {name}: CPU (us)": prediction_us,
    }


def measure_connections(build: Path) -> Iterator[Row]:
    def measure(count: int) -> Figures:
        figures: Figures = {}
        # With both listeners, each has half of the descriptors.
        for name, share in [("idle", count), ("idle gRPC", count // 2)]:
            echo = f"echo={ROOT}/examples/echo/handler.py"
            with (
                subject.scratch() as folder,
                subject.serve(build, folder, echo, grpc=name != "idle") as server,
            ):
                subject.wait_ready(server)
                figures |= _with_connections(server, name, share)
        return figures

    return _compare(measure, CONNECTIONS, flat=("prediction",))


PARTS = {
    "bodies": Part(
        f"A body of {BODY_BYTES // FACTOR // MB} MB and one of {BODY_BYTES // MB} MB, with the "
        f"answer, in the server and its worker: at most {MOST_GROWTH} times the cost.",
        measure_bodies,
    ),
    "archives": Part(f"An archive of {ARCHIVE_BYTES / 2**30:.1f} GiB.", measure_archives),
    "models": Part(f"{MODELS:,} models: the server's own process.", measure_models),
    "connections": Part(
        f"{CONNECTIONS:,} HTTP connections, and {CONNECTIONS // 2:,} of gRPC.", measure_connections
    ),
}

if __name__ == "__main__":
    run_command("growth", lambda: check_targets("growth", PARTS))
