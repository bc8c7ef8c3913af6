"""The template process: a copy of a loading worker, which forks more workers when asked.

Every copy is forked twice, so that it passes to the server, which reaps it as any other worker.
"""

from __future__ import annotations

import contextlib
import gc
import os
import struct
import sys
import threading
import time
import warnings
import weakref

from torchd_worker import wire
from torchd_worker.channel import Channel
from torchd_worker.spec import Spec

_PID = struct.Struct("i")
_WORKER_FDS = (1, 2, wire.SOCKET_FD, wire.GATE_FD)
_FDS = struct.Struct(f"{len(_WORKER_FDS)}i")
_LABEL_BYTES = len(os.fsencode(sys.argv[-1]))  # now, as a handler may change sys.argv
_SIGKILL = 9
_OMP_PAUSE_HARD = 2


def decline(server_fd: int, reason: str) -> None:
    """An empty reason says that a template would gain nothing."""
    _answer(server_fd, 0, reason)
    os.close(server_fd)


def leave_template(server_fd: int, inherited_fds: set[int]) -> Spec | None:
    """Returns None at once. It returns again in each forked worker, with that worker's LOAD."""
    gc.collect()  # what is frozen below is never collected
    reason = _why_not_to_fork({*inherited_fds, server_fd, *_WORKER_FDS})
    if reason:
        decline(server_fd, reason)
        return None
    _stop_openmp()
    gc.freeze()  # or each worker's collector would write to every object, and so copy its page
    sys.stdout.flush()
    sys.stderr.flush()
    try:
        pid = _fork_orphan()
    except OSError as error:
        gc.unfreeze()
        decline(server_fd, f"it cannot fork: {error}")
        return None
    if pid == 0:
        _keep_at_exit()
        return _serve_as_template(server_fd)
    # Counted only now: OpenBLAS, for one, stops its threads for a fork and starts them again later.
    if _has_other_threads():
        os.kill(pid, _SIGKILL)
        gc.unfreeze()
        decline(server_fd, "a library has started threads, which a fork would lose")
    else:
        _keep_at_exit()
        _answer(server_fd, pid)
        os.close(server_fd)
    return None


def open_files() -> dict[int, str]:
    files = {}
    for name in _list("/proc/self/fd"):
        with contextlib.suppress(OSError):  # the listing's own
            files[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return files


def _list(folder: str) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []


def _answer(server_fd: int, pid: int, reason: str = "") -> None:
    with contextlib.suppress(ConnectionError):  # the server has dropped this template
        os.write(server_fd, _PID.pack(pid) + reason.encode(errors="replace"))


def _keep_at_exit() -> None:
    """Or the first worker to exit would remove the TemporaryDirectory that all of them use."""
    for finalizer in list(getattr(weakref.finalize, "_registry", ())):
        finalizer.atexit = False


def _why_not_to_fork(allowed_fds: set[int]) -> str | None:
    """Whatever workers would share and write to could cross their requests."""
    if not os.path.isdir("/proc/self"):
        return "/proc is not mounted"
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            return f"the thread {thread.name!r} is running, which a fork would lose"
    for fd, target in open_files().items():
        if fd not in allowed_fds and not _may_be_shared(fd, target):
            return f"{target} is open, which forked workers would share"
    with contextlib.suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return "it has started a process, which would end with the first worker"
    for permissions, path in _mappings():
        if permissions[1] == "w" and permissions[3] == "s":
            return f"{path or 'memory'} is mapped for writing, which forked workers would share"
    return None


def _may_be_shared(fd: int, target: str) -> bool:
    import fcntl

    is_log = fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_APPEND
    return bool(is_log) or target in (os.devnull, "/dev/urandom", "/dev/random")


def _mappings() -> set[tuple[str, str]]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        rows = [line.rstrip("\n").split(None, 5) for line in maps]
    return {(row[1], row[5] if len(row) > 5 else "") for row in rows}


def _stop_openmp() -> None:
    """Loading weights starts its threads. It starts them again by itself, in each process."""
    if len(_list("/proc/self/task")) == 1:
        return
    for path in {path for _, path in _mappings()}:
        if os.path.basename(path).startswith(("libgomp", "libomp", "libiomp")):
            with contextlib.suppress(ImportError, OSError, AttributeError):  # before OpenMP 5
                import ctypes

                ctypes.CDLL(path).omp_pause_resource_all(_OMP_PAUSE_HARD)


def _has_other_threads() -> bool:
    for _ in range(50):  # one that was told to end is listed for a moment longer
        if len(_list("/proc/self/task")) == 1:
            return False
        time.sleep(0.002)
    return True


def _fork_orphan() -> int:
    """As fork. The new process leads a group, and has passed to the server when this returns."""
    read_end, write_end = os.pipe()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of threads, which are checked
            between = os.fork()
            if between == 0:
                pid = -1
                try:
                    pid = os.fork()
                    if pid == 0:
                        return 0
                    os.setpgid(pid, pid)
                    os.write(write_end, _PID.pack(pid))
                finally:
                    if pid:
                        os._exit(0)
        with contextlib.suppress(ChildProcessError):  # if SIGCHLD is ignored
            os.waitpid(between, 0)
        os.set_blocking(read_end, False)
        return int(_PID.unpack(os.read(read_end, _PID.size))[0])
    finally:
        os.close(read_end)
        os.close(write_end)


def _serve_as_template(server_fd: int) -> Spec:
    """Returns only in a worker. The template must never run the seed's exit handlers."""
    try:
        for fd in _WORKER_FDS:
            os.dup2(0, fd)  # the server must see the seed's socket end when the seed does
        _show_as("template")
        label, fds = _await_fork(server_fd)
        for source, target in zip(fds, _WORKER_FDS):
            os.dup2(source, target, inheritable=target < wire.SOCKET_FD)
            os.close(source)
        # It comes once the server has adopted this process.
        _, buffer, at, end = next(Channel(wire.SOCKET_FD).frames())
        _show_as(label)
        _reseed()
        return Spec(buffer[at:end])
    except BaseException:
        os._exit(1)


def _await_fork(server_fd: int) -> tuple[str, tuple[int, ...]]:
    import socket

    with socket.socket(fileno=server_fd) as server:
        server.setblocking(True)  # whatever default time-out a library has set
        while True:
            label, rights, _, _ = server.recvmsg(1024, socket.CMSG_SPACE(_FDS.size))
            if not label:
                os._exit(0)
            fds = _FDS.unpack(rights[0][2])
            try:
                pid = _fork_orphan()
                if pid == 0:
                    return label.decode(errors="replace"), fds
                _answer(server_fd, pid)
            except OSError as error:
                _answer(server_fd, 0, f"it cannot fork: {error}")
            for fd in fds:
                os.close(fd)


def _show_as(label: str) -> None:
    """For ps: overwrites the last argument, which names the seed, as far as it reaches."""
    with contextlib.suppress(OSError, ValueError):
        with open("/proc/self/stat", "rb") as stat:
            arguments_end = int(stat.read().rpartition(b")")[2].split()[46])
        with open("/proc/self/mem", "r+b", buffering=0) as memory:
            memory.seek(arguments_end - 1 - _LABEL_BYTES)
            memory.write(label.encode()[:_LABEL_BYTES].ljust(_LABEL_BYTES, b"\0"))


def _reseed() -> None:
    """Python's own `random` does so by itself."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        generator.seed()
