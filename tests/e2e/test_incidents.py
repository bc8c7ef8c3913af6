"""Cases from tests/incidents.txt that belong to no other file, and a check of that list."""

import http.client
import re

import psutil
import pytest
from harness import ROOT, together, wait_until, write_model
from harness.puppet import connect, metric

SIZES = """
def handle(data, context):
    if data:
        bodies = [row["body"] for row in data]
        return [b"x" * int(body) if len(body) < 10 else len(body) for body in bodies]
"""
MB = 1 << 20


def test_every_listed_test_exists():
    listed = re.findall(r"^(\S+)::(\w+)$", (ROOT / "tests/incidents.txt").read_text(), re.M)
    assert listed
    assert [name for path, name in listed if f"def {name}(" not in (ROOT / path).read_text()] == []


def test_answer_of_7_mb_fails_alone_under_default_limits(start, store):
    write_model(store / "m", SIZES)
    server = start("--models", "m")
    server.wait_ready()
    pids = server.worker_pids("m")
    reply = server.predict("m", "7000000")
    assert reply.status >= 500
    assert "max_response_size is 6553500" in reply.json()["message"]
    assert len(server.predict("m", "6553500").body) == 6553500
    assert server.worker_pids("m") == pids


@pytest.mark.parametrize(
    "count", [1000, pytest.param(100_000, marks=[pytest.mark.full, pytest.mark.timeout(1500)])]
)
def test_megabyte_uploads_some_cut_off_leave_memory_and_descriptors_flat(serve, store, count):
    # Freed memory would otherwise stay in AddressSanitizer's quarantine.
    env = {"ASAN_OPTIONS": "quarantine_size_mb=1"}
    server = serve(write_model(store / "m", SIZES), "--workers", 1, env=env)
    process, body = psutil.Process(server.process.pid), bytes(MB)
    [worker] = map(psutil.Process, server.worker_pids("m"))
    cut_off = b"POST /predictions/m HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % MB

    def upload(times):
        client = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
        for i in range(times):
            if i % 10 == 9:
                with connect(server) as leaver:
                    leaver.sendall(cut_off + body[: i * 7919 % MB])
            else:
                client.request("POST", "/predictions/m", body)
                assert client.getresponse().read() == str(MB).encode()
        client.close()

    def settled_memory():
        wait_until(lambda: metric(server, "torchd_buffered_bytes") == 0, "the buffers to go")
        return process.memory_info().rss + worker.memory_info().rss

    descriptors = process.num_fds()
    together(upload, [50] * 4)
    warm = settled_memory()
    together(upload, [count // 4] * 4)
    # The allocator may keep the bodies that were in flight together, but not one in twenty.
    assert settled_memory() - warm < 32 * MB
    wait_until(lambda: process.num_fds() <= descriptors, "the connections to close")


def test_default_metrics_are_those_that_someone_on_call_needs(start, puppet):
    server = start("--models", "puppet")
    assert server.predict("puppet", json={}).status == 200
    assert metric(server, "torchd_requests_total", outcome="answered") == 1
    for histogram in ("request_duration_seconds", "queue_duration_seconds", "batch_size"):
        assert metric(server, f"torchd_{histogram}_bucket", model="puppet", le="+Inf") == 1
    for series in ("queue_depth", "worker_restarts_total"):
        assert re.search(rf'^torchd_{series}{{model="puppet".*}} 0\.0$', server.metrics(), re.M)


def test_replicas_share_the_operators_keys_and_probes_need_none(start, puppet, tmp_path):
    keys = {"TORCHD_INFERENCE_KEY": "i7Qx" * 11, "TORCHD_MANAGEMENT_KEY": "m3Kw" * 11}
    inference, management = ({"Authorization": f"Bearer {key}"} for key in keys.values())
    replicas = []
    for name in "ab":
        (tmp_path / name).mkdir()
        own = {"TMPDIR": tmp_path / name, "TEMP": tmp_path / name}
        replicas.append(start("--models", "puppet", flags=(), env=keys | own))
    for replica in replicas:
        replica.wait_ready()
        assert replica.infer("GET", "/ping").status == 200
        assert replica.predict("puppet", json={}).status in (400, 401)
        assert replica.predict("puppet", json={}, headers=inference).status == 200
        assert replica.manage("GET", "/models", headers=management).status == 200
