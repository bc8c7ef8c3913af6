"""Drives torchd-worker as the server does, so that a test chooses what shares a batch."""

import contextlib
import json
import mmap
import os
import socket
import struct
import subprocess
from dataclasses import dataclass

from harness import BUILD, environment
from harness.server import SANITIZER_REPORT

LIB = BUILD / "lib/torchd"
LOAD, BATCH, READY, LOAD_FAILED, RESULTS, PARTIAL, SKIPPED, METRIC = range(1, 9)
OK, _, BAD_INPUT, FAILED, _, OUT_OF_MEMORY, TOO_LARGE, UNSUPPORTED = range(8)


@dataclass
class Result:
    outcome: int
    headers: dict
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        assert self.outcome == OK, self.text
        return json.loads(self.body)


def pairs(block):
    words = block.decode().split("\0")
    return dict(zip(words[:-1:2], words[1::2], strict=True))


class Form(dict):
    """A request of named parts, rather than a body."""


def pack_input(name, value):
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return struct.pack("<3I", len(name), 0, len(data)) + name.encode() + data


def pack_request(body, kind=0):
    parts = body if isinstance(body, Form) else {"body": body}
    inputs = b"".join(pack_input(name, value) for name, value in parts.items())
    return struct.pack("<4I", kind, 0, 0, len(parts)) + inputs


def pack_frame(kind, batch_id, payload):
    return struct.pack("<IIQ", len(payload), kind, batch_id) + payload


def pack_batch(batch_id, bodies, kind=0):
    requests = b"".join(pack_request(body, kind) for body in bodies)
    return pack_frame(BATCH, batch_id, struct.pack("<I", len(bodies)) + requests)


class Worker:
    """`loaded` is the READY or LOAD_FAILED document. Other options replace keys of LOAD's."""

    def __init__(self, folder, model_file="", *, settings=None, env=None, **load):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(30)
        self.stream = self.socket.makefile("rb")
        self.metrics = []
        self.frame_kinds = []
        self.batch_id = 0
        gate = os.memfd_create("gate")
        os.ftruncate(gate, 16)
        self.gate = mmap.mmap(gate, 16)
        self.out, self.err = folder / f"worker-{id(self)}.out", folder / f"worker-{id(self)}.err"
        # The shell moves the two descriptors from 0 and 2, where Popen can put them, to 3 and 4.
        script = 'exec "$0" test 3<&0 4<&2 </dev/null >"$1" 2>"$2"'
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", script, LIB / "torchd-worker", self.out, self.err],
            stdin=theirs,
            stderr=gate,
            cwd=folder,
            env={k: str(v) for k, v in {**os.environ, **(env or {})}.items()},
        )
        theirs.close()
        os.close(gate)
        document = {
            "model_name": "m",
            "model_version": "1.0",
            "model_dir": folder,
            "model_file": model_file,
            "model_config": {},
            "plugin": LIB / "runtimes/onnx.so",
            "python": "",
            "environments": [environment("onnx")],
            "threads": 1,
            "settings": {"batch_size": 8, "log_level": "debug", **(settings or {})},
            **load,
        }
        self.socket.sendall(pack_frame(LOAD, 0, json.dumps(document, default=str).encode()))
        kind, _, payload = self.receive()
        assert kind in (READY, LOAD_FAILED)
        assert not self.metrics
        self.ready = kind == READY
        self.loaded = json.loads(payload)

    @property
    def log(self):
        return self.out.read_text() + self.err.read_text()

    def receive(self):
        """The next frame that is no metric."""
        while True:
            head = self.stream.read(16)
            assert len(head) == 16, f"the worker ended:\n{self.log}"
            size, kind, batch_id = struct.unpack("<IIQ", head)
            payload = self.stream.read(size)
            if kind != METRIC:
                self.frame_kinds.append(kind)
                return kind, batch_id, payload
            value, metric_type, name, unit, _ = struct.unpack_from("<d4I", payload)
            text = payload[24:]
            names = text[:name].decode(), text[name : name + unit].decode()
            self.metrics.append((metric_type, *names, value, pairs(text[name + unit :])))

    def results(self):
        """One batch's results, in the order of its requests."""
        found, kind = {}, PARTIAL
        while kind == PARTIAL:
            kind, _, payload = self.receive()
            assert kind in (RESULTS, PARTIAL)
            at = 8
            for _ in range(struct.unpack_from("<I", payload)[0]):
                index, outcome, _, headers, body = struct.unpack_from("<5I", payload, at)
                start = at + 20 + headers
                at = start + body
                assert index not in found
                found[index] = Result(
                    outcome, pairs(payload[start - headers : start]), payload[start:at]
                )
            assert at == len(payload)
        return [found[index] for index in range(len(found))]

    def batch(self, *bodies, kind=0):
        assert self.ready, self.loaded
        self.batch_id += 1
        self.socket.sendall(pack_batch(self.batch_id, bodies, kind))
        results = self.results()
        assert len(results) == len(bodies)
        return results

    def answers(self, *bodies):
        return [result.json() for result in self.batch(*bodies)]

    def close(self):
        self.stream.close()
        self.socket.close()
        try:
            status = self.process.wait(20)
        finally:
            self.process.kill()
        assert not SANITIZER_REPORT.search(self.log), self.log
        assert status == (0 if self.ready else 1), self.log


@contextlib.contextmanager
def workers(folder):
    """Gives a function that starts workers, each of which must end cleanly."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(
            contextlib.closing(Worker(folder, *args, **options))
        )
