"""The workers' memory, for a `system_metrics_cmd` that reports it."""

from __future__ import annotations

import logging
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

__all__ = ["check_process_mem_usage", "get_cpu_usage"]


def get_cpu_usage(pid: int | str) -> int:
    """Despite TorchServe's name for it: the resident bytes; 0 if the process has gone."""
    try:
        with open(f"/proc/{int(pid)}/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0


def check_process_mem_usage(stdin: TextIO) -> None:
    """Reads a line of process ids, joined by commas, and logs `PID:BYTES` for each."""
    for pid in filter(None, stdin.readline().strip().split(",")):
        logging.info("%s:%d", pid, get_cpu_usage(pid))
