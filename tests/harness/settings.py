"""What `torchd config` says of a start."""

import json

from harness.commands import run_program
from harness.server import TORCHD


def filled_by_platform(folder, *args, env=None):
    """{key: (value, origin)} of what a platform has filled in, and the log."""
    done = run_program(TORCHD, folder, ["config", "--json", *args], env)
    settings = json.loads(done.stdout)["settings"].items()
    filled = {k: (s["value"], s["origin"]) for k, s in settings if s["source"] == "platform"}
    return filled, done.stderr
