"""Starts and stops a server from Python, as tests and notebooks do."""

from __future__ import annotations

import importlib
import os
import shutil
import subprocess
import sys
import threading
from queue import Queue
from typing import IO, Any

__all__ = ["register_model", "register_model_with_params", "start", "stop"]

# Where the register functions send; assign another if the server's config moves it.
MANAGEMENT_URL = "http://localhost:8081"
_STARTED = "Model server started"


def _torchserve() -> str:
    # This file is PREFIX/lib/torchd/python/ts/. Links stay unresolved, because in a build tree
    # `python` is one.
    beside = os.path.abspath(os.path.join(os.path.dirname(__file__), "../../../../bin"))
    found = shutil.which("torchserve", path=beside) or shutil.which("torchserve")
    if not found:
        raise FileNotFoundError(f"torchserve is neither in {beside} nor on PATH; add it to PATH")
    return found


def stop(wait: bool = True) -> None:
    """Returns once the server has gone, with or without `wait`."""
    subprocess.run([_torchserve(), "--stop", *(["--foreground"] if wait else [])], check=False)


def start(
    model_store: str | None = None,
    snapshot_file: str | None = None,
    no_config_snapshots: bool = False,
    plugin_folder: str | None = None,
    disable_token: bool = False,
    models: str | None = None,
    enable_model_api: bool = False,
) -> Queue[str | None]:
    """Stops any server, and starts one. Its output is printed.

    Returns the lines that follow the start, ended by None, which comes first if the start failed.
    """
    stop()
    values = {
        "--model-store": model_store,
        "--ts-config": snapshot_file,
        "--plugins-path": plugin_folder,
        "--models": models,
    }
    switches = {
        "--no-config-snapshots": no_config_snapshots,
        "--disable-token-auth": disable_token,
        "--enable-model-api": enable_model_api,
    }
    command = [_torchserve(), "--start", *(flag for flag, on in switches.items() if on)]
    command += [f"{flag}={value}" for flag, value in values.items() if value]
    process = subprocess.Popen(
        command,
        env={"TORCHD_PYTHON": sys.executable, **os.environ},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    assert process.stdout is not None
    for line in process.stdout:
        print(line, end="")
        if _STARTED in line:
            break
    lines: Queue[str | None] = Queue()
    threading.Thread(target=_follow, args=(process.stdout, lines), daemon=True).start()
    process.wait()  # the command; the server runs on
    return lines


def _follow(output: IO[str], lines: Queue[str | None]) -> None:
    try:
        with output:
            for line in output:
                lines.put(line)
                print(line, end="")
    finally:
        lines.put(None)


def register_model(model_name: str, url: str) -> Any:
    """With one worker, for which it waits."""
    return register_model_with_params(
        {"model_name": model_name, "url": url, "initial_workers": "1", "synchronous": "true"}
    )


def register_model_with_params(params: Any) -> Any:
    """Returns the response of the package `requests`, which only these two functions need."""
    requests = importlib.import_module("requests")
    return requests.post(f"{MANAGEMENT_URL}/models", params=params)
