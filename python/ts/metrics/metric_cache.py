"""A model's metrics by type and name, and the short ways to update them.

`idx` is a request's place in its batch. It names that request in the metrics log, and labels
nothing.
"""

from __future__ import annotations

import os

from ts.metrics import _common
from ts.metrics.caching_metric import CachingMetric
from ts.metrics.metric_cache_errors import MetricsCacheKeyError, MetricsCacheTypeError
from ts.metrics.metric_type_enum import MetricTypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

    from ts.context import Context
    from ts.metrics.caching_metric import Sink
    from ts.metrics.dimension import Dimension

__all__ = ["MetricCache"]


class MetricCache:
    def __init__(
        self,
        model_name: str | None,
        sink: Sink | None = None,
        context: Context | None = None,
        sends_ids: bool = True,
    ) -> None:
        """With a `context`, `request_ids` follows its batches."""
        self.model_name = model_name
        self.cache: dict[MetricTypes, dict[str, CachingMetric]] = {}
        self.store: list[object] = []  # always empty; handlers pass it to `emit_metrics`
        self._sink = sink
        self._context = context
        self._sends_ids = sends_ids
        # The ids that were set, and the context's at that time, with whose batch they lapse.
        self._set_ids: tuple[Any, Any] = (_random_id() if context else None), None

    @property
    def request_ids(self) -> Any:
        chosen, batch_then = self._set_ids
        batch = self._context.request_ids if self._context else None
        return chosen if batch is batch_then else batch

    @request_ids.setter
    def request_ids(self, request_ids: Any) -> None:
        self._set_ids = request_ids, (self._context.request_ids if self._context else None)

    def set_request_ids(self, request_ids: Any) -> None:
        self.request_ids = request_ids

    def following(self, context: Context) -> MetricCache:
        """The same metrics, for a copy of the context that has batches of its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _context=context)
        return twin

    def cache_keys(self) -> list[str]:
        return [f"{kind.value}:{name}" for kind, names in self.cache.items() for name in names]

    def add_metric_to_cache(
        self,
        metric_name: str,
        unit: str | None,
        dimension_names: Sequence[str] | None = None,
        metric_type: MetricTypes = MetricTypes.COUNTER,
    ) -> CachingMetric:
        """Declares a metric with exactly these dimensions."""
        _check_key(metric_name, metric_type)
        if isinstance(dimension_names, str):
            raise MetricsCacheTypeError(f"dimension_names must be a list, not {dimension_names!r}")
        metric = CachingMetric(metric_name, unit, dimension_names, metric_type, self._sink)
        self.cache.setdefault(metric_type, {})[metric_name] = metric
        return metric

    def get_metric(
        self, metric_name: str, metric_type: MetricTypes = MetricTypes.COUNTER
    ) -> CachingMetric:
        _check_key(metric_name, metric_type)
        if metric_name not in self.cache.get(metric_type, ()):
            raise MetricsCacheKeyError(f"there is no metric {metric_name!r} of {metric_type}")
        return self.cache[metric_type][metric_name]

    def add_metric(
        self,
        name: str,
        value: float,
        unit: str | None,
        idx: object = None,
        dimensions: Sequence[Dimension] | None = None,
        metric_type: MetricTypes = MetricTypes.COUNTER,
    ) -> None:
        defaults: dict[str, object] = {"ModelName": self.model_name, "Level": "Model"}
        ids = _common.join_ids(self.request_ids, idx) if self._sends_ids else ""
        self._update(name, value, unit, dimensions, metric_type, defaults, ids)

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
        _common.check_time_unit(unit)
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
        _common.check_size_unit(unit)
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
        self._update(name, value, "", dimensions, MetricTypes.COUNTER, {"Level": "Error"}, "")

    def _update(
        self,
        name: str,
        value: float,
        unit: str | None,
        dimensions: Sequence[Dimension] | None,
        metric_type: MetricTypes,
        defaults: dict[str, object],
        ids: str,
    ) -> None:
        names, values = _common.with_defaults(name, dimensions, defaults)
        # The metrics file or the first call fixes the unit and the names; values bind by position.
        try:
            metric = self.cache[metric_type][name]
        except KeyError:
            metric = self.add_metric_to_cache(name, unit, names, metric_type)
        metric.add_or_update(value, values, ids)


def _check_key(metric_name: object, metric_type: object) -> None:
    if not isinstance(metric_name, str):
        raise MetricsCacheTypeError(f"a metric's name must be a str, not {metric_name!r}")
    if not isinstance(metric_type, MetricTypes):
        raise MetricsCacheTypeError(f"metric_type must be a MetricTypes, not {metric_type!r}")


def _random_id() -> str:
    """Shaped like a request's, for the metrics of loading. Importing uuid takes too long."""
    return "-".join(os.urandom(size).hex() for size in (4, 2, 2, 2, 6))
