"""The names that users may rely on, as the tree has them now, one a line of promised.txt.

This adds the new ones to that file, and never takes one away:

    PYTHONPATH=tests "$(scripts/env.sh test)/bin/python" -m harness.promised
"""

import re

from harness.files import ROOT
from harness.routes import read_routes

LIST = ROOT / "tests/fixtures/promised.txt"


def _settings():
    """Keys, flags, variables and YAML keys. Another test holds this page to the binary."""
    kept, _, ignored = (ROOT / "docs/settings.md").read_text().partition("## Accepted and ignored")
    cells = re.findall(r"^\|((?:[^|\n]*\|){3})", kept, re.M)
    cells += re.findall(r"^\|[^|\n]*\|([^|\n]*)", ignored, re.M)
    return re.findall(r"`([^`]+)`", " ".join(cells))


def _commands():
    """Each, and each of its flags. Another test holds this page to the binary too."""
    page = (ROOT / "docs/commands.md").read_text()
    for command, section in re.findall(r"^## `(.*?)`\n(.*?)(?=^## )", page, re.M | re.S):
        flags = " ".join(re.findall(r"^\| `(-.*?)` \|", section, re.M))
        yield command
        yield from (f"{command} {flag}" for flag in re.findall(r"(?<!\S)-[\w-]+", flags))


def _routes():
    for route in read_routes():
        if not route.pattern.startswith("/console/"):
            yield f"{route.role} {route.method or 'ANY'} {route.pattern}"


def _grpc_methods():
    for path in (ROOT / "proto").rglob("*.proto"):
        text = path.read_text()
        package = re.search(r"^package (\S+);", text, re.M)[1]
        for service, body in re.findall(r"^service (\w+) {(.*?)^}", text, re.M | re.S):
            yield from (f"{package}.{service}/{name}" for name in re.findall(r"rpc (\w+)", body))


def current():
    return {
        *(f"setting {name}" for name in _settings()),
        *(f"command {name}" for name in _commands()),
        *(f"route {name}" for name in _routes()),
        *(f"grpc {name}" for name in _grpc_methods()),
    }


def promised():
    return set(LIST.read_text().splitlines())


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in sorted(promised() | current())))
