"""The kinds of metric."""

from enum import Enum

__all__ = ["MetricTypes"]


class MetricTypes(Enum):
    COUNTER = "counter"
    GAUGE = "gauge"
    HISTOGRAM = "histogram"
