"""TorchServe's start command, which torchd takes too, and the files that it reads."""

from collections.abc import Mapping
from pathlib import Path

from bench.environments import program
from bench.processes import Command

# Inference, management, metrics and the two for gRPC, in a row.
PORT_COUNT = 5
GRPC_OFFSET = 3

_ERRORS_ONLY = """\
<Configuration>
  <Appenders>
    <Console name="out"><PatternLayout pattern="%d %p %c - %m%n"/></Console>
  </Appenders>
  <Loggers><Root level="error"><AppenderRef ref="out"/></Root></Loggers>
</Configuration>
"""


def start_args(folder: Path, port: int, store: Path, settings: Mapping[str, object]) -> list[str]:
    """Writes a properties file into `folder`, and returns the arguments that start on it."""
    properties = {
        "inference_address": f"http://127.0.0.1:{port}",
        "management_address": f"http://127.0.0.1:{port + 1}",
        "metrics_address": f"http://127.0.0.1:{port + 2}",
        "grpc_inference_port": port + GRPC_OFFSET,
        "grpc_management_port": port + GRPC_OFFSET + 1,
        "disable_system_metrics": "true",
        **settings,
    }
    path = folder / "config.properties"
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    flags = ["--start", "--foreground", "--ncs", "--disable-token-auth"]
    return [*flags, "--model-store", str(store), "--ts-config", str(path)]


def quiet_command(folder: Path, args: list[str], env: Mapping[str, str]) -> Command:
    """pip's TorchServe, logging only errors."""
    log_config = folder / "log4j2.xml"
    log_config.write_text(_ERRORS_ONLY)
    launcher = program("torchserve", "torchserve")
    return Command([launcher, "--log-config", log_config, *args], env, is_launcher=True)
