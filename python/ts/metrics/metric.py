"""One value of a metric, as collectors and `MetricsStore` make it."""

from __future__ import annotations

import os
import time

from ts.metrics import _common
from ts.metrics.caching_metric import CachingMetric
from ts.metrics.metric_type_enum import MetricTypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Sequence

    from ts.metrics.dimension import Dimension

__all__ = ["Metric"]


class Metric:
    def __init__(
        self,
        name: str,
        value: object,
        unit: str | None,
        dimensions: Sequence[Dimension],
        request_id: str | None = None,
        metric_method: str | None = None,
    ) -> None:
        self.name = name
        self.value = value
        self.unit = _common.long_unit(unit)
        self.dimensions = dimensions
        self.dimension_names = [dimension.name for dimension in dimensions]
        self.dimension_values = [dimension.value for dimension in dimensions]
        self.request_id = request_id
        self.metric_method = metric_method
        self.metric_type = MetricTypes.COUNTER if metric_method == "counter" else MetricTypes.GAUGE

    def update(self, value: object) -> None:
        """Reports a further value at once. `self.value` stays, for whoever prints this object."""
        metric = CachingMetric(self.name, self.unit, self.dimension_names, self.metric_type)
        metric.add_or_update(value, self.dimension_values, self.request_id or "")

    def reset(self) -> None:
        self.update(0)

    def __str__(self) -> str:
        return _common.line(self.name, self.unit, self.value, self.dimensions, self.request_id)

    def to_dict(self) -> dict[str, object]:
        return {
            "MetricName": self.name,
            "Value": self.value,
            "Unit": self.unit,
            "Dimensions": self.dimensions,
            "Timestamp": int(time.time()),
            "HostName": os.uname().nodename,
            "RequestId": self.request_id,
        }
