"""Free ports on loopback."""

import contextlib
import random
import socket

from bench import BenchError


def free_ports(count: int) -> int:
    """The first of `count` free ports in a row, below those that the kernel gives to clients."""
    for first in random.sample(range(10000, 30000), 100):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in range(first, first + count):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first
    raise BenchError(f"found no {count} free ports in a row")
