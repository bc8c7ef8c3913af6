"""The older way to collect metrics: in a list, which `ts.service.emit_metrics` prints."""

from __future__ import annotations

from ts.metrics import _common
from ts.metrics.dimension import Dimension
from ts.metrics.metric import Metric

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Optional, Sequence

    Dimensions = Optional[Sequence[Dimension]]

__all__ = ["MetricsStore"]


class MetricsStore:
    def __init__(self, request_ids: Any, model_name: str) -> None:
        self.request_ids = request_ids
        self.model_name = model_name
        self.store: list[Metric] = []
        self.cache: dict[str, Metric] = {}

    def add_metric(
        self, name: str, value: object, unit: str, idx: object = None, dimensions: Dimensions = None
    ) -> None:
        self._add(name, value, unit, _common.join_ids(self.request_ids, idx), dimensions)

    def add_counter(
        self, name: str, value: object, idx: object = None, dimensions: Dimensions = None
    ) -> None:
        ids = _common.join_ids(self.request_ids, idx)
        self._add(name, value, "count", ids, dimensions, "counter")

    def add_time(
        self,
        name: str,
        value: object,
        idx: object = None,
        unit: str = "ms",
        dimensions: Dimensions = None,
    ) -> None:
        _common.check_time_unit(unit)
        self.add_metric(name, value, unit, idx, dimensions)

    def add_size(
        self,
        name: str,
        value: object,
        idx: object = None,
        unit: str = "MB",
        dimensions: Dimensions = None,
    ) -> None:
        _common.check_size_unit(unit)
        self.add_metric(name, value, unit, idx, dimensions)

    def add_percent(
        self, name: str, value: object, idx: object = None, dimensions: Dimensions = None
    ) -> None:
        self.add_metric(name, value, "percent", idx, dimensions)

    def add_error(self, name: str, value: object, dimensions: Dimensions = None) -> None:
        self._add(name, value, "", "", dimensions, "counter")

    def _add(
        self,
        name: str,
        value: object,
        unit: str,
        ids: str,
        dimensions: Dimensions,
        method: str | None = None,
    ) -> None:
        # As in TorchServe, what belongs to no request is an error.
        defaults: dict[str, object] = (
            {"ModelName": self.model_name, "Level": "Model"} if ids else {"Level": "Error"}
        )
        complete = list(map(Dimension, *_common.with_defaults(name, dimensions, defaults)))
        key = "-".join(map(str, [name, unit, ids or None, *complete]))
        if key in self.cache:
            self.cache[key].update(value)
        else:
            self.cache[key] = Metric(name, value, unit, complete, ids or None, method)
            self.store.append(self.cache[key])
