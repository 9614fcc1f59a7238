"""Figures of a fit."""

from jsdm.results.sigma import Covariances


class Plotting(Covariances):
    """Figures of a fit."""
