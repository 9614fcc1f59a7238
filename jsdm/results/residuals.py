"""Residuals."""

from jsdm.results.prediction import Prediction


class Residuals(Prediction):
    """Residuals."""
