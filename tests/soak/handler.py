"""The soak's Python models. `plugin.c` is the native one, and keeps the same records.

A request is a vector of INT32: its id, an order, and filler. The answer has MARK for the order.
"""

import ctypes
import mmap
import os
import signal
import struct
import time

from ts.handler_utils.utils import send_intermediate_predict_response

CRASH, HANG, DAWDLE, MARK, CHUNKS = 1, 2, 3, 100, 4


def _map(path, flags=0, size=0):
    fd = os.open(path, os.O_RDWR | flags)
    if size:
        os.ftruncate(fd, size)
    memory = mmap.mmap(fd, 0)
    os.close(fd)
    return memory


def _payload(row):
    body = row["body"]
    return struct.pack(f"<{len(body[0])}i", *body[0]) if isinstance(body, list) else bytes(body)


def _answer(payload, chunk=0):
    return payload[:4] + struct.pack("<i", MARK + chunk) + payload[8:]


class Whole:
    def initialize(self, context):
        if context.model_name == "calm_python":
            # It is weighed. With M_MMAP_THRESHOLD set, malloc keeps no freed body in its heap.
            ctypes.CDLL(None).mallopt(-3, 32 << 10)
        folder = os.environ["SOAK_RECORDS"]
        self.starts = _map(f"{folder}/starts")
        name = f"{context.model_name}.{os.getpid()}.{time.monotonic_ns()}"
        self.record = _map(f"{folder}/{name}", os.O_CREAT, 256)

    def begin(self, payloads, new=None):
        """Shared memory, so that the records outlive a SIGKILL."""
        heads = [struct.unpack_from("<ii", payload) for payload in payloads]
        struct.pack_into(f"<{len(heads) + 1}i", self.record, 0, *[i for i, _ in heads], 0)
        for payload in payloads if new is None else new:
            self.starts[struct.unpack_from("<i", payload)[0]] += 1
        for _, order in heads:
            if order == CRASH:
                os.kill(os.getpid(), signal.SIGKILL)
            elif order == HANG:
                time.sleep(3600)
        return any(order == DAWDLE for _, order in heads)

    def handle(self, rows, context):
        payloads = [_payload(row) for row in rows]
        self.begin(payloads)
        return [
            self.shape(row, _answer(payload)) for row, payload in zip(rows, payloads, strict=True)
        ]

    def shape(self, row, answer):
        if not isinstance(row["body"], list):
            return answer
        data = list(struct.unpack(f"<{len(answer) // 4}i", answer))
        output = {"name": "y", "datatype": "INT32", "shape": [1, len(data)], "data": data}
        return {"outputs": [output]}


class Stream(Whole):
    def handle(self, rows, context):
        payloads = [_payload(row) for row in rows]
        dawdles = self.begin(payloads)
        for chunk in range(CHUNKS - 1):
            answers = [_answer(payload, chunk) for payload in payloads]
            send_intermediate_predict_response(answers, context.request_ids, "", 200, context)
            if dawdles:
                time.sleep(0.001)
        return [_answer(payload, CHUNKS - 1) for payload in payloads]


class Steps(Whole):
    """The same stream, under continuous batching."""

    def initialize(self, context):
        super().initialize(context)
        self.held = {}

    def handle(self, rows, context):
        ids = list(context.request_ids.values())
        new = {
            i: (_payload(row), -1) for i, row in zip(ids, rows, strict=True) if i not in self.held
        }
        known = {**self.held, **new}
        self.held = {i: (known[i][0], known[i][1] + 1) for i in ids}
        if self.begin([p for p, _ in self.held.values()], [p for p, _ in new.values()]):
            time.sleep(0.001)
        context.stopping_criteria = [lambda answer: answer[4] == MARK + CHUNKS - 1] * len(ids)
        return [_answer(*self.held[i]) for i in ids]


_node = Whole()


def first(rows, context):
    return rows and [rows[0]["body"]]


def second(rows, context):
    return _node.handle(rows, context) if rows else _node.initialize(context)
