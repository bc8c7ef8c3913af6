"""The server's end of docs/wire.md, written apart from the worker's codec so that it checks it.

Set TORCHD_PYTHON to try the worker on another interpreter.
"""

import json
import mmap
import os
import socket
import struct
import subprocess
import textwrap
from dataclasses import dataclass

from harness import ROOT, python_of

LOAD, BATCH, READY, LOAD_FAILED, RESULTS, PARTIAL, SKIPPED, METRIC = range(1, 9)
OK, CHUNK, BAD_INPUT, FAILED, REFUSED, OUT_OF_MEMORY, TOO_LARGE = range(7)
SETTINGS = {
    "batch_size": 8,
    "max_response_size": 6553500,
    "service_envelope": "none",
    "oip_rows": "document",
    "decode_input_request": True,
    "limit_max_image_pixels": True,
    "compact_json": True,
    "isolate_batch_errors": True,
    "log_level": "info",
}


@dataclass
class Result:
    index: int
    outcome: int
    status: int
    headers: dict
    body: bytes


@dataclass
class Frame:
    type: int
    batch_id: int
    payload: bytes

    def json(self):
        return json.loads(self.payload.decode())

    def results(self):
        assert self.type in (RESULTS, PARTIAL)
        found, at = [], 8
        for _ in range(struct.unpack_from("<I", self.payload)[0]):
            *head, headers_bytes, body_bytes = struct.unpack_from("<5I", self.payload, at)
            body_at = at + 20 + headers_bytes
            headers = pairs(self.payload[at + 20 : body_at])
            at = body_at + body_bytes
            found.append(Result(*head, headers, self.payload[body_at:at]))
        assert at == len(self.payload)
        return found

    def metric(self):
        assert self.type == METRIC
        value, kind, name_bytes, unit_bytes, _ = struct.unpack_from("<d4I", self.payload)
        name, rest = self.payload[24 : 24 + name_bytes], self.payload[24 + name_bytes :]
        return name.decode(), kind, rest[:unit_bytes].decode(), value, pairs(rest[unit_bytes:])


def pairs(block):
    fields = block.decode("latin-1").split("\0")
    assert fields.pop() == ""
    return dict(zip(fields[::2], fields[1::2], strict=True))


def frame(kind, batch_id, payload):
    return struct.pack("<IIQ", len(payload), kind, batch_id) + payload


def batch(batch_id, bodies, content_type=b"", headers=b""):
    records = [struct.pack("<I", len(bodies))]
    for index, body in enumerate(bodies):
        name = f"{batch_id}-{index}".encode()
        records += [struct.pack("<4I", 0, len(name), len(headers), 1), name, headers]
        records += [
            struct.pack("<3I", 4, len(content_type), len(body)),
            b"body",
            content_type,
            body,
        ]
    return frame(BATCH, batch_id, b"".join(records))


class Worker:
    def __init__(self, folder, source, files=None, handler="handler.py", config=None, **settings):
        model_dir = folder / "model"
        for name, text in {"handler.py": source, **(files or {})}.items():
            (model_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (model_dir / name).write_text(textwrap.dedent(text))

        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(20)
        self.reader = self.socket.makefile("rb")
        gate = os.memfd_create("gate")
        os.ftruncate(gate, 16)
        self.gate = memoryview(mmap.mmap(gate, 16)).cast("Q")
        self.log_path = folder / "worker.log"
        python = os.environ.get("TORCHD_PYTHON") or python_of("bare")
        # A shell moves the two descriptors to their places, which Popen cannot.
        script = 'exec "$@" 3<&0 4<&1 0</dev/null 1>&2'
        with self.log_path.open("wb") as log, theirs:
            self.process = subprocess.Popen(
                ["sh", "-c", script, "sh", python, "-u", ROOT / "python/run_worker.py", "test"],
                cwd=model_dir,
                stdin=theirs,
                stdout=gate,
                stderr=log,
            )
        os.close(gate)

        document = {
            "model_name": "m",
            "model_version": "1.0",
            "model_dir": str(model_dir),
            "manifest": None,
            "model_config": config or {},
            "handler": handler,
            "settings": {**SETTINGS, **settings},
        }
        self.socket.sendall(frame(LOAD, 0, json.dumps(document).encode()))
        self.loaded = self.read()
        self.batch_id = 0

    @property
    def log(self):
        return self.log_path.read_text()

    def read(self):
        head = self.reader.read(16)
        assert len(head) == 16, f"the worker left:\n{self.log}"
        size, kind, batch_id = struct.unpack("<IIQ", head)
        return Frame(kind, batch_id, self.reader.read(size))

    def frames(self, *bodies, **options):
        """Sends a batch, and returns every frame up to its RESULTS."""
        assert self.loaded.type == READY, self.loaded.json()
        self.batch_id += 1
        self.socket.sendall(batch(self.batch_id, bodies, **options))
        found = [self.read()]
        while found[-1].type != RESULTS:
            found.append(self.read())
        return found

    def call(self, *bodies, **options):
        frames = self.frames(*bodies, **options)
        return [result for f in frames if f.type != METRIC for result in f.results()]

    def close(self):
        """Returns the exit status."""
        self.reader.close()
        self.socket.close()
        try:
            return self.process.wait(20)
        finally:
            self.process.kill()
