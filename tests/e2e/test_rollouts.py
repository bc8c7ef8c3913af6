"""Changing what serves a name while clients keep asking."""

import contextlib
import itertools
import socket
import threading
import time
from pathlib import Path

import psutil
import pytest
from harness import free_ports, wait_until, write_mar, write_model
from harness.files import saying
from harness.puppet import Puppet, wait_queued
from native import models

BROKEN = "raise ValueError('a slip in the new code')"
STATEFUL = "sequenceBatching: true\nmaxNumSequence: 3\n"


def wait_processes(server, count):
    wait_until(lambda: len(psutil.Process(server.process.pid).children()) == count)


@pytest.fixture
def traffic(later):
    """Clients that ask m without a pause. None may get an error, or go back to an older answer."""

    @contextlib.contextmanager
    def run(server, *order):
        stop = threading.Event()

        def ask():
            replies = []
            while not stop.is_set():
                replies.append(server.predict("m", "x").text)
            return [text for text, _ in itertools.groupby(replies)]

        clients = [later(ask) for _ in range(4)]
        try:
            yield
        finally:
            stop.set()
        for seen in (client.result() for client in clients):
            assert seen and seen == [text for text in order if text in seen]

    return run


def wait_answer(server, text):
    wait_until(lambda: server.predict("m", "x").text == text, f"the answer {text!r}")


def test_default_version_changes_under_load(start, store, traffic):
    write_mar(store / "a.mar", saying("one"), "m")
    write_mar(store / "b.mar", saying("two"), "m", version="2.0")
    server = start("--models", "a.mar")
    with traffic(server, "one", "two"):
        assert server.manage("POST", "/models?url=b.mar&initial_workers=1").status == 200
        assert server.manage("PUT", "/models/m/2.0/set-default").status == 200
        assert server.manage("DELETE", "/models/m/1.0").status == 200
        assert server.predict("m", "x").text == "two"


def test_version_is_replaced_under_load_unless_the_new_one_fails(start, store, traffic):
    for name, source in {"a": saying("one"), "b": saying("two"), "bad": BROKEN}.items():
        write_mar(store / f"{name}.mar", source, "m")
    server = start("--models", "a.mar")
    assert server.manage("PUT", "/models/m?min_worker=2&synchronous=true").status == 200
    with traffic(server, "one", "two"):
        assert server.manage("POST", "/models?url=b.mar").status == 409
        failed = server.manage("POST", "/models?url=bad.mar&replace=true")
        assert (failed.status, "a slip in the new code" in failed.text) == (500, True)
        assert server.infer("GET", "/v2/health/ready").status == 200
        assert server.manage("POST", "/models?url=b.mar&replace=true").status == 200
        assert server.predict("m", "x").text == "two"
    [described] = server.manage("GET", "/models/m/all").json()
    assert (described["modelUrl"], len(server.worker_pids("m"))) == ("b.mar", 2)


def test_old_model_finishes_what_it_took(start, store, later):
    puppet = Puppet(store, "m")
    write_mar(store / "b.mar", saying("two"), "m")
    server = start("--models", "m")
    calls = [later(server.predict, "m", json={"hold": "go", "tag": n}) for n in range(3)]
    wait_until(
        lambda: server.describe("m")["jobQueueStatus"]["pendingRequests"] == 2 and puppet.journal
    )
    assert server.manage("POST", "/models?url=b.mar&replace=true").status == 200
    assert server.predict("m", "x").text == "two"
    puppet.set("go")
    assert [call.result().json()["tag"] for call in calls] == [0, 1, 2]


@pytest.mark.parametrize("config", [None, STATEFUL], ids=["plain", "stateful"])
def test_queue_of_a_model_that_never_loaded_goes_to_its_replacement(start, store, later, config):
    Puppet(store, "m", config=config).set("hold-load")
    write_mar(store / "b.mar", saying("two"), "m")
    server = start("--models", "m")
    calls = [later(server.predict, "m", "x") for _ in range(3)]
    wait_queued(server, 3, "m")
    assert server.manage("POST", "/models?url=b.mar&replace=true").status == 200
    assert [call.result().text for call in calls] == ["two"] * 3


def test_replacement_does_not_bring_back_what_was_unregistered(start, store, later):
    puppet = Puppet(store, "m")
    write_mar(store / "a.mar", saying("one"), "m")
    server = start("--models", "a.mar")
    puppet.set("hold-load")
    call = later(server.manage, "POST", "/models?url=m&replace=true")
    wait_processes(server, 2)
    assert server.manage("DELETE", "/models/m").status == 200
    puppet.set("load")
    assert "was removed while its replacement loaded" in call.result().text
    assert server.manage("GET", "/models").json() == {"models": []}


@pytest.mark.parametrize("named", [False, True], ids=["registered", "start-up"])
def test_restart_serves_the_replacement(launch, store, tmp_path, named):
    write_mar(store / "a.mar", saying("one"), "m")
    write_mar(store / "b.mar", saying("two"), "m")
    (tmp_path / "config.properties").write_text("exit_on_load_failure=true\nenable_grpc=false")
    port = free_ports()
    flags = ["--start", "--foreground", "--model-store", store, "--port", port]
    flags += ["--disable-token-auth", "--enable-model-api", *["--models", "a.mar"] * named]
    server = launch(flags, port)
    server.wait_log("Model server started.")
    for url in ["a.mar&initial_workers=1", "b.mar"][named:]:
        assert server.manage("POST", f"/models?replace=true&url={url}").status == 200
    for _ in range(2):
        server.stop()
        server = launch(flags, port)
        server.wait_ready()
        assert server.predict("m", "x").text == "two"
        assert (server.describe("m")["loadedAtStartup"], "ERROR" in server.log) == (named, False)


