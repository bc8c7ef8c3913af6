"""Measures torchd beside its peers. docs/benchmarks.md gives the method.

Three tables drive a run: servers.SERVERS, workloads.WORKLOADS and figures.FIGURES.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


class BenchError(Exception):
    """The run cannot give honest figures; the message says why."""
