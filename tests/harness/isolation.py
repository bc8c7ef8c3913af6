"""Runs a test as if in a container: with mounts, processes and a loopback of its own.

The test may write to /etc and /opt, mount folders, listen on 0.0.0.0 and any port, and scan
every process, and the machine sees none of it. Run as a program, this file is that container's
first process.
"""

import fcntl
import functools
import os
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

INSIDE = "TORCHD_TEST_IS_ISOLATED"
UNSHARE = "unshare --user --map-root-user --mount --net --pid --fork --kill-child --mount-proc"


def isolated(*environments):
    """Those environments are made first, since nothing can be downloaded inside."""

    def decorate(test):
        @functools.wraps(test)
        def run(*args, **kwargs):
            if os.environ.get(INSIDE):
                test(*args, **kwargs)
            else:
                _run_inside(environments)

        return run

    return decorate


def contained(folder, *command):
    """The command line that runs `command` in such a container. `folder` holds its layers."""
    return [*UNSHARE.split(), sys.executable, "-I", __file__, folder, *command]


def _run_inside(environments):
    from harness import BUILD, ROOT, environment

    for name in ("bare", *environments):
        environment(name)
    test = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
    with tempfile.TemporaryDirectory() as folder:
        options = ["-qrP", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={folder}/test"]
        pytest = [sys.executable, "-m", "pytest", *options, test]
        done = subprocess.run(
            contained(folder, *pytest),
            cwd=ROOT,
            env={**os.environ, "TORCHD_BUILD": str(BUILD), "no_proxy": "*"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    assert done.returncode == 0, done.stdout
    print(done.stdout)


def _mount(kind, target, options):
    subprocess.run(["mount", "-t", kind, "-o", options, kind, target], check=True)


def _be_first_process(folder, *command):
    assert os.getpid() == 1
    layers = Path(folder, "layers")
    layers.mkdir()
    _mount("tmpfs", layers, "size=256m")
    for name in ("etc", "opt"):
        upper, work = layers / name, layers / f"{name}.work"
        upper.mkdir()
        work.mkdir()
        _mount("overlay", f"/{name}", f"lowerdir=/{name},upperdir={upper},workdir={work}")
    set_interface_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_interface_flags, struct.pack("16sH22x", b"lo", up))

    child = os.posix_spawn(command[0], command, {**os.environ, INSIDE: "1"})
    while True:  # orphans come to this process
        pid, status = os.wait()
        if pid == child:
            return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_be_first_process(*sys.argv[1:]))
