"""The machine's metrics, for a `system_metrics_cmd` that adds to them. It needs no package."""

from __future__ import annotations

import logging
import shutil
import subprocess
import time
import types

from ts.metrics.dimension import Dimension
from ts.metrics.metric import Metric

system_metrics: list[Metric] = []
dimension = [Dimension("Level", "Host")]

_CPU_SPAN_S = 0.2
_SMI = [
    "nvidia-smi",
    "--query-gpu=index,utilization.gpu,memory.used,memory.total",
    "--format=csv,noheader,nounits",
]


def _add(name: str, value: float, unit: str, *more: Dimension) -> None:
    system_metrics.append(Metric(name, value, unit, [*dimension, *more]))


def _percent(part: float, whole: float) -> float:
    return round(100 * part / whole, 1) if whole else 0.0


def _cpu_ticks() -> tuple[int, int]:
    """Busy, and all."""
    with open("/proc/stat") as file:
        ticks = [int(field) for field in file.readline().split()[1:9]]
    return sum(ticks) - ticks[3] - ticks[4], sum(ticks)


def _memory_mb() -> tuple[float, float]:
    """Used, and available."""
    with open("/proc/meminfo") as file:
        sizes = {key: int(size) / 1024 for key, size, *_ in map(str.split, file)}
    return sizes["MemTotal:"] - sizes["MemAvailable:"], sizes["MemAvailable:"]


def cpu_utilization() -> None:
    busy_before, all_before = _cpu_ticks()
    time.sleep(_CPU_SPAN_S)
    busy, total = _cpu_ticks()
    _add("CPUUtilization", _percent(busy - busy_before, total - all_before), "percent")


def memory_used() -> None:
    _add("MemoryUsed", _memory_mb()[0], "MB")


def memory_available() -> None:
    _add("MemoryAvailable", _memory_mb()[1], "MB")


def memory_utilization() -> None:
    used, available = _memory_mb()
    _add("MemoryUtilization", _percent(used, used + available), "percent")


def disk_used() -> None:
    _add("DiskUsage", shutil.disk_usage("/").used / 2**30, "GB")


def disk_available() -> None:
    _add("DiskAvailable", shutil.disk_usage("/").free / 2**30, "GB")


def disk_utilization() -> None:
    disk = shutil.disk_usage("/")
    _add("DiskUtilization", _percent(disk.used, disk.used + disk.free), "percent")


def gpu_utilization(num_of_gpu: int | None) -> None:
    if not num_of_gpu or num_of_gpu <= 0:
        return
    try:
        rows = subprocess.check_output(_SMI, text=True, timeout=20).splitlines()
    except (OSError, subprocess.SubprocessError) as error:
        logging.warning("GPU metrics are missing: %s", error)
        return
    for row in rows[:num_of_gpu]:
        index, busy, used, total, *_ = [*map(str.strip, row.split(",")), "", "", ""]
        device = Dimension("DeviceId", index)
        # What a card cannot tell is "[N/A]".
        if used.isdigit() and total.isdigit():
            _add("GPUMemoryUtilization", _percent(int(used), int(total)), "percent", device)
            _add("GPUMemoryUsed", int(used), "MB", device)
        if busy.isdigit():
            _add("GPUUtilization", int(busy), "percent", device)


def collect_all(mod: types.ModuleType, num_of_gpu: int | None) -> None:
    """Calls each public function of `mod`, and logs what is in `system_metrics` then."""
    for name, function in sorted(vars(mod).items()):
        if name == "gpu_utilization":
            function(num_of_gpu)
        elif isinstance(function, types.FunctionType) and name[0] != "_" and name != "collect_all":
            function()
    for metric in system_metrics:
        logging.info("%s", metric)
    logging.info("")
