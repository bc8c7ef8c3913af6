"""A server's processes: starting them, weighing them and ending them."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Command:
    args: Sequence[str | Path]
    env: Mapping[str, str] = field(default_factory=dict)
    # The first process only waits for the server, so its memory is not the server's.
    is_launcher: bool = False


class ProcessTree:
    """Runs a command in `folder`, which also takes its log and its temporary files.

    As a context manager it leaves none of the command's processes behind.
    """

    def __init__(self, command: Command, folder: Path, grace_s: float = 15) -> None:
        temp = folder / "tmp"
        temp.mkdir(parents=True, exist_ok=True)
        self._is_launcher = command.is_launcher
        self._grace_s = grace_s
        self._log = folder / "server.log"
        with self._log.open("wb") as log:
            self._root = subprocess.Popen(
                command.args,
                cwd=folder,
                env={**os.environ, "TMPDIR": str(temp), "TEMP": str(temp), **command.env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self) -> "ProcessTree":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        return self._root.pid

    def has_exited(self) -> bool:
        # WNOWAIT keeps the process's id, and so its group's and its session's, ours until stop().
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return os.waitid(os.P_PID, self._root.pid, flags) is not None

    def log(self) -> bytes:
        return self._log.read_bytes()

    def log_tail(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - 4000))
            return log.read().decode(errors="replace")

    def pids(self) -> set[int]:
        """The members of the command's session, and all that descend from them."""
        parents, found = {}, set()
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                # The name in brackets may hold anything; the fields after it are plain.
                _state, parent, _group, session = stat.read_bytes().rpartition(b")")[2].split()[:4]
                pid = int(stat.parent.name)
                parents[pid] = int(parent)
                if int(session) == self._root.pid:
                    found.add(pid)
        while children := {pid for pid, parent in parents.items() if parent in found} - found:
            found |= children
        return found

    def pss_bytes(self) -> int:
        """Proportional set size: a page that several processes share is divided among them."""
        total_kb = 0
        for pid in self.pids() - ({self._root.pid} if self._is_launcher else set()):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
                total_kb += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        return total_kb * 1024

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def stop(self) -> None:
        self.thaw()
        # A descriptor names one process for good, where its id could be given to another.
        handles = []
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                handles.append(os.pidfd_open(pid))
        try:
            os.killpg(self._root.pid, signal.SIGTERM)
            _wait_for_exits(handles, self._grace_s)
        finally:
            for handle in handles:
                with contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(handle, signal.SIGKILL)
            os.killpg(self._root.pid, signal.SIGKILL)
            _wait_for_exits(handles, 5)
            for handle in handles:
                os.close(handle)
            self._root.wait(5)


def _wait_for_exits(handles: Sequence[int], timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    for handle in handles:
        poll = select.poll()  # select() takes no descriptor past 1023
        poll.register(handle, select.POLLIN)
        poll.poll(max(0, deadline - time.monotonic()) * 1000)
