"""The log: TorchServe's files, their rolling, the formats and the switches."""

import datetime
import gzip
import json
import os
import re
import subprocess
import time

import pytest
from harness import TORCHD, free_ports, request, run_torchd, wait_until, write_model
from harness.commands import run_ours
from harness.logs import LONG, SHAPES, logged, read_log
from harness.server import torchd_env

TALKER = """
    import os

    def handle(data, context):
        if data:
            said = bytes(data[0]["body"])
            if said == b"fail":
                raise KeyError("missing")
            os.write(1, said + b"\\n")
            os.write(2, b"grumble\\n")
            context.metrics.add_counter("Calls", 2)
            return ["ok"]
"""
QUIET = "disable_system_metrics=true\nmetrics_mode=prometheus\n"


@pytest.fixture
def talker(store):
    return write_model(store / "m", TALKER)


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


def test_five_files_have_torchserves_lines(start, talker, tmp_path):
    env = {"LOG_LOCATION": "a/b", "METRICS_LOCATION": tmp_path / "c", "TZ": "XYZ-9"}
    server = start("--models", "m", config="misspelt=1", env=env)
    ours = server.predict("m?a=b%20c%26", "hello").headers["x-request-id"]
    logs, metrics = tmp_path / "a/b", tmp_path / "c"

    logged(logs, "access_log", request="POST /predictions/m?a=b%20c%26 HTTP/1.1", status="200")
    logged(logs, "model_log", level="INFO ", thread="W-9000-m_1.0-stdout", text="hello")
    logged(logs, "model_log", level="WARN ", thread="W-9000-m_1.0-stderr", text="grumble")
    logged(metrics, "ts_metrics", name="Requests2XX", value="1.0", dimensions="Level:Host")
    logged(metrics, "model_metrics", name="Calls", unit="Count", value="2.0", ids=ours)
    logged(metrics, "model_metrics", name="PredictionTime", unit="ms", ids=ours)
    server.stop()

    everything = read_log(logs, "ts_log")
    loggers = {"MODEL_LOG", "ACCESS_LOG", "TS_METRICS", "MODEL_METRICS"}
    assert {line["logger"] for line in everything} > loggers
    assert "misspelt" in everything[0]["text"], "what came before the files is in them"
    shown = [match.groupdict() for match in re.finditer(LONG, server.log)]
    assert [line for line in shown if line["logger"] in loggers] == [
        line for line in everything if line["logger"] in loggers
    ]
    assert "\nModel server started.\n" in server.log
    written = datetime.datetime.fromisoformat(server.log[:19] + "+09:00")
    assert abs(written.timestamp() - time.time()) < 600, "the time is local"
    assert not (tmp_path / "logs").exists()


def test_serve_writes_no_file_and_no_line_for_a_request(serve, talker, tmp_path):
    before = {*tmp_path.iterdir(), tmp_path / "tmp"}
    server = serve(talker)
    server.predict("m", "hello")
    server.stop()
    assert {*tmp_path.iterdir()} - before == {server.log_path}
    assert "W-9000-m_1.0: hello" in server.log
    assert "POST" not in server.log
    assert "|#" not in server.log


def test_an_empty_log_location_turns_all_files_off(start, logs):
    server = start("--log-location=")
    server.infer("GET", "/ping")
    server.wait_log("ACCESS_LOG - /127.0.0.1:")
    assert not logs.exists()


def test_warnings_only_as_json_with_a_log4j_file(start, talker, logs):
    (logs.parent / "log4j2.xml").write_text("<Configuration/>")
    flags = ["--log-config=log4j2.xml", "--log-level=warn", "--log-format=json"]
    server = start("--models", "m", *flags, "--access-log=false")
    for _ in range(500):
        assert server.predict("m", "hello").status == server.infer("GET", "/ping").status == 200
    server.stop()
    entries = [json.loads(line) for line in server.log.splitlines()]
    assert entries[0]["message"].startswith("--log-config is ignored")
    assert sum(entry["message"] == "grumble" for entry in entries) == 500
    # Only those that scripts wait for, one for each of the five listeners, and the console's.
    assert sum(entry["level"] == "INFO" for entry in entries) <= 5 + 5 + 1
    assert (logs / "access_log.log").read_text() == ""


