"""An HTTP client that adds nothing of its own, and ways to wait and to run calls at once."""

import http.client
import json as jsonlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

LOOPBACK = "127.0.0.1"


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return jsonlib.loads(self.body)


def request(port, method, path, body=None, *, json=None, headers=None, timeout=30, host=LOOPBACK):
    headers = dict(headers or {})
    if json is not None:
        body = jsonlib.dumps(json)
        headers.setdefault("Content-Type", "application/json")
    if isinstance(body, str):
        body = body.encode()
    connection = http.client.HTTPConnection(host, port, timeout=timeout)
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())
    finally:
        connection.close()


def wait_until(condition, what="the condition", timeout=20):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.01)
    return value


def together(call, items):
    """Calls `call` on every item at the same moment, and returns the results in order."""
    items = list(items)
    barrier = threading.Barrier(len(items))

    def run(item):
        barrier.wait(10)
        return call(item)

    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(run, items))
