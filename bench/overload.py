"""What a server under too much load still does for its clients. Run by `make overload`."""

import contextlib
import dataclasses
import itertools
import socket
import ssl
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from bench import ROOT, BenchError, http2, subject
from bench.arrivals import GrpcClient, HttpClient, Outcome, send_steadily
from bench.command import Part, Row, check_targets, run_command
from bench.crowd import MANNERS, Manner, crowd
from bench.load import Exchange, run_load
from bench.ports import free_ports
from bench.report import number
from bench.serving import grpc_exchange
from bench.subject import Subject

TIMES_CAPACITY = 10
LEAST_SHARE = 0.9
MOST_REFUSAL_MS = 10
CROWD = 10_000
MOST_BESIDE_MS = 10
# At its limit the server gives a connection a second before another may take its place.
MOST_TO_CONNECT_MS = 1500

# The first part of a run fills the queue, and is not counted.
_FILL_S, _COUNTED_S, _PEAK_S = 3, 4, 2
_PATIENCE_S = 0.25
_ECHO = """
import time

def handle(rows, context):
    {}
    return rows and [row.get("data") or row.get("body") for row in rows]
"""
_HANDLERS = {
    "computes": "until = time.thread_time() + 0.02\n    while time.thread_time() < until: pass",
    "waits": "time.sleep(0.005)",
}
_BODY = b"request"


def _exchange(build: Path, server: Subject, model: str, protocol: str) -> Exchange:
    if protocol == "gRPC":
        return grpc_exchange(build, server.grpc_port, model, _BODY)
    url = f"http://127.0.0.1:{server.port}/predictions/{model}"
    return Exchange(url, _BODY, "application/octet-stream", _BODY)


def _overload(
    server: Subject, model: str, protocol: str, peak: float, patience_s: float | None
) -> Row:
    client = (
        GrpcClient(server.grpc_port, model, patience_s)
        if protocol == "gRPC"
        else HttpClient(server.port, model, patience_s)
    )
    cpu_s = server.cpu_s()
    calls = send_steadily(client, TIMES_CAPACITY * peak, _FILL_S + _COUNTED_S)
    cpu_s = server.cpu_s() - cpu_s
    offered = len(calls) / (_FILL_S + _COUNTED_S)
    if offered < 0.98 * TIMES_CAPACITY * peak:
        raise BenchError(f"this machine could send only {offered:.0f} requests a second")
    counted = [call for call in calls if call.ended_s >= calls[0].sent_s + _FILL_S]
    useful = sum(call.outcome is Outcome.ANSWERED for call in counted) / _COUNTED_S
    refusals_ms = [1000 * (c.ended_s - c.sent_s) for c in counted if c.outcome is Outcome.REFUSED]
    # Callers who give up can keep the queue from ever filling.
    cuts = statistics.quantiles(refusals_ms, n=100) if len(refusals_ms) > 100 else None
    cells = {
        "Peak/s": number(peak),
        "Offered/s": number(offered),
        "Useful": f"{useful / peak:.1%}",
        "Refusal p50, p99 (ms)": f"{cuts[49]:.2f}, {cuts[98]:.2f}" if cuts else "none",
        "Server CPU a request (us)": number(1e6 * cpu_s / len(calls)),
    }
    refuses_in_time = cuts[98] <= MOST_REFUSAL_MS if cuts else patience_s is not None
    return Row(cells, useful / peak > LEAST_SHARE and refuses_in_time)


def measure_rates(build: Path) -> Iterator[Row]:
    for command, (model, work) in itertools.product(["torchserve", "serve"], _HANDLERS.items()):
        with subject.scratch() as folder:
            path = subject.write_handler(folder, model, _ECHO.format(work))
            with (
                subject.serve(build, folder, path)
                if command == "serve"
                else subject.start(build, folder, "--models", model)
            ) as server:
                subject.wait_ready(server)
                run_load(_exchange(build, server, model, "HTTP"), 8, 1)
                # The first command's queue is too short for a caller to give up in it.
                impatient = command == "serve" and model == "computes"
                for protocol in ("HTTP", "gRPC"):
                    exchange = _exchange(build, server, model, protocol)
                    peak = run_load(exchange, 8, _PEAK_S).requests_per_s
                    for patience_s in [None, _PATIENCE_S] if impatient else [None]:
                        row = _overload(server, model, protocol, peak, patience_s)
                        how = f"{protocol}, {patience_s} s time-out" if patience_s else protocol
                        names = {"Command": command, "Handler": model, "Over": how}
                        yield Row({**names, **row.cells}, row.met)


