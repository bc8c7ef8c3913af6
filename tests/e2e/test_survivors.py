"""No process outlives a server that is killed, whatever it is doing."""

import contextlib
import signal

import psutil
import pytest
from harness import python_of, wait_until, write_model
from harness.files import build_library
from harness.origin import NO_PROXY, Origin
from harness.puppet import is_alive

# Each process that runs this starts a shell, which starts another process; none heeds a signal.
FAMILY = """
import ctypes, os, signal, subprocess, time
def start_family():
    for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGIO):
        signal.signal(number, signal.SIG_IGN)
    subprocess.Popen(["sh", "-c", "sleep 200; true"])
    if os.fork() == 0:
        time.sleep(200)
        os._exit(0)
def hang_in_c():
    ctypes.PyDLL(None).sleep(200)  # with the interpreter's lock held
"""
LOADING = f"{FAMILY}\nstart_family()\nhang_in_c()"
BUSY = f"{FAMILY}\ndef handle(data, context): return data and [start_family(), hang_in_c()]"
PLUGIN = """
#include <stdlib.h>
__attribute__((constructor)) static void hang(void) {
    exit(system("trap '' HUP; sleep 200; true"));
}
"""


def kill_and_count(server, sleepers, stopped):
    """Once that many `sleep` commands run below it. Returns how many processes ended with it."""
    root = psutil.Process(server.process.pid)

    def all_have_started():
        with contextlib.suppress(psutil.NoSuchProcess):
            family = root.children(recursive=True)
            return [p.name() for p in family].count("sleep") == sleepers and family

    family = wait_until(all_have_started, "the children's children", timeout=100)
    try:
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                if stopped:
                    process.send_signal(signal.SIGSTOP)
        server.process.kill()
        server.process.wait()
        wait_until(lambda: not any(is_alive(p.pid) for p in family), "all of them to end")
    finally:
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    return len(family)


@pytest.mark.parametrize("stopped", [False, True])
def test_workers_helpers_and_their_children_end(start, store, later, tmp_path, stopped):
    write_model(store / "loading", LOADING)
    write_model(store / "busy", BUSY)
    native = write_model(store / "native", None, serializedFile="plugin.so")
    build_library(native / "plugin.so", PLUGIN)
    write_model(store / "installing", BUSY, files={"r.txt": "dep"}, requirementsFile="r.txt")
    (tmp_path / "path/pip").mkdir(parents=True)
    (tmp_path / "path/pip/__init__.py").write_text(LOADING)
    env = {"PYTHONPATH": tmp_path / "path", "TORCHD_REQUIREMENTS_CACHE": tmp_path / "cache"}
    config = "install_py_dep_per_model=true\nparallel_loads=5"
    server = start("--models", "busy", config=config, env={**env, **NO_PROXY})
    later(server.predict, "busy", "x")
    with Origin() as origin:
        origin.paths["/m.mar"] = origin.held(bytes(100))
        for url in ("loading", "native", "installing", f"{origin.url}/m.mar"):
            later(server.manage, "POST", f"/models?url={url}&initial_workers=1")
        wait_until(lambda: origin.requests, "the download")
        assert kill_and_count(server, 4, stopped) >= 14


@pytest.mark.full
@pytest.mark.timeout(200)
@pytest.mark.parametrize("stopped", [False, True])
def test_ranks_that_are_loading_and_their_children_end(start, store, stopped):
    write_model(store / "m", LOADING, config="parallelType: tp\ntorchrun: {nproc-per-node: 2}\n")
    server = start("--models", "m", env={"TORCHD_PYTHON": python_of("torch")})
    assert kill_and_count(server, 2, stopped) >= 9
