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


def _plugin_interface():
    """Each constant with its value, and each declaration with its place in its struct."""
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "include/torchd/plugin.h").read_text(), flags=re.S)
    yield from re.findall(r"^#define (TD_\w+(?: \d+)?)", header, re.M)
    for body in re.findall(r"enum {(.*?)}", header, re.S):
        value = -1
        for name, given in re.findall(r"(TD_\w+)(?: = (-?\d+))?", body):
            value = int(given) if given else value + 1
            yield f"{name} {value}"
    for tag, body, name in re.findall(r"struct (\w*) ?{(.*?)^} ?(\w*);", header, re.M | re.S):
        for place, declaration in enumerate(body.split(";")[:-1]):
            yield f"{name or tag} {place:02} {' '.join(declaration.split())}"


def current():
    return {
        *(f"setting {name}" for name in _settings()),
        *(f"command {name}" for name in _commands()),
        *(f"route {name}" for name in _routes()),
        *(f"grpc {name}" for name in _grpc_methods()),
        *(f"plugin {name}" for name in _plugin_interface()),
    }


def promised():
    return set(LIST.read_text().splitlines())


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in sorted(promised() | current())))
