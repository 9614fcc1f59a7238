"""The verdict on a fit."""

from jsdm.results.sigma import Covariances


class Checks(Covariances):
    """The verdict on a fit."""
