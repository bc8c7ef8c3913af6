"""A worker that is a group of processes under torchrun.

The first rank talks to the server, and is the server to the others. It passes on what it takes in
one TURN frame, so that all ranks meet each request, and each cancel, at the same step.
"""

from __future__ import annotations

import array
import ctypes
import json
import os
import selectors
import signal
import socket
import struct
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from torchd_worker import wire
from torchd_worker.inbox import Frame, Inbox, read_frame

if TYPE_CHECKING:
    from torchd_worker.gate import Gate
    from torchd_worker.outbox import Outbox
    from torchd_worker.spec import Spec

DOOR, HALL = "door", "hall"  # for the first rank, and for the others
_PR_SET_PDEATHSIG = 1
_CREDENTIALS = struct.Struct("3i")


def address(name: str, suffix: str) -> str:
    """In the abstract namespace, so that a killed worker leaves no file."""
    return f"\0{name}-{suffix}"


def accept(listener: socket.socket) -> socket.socket:
    """Any user can connect to such an address, so others are turned away."""
    while True:
        peer, _ = listener.accept()
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        if _CREDENTIALS.unpack(credentials)[1] == os.geteuid():
            return peer
        peer.close()


def _signal_at_parents_end(number: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, number)


def _take_children_along() -> None:
    """Forks a watcher, which kills this rank's process group when the rank ends, however."""
    rank = os.getpid()
    if os.getpgrp() != rank or os.fork():  # an old torchrun leaves it in the worker's group
        return
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    _signal_at_parents_end(signal.SIGCONT)  # which also wakes it if the group was stopped
    while os.getppid() == rank:
        signal.sigwait([signal.SIGCONT])
    os.killpg(rank, signal.SIGKILL)


class Group:
    """This process's place among the ranks."""

    def __init__(self, name: str) -> None:
        # torchrun starts each rank in a session of its own, out of reach of the server's kill.
        # Had it died before this line, its sockets would be gone, and the next lines would fail.
        _signal_at_parents_end(signal.SIGKILL)
        _take_children_along()
        self.rank = int(os.environ["LOCAL_RANK"])
        self.gate_fd: int | None = None
        self._others: list[socket.socket] = []
        self._loaded = threading.Semaphore(0)
        link = socket.socket(socket.AF_UNIX)
        link.connect(address(name, HALL if self.rank else DOOR))
        if self.rank:
            self.fd = link.detach()
            self.load = read_frame(self.fd).payload
            return
        with link:
            fds = array.array("i")
            space = socket.CMSG_SPACE(3 * fds.itemsize)
            fds.frombytes(link.recvmsg(1, space, socket.MSG_CMSG_CLOEXEC)[1][0][2])
            self.load = read_frame(link.fileno()).payload
        self.fd, self.gate_fd, hall_fd = fds
        with socket.socket(fileno=hall_fd) as hall:
            self._others = [accept(hall) for _ in range(int(os.environ["LOCAL_WORLD_SIZE"]) - 1)]
        for other in self._others:
            other.sendall(wire.pack_frame(wire.LOAD, 0, self.load))

    def listen_to_others(self, outbox: Outbox) -> None:
        """From before the handler loads, which may wait for a rank that has failed."""
        if self._others:
            threading.Thread(target=self._listen, args=(outbox,), daemon=True).start()

    def wait_for_others(self) -> None:
        for _ in self._others:
            self._loaded.acquire()

    def inbox(self, spec: Spec, gate: Gate | None) -> Inbox:
        if self.rank:
            return _FollowerInbox(self.fd, None)
        # In a pipeline the first rank drives the others itself.
        return _LeaderInbox(self.fd, gate, [] if spec.parallel["type"] == "pp" else self._others)

    def _listen(self, outbox: Outbox) -> None:
        selector = selectors.DefaultSelector()
        for other in self._others:
            selector.register(other, selectors.EVENT_READ)
        with suppress(OSError):  # a rank has ended: torchrun sees to the rest
            while True:
                for key, _ in selector.select():
                    frame = read_frame(key.fd)
                    if frame.type == wire.READY:
                        self._loaded.release()
                    elif frame.type == wire.LOAD_FAILED:
                        outbox.send_load_failed(json.loads(frame.payload))
                    elif frame.type == wire.METRIC:
                        outbox.forward(frame.packed())


class _LeaderInbox(Inbox):
    def __init__(self, fd: int, gate: Gate | None, others: list[socket.socket]) -> None:
        super().__init__(fd, gate)
        self._others = others
        self._ended: list[bytes] = []

    def take(self, wait: bool) -> list[Frame]:
        frames = super().take(wait)
        if self._others:
            turn = b"".join([*self._ended, *(frame.packed() for frame in frames)])
            for other in self._others:
                other.sendall(wire.FRAME_HEAD.pack(len(turn), wire.TURN, 0))
                other.sendall(turn)
        self._ended.clear()
        return frames

    def note_ended(self, batch_id: int, index: int) -> None:
        self._ended.append(wire.pack_frame(wire.CANCEL, batch_id, index.to_bytes(4, "little")))


class _FollowerInbox(Inbox):
    def take(self, wait: bool) -> list[Frame]:
        """Always one turn, which the first rank sends even if nothing has come."""
        turn, frames, at = read_frame(self.fd).payload, [], 0
        while at < len(turn):
            size, frame_type, batch_id = wire.FRAME_HEAD.unpack_from(turn, at)
            at += wire.FRAME_HEAD.size + size
            frames.append(Frame(frame_type, batch_id, turn[at - size : at]))
        return frames
