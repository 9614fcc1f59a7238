"""Zeros and positive amounts, driven by one predictor."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from jsdm.arrays import Array, Cells
from jsdm.families.algebra import add, times
from jsdm.families.base import Expansion, Family, Phi
from jsdm.families.continuous.positive import Gamma, Lognormal
from jsdm.families.counts.modified import Modified
from jsdm.families.proportions.binomial import Binomial

_PRESENCE = Binomial("logit")


@dataclass(frozen=True)
class DeltaGamma(Modified):
    """Present with probability expit(eta), and then a positive amount whose log link has the same eta."""

    base: Family = field(default=Gamma("log"), compare=False)

    name = "delta_gamma"
    support = "numbers from 0"
    has_zeros = True

    def valid(self, y: Array, size: Cells) -> Array:
        return y >= 0

    def amounts(self, y: Array) -> Array:
        return y > 0

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        present = (y > 0).astype(float)
        amount = self.base.expand(y + (1 - present), size, eta * present, phi)
        return add(_PRESENCE.expand(present, 1, eta, ()), times(present, amount))

    def start(self, y: Array, size: Cells) -> Array:
        present = y > 0
        logs = np.log(np.where(present, y, 1.0))
        typical = logs.sum(axis=-1, keepdims=True) / np.maximum(present.sum(axis=-1, keepdims=True), 1)
        return np.where(present, logs, np.minimum(typical, 0) - 1)

    def mean(self, size: Cells, eta: Array, phi: Phi) -> Array:
        return special.expit(eta) * self.base.mean(size, eta, phi)

    def marginal_mean(self, size: Cells, eta: Array, variance: Cells, phi: Phi) -> Array:
        presence = _PRESENCE.marginal_mean(1, eta + variance, variance, ())
        return presence * self.base.marginal_mean(size, eta, variance, phi)

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        return special.expit(-eta) * (y >= 0) + special.expit(eta) * self.base.cdf(y, size, eta, phi)

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        return _PRESENCE.sample(rng, 1, eta, ()) * self.base.sample(rng, size, eta, phi)

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return _PRESENCE.link.variance + self.base.link_residual(mean, phi)


@dataclass(frozen=True)
class DeltaLognormal(DeltaGamma):
    """The delta family with lognormal amounts."""

    base: Family = field(default=Lognormal("log", 1e-8), compare=False)

    name = "delta_lognormal"

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return _PRESENCE.link.variance + phi[0] ** 2  # nothing else accounts for this sigma
