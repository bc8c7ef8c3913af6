"""What a container does to a server: no privileges, no writable folders, PID 1, few CPUs."""

import os
import shlex
import signal
import subprocess

import psutil
import pytest
from harness import TORCHD, wait_until, write_mar
from harness.puppet import Puppet, is_alive

# Root without its capabilities obeys file modes, and can still read the build and its Python.
UNPRIVILEGED = "setpriv --bounding-set=-all --inh-caps=-all" if os.geteuid() == 0 else ""


@pytest.fixture
def wrapped(tmp_path):
    """A command that runs torchd under `prefix`, in `folder`."""

    def write(prefix, folder=tmp_path):
        script = tmp_path / "wrapped"
        script.write_text(
            f"#!/bin/sh\ncd {shlex.quote(str(folder))}\n"
            f'exec {prefix} {shlex.quote(str(TORCHD))} "$@"\n'
        )
        script.chmod(0o755)
        return script

    return write


@pytest.fixture
def read_only(tmp_path):
    folder = tmp_path / "read-only"
    folder.mkdir(0o555)
    return folder


def test_model_serves_from_a_read_only_store_and_working_folder(
    launch, ports, store, puppet, wrapped, read_only
):
    write_mar(store / "packed.mar", puppet.source)
    store.chmod(0o555)
    args = ["--start", "--foreground", "--dt", "--model-store", store, *ports, "--workers", 1]
    command = wrapped(UNPRIVILEGED, read_only)
    server = launch([*args, "--models", "packed.mar", "puppet"], ports[1], command=command)
    server.wait_ready()
    assert [server.predict(name, json={}).status for name in ("packed", "puppet")] == [200, 200]
    assert list(read_only.iterdir()) == []
    warnings = [line for line in server.log.splitlines() if "Permission denied" in line]
    assert any("logs" in line for line in warnings), server.log


def test_what_must_be_written_and_cannot_is_named_with_the_reason(
    launch, ports, store, puppet, wrapped, read_only
):
    command = wrapped(UNPRIVILEGED, read_only)
    args = ["--start", "--foreground", "--ncs", "--model-store", store, *ports]
    keyless = launch(args, ports[1], command=command)
    assert keyless.process.wait(20) == 1
    assert "key_file.json: Permission denied" in keyless.log

    archive = write_mar(store / "packed.mar", puppet.source)
    env = {"TMPDIR": read_only}
    no_room = launch(["serve", *ports, archive], ports[1], command=command, env=env)
    assert no_room.process.wait(20) == 1
    assert str(read_only) in no_room.log
    assert "Permission denied" in no_room.log


@pytest.mark.full  # it needs user namespaces, which a default Docker container lacks
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_as_pid_1_it_reaps_orphans_and_obeys_signals(serve, store, wrapped, ending):
    orphaning = Puppet(store).source.replace(
        'subprocess.Popen(["sleep", "50"]).pid', 'os.system("setsid sleep 0.2 &")'
    )
    command = wrapped("unshare --user --map-root-user --pid --fork --kill-child --mount-proc")
    server = serve(write_mar(store / "m.mar", orphaning), command=command)
    [init] = psutil.Process(server.process.pid).children()
    status = subprocess.check_output(["grep", "NSpid", f"/proc/{init.pid}/status"], text=True)
    assert status.split()[-1] == "1"
    [worker] = init.children()
    assert server.predict("m", json={"spawn": 1}).status == 200
    wait_until(lambda: init.children() == [worker], "the orphan to be reaped")
    init.send_signal(ending)
    assert server.process.wait(20) == 0 or ending == signal.SIGKILL
    assert not is_alive(worker.pid)


def test_defaults_follow_the_cpus_that_it_may_use(start, puppet, wrapped):
    one_cpu = wrapped(f"taskset -c {min(os.sched_getaffinity(0))}")
    server = start("--models", "puppet", config="default_workers_per_model=0", command=one_cpu)
    server.wait_ready()
    assert len(server.describe("puppet")["workers"]) == 1
    assert server.predict("puppet", json={"env": ["OMP_NUM_THREADS"]}).json()["env"] == ["1"]


@pytest.mark.full  # it needs user namespaces
@pytest.mark.parametrize(
    ("quota", "cpus"), [("100000 100000", 1), ("150000 100000", 2), ("max 100000", None)]
)
def test_defaults_follow_a_cpu_quota(start, puppet, wrapped, tmp_path, quota, cpus):
    limit = tmp_path / "limit"
    limit.write_text(
        f'mount -t tmpfs none /sys/fs/cgroup && echo {quota} >/sys/fs/cgroup/cpu.max && exec "$@"'
    )
    command = wrapped(f"unshare --user --map-root-user --mount sh {limit}")
    server = start("--models", "puppet", config="default_workers_per_model=0", command=command)
    server.wait_ready()
    host = len(os.sched_getaffinity(0))
    assert len(server.describe("puppet")["workers"]) == min(cpus or host, host)
    assert server.predict("puppet", json={"env": ["OMP_NUM_THREADS"]}).json()["env"] == ["1"]
