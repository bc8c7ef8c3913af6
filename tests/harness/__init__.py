"""What the end-to-end tests share: the built binary, servers on loopback, and a small client."""

from harness.client import Reply, request, together, wait_until
from harness.files import environment, python_of, write_mar, write_model
from harness.server import BUILD, ROOT, TORCHD, Server, free_ports, run_torchd

__all__ = [
    "BUILD",
    "ROOT",
    "TORCHD",
    "Reply",
    "Server",
    "environment",
    "free_ports",
    "python_of",
    "request",
    "run_torchd",
    "together",
    "wait_until",
    "write_mar",
    "write_model",
]
