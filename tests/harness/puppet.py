"""A handler that does what each request says, and keeps a journal of what it was asked."""

import contextlib
import http.client
import json
import socket

import psutil
from prometheus_client.parser import text_string_to_metric_families

from harness.client import wait_until
from harness.files import write_model

SOURCE = """
import json, os, subprocess, sys, time
from ts.handler_utils.utils import send_intermediate_predict_response

FOLDER = {folder!r}

def hold(name):
    while not os.path.exists(os.path.join(FOLDER, name)):
        time.sleep(0.002)

class Puppet:
    def initialize(self, context):
        if os.path.exists(os.path.join(FOLDER, "hold-load")):
            hold("load")
        if os.path.exists(os.path.join(FOLDER, "broken")):
            raise RuntimeError("the weights are missing")

    def handle(self, rows, context):
        return [self.obey(row["body"], len(rows), context) for row in rows]

    def obey(self, order, batch, context):
        if isinstance(order, bytearray):
            order = json.loads(order)
        if "tag" in order:
            with open(os.path.join(FOLDER, "journal"), "a") as journal:
                journal.write(json.dumps(order["tag"]) + "\\n")
        for chunk in order.get("chunks", []) * order.get("times", 1):
            send_intermediate_predict_response([chunk], context.request_ids, "", 200, context)
        if "hold" in order:
            hold(order["hold"])
        if "exit" in order:
            os._exit(order["exit"])
        if "raise" in order:
            raise ValueError(order["raise"])
        if "garbage" in order:
            os.write(3, bytes.fromhex(order["garbage"]))
        if "print" in order:
            print(order["print"])
        answer = dict(tag=order.get("tag"), pid=os.getpid(), batch=batch, python=sys.executable)
        if "env" in order:
            answer["env"] = [os.environ.get(name) for name in order["env"]]
        if "spawn" in order:
            answer["child"] = subprocess.Popen(["sleep", "50"]).pid
        return answer
"""


class Puppet:
    def __init__(self, folder, name="puppet", **options):
        self.control = folder / f"{name}-control"
        self.control.mkdir()
        self.source = SOURCE.format(folder=str(self.control))
        self.path = write_model(folder / name, self.source, **options)

    def set(self, name):
        """Lets go of requests that hold on `name`; or sets "broken" or "hold-load"."""
        (self.control / name).touch()

    def clear(self, name):
        (self.control / name).unlink()

    @property
    def journal(self):
        path = self.control / "journal"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def wait_started(self, tag):
        wait_until(lambda: tag in self.journal, f"request {tag!r} to start")


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=20)


def read_reply(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply


def send_raw(port, order, model="puppet"):
    """Sends a request and returns its socket, unread."""
    body = json.dumps(order).encode()
    connection = socket.create_connection(("127.0.0.1", port), timeout=20)
    connection.sendall(
        f"POST /predictions/{model} HTTP/1.1\r\nHost: localhost\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode()
        + body
    )
    return connection


def wait_queued(server, count, model="puppet"):
    def queued():
        return server.describe(model)["jobQueueStatus"]["pendingRequests"] == count

    wait_until(queued, f"{count} queued requests")


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def metric(server, name, **labels):
    """The sum of the samples that have these labels, as Prometheus's own parser reads them."""
    return sum(
        sample.value
        for family in text_string_to_metric_families(server.metrics())
        for sample in family.samples
        if name in (sample.name, family.name) and labels.items() <= sample.labels.items()
    )
