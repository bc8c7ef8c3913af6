"""What a burst took goes back to the system once the server is quiet."""

import os

import psutil
from harness import together, wait_until, write_model

ECHO = "def handle(rows, context):\n    return rows and [row['body'] for row in rows]"


def test_memory_goes_back_after_a_burst_of_large_bodies(serve, store):
    env = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"}
    server = serve(write_model(store / "echo", ECHO), "--workers", 4, env=env)
    process = psutil.Process(server.process.pid)
    assert server.predict("echo", b"a").body == b"a"
    before = process.memory_info().rss
    body = bytes(3 << 20)
    for _ in range(3):
        assert all(together(lambda _: server.predict("echo", body).body == body, range(12)))
    # Less than the two buffers of each worker's socket would keep.
    wait_until(lambda: process.memory_info().rss < before + (16 << 20), "memory to go back", 40)
