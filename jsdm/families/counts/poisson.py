"""The Poisson distribution and the two negative binomials, which reach it at t = 0 (see `scales`)."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from jsdm.arrays import Array, Cells
from jsdm.families.base import Derivatives, Expansion, Family, Parameter, Phi, is_count
from jsdm.families.scales import HUGE_COUNT, Scale, trait_means
from jsdm.families.special import log_gamma_rest_with_slope, log_multiset, log_multiset_with_slope

_LARGEST_MEAN = 1e15  # NumPy's Poisson sampler refuses means beyond the range of integers


def draw_poisson(rng: np.random.Generator, mean: Array) -> Array:
    """A Poisson count for each mean, as a float."""
    return np.asarray(rng.poisson(np.minimum(mean, _LARGEST_MEAN)), float)


@dataclass(frozen=True)
class Poisson(Family):
    """Mean and variance exp(eta); with `huge` counts, `expand` measures the log-density from its peak."""

    huge: bool = field(default=False, compare=False, kw_only=True)

    name = "poisson"
    links = ("log",)
    support = "whole numbers from 0"
    has_zeros = True

    def adapt(self, y: Array, size: Cells, observed: Array, shared: bool) -> list[Family]:
        return [replace(self, huge=bool(y.max() > HUGE_COUNT))] * len(y)

    def valid(self, y: Array, size: Cells) -> Array:
        return is_count(y)

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        mean = np.exp(eta)
        d_logp = y - mean
        logp = y * (eta - np.log(np.maximum(y, 1))) + d_logp if self.huge else y * eta - mean
        return Expansion(logp, d_logp, mean, lambda: (mean, []))

    def constant(self, y: Array, size: Cells, phi: Phi) -> tuple[Any, list[Any]]:
        if not self.huge:
            return -special.gammaln(y + 1), []
        return _poisson_peak(y), []

    def start(self, y: Array, size: Cells) -> Array:
        return np.log(y + 0.25)

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        return np.where(y < 0, 0.0, special.gammaincc(np.floor(np.maximum(y, 0)) + 1, np.exp(eta)))

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        return draw_poisson(rng, np.exp(eta))

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return np.log1p(1 / mean)


@dataclass(frozen=True)
class NegativeBinomial2(Poisson):
    """Variance ``mu + mu^2 / phi``."""

    scale: Scale = field(default=Scale(), compare=False)

    name = "nbinom2"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("phi", self.scale.precision, limit="the Poisson limit"),)

    def adapt(self, y: Array, size: Cells, observed: Array, shared: bool) -> list[Family]:
        # The floor must add no variance to the largest count.
        hugeness = max(float(y.max()) / HUGE_COUNT, 1.0)
        return [replace(self, scale=Scale(floor=Scale.floor / hugeness), huge=hugeness > 1)] * len(y)

    def gamma_shape(self, mean: Array, phi: Phi) -> Array:
        """The shape of the gamma distribution that the Poisson mean is drawn from."""
        return self.scale.precision(phi[0])

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        (t,) = phi
        excess = self.scale.excess(t)
        mean = np.exp(eta)
        ratio = excess * mean
        shrink = 1 / (1 + ratio)
        damped = mean * shrink
        lifted = 1 + excess * y
        d_logp = (y - mean) * shrink
        curvature = damped * shrink * lifted
        if self.huge:
            change = excess * (mean - y) / lifted
            growth = np.where(change > -0.5, np.log1p(np.maximum(change, -0.5)), -np.log(lifted * shrink))
            logp = y * (eta - np.log(np.maximum(y, 1)) - growth) - growth / excess
        else:
            growth = np.log1p(ratio)
            logp = y * eta - (y + 1 / excess) * growth

        def third_order() -> tuple[Cells, list[Derivatives]]:
            chain = self.scale.slope(t)
            in_logp = (growth / excess + (d_logp if self.huge else -lifted * damped)) * (chain / excess)
            in_t = Derivatives(in_logp, -chain * d_logp * damped, chain * curvature * (y / lifted - 2 * damped))
            return curvature * (2 * shrink - 1), [in_t]

        return Expansion(logp, d_logp, curvature, third_order)

    def constant(self, y: Array, size: Cells, phi: Phi) -> tuple[Any, list[Any]]:
        shape = self.scale.precision(phi[0])
        if self.huge:
            value, slope = _peak(y, shape)
        else:
            # The engine differences this apart from `expand`, so each must stay smooth at the Poisson limit.
            value, slope = log_multiset_with_slope(y, shape)
            value = value - y * np.log(shape)
            slope = slope - y
        return value, [-self.scale.slope(phi[0]) * shape * slope]

    def start_parameters(self, spread: Array) -> list[Any]:
        return [np.clip(1.5 * spread, 0.5, 1.0)]

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        mean = np.exp(eta)
        shape = self.gamma_shape(mean, phi)
        beyond = special.betainc(np.floor(np.maximum(y, 0)) + 1, shape, mean / (mean + shape))
        return np.where(y < 0, 0.0, 1 - beyond)  # SciPy's betaincc is many times slower

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        mean = np.exp(eta)
        shape = self.gamma_shape(mean, phi)
        return draw_poisson(rng, rng.gamma(shape, mean / shape))

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return np.log1p(1 / mean + 1 / self.gamma_shape(mean, phi))


@dataclass(frozen=True)
class NegativeBinomial1(NegativeBinomial2):
    """Variance ``mu (1 + phi)``."""

    scale: Scale = field(default=Scale(bend=1.0), compare=False)  # this phi grows with the counts

    name = "nbinom1"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("phi", self.scale.excess, limit="the Poisson limit"),)

    def adapt(self, y: Array, size: Cells, observed: Array, shared: bool) -> list[Family]:
        return [self] * len(y)  # the floor adds the same trifle to the variance of any count

    def gamma_shape(self, mean: Array, phi: Phi) -> Array:
        return mean / self.scale.excess(phi[0])

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        (t,) = phi
        excess = self.scale.excess(t)
        shape = np.exp(eta) / excess
        log_zero = -np.log1p(excess) * shape
        value, first, second, third = log_multiset(y, shape)

        def third_order() -> tuple[Cells, list[Derivatives]]:
            # A larger excess lowers the shape just as a lower eta does, and also acts directly.
            chain = self.scale.slope(t) / excess
            direct = -shape * (excess / (1 + excess))
            logp = y / (1 + excess) + direct - d_logp
            slope = -third - log_zero
            return slope, [Derivatives(chain * logp, chain * (direct + curvature), -chain * (direct + slope))]

        d_logp = first + log_zero
        curvature = -second - log_zero
        return Expansion(value + log_zero - y * np.log1p(1 / excess), d_logp, curvature, third_order)

    def constant(self, y: Array, size: Cells, phi: Phi) -> tuple[Any, list[Any]]:
        return 0.0, [0.0]

    def start_from(self, y: Array, size: Cells, observed: Array, spread: Array) -> list[Any]:
        # The logarithm of a count has a variance of about phi / mu, unless most counts are 0 or 1.
        excess = spread**2 * np.maximum(trait_means(y, observed), 4)
        return [self.scale.position(np.maximum(excess, 0.25))]


def _poisson_peak(y: Array) -> Array:
    """The Poisson log-probability of y at a mean of y."""
    count = np.maximum(y, 1)
    return (y > 0) * (-log_gamma_rest_with_slope(count)[0] - np.log(count))


def _peak(y: Array, shape: Array) -> tuple[Array, Array]:
    """The negative binomial log-probability of y at a mean of y, and its slope in the logarithm of the shape."""
    top, top_slope = log_gamma_rest_with_slope(y + shape)
    bottom, bottom_slope = log_gamma_rest_with_slope(shape)
    return _poisson_peak(y) + top - bottom, top_slope * shape / (y + shape) - bottom_slope
