"""With no descriptors or no disk left, the server says so once, serves on, and recovers."""

import contextlib
import http.client
import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from harness import free_ports, run_torchd, wait_until, write_mar, write_model
from harness.isolation import isolated
from harness.origin import NO_PROXY, Origin

from bench import torchserve

NO_FILES, NO_SPACE = "Too many open files", "No space left on device"
SOURCE = "def handle(rows, context):\n    return rows and ['fine']"


@contextlib.contextmanager
def out_of_descriptors(server):
    """It keeps those that it has, and gets no other, even for one that it closes."""
    pid = server.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


@pytest.fixture
def kept():
    """Opens a connection to a port, and gives a function that calls over it."""
    with contextlib.ExitStack() as stack:

        def open_to(port):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
            stack.callback(connection.close)

            def call(method, path):
                connection.request(method, path)
                reply = connection.getresponse()
                return reply.status, reply.read().decode()

            assert call("GET", "/api-description")[0] == 200
            return call

        yield open_to


@pytest.fixture
def served(start, store):
    def run(*args, **options):
        write_model(store / "m", SOURCE)
        server = start("--models", "m", *args, **options)
        wait_until(lambda: "Model m 1.0 is READY" in server.log, "the model")
        return server

    return run


def test_new_clients_wait_for_a_descriptor_while_old_ones_are_served(served, kept, later):
    server = served()
    call = kept(server.port)
    with out_of_descriptors(server):
        waiting = [later(server.predict, "m", "x") for _ in range(10)]
        server.wait_log(NO_FILES + "; raise 'ulimit -n'")
        assert all(call("POST", "/predictions/m") == (200, "fine") for _ in range(200))
        assert not any(each.done() for each in waiting)
    assert [each.result().text for each in waiting] == ["fine"] * 10
    assert server.log.count("New connections must wait") == 1


def test_worker_that_gets_no_descriptors_starts_once_there_are_some(served, kept):
    server = served()
    call, (pid,) = kept(server.port), server.worker_pids("m")
    with out_of_descriptors(server):
        os.kill(pid, signal.SIGKILL)
        server.wait_log(f"cannot start a worker: {NO_FILES}")
        status, text = call("POST", "/predictions/m")
        assert status == 503 and NO_FILES in text
    server.wait_ready()
    assert server.predict("m", "x").text == "fine"
    assert server.log.count(f"cannot start a worker: {NO_FILES}") == 1


def test_registration_that_gets_no_descriptors_names_the_cause(served, store, kept, tmp_path):
    write_model(store / "folder", SOURCE)
    archive = write_mar(store / "packed.mar", SOURCE)
    with Origin() as origin:
        origin.paths["/far.mar"] = write_mar(tmp_path / "far.mar", SOURCE).read_bytes()
        server = served(env=NO_PROXY)
        call = kept(server.port + 1)
        urls = ["folder", archive.name, f"{origin.url}/far.mar"]
        paths = [f"/models?url={url}&initial_workers=1" for url in urls]
        with out_of_descriptors(server):
            for path in [*paths, "/v2/repository/index"]:
                status, text = call("POST", path)
                assert status >= 400 and NO_FILES in text, path
        assert [call("POST", path)[0] for path in paths] == [200] * 3
    assert [server.predict(name, "x").text for name in ("folder", "packed", "far")] == ["fine"] * 3


def test_log_that_cannot_roll_for_descriptors_goes_on_later(served, kept, tmp_path):
    server = served(config="log_roll_size=1000")
    call = kept(server.port)
    with out_of_descriptors(server):
        wait_until(lambda: call("GET", "/ping") and NO_FILES in server.log, "the report")
        assert all(call("POST", "/predictions/m") == (200, "fine") for _ in range(200))
    access = tmp_path / "logs/access_log.log"

    def is_logged():
        call("GET", "/afterwards")
        with contextlib.suppress(FileNotFoundError):
            return "/afterwards" in access.read_text()

    wait_until(is_logged, "the log to go on")
    assert server.log.count("Cannot write") == 1


