"""What `context.metrics` raises."""

__all__ = [
    "GeneralMetricsCacheError",
    "MetricsCacheIOError",
    "MetricsCacheKeyError",
    "MetricsCachePyYamlError",
    "MetricsCacheTypeError",
    "MetricsCacheValueError",
]


class GeneralMetricsCacheError(Exception):
    """None of the others fits."""


class MetricsCacheIOError(OSError):
    """The metrics file cannot be read."""


class MetricsCachePyYamlError(Exception):
    """The metrics file is not YAML."""


class MetricsCacheKeyError(KeyError):
    """There is no metric of that name and type, or the metrics file lacks a key."""


class MetricsCacheTypeError(TypeError):
    """An argument has the wrong type."""


class MetricsCacheValueError(ValueError):
    """An argument has the right type and a wrong value."""
