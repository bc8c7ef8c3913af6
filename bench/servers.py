"""The servers that are measured. A new peer is a row of SERVERS."""

import dataclasses
import functools
import json
import subprocess
from pathlib import Path

from bench import ROOT, dialects, peer_commands, torchserve
from bench.environments import program, site_packages
from bench.launch import DELAY_MS, ENV, Launch, Server
from bench.processes import Command
from bench.workloads import Way, Workload

# What TorchServe's log4j file does for it. `torchd serve` logs nothing for a request as it is.
_ERRORS_ONLY = ["--log-level=error", "--access-log=false", "--metrics-mode=prometheus"]


def _start_args(launch: Launch, archive: Path) -> list[str]:
    workload = launch.workload
    batching = {"batchSize": launch.batch_size, "maxBatchDelay": DELAY_MS}
    # On two cores these thread counts cost TorchServe about a tenth less CPU than its defaults.
    # Both servers read the same file, and pass over the keys that are the other's.
    properties = {
        "default_workers_per_model": workload.workers,
        "number_of_netty_threads": 1,
        "netty_client_threads": workload.workers,
        # Or a stall at a fixed arrival rate would end the run with a 503, and not be measured.
        "job_queue_size": 10_000,
        "models": json.dumps({workload.name: {"1.0": batching}}),
        **workload.settings,
    }
    args = torchserve.start_args(launch.folder, launch.port, archive.parent, properties)
    return [*args, "--models", archive.name]


def _handler_env(workload: Workload) -> dict[str, str]:
    packages = workload.packages
    return {**ENV, "PYTHONPATH": str(site_packages(packages))} if packages else ENV


def _served_natively(launch: Launch) -> Path:
    workload = launch.workload
    if workload.way is Way.FILE and workload.model_file:
        return workload.model_file()
    archive = workload.archive(launch.store)
    if workload.way is Way.ARCHIVE:
        return archive
    export: list[str | Path] = [launch.build / "bin/torchd", "export", archive]
    export += ["--format=onnx", f"--export-path={launch.folder}"]
    subprocess.run([*export, "--python", program("export", "python")], check=True, timeout=600)
    return launch.folder / archive.name


def _torchd(launch: Launch, more_flags: tuple[str, ...] = ()) -> Command:
    binary, workload = launch.build / "bin/torchd", launch.workload
    env = {**ENV, "TORCHD_PYTHON": str(program("bench", "python"))}
    if workload.way is Way.PYTHON:
        args = _start_args(launch, workload.archive(launch.store))
        return Command([binary, *args, *_ERRORS_ONLY], env | _handler_env(workload))
    flags = f"--port={launch.port} --workers={workload.workers} --batch-size={launch.batch_size}"
    model = f"{workload.name}={_served_natively(launch)}"
    return Command([binary, "serve", model, *flags.split(), *more_flags], env)


def _torchd_with_fixed_delay(delay_ms: int, launch: Launch) -> Command:
    properties = launch.folder / "config.properties"
    properties.write_text(f"adaptive_batching=false\nmax_batch_delay={delay_ms}\n")
    return _torchd(launch, (f"--ts-config={properties}",))


def _torchserve(launch: Launch) -> Command:
    workload = launch.workload
    if workload.work in (None, "echo"):
        archive, env = workload.archive(launch.store), _handler_env(workload)
    else:
        handler = ROOT / "bench/peers/on_torchserve.py"
        shared = dataclasses.replace(workload, handler=handler, model_file=None)
        archive = shared.archive(launch.store / "shared")
        paths = [ROOT, site_packages("work"), site_packages("onnx-images")]
        env = {**launch.work_env, "PYTHONPATH": ":".join(map(str, paths))}
    return torchserve.quiet_command(launch.folder, _start_args(launch, archive), env)


def _has_work(workload: Workload) -> bool:
    return workload.work is not None


def _has_work_over_http(workload: Workload) -> bool:
    return _has_work(workload) and not workload.over_grpc


def _variant(name: str, command: "functools.partial[Command]") -> Server:
    return Server(name, command, dialects.TORCHD, lambda workload: workload.compares_batching)


TORCHD = Server("torchd", _torchd, dialects.TORCHD, lambda workload: True, lists_workers=True)
TORCHSERVE = Server(
    "TorchServe",
    _torchserve,
    dialects.TORCHSERVE,
    lambda workload: bool(workload.handler or workload.work),
    warm_up_s=40,
    lists_workers=True,
)
OTHER_PEERS = [
    # It takes a frozen worker for a dead one, and crashes. At rest it is quiet.
    Server("Triton", peer_commands.triton, dialects.TRITON, _has_work, may_freeze=False),
    Server("mosec", peer_commands.mosec, dialects.RAW, _has_work_over_http),
    Server("LitServe", peer_commands.litserve, dialects.LITSERVE, _has_work_over_http),
    Server("MLServer", peer_commands.mlserver, dialects.MLSERVER, _has_work),
]
BARE = Server(
    "bare echo",
    lambda launch: Command([launch.build / "tools/bare-echo", str(launch.port)]),
    dialects.RAW,
    lambda workload: workload.work == "echo" and not workload.over_grpc,
)
UNBATCHED = _variant("batch size 1", functools.partial(_torchd, more_flags=("--batch-size=1",)))
FIXED_DELAYS = [
    _variant(f"{delay_ms} ms", functools.partial(_torchd_with_fixed_delay, delay_ms))
    for delay_ms in (0, 1, 5, 20)
]
SERVERS = [TORCHD, TORCHSERVE, *OTHER_PEERS, BARE, UNBATCHED, *FIXED_DELAYS]
