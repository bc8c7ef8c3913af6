"""The process that the server starts for a parallel model. It becomes torchrun.

torchrun passes no descriptors on, so the first rank fetches the server's from here.
"""

from __future__ import annotations

import array
import os
import socket
import sys
import threading
from typing import Any

from torchd_worker import ranks, wire
from torchd_worker.spec import Spec


def become(spec: Spec, load: bytes | bytearray) -> None:
    """Returns when the ranks have ended. Raises ImportError before it has started anything."""
    try:
        import torch
        from torch.distributed.run import main as torchrun
    except ImportError as error:
        hint = f"parallelType '{spec.parallel['type']}' needs torchrun, which comes with torch"
        raise ImportError(f"{hint}: {error}", name=error.name) from error

    name = f"torchd-{os.urandom(16).hex()}"
    door, hall = _listen(name, ranks.DOOR), _listen(name, ranks.HALL)
    threading.Thread(target=_hand_over, args=(door, hall, load), daemon=True).start()
    os.environ[wire.RANKS_VARIABLE] = name
    torchrun([*_options(spec, torch.__version__), *sys.argv])


def _listen(name: str, suffix: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(ranks.address(name, suffix))
    listener.listen(socket.SOMAXCONN)
    return listener


def _hand_over(door: socket.socket, hall: socket.socket, load: bytes | bytearray) -> None:
    fds = array.array("i", [wire.SOCKET_FD, wire.GATE_FD, hall.fileno()])
    with door, hall, ranks.accept(door) as first:
        first.sendmsg([b"\0"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, fds)])
        first.sendall(wire.pack_frame(wire.LOAD, 0, load))
    os.close(wire.SOCKET_FD)  # or the server would not see the first rank leave


def _options(spec: Spec, torch_version: str) -> list[str]:
    options: dict[str, Any] = {"nnodes": 1, "rdzv-backend": "c10d", **spec.parallel["torchrun"]}
    options["nproc-per-node"] = spec.parallel["ranks"]
    options["rdzv-id"] = f"{spec.model_name}_{spec.parallel['worker_id']}"
    options["max-restarts"] = 0  # the server restarts the whole group
    release = tuple(map(int, torch_version.split(".")[:2]))
    if release >= (2, 3):
        options["log-dir"] = os.devnull  # or each start leaves an empty temporary folder
    if not options.get("rdzv-endpoint"):
        # torchrun's fixed default port would tie each worker's life to the first one's.
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            options["rdzv-endpoint"] = "{}:{}".format(*probe.getsockname())
        if release >= (2, 0):
            options["local-addr"] = "127.0.0.1"  # a container's own name may not resolve
    # Every release takes underscores; only newer ones take dashes.
    return [f"--{name.replace('-', '_')}={value}" for name, value in options.items()]
