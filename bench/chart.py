"""Results as small bar charts in one SVG picture, which has its own background for dark pages."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from bench.figures import Figure
from bench.report import number
from bench.results import Results
from bench.servers import OTHER_PEERS, TORCHD, TORCHSERVE

_SERVERS = [server.name for server in (TORCHD, TORCHSERVE, *OTHER_PEERS)]
_FOOTNOTE = "Bars are medians, and lines their range. Triton runs only its Python backend."
_COLUMNS, _PANEL_WIDTH, _PANEL_HEIGHT, _MARGIN = 2, 440, 170, 16
_NAME_WIDTH, _BAR_WIDTH, _ROW_HEIGHT = 84, 270, 21


def draw(results: Results, figures: Sequence[Figure]) -> str:
    panels = []
    for figure in figures:
        samples = {name: results.get(figure.workload, name, figure.metric) for name in _SERVERS}
        if measured := {name: values for name, values in samples.items() if values}:
            panels.append("\n".join(_panel(figure, measured)))
    width = _COLUMNS * _PANEL_WIDTH + _MARGIN
    height = -(-len(panels) // _COLUMNS) * _PANEL_HEIGHT + 2 * _MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        f'<text x="{_MARGIN}" y="{height - _MARGIN}" fill="#59636e">{_FOOTNOTE}</text>',
    ]
    for place, panel in enumerate(panels):
        row, column = divmod(place, _COLUMNS)
        x, y = _MARGIN + column * _PANEL_WIDTH, _MARGIN + row * _PANEL_HEIGHT
        lines += [f'<g transform="translate({x} {y})">', panel, "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _panel(figure: Figure, samples: Mapping[str, Sequence[float]]) -> Iterator[str]:
    better = "more" if figure.metric.more_is_better else "less"
    yield (
        f'<text y="12"><tspan font-weight="bold">{escape(figure.title)}</tspan>'
        f'<tspan fill="#59636e"> ({better} is better)</tspan></text>'
    )
    scale = _BAR_WIDTH / max(map(max, samples.values()))
    for row, (name, values) in enumerate(samples.items()):
        y, median = 22 + row * _ROW_HEIGHT, statistics.median(values)
        least, most = (_NAME_WIDTH + value * scale for value in (min(values), max(values)))
        colour = "#d9480f" if name == TORCHD.name else "#a8b1bb"
        yield (
            f'<text y="{y + 12}">{escape(name)}</text>'
            f'<rect x="{_NAME_WIDTH}" y="{y}" width="{median * scale:.1f}" height="15" '
            f'fill="{colour}"/><path d="M{least:.1f} {y + 7.5}H{most:.1f}" stroke="#1f2328"/>'
            f'<text x="{most + 6:.1f}" y="{y + 12}">{number(median)}</text>'
        )
