"""Families built on the beta distribution with shapes ``mu phi`` and ``(1 - mu) phi``, where mu is expit(eta)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from jsdm.arrays import Array
from jsdm.families.algebra import add, scatter
from jsdm.families.base import (
    CONCENTRATION,
    Derivatives,
    Expansion,
    Family,
    Parameter,
    Phi,
    concentration,
    inverse_square,
)
from jsdm.families.binomial import Binomial
from jsdm.families.ordinal import Ordinal
from jsdm.families.positive import TINY
from jsdm.families.special import log_gamma, log_rising, log_rising_with_slope

_INSIDE = 0.5  # the code of the class of all responses between 0 and 1


@dataclass(frozen=True)
class Beta(Family):
    """A proportion with mean mu."""

    name = "beta"
    links = ("logit",)
    support = "numbers between 0 and 1, without the ends"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (CONCENTRATION,)

    def valid(self, y: Array, size: Any) -> Array:
        return (y > 0) & (y < 1)

    def expand(self, y: Array, size: Any, eta: Array, phi: Phi) -> Expansion:
        y, eta, _ = np.broadcast_arrays(y, eta, phi[0])
        total, shares, logs = concentration(phi[0]), _shares(eta), np.array([np.log(y), np.log1p(-y)])
        shapes = shares * total
        sides = shapes * logs - log_gamma(shapes)
        sides[0] -= logs
        return _from_shapes(sides, shares, special.gammaln(total), total * special.digamma(total), -2 * phi[0] * total)

    def start(self, y: Array, size: Any) -> Array:
        margin = 0.05 * np.median(np.minimum(y, 1 - y), axis=-1, keepdims=True)
        return special.logit(np.clip(y, margin, 1 - margin))

    def start_parameters(self, spread: Array) -> list[Any]:
        return [(1 + 5 / spread**2) ** -0.5]

    def cdf(self, y: Array, size: Any, eta: Array, phi: Phi) -> Array:
        return special.betainc(*_shapes(eta, concentration(phi[0])), np.clip(y, 0, 1))

    def sample(self, rng: np.random.Generator, size: Any, eta: Array, phi: Phi) -> Array:
        return np.clip(rng.beta(*_shapes(eta, concentration(phi[0]))), TINY, np.nextafter(1, 0))

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return _logit_variance(mean, concentration(phi[0]))


@dataclass(frozen=True)
class OrderedBeta(Beta):
    """An ordinal logit chooses between 0, a beta proportion and 1; `classes` are those of the three that occur.

    After phi come the first cutpoint and, with all three classes, the gap to the second.
    """

    classes: tuple[float, ...] = (0.0, _INSIDE, 1.0)

    name = "ordered_beta"
    support = "numbers from 0 to 1"
    has_zeros = True

    @property
    def choice(self) -> Ordinal:
        return Ordinal("logit", self.classes)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        name = "cut1" if self.classes[0] == 0 else "cut2"
        first = Parameter(name, np.asarray, shared=True, dispersion=False, bounds=(-np.inf, np.inf))
        second = [
            replace(gap, dispersion=False, bounds=first.bounds, cumulative=True) for gap in self.choice.parameters
        ]
        return *super().parameters, first, *second

    def adapt(self, y: Array, size: Any, observed: Array, shared: bool | None) -> list[Family]:
        # The cutpoint of an end that never occurs would run off to infinity.
        classes = tuple(code for code in self.classes if code == _INSIDE or (y == code).any())
        form = replace(self, classes=classes) if len(classes) > 1 else Beta(self.link_name)
        return [form if Beta.valid(self, row, 1).any() else Binomial("logit", True) for row in y]

    def valid(self, y: Array, size: Any) -> Array:
        return super().valid(y, size) | np.isin(y, self.classes)

    def amounts(self, y: Array) -> Array:
        return super().valid(y, 1)

    def expand(self, y: Array, size: Any, eta: Array, phi: Phi) -> Expansion:
        inside = super().valid(y, size)
        choice = self.choice.expand(np.where(inside, _INSIDE, y), size, eta - phi[1], phi[2:])

        def higher() -> tuple[Any, list[Derivatives]]:
            slope, gaps = choice.higher()
            return slope, [Derivatives(-choice.score, choice.weight, -slope), *gaps]

        inside = np.broadcast_to(inside, choice.logp.shape)
        y, eta, t = (np.broadcast_to(part, inside.shape)[inside] for part in (y, eta, phi[0]))
        return add(scatter(super().expand(y, size, eta, [t]), inside), choice._replace(higher=higher))

    def start(self, y: Array, size: Any) -> Array:
        inside = super().valid(y, size)
        nearest = np.minimum(y, 1 - y).sum(axis=-1, keepdims=True) + 0.1
        margin = 0.2 * nearest / (inside.sum(axis=-1, keepdims=True) + 1)
        return special.logit(np.clip(y, margin, 1 - margin))

    def start_parameters(self, spread: Array) -> list[Any]:
        cutpoints = [-2.0, 2.0] if self.classes[0] == 0 else [2.0]
        return [*super().start_parameters(spread), *cutpoints[: len(self.classes) - 1]]

    def _chances(self, eta: Array, phi: Phi) -> tuple[Array, Array]:
        """The probabilities of 0, and of less than 1."""
        zero, below_one = (self.choice.cdf(np.array(code), 1, eta - phi[1], phi[2:]) for code in (0.0, _INSIDE))
        return zero, below_one

    def mean(self, size: Any, eta: Array, phi: Phi) -> Array:
        zero, below_one = self._chances(eta, phi)
        return (below_one - zero) * special.expit(eta) + (1 - below_one)

    def cdf(self, y: Array, size: Any, eta: Array, phi: Phi) -> Array:
        zero, below_one = self._chances(eta, phi)
        return np.where(y >= 1, 1.0, zero * (y >= 0) + (below_one - zero) * super().cdf(y, size, eta, phi))

    def sample(self, rng: np.random.Generator, size: Any, eta: Array, phi: Phi) -> Array:
        chosen = self.choice.sample(rng, size, eta - phi[1], phi[2:])
        return np.where(chosen == _INSIDE, super().sample(rng, size, eta, phi), chosen)


@dataclass(frozen=True)
class BetaBinomial(Binomial):
    """Successes whose probability is beta distributed. ``phi = 1 / t^2``, so that t = 0 is the binomial limit."""

    name = "betabinomial"
    links = ("logit",)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("phi", inverse_square, limit="the binomial limit"),)

    def adapt(self, y: Array, size: Any, observed: Array, shared: bool | None) -> list[Family]:
        # One trial is Bernoulli whatever phi is.
        forms = Binomial(self.link_name).adapt(y, size, observed, shared)
        return [form if form.categorical else self for form in forms]

    def expand(self, y: Array, size: Any, eta: Array, phi: Phi) -> Expansion:
        y, eta, _ = np.broadcast_arrays(y, eta, phi[0])
        total, shares = inverse_square(phi[0]), _shares(eta)
        sides = log_rising(np.array([y, size - y]), shares * total)
        return add(super().expand(y, size, eta, ()), _from_shapes(sides, shares, 0.0, 0.0, -2 * phi[0] * total))

    def constant(self, y: Array, size: Any, phi: Phi) -> tuple[Any, list[Any]]:
        total = inverse_square(phi[0])
        rising, slope = log_rising_with_slope(size, total)
        return super().constant(y, size, ())[0] - rising, [2 * phi[0] * total * slope]

    def start_parameters(self, spread: Array) -> list[Any]:
        return [np.clip(0.4 * spread, 0.2, 0.7)]

    def cdf(self, y: Array, size: Any, eta: Array, phi: Phi) -> Array:
        first, second = _shapes(eta, inverse_square(phi[0]))
        logp, total = self.logpdf(np.zeros(np.shape(size)), size, eta, phi), np.zeros(())
        for count in range(int(np.max(np.minimum(y, size - 1), initial=-1)) + 1):
            total = total + (count <= y) * np.exp(logp)
            left = np.maximum(size - count, 1)
            logp = np.minimum(logp + np.log(left * (count + first) / ((count + 1) * (left - 1 + second))), 0)
        return np.where(y >= size, 1.0, np.minimum(total, np.ones(logp.shape)))

    def sample(self, rng: np.random.Generator, size: Any, eta: Array, phi: Phi) -> Array:
        return np.asarray(rng.binomial(np.asarray(size, int), rng.beta(*_shapes(eta, inverse_square(phi[0])))), float)

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return _logit_variance(mean, inverse_square(phi[0])) + self.link.variance


def _shares(eta: Array) -> Array:
    """Both mu and 1 - mu, to full precision and never 0."""
    odds = np.exp(np.clip(eta, -60, 60))
    rest = 1 / (1 + odds)
    return np.array([odds * rest, rest])


def _shapes(eta: Array, total: Array) -> tuple[Array, Array]:
    mean, rest = _shares(eta)
    return mean * total, rest * total


def _logit_variance(mean: Array, total: Array) -> Array:
    return special.polygamma(1, mean * total) + special.polygamma(1, (1 - mean) * total)


def _from_shapes(sides: Array, shares: Array, rest: Any, rest_slope: Any, chain: Any) -> Expansion:
    """The expansion of a sum of one function of each shape, and a `rest` that depends on phi alone.

    `sides` holds those functions and three derivatives in the log of their shape, shaped (4, 2, ...). `chain` is the
    slope of ``log phi`` in the parameter.
    """
    value, first, second, third = sides
    speeds, variance = np.array([shares[1], -shares[0]]), shares[0] * shares[1]  # of the shapes' logarithms, in eta
    level, turned = first.sum(axis=0), second * speeds

    def higher() -> tuple[Any, list[Derivatives]]:
        cross, twisted = turned.sum(axis=0), third * speeds * speeds
        slope = variance * (3 * cross + speeds.sum(axis=0) * level) - (twisted * speeds).sum(axis=0)
        in_weight = variance * second.sum(axis=0) - twisted.sum(axis=0)
        return slope, [Derivatives(chain * (level + rest_slope), chain * cross, chain * in_weight)]

    weight = variance * level - (turned * speeds).sum(axis=0)
    return Expansion(value.sum(axis=0) + rest, (first * speeds).sum(axis=0), weight, higher)
