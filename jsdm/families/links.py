"""Link functions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from jsdm.arrays import Array


@dataclass(frozen=True)
class Link:
    """A link, its inverse, and for a link of probabilities the variance of the latent variable behind it."""

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    variance: float = np.pi**2 / 3

    @property
    def prior_scale(self) -> float:
        """What a prior standard deviation on the logit or log scale is multiplied by on this one."""
        return float(np.sqrt(3 * self.variance) / np.pi)


def _inverse_logit(eta: Array) -> Array:
    """Twice as quick as `scipy.special.expit`, on which a prediction grid would spend most of its time."""
    return 1 / (1 + np.exp(np.minimum(-eta, 700)))


def _cloglog(p: Array) -> Array:
    return np.log(-np.log1p(-p))


def _inverse_cloglog(eta: Array) -> Array:
    return -np.expm1(-np.exp(np.minimum(eta, 100)))


LINKS = {
    "identity": Link(np.asarray, np.asarray),
    "log": Link(np.log, np.exp),
    "logit": Link(special.logit, _inverse_logit),
    "probit": Link(special.ndtri, special.ndtr, 1.0),
    "cloglog": Link(_cloglog, _inverse_cloglog, np.pi**2 / 6),
}
