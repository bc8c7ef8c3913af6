"""What `context.metrics` raises."""

__all__ = ["MetricsCacheKeyError", "MetricsCacheTypeError"]


class MetricsCacheKeyError(KeyError):
    """There is no metric of that name and type."""


class MetricsCacheTypeError(TypeError):
    """An argument has the wrong type."""
