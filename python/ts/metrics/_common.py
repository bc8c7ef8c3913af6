"""What the newer and the older metrics classes do alike."""

from __future__ import annotations

import logging
import os
import time

from ts.metrics.dimension import Dimension
from ts.metrics.metric_cache_errors import MetricsCacheTypeError, MetricsCacheValueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable, Sequence

_LONG_UNITS = {
    "": "unit",
    "ms": "Milliseconds",
    "s": "Seconds",
    "percent": "Percent",
    "count": "Count",
    "B": "Bytes",
    "kB": "Kilobytes",
    "MB": "Megabytes",
    "GB": "Gigabytes",
}
# A label may hold what a client wrote, which must not pose as further fields or lines.
_NO_SEPARATORS = str.maketrans("\n\r|,", "____")


def long_unit(unit: str | None) -> str:
    return _LONG_UNITS.get(unit or "", str(unit))


def check_time_unit(unit: str) -> None:
    if unit not in ("ms", "s"):
        raise MetricsCacheValueError(f"the unit of a time is ms or s, not {unit!r}")


def check_size_unit(unit: str) -> None:
    if unit not in ("B", "kB", "MB", "GB"):
        raise MetricsCacheValueError(f"the unit of a size is B, kB, MB or GB, not {unit!r}")


def with_defaults(
    name: str, dimensions: Sequence[Dimension] | None, defaults: dict[str, object]
) -> tuple[list[str], list[object]]:
    """The names and the values of the dimensions, and then of the defaults that they lack."""
    names = []
    values = []
    for dimension in dimensions or ():
        if not isinstance(dimension, Dimension):
            raise MetricsCacheTypeError(f"{dimension!r} of metric {name!r} is no Dimension")
        names.append(dimension.name)
        values.append(dimension.value)
    for default_name, default_value in defaults.items():
        if default_name not in names:
            names.append(default_name)
            values.append(default_value)
    return names, values


def join_ids(request_ids: Any, idx: object) -> str:
    """The id at `idx` of a batch's, or else all of them."""
    if not isinstance(request_ids, dict):
        return str(request_ids or "")
    if idx is not None and idx in request_ids:
        return str(request_ids[idx])
    return ",".join(map(str, request_ids.values()))


def line(
    name: str,
    unit: str,
    value: object,
    dimensions: Iterable[object],
    request_id: str | None,
    metric_type: str = "",
) -> str:
    """The text that the server reads from a handler's or a collector's output."""
    labels = ",".join(str(dimension).translate(_NO_SEPARATORS) for dimension in dimensions)
    return (
        f"{name}.{unit}:{value}|#{labels}"
        f"{'|#type:' + metric_type if metric_type else ''}"
        f"|#hostname:{os.uname().nodename},{int(time.time())}"
        f"{',' + str(request_id) if request_id else ''}"
    )


def emit(metric: object) -> None:
    """`metric` prints as a `line`."""
    logger = logging.getLogger(__name__)
    logger.setLevel(logging.INFO)  # a server that logs only warnings still wants its metrics
    logger.info("[METRICS]%s", metric)