def test_the_level_quiets_standard_output_but_not_the_access_file(start, logs):
    server = start("--log-level=warn")
    server.infer("GET", "/ping")
    logged(logs, "access_log", request="GET /ping HTTP/1.1")
    server.stop()
    assert "/ping" not in server.log + (logs / "ts_log.log").read_text()


def test_json_stays_json_whatever_a_handler_prints(start, talker, logs):
    server = start("--models", "m", "--log-format", "JSON")
    odd = '"}{\\ \x1b\t\x7f\x85\u2028€'
    reply = server.predict("m", odd.encode() + b"\xff", headers={"x-request-id": 'a"b' * 99})
    server.predict("m", "fail")
    server.wait_log("KeyError")
    server.stop()
    for path in logs.glob("*.log"):
        assert [json.loads(line) for line in path.read_text().splitlines()], path
    entries = [json.loads(line) for line in server.log.splitlines()]

    def find(**fields):
        return next(entry for entry in entries if fields.items() <= entry.items())

    ours = reply.headers["x-request-id"]
    assert find(message=odd + "\ufffd", stream="stdout")["source"] == "W-9000-m_1.0"
    access = find(logger="ACCESS_LOG", path="/predictions/m", status=200, request_id=ours)
    assert access["client_request_id"] == ('a"b' * 99)[:128]
    calls = find(logger="MODEL_METRICS", metric="Calls", value=2, request_ids=[ours])
    assert calls["dimensions"] == {"ModelName": "m", "Level": "Model"}
    assert find(message="Model server started.")["time"].endswith("Z")


def test_a_failure_to_start_is_json_too(tmp_path, ports):
    done = run_torchd(tmp_path, "serve", "missing.mar", "--log-format=json", *ports)
    assert done.returncode == 1
    assert "missing.mar" in [json.loads(line) for line in done.stdout.splitlines()][-1]["message"]


def test_the_callers_request_id_is_logged_beside_our_own(start, talker, logs):
    server = start("--models", "m")
    replies = [server.predict("m", "x", headers={"x-request-id": "a b" + "y" * 500}) for _ in "12"]
    ours = {reply.headers["x-request-id"] for reply in replies}
    assert len(ours) == 2
    for one in ours:
        server.wait_log(f"{one} ended with 200; its caller's x-request-id is a%20b{'y' * 125}\n")
    assert len(logged(logs, "access_log", request="POST /predictions/m HTTP/1.1")) == 2


def test_a_failure_names_the_callers_id_without_an_access_log(serve, talker):
    server = serve(talker)
    server.predict("m", "fine", headers={"x-request-id": "unremarkable"})
    ours = server.predict("m", "fail", headers={"x-request-id": "mine"}).headers["x-request-id"]
    server.wait_log(f"WARN  Request {ours} ended with 500; its caller's x-request-id is mine\n")
    assert "unremarkable" not in server.log


def ping_until_logged(server, number):
    server.infer("GET", f"/ping?n={number}")
    server.wait_log(f"/ping?n={number} ")


def numbers_in(text):
    assert all(re.fullmatch(SHAPES["access_log"], line) for line in text.splitlines())
    return [int(number) for number in re.findall(r"\?n=(\d+)", text)]


def test_files_roll_by_size_and_only_the_newest_rolls_stay(start, logs):
    logs.mkdir()
    (logs / "access_log.mine.log.gz").write_text("not a roll")
    server = start(config=f"{QUIET}log_roll_size=400\nlog_rolls_kept=3")
    for number in range(40):
        ping_until_logged(server, number)

    def rolls():
        found = sorted(logs.glob("access_log.??-???.*"), key=lambda p: int(p.name.split(".")[2]))
        return len(found) == 3 and all(path.suffix == ".gz" for path in found) and found

    wait_until(lambda: not list(logs.glob("access_log.??-???.log*")), "the first roll's removal")
    texts = [gzip.decompress(path.read_bytes()).decode() for path in wait_until(rolls)]
    texts.append((logs / "access_log.log").read_text())
    assert all(len(text) <= 400 for text in texts)
    numbers = numbers_in("".join(texts))
    assert numbers == list(range(numbers[0], 40))
    assert (logs / "access_log.mine.log.gz").exists()


