"""What the covariates and each term explain."""

from jsdm.results.sigma import Covariances


class Partition(Covariances):
    """What the covariates and each term explain."""
