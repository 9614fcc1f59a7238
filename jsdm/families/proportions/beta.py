"""Families built on the beta distribution with shapes ``mu phi`` and ``(1 - mu) phi``, where mu is expit(eta)."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from jsdm.arrays import Array, Cells
from jsdm.families.algebra import add, scatter
from jsdm.families.base import CONCENTRATION, Derivatives, Expansion, Family, Parameter, Phi
from jsdm.families.continuous.positive import TINY
from jsdm.families.ordinal import Ordinal
from jsdm.families.proportions.betabinomial_cdf import betabinomial_cdf
from jsdm.families.proportions.binomial import Binomial
from jsdm.families.scales import HUGE_COUNT, Scale, trait_means
from jsdm.families.special import log_gamma_rest, log_gamma_rest_with_slope, log_multiset, log_multiset_with_slope

_INSIDE = 0.5  # the code of the class of all responses between 0 and 1
_ORDINARY_SHARE = 0.02  # nearer to 0 or 1 than this, phi grows as the inverse of that distance
_ORDINARY_TRIALS = 1e3


@dataclass(frozen=True)
class Beta(Family):
    """A proportion with mean mu."""

    scale: Scale = field(default=Scale(floor=1e-6), compare=False, kw_only=True)

    name = "beta"
    links = ("logit",)
    support = "numbers between 0 and 1, without the ends"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (replace(CONCENTRATION, value=self.scale.precision),)

    def adapt(self, y: Array, size: Cells, observed: Array, shared: bool) -> list[Family]:
        return [replace(self, scale=self.scale.stretched(_beta_units(y, observed).min()))] * len(y)

    def valid(self, y: Array, size: Cells) -> Array:
        return (y > 0) & (y < 1)

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        y, eta, _ = np.broadcast_arrays(y, eta, phi[0])
        total = self.scale.precision(phi[0])
        shares = _shares(eta)
        logs = np.array([np.log(y), np.log1p(-y)])
        shapes = shares * total
        # With the leading terms of the three log-gamma functions, each shape multiplies log(y / mu) or its like.
        misfit = shapes * (logs + np.log1p(shares[::-1] / shares))
        sides = misfit - log_gamma_rest(shapes)
        sides[0] -= logs
        sides[2] -= shapes
        sides[3] -= 2 * shapes
        chain = -self.scale.slope(phi[0]) * total
        return _from_shapes(sides, shares, *log_gamma_rest_with_slope(total), chain)

    def start(self, y: Array, size: Cells) -> Array:
        margin = 0.05 * np.median(np.minimum(y, 1 - y), axis=-1, keepdims=True)
        return special.logit(np.clip(y, margin, 1 - margin))

    def start_from(self, y: Array, size: Cells, observed: Array, spread: Array) -> list[Any]:
        return [self.scale.position(_beta_units(y, observed) / (1 + 5 / spread**2))]

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        return special.betainc(*_shapes(eta, self.scale.precision(phi[0])), np.clip(y, 0, 1))

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        return np.clip(rng.beta(*_shapes(eta, self.scale.precision(phi[0]))), TINY, np.nextafter(1, 0))

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return _logit_variance(mean, self.scale.precision(phi[0]))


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
        name, end = ("cut1", 0.0) if self.classes[0] == 0 else ("cut2", 1.0)
        anywhere = (-np.inf, np.inf)
        first = Parameter(name, np.asarray, shared=True, dispersion=False, bounds=anywhere, tested=True, needs=end)
        second = [
            replace(gap, dispersion=False, bounds=anywhere, cumulative=True, needs=1.0)
            for gap in self.choice.parameters
        ]
        return *super().parameters, first, *second

    def adapt(self, y: Array, size: Cells, observed: Array, shared: bool) -> list[Family]:
        # The cutpoint of an end that never occurs would run off to infinity.
        classes = tuple(code for code in self.classes if code == _INSIDE or (y == code).any())
        kind = replace(self, classes=classes) if len(classes) > 1 else Beta(self.link_name)
        form = Beta.adapt(kind, y, size, observed, shared)[0]
        return [form if Beta.valid(self, row, 1).any() else Binomial("logit", True) for row in y]

    def valid(self, y: Array, size: Cells) -> Array:
        return super().valid(y, size) | np.isin(y, self.classes)

    def amounts(self, y: Array) -> Array:
        return super().valid(y, 1)

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        inside = super().valid(y, size)
        choice = self.choice.expand(np.where(inside, _INSIDE, y), size, eta - phi[1], phi[2:])

        def third_order() -> tuple[Cells, list[Derivatives]]:
            slope, gaps = choice.third_order()
            return slope, [Derivatives(-choice.d_logp, choice.curvature, -slope), *gaps]

        inside = np.broadcast_to(inside, choice.logp.shape)
        y, eta, t = (np.broadcast_to(part, inside.shape)[inside] for part in (y, eta, phi[0]))
        return add(scatter(super().expand(y, size, eta, [t]), inside), choice._replace(third_order=third_order))

    def start(self, y: Array, size: Cells) -> Array:
        inside = super().valid(y, size)
        nearest = np.minimum(y, 1 - y).sum(axis=-1, keepdims=True) + 0.1
        margin = 0.2 * nearest / (inside.sum(axis=-1, keepdims=True) + 1)
        return special.logit(np.clip(y, margin, 1 - margin))

    def start_from(self, y: Array, size: Cells, observed: Array, spread: Array) -> list[Any]:
        # The zeros of tiny proportions begin as far down the logit scale as the proportions lie.
        lowest = -2 + np.log(np.minimum(trait_means(y, observed & (y > 0)) / _ORDINARY_SHARE, 1))
        cutpoints = [lowest, np.sqrt(2 - lowest)] if self.classes[0] == 0 else [2.0]
        return [*super().start_from(y, size, observed, spread), *cutpoints[: len(self.classes) - 1]]

    def _chances(self, eta: Array, phi: Phi) -> tuple[Array, Array]:
        """The probabilities of 0, and of less than 1."""
        zero, below_one = (self.choice.cdf(np.array(code), 1, eta - phi[1], phi[2:]) for code in (0.0, _INSIDE))
        return zero, below_one

    def mean(self, size: Cells, eta: Array, phi: Phi) -> Array:
        zero, below_one = self._chances(eta, phi)
        return (below_one - zero) * special.expit(eta) + (1 - below_one)

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        zero, below_one = self._chances(eta, phi)
        return np.where(y >= 1, 1.0, zero * (y >= 0) + (below_one - zero) * super().cdf(y, size, eta, phi))

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        chosen = self.choice.sample(rng, size, eta - phi[1], phi[2:])
        return np.where(chosen == _INSIDE, super().sample(rng, size, eta, phi), chosen)


@dataclass(frozen=True)
class BetaBinomial(Binomial):
    """Successes whose probability is beta distributed; t = 0 is the binomial limit (see `scales`)."""

    scale: Scale = field(default=Scale(), compare=False)

    name = "betabinomial"
    links = ("logit",)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("phi", self.scale.precision, limit="the binomial limit"),)

    def adapt(self, y: Array, size: Cells, observed: Array, shared: bool) -> list[Family]:
        # One trial is Bernoulli whatever phi is.
        forms = Binomial(self.link_name).adapt(y, size, observed, shared)
        # The variance over the binomial's is about 1 + size / phi, so many trials show a small excess.
        unit = min(_betabinomial_units(y, size, observed).min(), _ORDINARY_TRIALS / max(float(np.mean(size)), 1))
        scaled = replace(self, scale=self.scale.stretched(unit), huge=bool(np.max(size) > HUGE_COUNT))
        return [form if form.categorical else scaled for form in forms]

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        y, eta, _ = np.broadcast_arrays(y, eta, phi[0])
        total = self.scale.precision(phi[0])
        shares = _shares(eta)
        chain = -self.scale.slope(phi[0]) * total
        sides = log_multiset(np.array([y, size - y]), shares * total)
        # The normaliser is quicker as a constant, but with huge counts it must cancel within each cell.
        # Its leading term stays here, so that both parts are smooth at the binomial limit.
        value, slope = log_multiset(np.asarray(size), total)[:2] if self.huge else (size * np.log(total), size)
        return _from_shapes(sides, shares, -value, -slope, chain)

    def constant(self, y: Array, size: Cells, phi: Phi) -> tuple[Any, list[Any]]:
        if self.huge:
            return 0.0, [0.0]
        total = self.scale.precision(phi[0])
        value, slope = log_multiset_with_slope(np.asarray(size), total)
        return size * np.log(total) - value, [self.scale.slope(phi[0]) * total * (slope - size)]

    def start_from(self, y: Array, size: Cells, observed: Array, spread: Array) -> list[Any]:
        return [self.scale.position(_betabinomial_units(y, size, observed) * np.clip(0.4 * spread, 0.2, 0.7) ** 2)]

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        return betabinomial_cdf(y, size, *_shapes(eta, self.scale.precision(phi[0])))

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        chance = rng.beta(*_shapes(eta, self.scale.precision(phi[0])))
        return np.asarray(rng.binomial(np.asarray(size, int), chance), float)

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return _logit_variance(mean, self.scale.precision(phi[0])) + self.link.variance


def _beta_units(y: Array, observed: Array) -> Array:
    """The size of each trait's ``1 / phi``, relative to an ordinary trait's."""
    distance = trait_means(np.minimum(y, 1 - y), observed & (y > 0) & (y < 1))
    return np.minimum(distance / _ORDINARY_SHARE, 1)


def _betabinomial_units(y: Array, size: Cells, observed: Array) -> Array:
    """The same for successes in trials, which hide any proportion finer than one success."""
    distance = trait_means((np.minimum(y, size - y) + 1) / np.maximum(size, 1), observed)
    return np.minimum(distance / _ORDINARY_SHARE, 1)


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
    speeds = np.array([shares[1], -shares[0]])  # of the shapes' logarithms, in eta
    variance = shares[0] * shares[1]
    level = first.sum(axis=0)
    turned = second * speeds

    def third_order() -> tuple[Cells, list[Derivatives]]:
        cross = turned.sum(axis=0)
        twisted = third * speeds * speeds
        slope = variance * (3 * cross + speeds.sum(axis=0) * level) - (twisted * speeds).sum(axis=0)
        in_weight = variance * second.sum(axis=0) - twisted.sum(axis=0)
        return slope, [Derivatives(chain * (level + rest_slope), chain * cross, chain * in_weight)]

    curvature = variance * level - (turned * speeds).sum(axis=0)
    return Expansion(value.sum(axis=0) + rest, (first * speeds).sum(axis=0), curvature, third_order)