def test_reload_sees_an_edit_made_while_the_model_opens(launch, store, tmp_path):
    # Start-up models are added in order, so m stays open but unwatched while this one is fetched.
    write_mar(store / "m.mar", saying("one"))
    with socket.create_server(("127.0.0.1", 0)) as origin:
        url = f"http://127.0.0.1:{origin.getsockname()[1]}/first.mar"
        port = free_ports()
        server = launch(["serve", url, store / "m.mar", "--reload", "--port", port], port)
        wait_until(lambda: list(tmp_path.glob("tmp/**/handler.py")), "m to be unpacked")
        write_mar(store / "new.mar", saying("two"), "m").rename(store / "m.mar")
        body = write_mar(store / "first.mar", saying("first")).read_bytes()
        with origin.accept()[0] as connection:
            connection.recv(1 << 16)
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body) + body)
    wait_answer(server, "two")


@pytest.mark.parametrize("form", ["m.py", "m", "m.mar"])
def test_reload_follows_the_files_and_outlives_a_slip(serve, store, traffic, form):
    path = store / form
    write = {"m.py": Path.write_text, "m": write_model, "m.mar": write_mar}[form]
    write(path, saying("one"))
    server = serve(path, "--reload")
    with traffic(server, "one", "two", "six"):
        write(path, saying("two"))
        wait_answer(server, "two")
        write(path, BROKEN)
        server.wait_log("m is not reloaded, and goes on as it was")
        assert server.infer("GET", "/v2/health/ready").status == 200
        write(path, saying("six"))
        wait_answer(server, "six")
    assert (server.log.count("is reloaded"), "a slip in the new code" in server.log) == (2, True)


def test_reload_takes_new_settings_and_a_new_version_but_not_a_handlers_log(serve, store):
    source = "open('handler.log', 'a').write('loaded')\n" + saying("one")
    server = serve(write_model(store / "m", source), "--reload")
    write_model(store / "m", source, version="2.0", config="minWorkers: 2")
    server.wait_log("Model m 2.0 is reloaded")
    [described] = server.manage("GET", "/models/m/all").json()
    assert (described["modelVersion"], described["minWorkers"]) == ("2.0", 2)
    time.sleep(1)  # four polls
    assert server.log.count("have changed") == 1


def test_reload_serves_a_native_models_new_file(serve, store):
    server = serve(models.write_onnx(store / "m.onnx", models.DOUBLE), "--reload")
    models.write_onnx(store / "new", models.ROW_SUMS).rename(store / "m.onnx")
    wait_until(lambda: server.predict("m", json=[[1, 2, 3]]).json() == [6])


def limits(server):
    described = server.describe("m")
    return described["minWorkers"], described["maxWorkers"], len(described["workers"])


@pytest.mark.parametrize(("given", "expected"), [("", (2, 3, 2)), ("&maxWorkers=5", (2, 5, 2))])
def test_replacement_keeps_each_limit_that_is_not_given(start, store, given, expected):
    write_mar(store / "a.mar", saying("one"), "m", config="minWorkers: 2\nmaxWorkers: 3")
    write_mar(store / "b.mar", saying("two"), "m", config="minWorkers: 1")
    server = start("--models", "a.mar")
    assert server.manage("POST", f"/models?url=b.mar&replace=true{given}").status == 200
    assert limits(server) == expected


def test_scaling_while_a_replacement_loads_is_not_lost(start, store, later):
    puppet = Puppet(store, "m")
    write_mar(store / "a.mar", saying("one"), "m")
    server = start("--models", "a.mar")
    puppet.set("hold-load")
    call = later(server.manage, "POST", "/models?url=m&replace=true")
    wait_processes(server, 2)
    assert server.manage("PUT", "/models/m?min_worker=2&synchronous=true").status == 200
    puppet.set("load")
    assert (call.result().status, limits(server)) == (200, (2, 2, 2))


def test_slow_replacement_keeps_the_workers_that_load_had_added(start, store, later):
    config = "minWorkers: 1\nmaxWorkers: 2\nautoscale: true\nscaleDownDelay: 1"
    old, new = Puppet(store, "m", config=config), Puppet(store, "new", config=config)
    server = start("--models", "m")
    held = [later(server.predict, "m", json={"hold": "go", "tag": n}) for n in range(2)]
    wait_until(lambda: len(old.journal) == 2, "a second worker")
    new.set("hold-load")
    call = later(server.manage, "POST", "/models?url=new&model_name=m&replace=true")
    wait_processes(server, 4)
    time.sleep(1.5)
    new.set("load")
    outcome = call.result().status, limits(server)
    old.set("go")
    assert (outcome, [c.result().status for c in held]) == ((200, (1, 2, 2)), [200, 200])


def test_reload_gives_way_to_what_a_client_registered_meanwhile(start, store):
    puppet = Puppet(store, "m")
    write_mar(store / "b.mar", saying("two"), "m")
    server = start("--models", "m", "--reload")
    assert server.predict("m", json={}).status == 200
    puppet.set("hold-load")
    (puppet.path / "helper.py").touch()
    wait_processes(server, 2)
    assert server.manage("POST", "/models?url=b.mar&replace=true").status == 200
    puppet.set("load")
    server.wait_log("reloaded")
    assert server.predict("m", json={}).text == "two"
