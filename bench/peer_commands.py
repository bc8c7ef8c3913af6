"""How Triton, mosec, LitServe and MLServer start, each at the best settings that were found."""

import json
import shutil
import sys

from bench import ROOT
from bench.environments import program, site_packages
from bench.launch import DELAY_MS, Launch
from bench.processes import Command
from bench.torchserve import GRPC_OFFSET


def triton(launch: Launch) -> Command:
    packages = site_packages("triton")
    home = packages / "pytriton/tritonserver"
    model = launch.folder / "models/m"
    (model / "1").mkdir(parents=True)
    # Its workers embed Python, and know nothing of the environment or of PYTHONPATH.
    (model / "1/model.py").write_text(
        f"import site\nsite.addsitedir({str(packages)!r})\nsite.addsitedir({str(ROOT)!r})\n"
        "from bench.peers.on_triton import TritonPythonModel\n"
    )
    version = "{}.{}".format(*sys.version_info)
    stub = "triton_python_backend_stub"
    if not (home / "backends/python" / stub).exists():
        shutil.copy(home / "python_backend_stubs" / version / stub, home / "backends/python")
    batcher = f"dynamic_batching {{ max_queue_delay_microseconds: {DELAY_MS * 1000} }}"
    (model / "config.pbtxt").write_text(f"""
        backend: "python"
        max_batch_size: {launch.batch_size}
        input {{ name: "body" data_type: TYPE_STRING dims: 1 }}
        output {{ name: "answer" data_type: TYPE_STRING dims: 1 }}
        instance_group {{ count: {launch.workload.workers} kind: KIND_CPU }}
        {batcher if launch.batch_size > 1 else ""}
    """)
    flags = {
        "model-repository": model.parent,
        "backend-directory": home / "backends",
        "http-address": "127.0.0.1",
        "http-port": launch.port,
        "http-thread-count": 1,
        "grpc-address": "127.0.0.1",
        "grpc-port": launch.port + GRPC_OFFSET,
        "allow-metrics": "false",
        "log-info": "false",
        "exit-timeout-secs": 1,
    }
    env = {
        **launch.work_env,
        "PYTHONHOME": sys.base_prefix,
        "LD_LIBRARY_PATH": f"{packages}/nvidia_pytriton.libs:{sys.base_prefix}/lib",
    }
    args = ["--disable-auto-complete-config", *(f"--{k}={v}" for k, v in flags.items())]
    return Command([home / "bin/tritonserver", *args], env)


def mosec(launch: Launch) -> Command:
    flags = f"--address=127.0.0.1 --port={launch.port} --log-level=error --timeout=30000".split()
    python = program("mosec", "python")
    return Command([python, "-m", "bench.peers.on_mosec", *flags], launch.work_env)


def litserve(launch: Launch) -> Command:
    return Command(
        [program("litserve", "python"), "-m", "bench.peers.on_litserve"], launch.work_env
    )


def mlserver(launch: Launch) -> Command:
    # An echo is fastest in the server's own process, with no hop to a worker.
    is_heavy = launch.workload.is_heavy
    server = {
        "host": "127.0.0.1",
        "http_port": launch.port,
        "grpc_port": launch.port + GRPC_OFFSET,
        "metrics_endpoint": None,
        "debug": False,
        "parallel_workers": launch.workload.workers if is_heavy else 0,
    }
    model: dict[str, object] = {"name": "m", "implementation": "bench.peers.on_mlserver.Runtime"}
    if launch.batch_size > 1:
        model |= {"max_batch_size": launch.batch_size, "max_batch_time": DELAY_MS / 1000}
    (launch.folder / "settings.json").write_text(json.dumps(server))
    (launch.folder / "model-settings.json").write_text(json.dumps(model))
    return Command([program("mlserver", "mlserver"), "start", launch.folder], launch.work_env)
