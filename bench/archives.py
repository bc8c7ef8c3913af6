"""An archive of any size, whose handler tells whether its weights came through whole."""

import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from bench import BenchError

_STEP_BYTES = 1 << 24
# The last file's name puts it after the weights, where its offset needs Zip64 too.
_HANDLER = f"""
import os

def handle(rows, context):
    with open("weights.bin", "rb") as weights, open("words.txt") as words:
        size = os.fstat(weights.fileno()).st_size
        places = [*range(0, size - 16, {_STEP_BYTES}), size - 8]
        marked = all(os.pread(weights.fileno(), 8, at) == at.to_bytes(8, "big") for at in places)
        return [[size, marked, words.read()]]
"""


@dataclass(frozen=True)
class Packed:
    path: Path
    cpu_s: float
    peak_bytes: int


def pack(build: Path, folder: Path, size: int, archive_format: str) -> Packed:
    """By our archiver, as `big`. The weights are zeros, marked here and there with the offset."""
    with (folder / "weights.bin").open("wb") as weights:
        for at in [*range(0, size - 16, _STEP_BYTES), size - 8]:
            os.pwrite(weights.fileno(), at.to_bytes(8, "big"), at)
    (folder / "handler.py").write_text(_HANDLER)
    (folder / "words.txt").write_text("the end")
    args = ["--model-name=big", "--version=1.0", "--handler=handler.py"]
    args += ["--extra-files=weights.bin,words.txt", f"--archive-format={archive_format}"]
    with subprocess.Popen([build / "bin/torchd", "archive", *args], cwd=folder) as archiver:
        peak_bytes = _watch_peak(archiver.pid)
        _, status, usage = os.wait4(archiver.pid, 0)
    (folder / "weights.bin").unlink()
    if status:
        raise BenchError(f"the archiver failed on {size} bytes")
    path = folder / ("big.tar.gz" if archive_format == "tgz" else "big.mar")
    return Packed(path, usage.ru_utime + usage.ru_stime, peak_bytes)


def _watch_peak(pid: int) -> int:
    """Until it exits. wait4's own figure would be that of this process, its parent."""
    peak_kb = 0
    while fields := Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split():
        peak_kb = int(fields[0])
        time.sleep(0.02)
    return peak_kb * 1024


def is_whole(answer: bytes, size: int) -> bool:
    return bool(json.loads(answer) == [size, True, "the end"])