def _connect_ms(port: int, listener: str) -> float:
    """From a new client's first packet to the server's first answer."""
    began_s = time.monotonic()
    with contextlib.ExitStack() as stack:
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), 30))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if listener == "https":
            # The server has made its own certificate.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            connection = stack.enter_context(context.wrap_socket(connection))
        ping = b"GET /ping HTTP/1.1\r\nHost: localhost\r\n\r\n"
        connection.sendall(http2.PREFACE if listener == "grpc" else ping)
        if not connection.recv(1):
            raise BenchError("the server closed a healthy client's connection")
    return 1000 * (time.monotonic() - began_s)


def _beside_crowd(build: Path, folder: Path, manner: Manner) -> Row:
    tls_port = free_ports(1)
    # Where it can, the crowd has the only inference listener, and so all of those descriptors.
    settings: dict[str, object] = {"enable_grpc": str(manner.listener == "grpc").lower()}
    settings |= {"default_workers_per_model": 1, "access_log": "false"}
    if manner.listener == "https":
        settings["inference_address"] = f"https://127.0.0.1:{tls_port}"
    with subject.start(build, folder, "--models", "echo", settings=settings) as server:
        port = {"http": server.port, "https": tls_port, "grpc": server.grpc_port}[manner.listener]
        server.wait_for("a worker", lambda: b'"READY"' in server.manage("GET", "/models/echo"))
        exchange = _exchange(build, server, "echo", "gRPC" if manner.listener == "grpc" else "HTTP")
        if manner.listener == "https":
            exchange = dataclasses.replace(
                exchange, url=f"https://127.0.0.1:{port}/predictions/echo"
            )
        alone = run_load(exchange, 1, 1)
        with crowd(port, manner, CROWD):
            connect_ms = _connect_ms(port, manner.listener)
            beside = run_load(exchange, 1, 3)
            held = server.connection_count()
    cells = {
        "Still open": f"{held:,}",
        "First answer (ms)": number(connect_ms),
        "Alone p50, p99 (ms)": f"{alone.p50_ms:.2f}, {alone.p99_ms:.2f}",
        "Beside them": f"{beside.p50_ms:.2f}, {beside.p99_ms:.2f}",
    }
    return Row(cells, beside.p99_ms <= MOST_BESIDE_MS and connect_ms <= MOST_TO_CONNECT_MS)


def measure_crowds(build: Path) -> Iterator[Row]:
    with subject.scratch() as folder:
        subject.write_handler(folder, "echo", (ROOT / "examples/echo/handler.py").read_text())
        for name, manner in MANNERS.items():
            row = _beside_crowd(build, folder, manner)
            title = f"trickling {name}" if manner.drip else name
            yield Row({"Connections": title, **row.cells}, row.met)


PARTS = {
    "rates": Part(
        f"At {TIMES_CAPACITY} times capacity: right answers at over {LEAST_SHARE:.0%} of the peak, "
        f"and 99% of refusals within {MOST_REFUSAL_MS} ms.\n"
        "One handler computes for 20 ms, and one waits for 5 ms.",
        measure_rates,
    ),
    "crowds": Part(
        f"Beside {CROWD:,} connections: a new client is answered within {MOST_TO_CONNECT_MS} ms, "
        f"and then 99% of its requests within {MOST_BESIDE_MS} ms.",
        measure_crowds,
    ),
}

if __name__ == "__main__":
    run_command("overload", lambda: check_targets("overload", PARTS))
