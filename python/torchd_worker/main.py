"""Wires a worker together, and runs it until the server closes the socket."""

from __future__ import annotations

import logging
import os
import sys
import threading

from torchd_worker import errors, torchscript, wire
from torchd_worker.channel import Channel
from torchd_worker.gate import Gate
from torchd_worker.outbox import Outbox
from torchd_worker.runner import Runner
from torchd_worker.service import Service
from torchd_worker.shelf import Shelf
from torchd_worker.spec import Spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from torchd_worker.loader import Settle
    from torchd_worker.ranks import Group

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
        group_name = os.environ.pop(wire.RANKS_VARIABLE, None)
        status = _work_as_rank(group_name) if group_name else _work()
    except ConnectionError:
        status = 0  # the server has left
    finally:
        # Python exits only after the handler's threads and children, which may never end.
        deadline = threading.Timer(_EXIT_DEADLINE_S, os._exit, [status])
        deadline.daemon = True
        deadline.start()
    return status


def _work() -> int:
    """The plain mode's path imports nothing that the others need, so that it starts quickly."""
    channel = Channel(wire.SOCKET_FD)
    frames = channel.frames()
    first = next(frames, None)
    if first is None:
        return 0
    load = first[1][first[2] : first[3]]
    spec = Spec(load)
    del first
    if spec.parallel:
        return _launch_ranks(spec, load, channel)
    if spec.mode != "batches":
        return _work_from_inbox(spec, channel, Gate(wire.GATE_FD), None)

    outbox = Outbox(channel)
    os.set_inheritable(wire.GATE_FD, False)
    service = _load(spec, outbox, None, None)
    if service is None:
        return 1
    gate = Gate(wire.GATE_FD)  # only now, as a forked worker has got one of its own in the load
    service.shelf = outbox.shelf = Shelf(gate.shared)
    run = Runner(service, outbox).run
    for batch_id, buffer, at, end in frames:
        if gate.enter(batch_id):
            run(batch_id, buffer, at, end)
        else:
            outbox.send_skipped(batch_id)
    return 0


def _launch_ranks(spec: Spec, load: bytearray, channel: Channel) -> int:
    from torchd_worker import torchrun

    try:
        torchrun.become(spec, load)
    except ImportError as error:
        Outbox(channel).send_load_failed(errors.load_failure(error))
        return 1
    return 0


def _work_as_rank(group_name: str) -> int:
    from torchd_worker.ranks import Group

    group = Group(group_name)
    gate = None if group.gate_fd is None else Gate(group.gate_fd)
    return _work_from_inbox(Spec(group.load, group.rank), Channel(group.fd), gate, group)


def _work_from_inbox(spec: Spec, channel: Channel, gate: Gate | None, group: Group | None) -> int:
    from torchd_worker.inbox import Inbox
    from torchd_worker.shared_outbox import SharedOutbox
    from torchd_worker.steps import Stepper

    loop = None
    if spec.mode == "async":
        from torchd_worker.coroutines import Loop

        loop = Loop()
    inbox = group.inbox(spec, gate) if group else Inbox(wire.SOCKET_FD, gate)
    outbox = Outbox(channel) if spec.mode == "batches" else SharedOutbox(channel)
    service = _load(spec, outbox, loop.settle if loop else None, group)
    if service is None:
        return 1
    if not isinstance(outbox, SharedOutbox):
        run = Runner(service, outbox).run
        while True:
            for frame in inbox.take(wait=True):
                run(frame.batch_id, frame.payload, 0, len(frame.payload))
    if loop:
        loop.serve(service, inbox, outbox)
        return 0
    Stepper(service, inbox, outbox).serve()


def _load(spec: Spec, outbox: Outbox, settle: Settle | None, group: Group | None) -> Service | None:
    """Tells the server how it went."""
    log = logging.StreamHandler(sys.stdout)
    log.setFormatter(errors.LogFormatter())
    logging.basicConfig(handlers=[log], level=_LOG_LEVELS[spec.log_level])
    seed = None
    if spec.template:
        from torchd_worker.seed import Seed, has_socket

        seed = Seed(spec) if has_socket() else None

    def after_fork() -> None:
        if not (seed and seed.is_forking):
            outbox.disown()

    os.register_at_fork(after_in_child=after_fork)
    torchscript.keep_loadable()
    if group:
        group.listen_to_others(outbox)
    try:
        service = Service(spec, outbox, settle, seed)
    except BaseException as error:  # sys.exit() at import is a failure to load too
        failure = errors.load_failure(error)
        if spec.rank:
            failure["message"] = f"rank {spec.rank}: {failure['message']}"
        outbox.send_load_failed(failure)
        return None
    if group:
        group.wait_for_others()
    outbox.send_ready(service.metadata)
    return service
