"""Wires a worker together, and runs it until the server closes the socket."""

from __future__ import annotations

import logging
import os
import sys
import threading

from torchd_worker import errors, torchscript, wire
from torchd_worker.channel import Channel
from torchd_worker.context import ServedContext
from torchd_worker.gate import Gate
from torchd_worker.loader import load_handler, put_in_envelope
from torchd_worker.outbox import Outbox
from torchd_worker.results import Encoder
from torchd_worker.runner import Runner
from torchd_worker.spec import Spec

_EXIT_DEADLINE_S = 2
_LOG_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "error": logging.ERROR,
}


def main() -> int:
    status = 1
    try:
        status = _work(Channel(wire.SOCKET_FD), Gate(wire.GATE_FD))
    except ConnectionError:
        status = 0  # the server left in mid-batch
    finally:
        # Python exits only after the handler's threads and children, which may never end.
        deadline = threading.Timer(_EXIT_DEADLINE_S, os._exit, [status])
        deadline.daemon = True
        deadline.start()
    return status


def _work(channel: Channel, gate: Gate) -> int:
    frames = channel.frames()
    load = next(frames, None)
    if load is None:
        return 0
    spec = Spec(load[1][load[2] : load[3]])
    del load
    log = logging.StreamHandler(sys.stdout)
    log.setFormatter(errors.LogFormatter())
    logging.basicConfig(handlers=[log], level=_LOG_LEVELS[spec.log_level])

    outbox = Outbox(channel)
    os.register_at_fork(after_in_child=outbox.disown)
    encoder = Encoder(spec.compact_json, spec.max_response_size)
    context = ServedContext(spec, encoder, outbox)
    torchscript.keep_loadable()
    try:
        entry = load_handler(spec.handler, spec.model_dir, context)
        entry = put_in_envelope(entry, spec.service_envelope)
    except BaseException as error:  # sys.exit() at import is a failure to load too
        outbox.send_load_failed(errors.load_failure(error))
        return 1
    outbox.send_ready()

    run = Runner(spec, entry, context, encoder, outbox).run
    for batch_id, buffer, at, end in frames:
        if gate.enter(batch_id):
            run(batch_id, buffer, at, end)
        else:
            outbox.send_skipped(batch_id)
    return 0
