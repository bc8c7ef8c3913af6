"""Runs the built binary on loopback, and checks at the end that it left cleanly."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from bench import ports
from harness.client import request, wait_until
from harness.files import ROOT, python_of
from harness.sanitizers import SANITIZER_REPORT

BUILD = Path(os.environ.get("TORCHD_BUILD", ROOT / "build")).resolve()
TORCHD = BUILD / "bin/torchd"


def free_ports():
    """The first of a server's five ports: three for HTTP, then two for gRPC."""
    return ports.free_ports(5)


def torchd_env(folder, env=None):
    """Workers get an interpreter with no packages, unless `env` says otherwise; None unsets."""
    (folder / "tmp").mkdir(parents=True, exist_ok=True)
    merged = {
        **os.environ,
        "TORCHD_PYTHON": python_of("bare"),
        "CUDA_VISIBLE_DEVICES": "",
        "TMPDIR": folder / "tmp",
        "TEMP": folder / "tmp",
        **(env or {}),
    }
    return {name: str(value) for name, value in merged.items() if value is not None}


def run_torchd(folder, *args, env=None):
    """Runs a command that ends by itself; `stdout` holds both outputs."""
    done = subprocess.run(
        [TORCHD, *map(str, args)],
        cwd=folder,
        env=torchd_env(folder, env),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=50,
    )
    assert not SANITIZER_REPORT.search(done.stdout), done.stdout
    return done


def peak_bytes(process):
    """The most memory that it has had resident."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


class Server:
    def __init__(self, folder, args, port, env=None, command=TORCHD):
        self.folder = folder
        self.port = port
        self.log_path = folder / f"server-{port}.log"
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [command, *map(str, args)],
                cwd=folder,
                env=torchd_env(folder, env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_log(self, text):
        wait_until(lambda: text in self.log, f"{text!r} in the log")

    def wait_ready(self):
        def ready():
            assert self.process.poll() is None, f"the server exited:\n{self.log}"
            with contextlib.suppress(ConnectionError):
                return self.infer("GET", "/v2/health/ready").status == 200

        wait_until(ready, "readiness", timeout=50)

    def infer(self, method, path, body=None, **options):
        return request(self.port, method, path, body, **options)

    def predict(self, model, body=None, **options):
        return self.infer("POST", f"/predictions/{model}", body, **options)

    def manage(self, method, path, body=None, **options):
        return request(self.port + 1, method, path, body, **options)

    def metrics(self):
        return request(self.port + 2, "GET", "/metrics").text

    def describe(self, model):
        reply = self.manage("GET", f"/models/{model}")
        assert reply.status == 200, reply.text
        return reply.json()[0]

    def worker_pids(self, model):
        return [w["pid"] for w in self.describe(model)["workers"] if w["status"] == "READY"]

    def stop(self):
        """Ends the server if it still runs, which must go well."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            try:
                assert self.process.wait(40) == 0, self.log
            finally:
                self.process.kill()
        assert self.process.returncode in (0, 1, -signal.SIGKILL), self.log
        assert not SANITIZER_REPORT.search(self.log), self.log
