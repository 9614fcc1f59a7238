"""Counts with added zeros."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jsdm.arrays import Array, Cells
from jsdm.families.algebra import compose
from jsdm.families.base import Derivatives, Expansion, Family, Parameter, Phi
from jsdm.families.counts.modified import Modified
from jsdm.families.counts.poisson import NegativeBinomial2, Poisson


def _inflation(t: Array) -> Array:
    return 1e-12 + (1 - 2e-12) * np.sin(t) ** 2


@dataclass(frozen=True)
class ZeroInflatedPoisson(Modified):
    """Zero with probability ``sin(t)^2``, and otherwise a count with mean exp(eta). The last parameter is t."""

    base: Family = field(default=Poisson("log"), compare=False)

    name = "zi_poisson"
    support = Poisson.support
    has_zeros = True
    bimodal = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return *self.base.parameters, Parameter("zi", _inflation, dispersion=False, limit="zero", bounds=(0.0, 1.0))

    def valid(self, y: Array, size: Cells) -> Array:
        return self.base.valid(y, size)

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        return self.inflate(self.base.expand(y, size, eta, phi[:-1]), y == 0, phi[-1])

    @staticmethod
    def inflate(count: Expansion, zero: Array, t: Array) -> Expansion:
        """Add the zeros to the expansion of a count."""
        inflation = _inflation(t)
        # For zeros, the two ways to get one; `count.logp` is then the whole log-probability.
        if_zero = zero * count.logp
        added = zero * inflation
        drawn = (1 - inflation) * np.exp(if_zero)
        total = added + drawn
        inflated = added / total
        counted = drawn / total
        bend = inflated * counted
        third = bend * (inflated - counted)
        mixed = compose(count, count.logp - if_zero + np.log(total), counted, bend, third)

        def third_order() -> tuple[Cells, list[Derivatives]]:
            slope, parameters = mixed.third_order()
            in_logit = inflated - inflation, -bend * count.d_logp, third * count.d_logp**2 - bend * count.curvature
            chain = np.sin(2 * t) / (inflation * (1 - inflation))
            return slope, [*parameters, Derivatives(*(chain * part for part in in_logit))]

        return mixed._replace(third_order=third_order)

    def constant(self, y: Array, size: Cells, phi: Phi) -> tuple[Any, list[Any]]:
        value, slopes = self.base.constant(y, size, phi[:-1])
        return value, [*slopes, 0.0]

    def start_parameters(self, spread: Array) -> list[Any]:
        return [*self.base.start_parameters(0.7 * spread), 0.4]

    def mean(self, size: Cells, eta: Array, phi: Phi) -> Array:
        return self.marginal_mean(size, eta, 0.0, phi)

    def marginal_mean(self, size: Cells, eta: Array, variance: Cells, phi: Phi) -> Array:
        return (1 - _inflation(phi[-1])) * self.base.marginal_mean(size, eta, variance, phi[:-1])

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        inflation = _inflation(phi[-1])
        return inflation * (y >= 0) + (1 - inflation) * self.base.cdf(y, size, eta, phi[:-1])

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        return self.base.sample(rng, size, eta, phi[:-1]) * (rng.random(eta.shape) > _inflation(phi[-1]))


@dataclass(frozen=True)
class ZeroInflatedNegativeBinomial2(ZeroInflatedPoisson):
    """The negative binomial with added zeros."""

    base: Family = field(default=NegativeBinomial2("log"), compare=False)

    name = "zi_nbinom2"
