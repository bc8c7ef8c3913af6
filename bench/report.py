"""Results as one table, which reads as well in a terminal as it does in Markdown."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path

from bench import BenchError
from bench.figures import FIGURES, Figure
from bench.results import Results
from bench.servers import TORCHD

BEGIN, END = "<!-- results -->\n", "<!-- /results -->\n"


def render(results: Results) -> str:
    """A row for each figure and each peer that was measured on it."""
    rows = [["", TORCHD.name, "Beside", "Its figure", "Ratio"]]
    for figure in FIGURES:
        names = results.samples.get(figure.workload, {})
        peers = {name: results.get(figure.workload, name, figure.metric) for name in names}
        ours = peers.pop(TORCHD.name, [])
        beside = [
            [peer, _median_and_range(theirs), _ratio(figure, peer, ours, theirs)]
            for peer, theirs in peers.items()
            if theirs
        ]
        start = [figure.title, _median_and_range(ours)]
        for cells in beside or ([["", "", ""]] if ours else []):
            rows.append([*start, *cells])
            start = ["", ""]
    return f"{table(rows)}\n{results.setting}\n"


def rewrite_page(page: Path, results: Results) -> None:
    before, _, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise BenchError(f"{page} has no place for the table: {BEGIN.strip()} ... {END.strip()}")
    page.write_text(f"{before}{BEGIN}{render(results)}{END}{after}")


def number(value: float) -> str:
    """Three significant digits, with no exponent."""
    decimals = 2 - math.floor(math.log10(value)) if value else 0
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def _median_and_range(values: Sequence[float]) -> str:
    if not values:
        return ""
    spread = f" ({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
    return number(statistics.median(values)) + spread


def _ratio(figure: Figure, peer: str, ours: Sequence[float], theirs: Sequence[float]) -> str:
    if not ours or not theirs:
        return ""
    ratio = statistics.median(ours) / statistics.median(theirs)
    target = figure.targets.get(peer)
    if target is None:
        return number(ratio)
    if figure.metric.more_is_better:
        bound, met = "at least", ratio >= target
    else:
        bound, met = "at most", ratio <= target
    return f"{number(ratio)} ({bound} {target:g}: {'met' if met else 'missed'})"


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *body = rows
    lines = [header, ["-" * width for width in widths], *body]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
