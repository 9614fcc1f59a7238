"""The Poisson distribution and the two negative binomials.

A negative binomial's excess variance is optimised as ``t^2``, so that the Poisson limit is the ordinary point t = 0.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from jsdm.arrays import Array
from jsdm.families.base import Derivatives, Expansion, Family, Parameter, Phi, inverse_square, is_count, square
from jsdm.families.special import log_rising, log_rising_with_slope

_LARGEST_MEAN = 1e15  # NumPy's Poisson sampler refuses means beyond the range of integers


def draw_poisson(rng: np.random.Generator, mean: Array) -> Array:
    """A Poisson count for each mean, as a float."""
    return np.asarray(rng.poisson(np.minimum(mean, _LARGEST_MEAN)), float)


@dataclass(frozen=True)
class Poisson(Family):
    """Mean and variance exp(eta)."""

    name = "poisson"
    links = ("log",)
    support = "whole numbers from 0"
    has_zeros = True

    def valid(self, y: Array, size: Any) -> Array:
        return is_count(y)

    def expand(self, y: Array, size: Any, eta: Array, phi: Phi) -> Expansion:
        mean = np.exp(eta)
        return Expansion(y * eta - mean, y - mean, mean, lambda: (mean, []))

    def constant(self, y: Array, size: Any, phi: Phi) -> tuple[Any, list[Any]]:
        return -special.gammaln(y + 1), [0.0] * len(self.parameters)

    def start(self, y: Array, size: Any) -> Array:
        return np.log(y + 0.25)

    def cdf(self, y: Array, size: Any, eta: Array, phi: Phi) -> Array:
        return np.where(y < 0, 0.0, special.gammaincc(np.floor(np.maximum(y, 0)) + 1, np.exp(eta)))

    def sample(self, rng: np.random.Generator, size: Any, eta: Array, phi: Phi) -> Array:
        return draw_poisson(rng, np.exp(eta))

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return np.log1p(1 / mean)


@dataclass(frozen=True)
class NegativeBinomial2(Poisson):
    """Variance ``mu + mu^2 / phi``."""

    name = "nbinom2"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("phi", inverse_square, limit="the Poisson limit"),)

    def gamma_shape(self, mean: Array, phi: Phi) -> Array:
        """The shape of the gamma distribution that the Poisson mean is drawn from."""
        return inverse_square(phi[0])

    def expand(self, y: Array, size: Any, eta: Array, phi: Phi) -> Expansion:
        (t,) = phi
        excess = square(t)
        mean = np.exp(eta)
        ratio = excess * mean
        log_ratio = np.log1p(ratio)
        shrink = 1 / (1 + ratio)
        damped, lifted = mean * shrink, 1 + excess * y
        score, weight = (y - mean) * shrink, damped * shrink * lifted

        def higher() -> tuple[Any, list[Derivatives]]:
            logp = (log_ratio / excess - lifted * damped) * (2 * t / excess)
            in_t = Derivatives(logp, -2 * t * score * damped, 2 * t * weight * (y / lifted - 2 * damped))
            return weight * (2 * shrink - 1), [in_t]

        return Expansion(y * eta - (y + 1 / excess) * log_ratio, score, weight, higher)

    def constant(self, y: Array, size: Any, phi: Phi) -> tuple[Any, list[Any]]:
        shape = inverse_square(phi[0])
        rising, slope = log_rising_with_slope(y, shape)
        return rising - special.gammaln(y + 1), [-2 * phi[0] * shape * slope]

    def start_parameters(self, spread: Array) -> list[Any]:
        return [np.clip(1.5 * spread, 0.5, 1.0)]

    def cdf(self, y: Array, size: Any, eta: Array, phi: Phi) -> Array:
        mean = np.exp(eta)
        shape = self.gamma_shape(mean, phi)
        beyond = special.betainc(np.floor(np.maximum(y, 0)) + 1, shape, mean / (mean + shape))
        return np.where(y < 0, 0.0, 1 - beyond)  # SciPy's betaincc is many times slower

    def sample(self, rng: np.random.Generator, size: Any, eta: Array, phi: Phi) -> Array:
        mean = np.exp(eta)
        shape = self.gamma_shape(mean, phi)
        return draw_poisson(rng, rng.gamma(shape, mean / shape))

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return np.log1p(1 / mean + 1 / self.gamma_shape(mean, phi))


@dataclass(frozen=True)
class NegativeBinomial1(NegativeBinomial2):
    """Variance ``mu (1 + phi)``."""

    name = "nbinom1"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("phi", square, limit="the Poisson limit"),)

    def gamma_shape(self, mean: Array, phi: Phi) -> Array:
        return mean / square(phi[0])

    def expand(self, y: Array, size: Any, eta: Array, phi: Phi) -> Expansion:
        (t,) = phi
        excess = square(t)
        mean = np.exp(eta)
        log_ratio = np.log1p(excess)
        damped = mean * (log_ratio / excess)
        rising = log_rising(y, mean / excess)

        def higher() -> tuple[Any, list[Derivatives]]:
            change, chain = mean / (1 + excess) - damped, 2 * t / excess
            logp = -chain * (rising[1] + y * (excess / (1 + excess)) + change)
            return damped - rising[3], [Derivatives(logp, -chain * (rising[2] + change), chain * (rising[3] + change))]

        return Expansion(rising[0] + y * (eta - log_ratio) - damped, rising[1] + y - damped, damped - rising[2], higher)

    def constant(self, y: Array, size: Any, phi: Phi) -> tuple[Any, list[Any]]:
        return Poisson.constant(self, y, size, phi)

    def start_parameters(self, spread: Array) -> list[Any]:
        return [np.maximum(2 * spread, 0.5)]
