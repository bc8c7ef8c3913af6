"""One metric, with its unit and the names of its dimensions."""

from __future__ import annotations

import logging
import math

from ts.metrics import _common
from ts.metrics.metric_type_enum import MetricTypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Protocol, Sequence

    from ts.metrics.dimension import Dimension

    class Sink(Protocol):
        def emit_metric(
            self,
            metric_type: str,
            name: str,
            unit: str,
            value: float,
            labels: tuple[tuple[str, str], ...],
            request_ids: str,
        ) -> None:
            """Raises ValueError for a metric that it cannot send."""


__all__ = ["CachingMetric"]


class CachingMetric:
    def __init__(
        self,
        metric_name: str,
        unit: str | None,
        dimension_names: Sequence[str] | None = None,
        metric_type: MetricTypes = MetricTypes.COUNTER,
        sink: Sink | None = None,
    ) -> None:
        """Without a `sink`, values are logged as [METRICS] lines, which the server reads too."""
        self.metric_name = metric_name
        self.unit = _common.long_unit(unit)
        self.dimension_names = list(dimension_names or ())
        self.metric_type = metric_type
        self._kind: str = metric_type.value
        self._sink = sink

    def add_or_update(
        self, value: Any, dimension_values: Sequence[object] = (), request_id: str = ""
    ) -> None:
        """A value that does not fit is logged and dropped: no metric is worth a failed request."""
        try:
            number = self._checked(value)
            if len(dimension_values) != len(self.dimension_names):
                raise ValueError(
                    f"its dimensions are {self.dimension_names}, "
                    f"but the values given are {list(dimension_values)}"
                )
            labels = tuple(zip(self.dimension_names, map(str, dimension_values)))
            ids = str(request_id or "")
            if self._sink is not None:
                self._sink.emit_metric(self._kind, self.metric_name, self.unit, number, labels, ids)
            else:
                self._log(number, labels, ids)
        except (TypeError, ValueError, OverflowError, RuntimeError) as error:
            logger = logging.getLogger(__name__)
            logger.error("Dropped a value of metric %r: %s", self.metric_name, error)

    def update(
        self, value: Any, request_id: str = "", dimensions: Sequence[Dimension] = ()
    ) -> None:
        self.add_or_update(value, [dimension.value for dimension in dimensions], request_id)

    def _log(self, number: float, labels: tuple[tuple[str, str], ...], ids: str) -> None:
        dimensions = map(":".join, labels)
        kind = self.metric_type.name
        _common.emit(_common.line(self.metric_name, self.unit, number, dimensions, ids, kind))

    def _checked(self, value: Any) -> float:
        number = float(value)
        if not math.isfinite(number):
            raise ValueError(f"{number} is not a finite number")
        if number < 0 and self.metric_type is MetricTypes.COUNTER:
            raise ValueError(f"a counter cannot go down, and {number} is negative")
        return number
