"""Runs a command on a pseudo-terminal, and tells what a person would see there."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import termios
import time

from harness.sanitizers import SANITIZER_REPORT
from harness.server import torchd_env

STYLE = re.compile(r"\x1b\[[0-9;]*m")


class Terminal:
    """`options` go to Popen, and may send one of the three streams elsewhere."""

    def __init__(self, folder, command, env=None, columns=100, **options):
        self.fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, columns))
        self.bytes = b""
        self.process = subprocess.Popen(
            # A test run in the background would pass on that it ignores Ctrl-C.
            ["env", "--default-signal=INT", "setsid", "--ctty", *map(str, command)],
            cwd=folder,
            env=torchd_env(folder, {"TERM": "xterm", "NO_COLOR": None, **(env or {})}),
            **{"stdin": theirs, "stdout": theirs, "stderr": theirs, **options},
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            if self.process.poll() is None:
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.fd)
        assert not SANITIZER_REPORT.search(self.raw), self.raw

    @property
    def raw(self):
        return self.bytes.decode(errors="replace")

    @property
    def lines(self):
        """Those that stay, once carriage returns and erasures have had their effect."""
        lines = []
        for written in STYLE.sub("", self.raw).split("\n"):
            line = ""
            for stroke in written.split("\r"):
                text, erases, after = stroke.partition("\x1b[K")
                line = text + after if erases else text + line[len(text) :]
            lines.append(line)
        return lines if lines[-1] else lines[:-1]

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def _read(self, deadline):
        waiting = max(deadline - time.monotonic(), 0)
        assert waiting and select.select([self.fd], [], [], waiting)[0], f"stuck at {self.raw!r}"
        with contextlib.suppress(OSError):  # nobody has the terminal open any more
            self.bytes += os.read(self.fd, 65536)
            return True
        return False

    def wait_for(self, pattern, since=0, timeout=40):
        deadline = time.monotonic() + timeout
        while not (found := re.search(pattern, self.raw[since:])):
            assert self._read(deadline), f"no {pattern!r} in {self.raw!r}"
        return found

    def wait(self, timeout=40):
        deadline = time.monotonic() + timeout
        while self._read(deadline):
            pass
        return self.process.wait(timeout)


def run_on_terminal(folder, command, **options):
    with Terminal(folder, command, **options) as terminal:
        terminal.wait()
    return terminal
