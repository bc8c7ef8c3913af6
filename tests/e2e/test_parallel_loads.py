"""Many models load a few at a time, and none waits for ever."""

import threading

from harness import free_ports, wait_until, write_mar
from harness.origin import NO_PROXY, Origin
from harness.puppet import Puppet, wait_queued

# Each notes when its loading begins and ends.
SOURCE = """
import os, time
def handle(data, context):
    if data:
        return [context.model_name] * len(data)
    journal = os.open({journal!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(journal, b"(")
    while os.path.getsize({journal!r}) < 3:
        time.sleep(0.002)
    os.write(journal, b")")
"""
VERSION = "def handle(data, context): return data and [context.manifest['model']['modelVersion']]"


def test_forty_models_download_and_start_three_at_a_time(start, tmp_path):
    journal = tmp_path / "journal"
    source = SOURCE.format(journal=str(journal))
    names = [f"m{i}" for i in range(40)]
    room, crowded = threading.Semaphore(3), []

    def counted(content):
        def answer(request):
            if not room.acquire(blocking=False):
                crowded.append(request.path)
            wait_until(lambda: len(request.server.requests) >= 3, "three downloads at once")
            room.release()
            request.send_file(content)

        return answer

    with Origin() as origin:
        for name in names:
            content = write_mar(tmp_path / f"made/{name}.mar", source).read_bytes()
            origin.paths[f"/{name}.mar"] = counted(content)
        urls = [f"{origin.url}/{name}.mar" for name in names]
        server = start("--parallel-loads", 3, "--models", *urls, env=NO_PROXY)
    server.wait_ready()
    assert [server.predict(name, "x").text for name in names] == names
    marks = journal.read_text()
    assert max(marks.count("(", 0, i) - marks.count(")", 0, i) for i in range(len(marks))) == 3
    assert not crowded


def test_waiting_model_queues_requests_goes_first_for_them_and_has_no_deadline(start, store, later):
    first, second, third = (Puppet(store, name) for name in ("first", "second", "third"))
    Puppet(store, "clock", config="clientTimeoutInMills: 2100")
    first.set("hold-load")
    second.set("hold-load")
    server = start(
        *["--parallel-loads", 1, "--models", "first", "second", "third", "clock"],
        config='models={"third": {"1.0": {"startupTimeout": 2}}}',
    )
    waiting = later(server.predict, "third", json={"tag": "t"})
    wait_queued(server, 1, "third")
    assert (server.describe("third")["state"], server.describe("third")["workers"]) == (
        "LOADING",
        [],
    )
    assert server.infer("GET", "/ping").status == 200
    assert server.infer("GET", "/v2/health/ready").status == 503
    assert server.predict("clock", json={}).status == 504  # so third's time would be up
    first.set("load")
    assert waiting.result().status == 200
    assert third.journal == ["t"]


def test_stuck_workers_hold_up_the_others_only_for_a_while(start, store):
    Puppet(store, "stuck").set("hold-load")
    Puppet(store, "next")
    server = start("--parallel-loads", 1, "--models", "stuck", "next", config="load_patience=1")
    assert server.predict("next", json={}).status == 200
    assert server.describe("stuck")["state"] == "LOADING"
    assert "stuck is still loading after load_patience" in server.log


def test_stuck_download_lets_others_serve_and_still_becomes_the_default(launch, tmp_path, later):
    write_mar(tmp_path / "v2.mar", VERSION, name="m", version="2")
    (tmp_path / "c").write_text("load_patience=1\nparallel_loads=1")
    port = free_ports()
    with Origin() as origin:
        content = write_mar(tmp_path / "v1.mar", VERSION, name="m", version="1").read_bytes()
        origin.paths["/v1.mar"] = origin.held(content)
        args = ["serve", "--port", port, "--ts-config", "c", f"{origin.url}/v1.mar", "v2.mar"]
        server = launch(args, port, env=NO_PROXY)
        wait_until(lambda: origin.requests, "the download")
        waiting = later(server.predict, "m/1", "x")
        assert server.predict("m/2", "x").text == "2"
        assert server.infer("GET", "/v2/health/ready").status == 503
        origin.released.set()
        assert waiting.result().text == "1"
    assert server.predict("m", "x").text == "1"


def test_model_that_is_removed_while_it_waits_answers_its_callers(start, store, later):
    Puppet(store, "stuck").set("hold-load")
    Puppet(store, "next")
    server = start("--parallel-loads", 1, "--models", "stuck", "next")
    waiting = later(server.predict, "next", json={})
    wait_queued(server, 1, "next")
    assert server.manage("DELETE", "/models/next").status == 200
    assert waiting.result().status == 503
