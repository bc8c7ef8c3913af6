"""`context.metrics`: a cache that starts with the entries of a metrics file."""

from __future__ import annotations

import os

from ts.metrics.metric_cache import MetricCache
from ts.metrics.metric_cache_errors import (
    MetricsCacheIOError,
    MetricsCacheKeyError,
    MetricsCachePyYamlError,
    MetricsCacheTypeError,
)
from ts.metrics.metric_type_enum import MetricTypes
from ts.utils._text import read_text
from ts.utils.modules import require

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ts.context import Context
    from ts.metrics.caching_metric import Sink

__all__ = ["MetricsCacheYamlImpl"]


class MetricsCacheYamlImpl(MetricCache):
    def __init__(self, config_file_path: str | os.PathLike[str]) -> None:
        """Reads the file, which takes PyYAML. `initialize_cache` then declares its metrics."""
        super().__init__(None)
        self.config_file_path: str | os.PathLike[str] | None = config_file_path
        self._parsed_file = _read(config_file_path)

    @classmethod
    def served(cls, context: Context, sink: Sink, catalog: dict[str, Any]) -> MetricsCacheYamlImpl:
        """A worker's, from the LOAD document's `metrics`: the server has read the file."""
        self = cls.__new__(cls)
        # Only the metrics log has a use for the requests' ids.
        MetricCache.__init__(self, context.model_name, sink, context, catalog.get("logged", False))
        section: dict[str, list[Any]] = {}
        for entry in catalog.get("listed", ()):
            section.setdefault(entry["type"], []).append(entry)
        self.config_file_path = None
        self._parsed_file = {"model_metrics": section}
        self.initialize_cache()
        return self

    def initialize_cache(self) -> None:
        try:
            for type_name, entries in (self._parsed_file["model_metrics"] or {}).items():
                for entry in entries or ():
                    self.add_metric_to_cache(
                        entry["name"], entry["unit"], entry["dimensions"], MetricTypes(type_name)
                    )
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            raise MetricsCacheKeyError(
                f"{self.config_file_path} needs model_metrics, with lists of {{name, unit, "
                f"dimensions}} under counter, gauge or histogram: {error!r}"
            ) from error


def _read(path: str | os.PathLike[str]) -> Any:
    if not isinstance(path, (str, os.PathLike)):
        raise MetricsCacheTypeError(f"the metrics file's path must be a str, not {path!r}")
    try:
        text = read_text(path)
    except (OSError, ValueError) as error:
        raise MetricsCacheIOError(f"cannot read the metrics file: {error}") from error

    yaml = require("yaml", "MetricsCacheYamlImpl", package="pyyaml")
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise MetricsCachePyYamlError(f"{path} is not YAML: {error}") from error
