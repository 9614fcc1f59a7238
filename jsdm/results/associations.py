"""Correlations and shares of variance, with intervals."""

from jsdm.results.sigma import Covariances


class Associations(Covariances):
    """Correlations and shares of variance, with intervals."""