class Disk:
    """A small file system of its own. Only for an isolated test."""

    def __init__(self, path):
        self.path = path
        path.mkdir(exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", path], check=True)

    @contextlib.contextmanager
    def full(self, but_for=0):
        filler = self.path / ".filler"
        with filler.open("wb", buffering=0) as file:
            file.truncate(max(0, file.write(bytes(4 << 20)) - but_for))
        yield
        filler.unlink()

    def names(self):
        return sorted(path.name for path in self.path.rglob("*") if path.name != ".filler")


@pytest.mark.full  # it needs user namespaces
@isolated()
def test_logs_and_snapshots_catch_up_after_a_full_disk(launch, store, tmp_path):
    disk, port = Disk(tmp_path / "logs"), free_ports()
    write_model(store / "m", SOURCE)
    write_model(store / "added", SOURCE)
    args = torchserve.start_args(tmp_path, port, store, {"default_workers_per_model": 1})
    args.remove("--ncs")
    server = launch([*args, "--enable-model-api", "--models", "m"], port)
    server.wait_ready()

    def snapshots():
        return [path.read_text() for path in sorted(disk.path.glob("config/*.cfg"))]

    before = wait_until(snapshots, "the first snapshot")
    with disk.full():
        assert all(server.predict("m", "x").text == "fine" for _ in range(200))
        assert server.manage("POST", "/models?url=added").status == 200
        assert server.manage("PUT", "/models/added?min_worker=1").status == 202
        server.wait_log("No snapshot is written")
        server.wait_log("Cannot write")
        assert snapshots() == before
    wait_until(lambda: "added" in snapshots()[-1], "the snapshot to catch up")
    access = disk.path / "access_log.log"
    wait_until(lambda: server.infer("GET", "/later") and "/later" in access.read_text(), "the log")
    assert server.log.count(NO_SPACE) == 2


@pytest.mark.full  # it needs user namespaces
@isolated()
def test_unpack_and_download_on_a_full_disk_leave_nothing(served, store, tmp_path):
    disks = Disk(store), Disk(tmp_path / "tmp")
    archive = write_mar(tmp_path / "big.mar", SOURCE, files={"weights": os.urandom(500_000)})
    with Origin() as origin:
        origin.paths["/big.mar"] = archive.read_bytes()
        server = served(env=NO_PROXY)
        path = f"/models?url={origin.url}/big.mar&initial_workers=1"
        for disk in disks:
            for room in (0, 200_000):
                before = disk.names()
                with disk.full(but_for=room):
                    reply = server.manage("POST", path)
                    assert reply.status >= 400 and NO_SPACE in reply.text, reply.text
                    assert server.predict("m", "x").text == "fine"
                    wait_until(lambda d=disk, b=before: d.names() == b, "what it wrote to go")
                wait_until(lambda: not (store / "big.mar").exists(), "the download to go")
        assert server.manage("POST", path).status == 200
    assert server.predict("big", "x").text == "fine"
    assert server.log.count(NO_SPACE) == 4


@pytest.mark.full  # it needs user namespaces
@isolated()
def test_key_file_on_a_full_disk_keeps_the_old_keys(start, store, tmp_path, ports):
    disk = Disk(tmp_path / "keys")
    file = disk.path / "keys.json"
    (tmp_path / "keys.properties").write_text(f"key_file={file}")
    with disk.full():
        args = ["--start", "--foreground", "--model-store", store, "--ts-config", "keys.properties"]
        done = run_torchd(tmp_path, *args, *ports)
        assert done.returncode == 1 and f"{file}: {NO_SPACE}" in done.stdout
    server = start(flags=[], config=f"key_file={file}")
    keys = json.loads(file.read_text())

    def call(path, kind):
        return server.manage("GET", path, headers={"Authorization": f"Bearer {keys[kind]['key']}"})

    with disk.full():
        reply = call("/token?type=management", "API")
        assert reply.status == 500 and NO_SPACE in reply.text
        assert json.loads(file.read_text()) == keys and disk.names() == [file.name]
        assert call("/models", "management").status == 200
    assert call("/token?type=management", "API").status == 200
    assert call("/models", "management").status == 400


@pytest.mark.full  # it needs user namespaces
@isolated()
def test_workers_share_memory_without_dev_shm(served):
    with Disk(Path("/dev/shm")).full():
        assert served().predict("m", bytes(5_000_000)).text == "fine"
