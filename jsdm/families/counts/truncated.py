"""Counts without zeros."""

from dataclasses import dataclass, field

import numpy as np

from jsdm.arrays import Array, Cells
from jsdm.families.algebra import add, compose
from jsdm.families.base import Derivatives, Expansion, Family, Phi
from jsdm.families.counts.modified import Modified
from jsdm.families.counts.poisson import NegativeBinomial2, Poisson, draw_poisson

_LOWEST = -100.0  # a truncated count is 1 for certain long before eta falls this far


@dataclass(frozen=True)
class TruncatedPoisson(Modified):
    """A count, given that it is not zero; exp(eta) is the mean before truncation."""

    base: Family = field(default=Poisson("log"), compare=False)

    name = "truncated_poisson"
    support = "whole numbers from 1"

    def valid(self, y: Array, size: Cells) -> Array:
        return self.base.valid(y, size) & (y > 0)

    def _zero(self, eta: Array, phi: Phi) -> Expansion:
        return self.base.expand(np.zeros(()), 1, eta, phi)

    def _kept(self, eta: Array, phi: Phi) -> Array:
        return -np.expm1(self._zero(eta, phi).logp)

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        zero = self._zero(np.maximum(eta, _LOWEST), phi)
        kept = -np.expm1(zero.logp)
        odds = 1 / kept - 1
        bend = odds / kept
        lift = compose(zero, -np.log(kept), odds, bend, bend * (1 + 2 * odds))
        total = add(self.base.expand(y, size, eta, phi), lift)

        def third_order() -> tuple[Cells, list[Derivatives]]:
            slope, twice = total.third_order()
            return slope, [Derivatives(*map(np.add, a, b)) for a, b in zip(twice, twice[len(phi) :])]

        return total._replace(third_order=third_order)

    def start(self, y: Array, size: Cells) -> Array:
        return np.log(y - 0.5)

    def mean(self, size: Cells, eta: Array, phi: Phi) -> Array:
        eta = np.maximum(eta, _LOWEST)
        return np.exp(eta) / self._kept(eta, phi)

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        eta = np.maximum(eta, _LOWEST)
        beyond = 1 - self.base.cdf(y, size, eta, phi)
        return np.where(y < 1, 0.0, np.clip(1 - beyond / self._kept(eta, phi), 0, 1))

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        # A count is the events of a Poisson process by time 1: draw when the first falls, and then the rest.
        eta = np.maximum(eta, _LOWEST)
        mean = np.exp(eta)
        at_first = -np.log1p(-rng.random(eta.shape) * self._kept(eta, phi))
        return 1 + draw_poisson(rng, np.maximum(self._still_expected(rng, mean, at_first, phi), 0))

    def _still_expected(self, rng: np.random.Generator, mean: Array, hazard: Array, phi: Phi) -> Array:
        """The expected number of further events, given the cumulative hazard at which the first fell."""
        return mean - hazard


@dataclass(frozen=True)
class TruncatedNegativeBinomial2(TruncatedPoisson):
    """The negative binomial without its zeros."""

    base: Family = field(default=NegativeBinomial2("log"), compare=False)

    name = "truncated_nbinom2"

    def _still_expected(self, rng: np.random.Generator, mean: Array, hazard: Array, phi: Phi) -> Array:
        # The process's rate is gamma distributed, and is updated by the wait for the first event.
        shape = self.parameters[0].value(phi[0])
        waited = shape * np.expm1(hazard / shape)
        return rng.gamma(shape + 1, 1 / (shape + waited)) * (mean - waited)
