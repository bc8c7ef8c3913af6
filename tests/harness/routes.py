"""The server's route table, read from its source, so that no test can forget a row."""

import re
import subprocess
from dataclasses import dataclass

from harness.files import ROOT

_ROW = re.compile(r'\{(\w+),\s*(NULL|"\w+"),\s*"([^"]*)",\s*(\w+),\s*([^,]+),\s*"')
_SAMPLES = {"{model}": "m", "{version}": "1.0", "{rest}": "rest"}
CHOSEN = {"predict_route": "/chosen/predict-here", "health_route": "/chosen/health"}


@dataclass(frozen=True)
class Route:
    role: str
    method: str | None  # None for any
    pattern: str
    flags: frozenset

    @property
    def port(self):
        return "management" if "CONSOLE" in self.flags else self.role

    @property
    def path(self):
        """One that it matches: with model m, and the platforms' routes as CHOSEN sets them."""
        if self.pattern == "/console/{rest}":
            return "/console/main.js"
        return CHOSEN.get(self.pattern) or re.sub(r"{\w+}", lambda m: _SAMPLES[m[0]], self.pattern)

    @property
    def methods(self):
        if self.method is None:
            return ["GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "PATCH", "BREW"]
        return ["GET", "HEAD"] if self.method == "GET" else [self.method]


def read_routes():
    command = ["cc", "-E", "-P", "-xc", "-I", ROOT / "src", ROOT / "src/api/rows/all.def"]
    table = subprocess.check_output(command, text=True)
    rows = _ROW.findall(table)
    assert len(rows) == table.count("td_route_")
    rows += _ROW.findall((ROOT / "src/api/platforms.c").read_text())
    return [
        Route(
            role.removeprefix("TD_ROLE_").lower(),
            None if method == "NULL" else method.strip('"'),
            pattern,
            frozenset(re.findall(r"\b(?:TD_ROUTE_)?([A-Z_]+)", flags)),
        )
        for role, method, pattern, _, flags in rows
    ]
