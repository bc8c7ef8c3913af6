"""Results as tables, which read as well in a terminal as they do in Markdown."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path

from bench import BenchError
from bench.figures import BESIDE_ALL, COLUMNS, FIGURES, GROUPS, Figure
from bench.results import Results
from bench.servers import TORCHD, UNBATCHED

BEGIN, END = "<!-- results -->\n", "<!-- /results -->\n"


def render(results: Results) -> str:
    tables = [rows for rows in (_every_server(results), _ratios(results)) if len(rows) > 1]
    return "\n".join([*map(table, tables), f"{results.setting}\n"])


def _every_server(results: Results) -> list[list[str]]:
    rows = [["", *COLUMNS]]
    for figure in BESIDE_ALL:
        cells = [
            "".join(
                _median_and_spread(results.get(figure.workload, n, figure.metric)) for n in names
            )
            for names in COLUMNS.values()
        ]
        if any(cells):
            rows.append([figure.title, *cells])
    return rows


def _ratios(results: Results) -> list[list[str]]:
    """A row for each target, and for each other peer of a figure that has but a few."""
    rows = [["", TORCHD.name, "Beside", "Its figure", "Ratio"]]
    for figure in FIGURES:
        names = results.samples.get(figure.workload, {})
        samples = {name: results.get(figure.workload, name, figure.metric) for name in names}
        ours = samples.pop(TORCHD.name, [])
        has_many = figure in BESIDE_ALL or UNBATCHED.name in samples
        start = [figure.title, _median_and_range(ours)]
        for peer in figure.targets if has_many else samples:
            measured = [name for name in GROUPS.get(peer, [peer]) if samples.get(name)]
            if not measured:
                continue
            choose = max if figure.metric.more_is_better else min
            best = choose(measured, key=lambda name: statistics.median(samples[name]))
            label = f"{peer}: {best}" if peer in GROUPS else peer
            theirs = samples[best]
            rows.append(
                [*start, label, _median_and_range(theirs), _ratio(figure, peer, ours, theirs)]
            )
            start = ["", ""]
        if start[0] and ours and figure not in BESIDE_ALL:
            rows.append([*start, "", "", ""])
    return rows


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


def _median_and_spread(values: Sequence[float]) -> str:
    if len(values) < 2:
        return "".join(
            f"{value:,.0f}" if value in range(1000) else number(value) for value in values
        )
    median = statistics.median(values)
    return f"{number(median)} ±{(max(values) - min(values)) / 2 / median:.0%}"


def _ratio(figure: Figure, peer: str, ours: Sequence[float], theirs: Sequence[float]) -> str:
    if not ours or not theirs:
        return ""
    # Round by round, since the machine drifts more between rounds than within one.
    ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
    target = figure.targets.get(peer)
    if target is None:
        return number(ratio)
    if figure.metric.more_is_better:
        bound, met = "at least", ratio >= target
    else:
        bound, met = "at most", ratio <= target
    return f"{number(ratio)} ({bound} {round(target, 3):g}: {'met' if met else 'missed'})"


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *body = rows
    lines = [header, ["-" * width for width in widths], *body]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
