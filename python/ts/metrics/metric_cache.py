"""`context.metrics`: a model's metrics by name, and the short ways to update them.

`idx` names a request only in TorchServe's metric log. It is accepted, and labels nothing.
"""

from __future__ import annotations

from ts.metrics.caching_metric import CachingMetric
from ts.metrics.dimension import Dimension
from ts.metrics.metric_cache_errors import MetricsCacheKeyError, MetricsCacheTypeError
from ts.metrics.metric_type_enum import MetricTypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Sequence

    from ts.metrics.caching_metric import Sink

__all__ = ["MetricCache"]


class MetricCache:
    def __init__(self, model_name: str, sink: Sink | None = None) -> None:
        self.model_name = model_name
        self._sink = sink
        self._metrics: dict[tuple[str, MetricTypes], CachingMetric] = {}

    def add_metric_to_cache(
        self,
        metric_name: str,
        unit: str | None,
        dimension_names: Sequence[str] | None = None,
        metric_type: MetricTypes = MetricTypes.COUNTER,
    ) -> CachingMetric:
        """Declares a metric with exactly these dimensions."""
        if not isinstance(metric_name, str):
            raise MetricsCacheTypeError(f"a metric's name must be a str, not {metric_name!r}")
        if not isinstance(metric_type, MetricTypes):
            raise MetricsCacheTypeError(f"metric_type must be a MetricTypes, not {metric_type!r}")
        metric = CachingMetric(metric_name, unit, dimension_names, metric_type, self._sink)
        self._metrics[metric_name, metric_type] = metric
        return metric

    def get_metric(
        self, metric_name: str, metric_type: MetricTypes = MetricTypes.COUNTER
    ) -> CachingMetric:
        if (metric_name, metric_type) not in self._metrics:
            raise MetricsCacheKeyError(f"there is no metric {metric_name!r} of {metric_type}")
        return self._metrics[metric_name, metric_type]

    def add_metric(
        self,
        name: str,
        value: float,
        unit: str | None,
        idx: object = None,
        dimensions: Sequence[Dimension] | None = None,
        metric_type: MetricTypes = MetricTypes.COUNTER,
    ) -> None:
        defaults = {"ModelName": self.model_name, "Level": "Model"}
        self._update(name, value, unit, dimensions, metric_type, defaults)

    def add_counter(
        self,
        name: str,
        value: float,
        idx: object = None,
        dimensions: Sequence[Dimension] | None = None,
    ) -> None:
        self.add_metric(name, value, "count", idx, dimensions)

    def add_time(
        self,
        name: str,
        value: float,
        idx: object = None,
        unit: str = "ms",
        dimensions: Sequence[Dimension] | None = None,
        metric_type: MetricTypes = MetricTypes.GAUGE,
    ) -> None:
        if unit not in ("ms", "s"):
            raise ValueError(f"the unit of a time is ms or s, not {unit!r}")
        self.add_metric(name, value, unit, idx, dimensions, metric_type)

    def add_size(
        self,
        name: str,
        value: float,
        idx: object = None,
        unit: str = "MB",
        dimensions: Sequence[Dimension] | None = None,
        metric_type: MetricTypes = MetricTypes.GAUGE,
    ) -> None:
        if unit not in ("B", "kB", "MB", "GB"):
            raise ValueError(f"the unit of a size is B, kB, MB or GB, not {unit!r}")
        self.add_metric(name, value, unit, idx, dimensions, metric_type)

    def add_percent(
        self,
        name: str,
        value: float,
        idx: object = None,
        dimensions: Sequence[Dimension] | None = None,
        metric_type: MetricTypes = MetricTypes.GAUGE,
    ) -> None:
        self.add_metric(name, value, "percent", idx, dimensions, metric_type)

    def add_error(
        self, name: str, value: float, dimensions: Sequence[Dimension] | None = None
    ) -> None:
        self._update(name, value, "", dimensions, MetricTypes.COUNTER, {"Level": "Error"})

    def _update(
        self,
        name: str,
        value: float,
        unit: str | None,
        dimensions: Sequence[Dimension] | None,
        metric_type: MetricTypes,
        defaults: dict[str, str],
    ) -> None:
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
        # The first call fixes the unit and the names; later values bind by position.
        metric = self._metrics.get((name, metric_type))
        if metric is None:
            metric = self.add_metric_to_cache(name, unit, names, metric_type)
        metric.add_or_update(value, values)