def test_rolls_that_torchserve_left_are_never_removed(start, logs):
    logs.mkdir()
    (logs / "ts_log.01-Jan.log.gz").write_bytes(gzip.compress(b"its own\n"))
    (logs / "ts_log.02-Jan.log.rolled").write_text("ours, and one too many\n")
    os.utime(logs / "ts_log.01-Jan.log.gz", (0, 0))
    start(config="log_rolls_kept=0")
    wait_until(lambda: not list(logs.glob("ts_log.02-Jan.*")), "the removal of our own")
    assert (logs / "ts_log.01-Jan.log.gz").exists()


def test_files_roll_daily_and_follow_a_move(start, logs):
    logs.mkdir()
    (logs / "model_log.01-Jan.log.rolled").write_text("left by a crash\n")
    server = start(config=QUIET)
    ping_until_logged(server, 1)
    yesterday = time.time() - 25 * 3600
    os.utime(logs / "access_log.log", (yesterday, yesterday))
    ping_until_logged(server, 2)
    roll = logs / time.strftime("access_log.%d-%b.log.gz", time.localtime(yesterday))
    wait_until(roll.exists)
    assert numbers_in(gzip.decompress(roll.read_bytes()).decode()) == [1]
    assert gzip.decompress((logs / "model_log.01-Jan.log.gz").read_bytes()) == b"left by a crash\n"

    (logs / "access_log.log").rename(logs / "moved")
    ping_until_logged(server, 3)
    assert numbers_in((logs / "moved").read_text()) == [2]
    assert numbers_in((logs / "access_log.log").read_text()) == [3]


def test_a_folder_that_cannot_be_made_is_reported_once_and_used_when_it_can(start, talker, logs):
    logs.write_text("in the way, for root too")
    server = start("--models", "m")
    assert all(server.predict("m", "x").status == 200 for _ in range(20))
    server.wait_log(f"Cannot write {logs}/ts_log.log: Not a directory")
    logs.unlink()
    wait_until(lambda: server.infer("GET", "/ping") and read_log(logs, "access_log"))
    assert server.log.count("Cannot write") == 1


def test_a_full_disk_is_reported_once_and_serving_goes_on(start, talker, logs):
    logs.mkdir()
    for name in SHAPES:
        (logs / f"{name}.log").symlink_to("/dev/full")
    server = start("--models", "m", config="log_roll_size=1")
    assert all(server.predict("m", "x").status == 200 for _ in range(20))
    server.stop()
    assert server.log.count("No space left on device") == 1
    assert server.log.count('"POST /predictions/m HTTP/1.1" 200') == 20
    assert all(path.is_symlink() for path in logs.iterdir())


def test_a_reader_that_stalls_costs_lines_and_no_requests(talker, tmp_path):
    port = free_ports()
    command = [TORCHD, "serve", talker, "--workers=1", f"--port={port}"]
    env = torchd_env(tmp_path)
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE) as process:
        try:
            next(line for line in process.stdout if b"is READY" in line)
            for _ in range(12):
                assert request(port, "POST", "/predictions/m", "x" * 10**6).status == 200
            counted = re.compile(r"^torchd_log_lines_dropped_total [1-9]", re.MULTILINE)
            wait_until(lambda: counted.search(request(port + 2, "GET", "/metrics").text))
            assert any(b"log lines were dropped" in line for line in process.stdout)
        finally:
            process.terminate()
            process.stdout.read()
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--log-config", "--log-config file not found: {folder}/missing"),
        ("--cpp-log-config", "--cpp-log-config file not found: {folder}/missing"),
        ("--workflow-store", "--workflow-store directory not found: missing"),
    ],
)
def test_a_flag_needs_its_path(tmp_path, store, flag, message):
    done = run_ours(tmp_path, f"torchserve --start --model-store store {flag} missing")
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1] == message.format(folder=tmp_path)
    assert run_ours(tmp_path, f"torchserve --stop {flag} missing").returncode == 0
