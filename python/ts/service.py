"""The older home of PredictionException."""

from ts.utils.util import PredictionException

__all__ = ["PredictionException"]
