"""The servers that are measured. A new peer is a row of SERVERS."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import torchserve
from bench.environments import program, site_packages
from bench.processes import Command
from bench.workloads import Way, Workload

# Two workers have a core each. Every server gets the same environment.
_ENV = {"OMP_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
# What TorchServe's log4j file does for it. `torchd serve` logs nothing for a request as it is.
_ERRORS_ONLY = ["--log-level=error", "--access-log=false", "--metrics-mode=prometheus"]


@dataclass(frozen=True)
class Launch:
    """One start of one server."""

    workload: Workload
    archive: Path
    build: Path
    folder: Path
    port: int


@dataclass(frozen=True)
class Server:
    name: str
    command: Callable[[Launch], Command]
    # Load before anything is timed. It goes on, to a limit, while the rate still climbs.
    warm_up_s: int


def _start_args(launch: Launch) -> list[str]:
    # On two cores these thread counts cost TorchServe about a tenth less CPU than its defaults.
    # Both servers read the same file, and pass over the keys that are the other's.
    properties = {
        "default_workers_per_model": launch.workload.workers,
        "number_of_netty_threads": 1,
        "netty_client_threads": launch.workload.workers,
        **launch.workload.settings,
    }
    args = torchserve.start_args(launch.folder, launch.port, launch.archive.parent, properties)
    return [*args, "--models", launch.archive.name]


def _handler_env(workload: Workload) -> dict[str, str]:
    packages = workload.packages
    return {**_ENV, "PYTHONPATH": str(site_packages(packages))} if packages else _ENV


def _served_natively(launch: Launch) -> Path:
    workload = launch.workload
    if workload.way is Way.FILE and workload.model_file:
        return workload.model_file()
    if workload.way is Way.ARCHIVE:
        return launch.archive
    export: list[str | Path] = [launch.build / "bin/torchd", "export", launch.archive]
    export += ["--format=onnx", f"--export-path={launch.folder}"]
    subprocess.run([*export, "--python", program("export", "python")], check=True, timeout=600)
    return launch.folder / launch.archive.name


def _torchd(launch: Launch) -> Command:
    binary = launch.build / "bin/torchd"
    env = {**_ENV, "TORCHD_PYTHON": str(program("bench", "python"))}
    if launch.workload.way is Way.PYTHON:
        env |= _handler_env(launch.workload)
        return Command([binary, *_start_args(launch), *_ERRORS_ONLY], env)
    flags = [f"--port={launch.port}", f"--workers={launch.workload.workers}", "--batch-size=1"]
    model = f"{launch.workload.name}={_served_natively(launch)}"
    return Command([binary, "serve", *flags, model], env)


def _torchserve(launch: Launch) -> Command:
    env = _handler_env(launch.workload)
    return torchserve.quiet_command(launch.folder, _start_args(launch), env)


TORCHD = Server("torchd", _torchd, warm_up_s=2)
TORCHSERVE = Server("TorchServe", _torchserve, warm_up_s=40)
SERVERS = [TORCHD, TORCHSERVE]
