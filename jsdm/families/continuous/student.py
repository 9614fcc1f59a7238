"""Student's t distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from jsdm.arrays import Array, Cells
from jsdm.families.base import Derivatives, Expansion, Parameter, Phi, inverse_square, square
from jsdm.families.continuous.gaussian import Gaussian


@dataclass(frozen=True)
class Student(Gaussian):
    """Centre eta, scale sigma and df degrees of freedom, which are optimised as ``t = 1 / sqrt(df)``."""

    name = "student"
    normal = False
    bimodal = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        freedom = Parameter("df", inverse_square, shared=True, dispersion=False, limit="the Gaussian limit")
        return Parameter("sigma", np.abs, limit="zero", has_units=True, scatter=True), freedom

    @property
    def overdispersed(self) -> bool:
        return True

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        sigma, t = phi
        tail = square(t)
        precision = 1 / (sigma**2 + self.floor)
        residual = y - eta
        squared = residual * residual * precision
        excess = tail * squared
        log_ratio = np.log1p(excess)
        shrink = 1 / (1 + excess)
        pull = ((1 + tail) * precision) * shrink
        d_logp = pull * residual
        curvature = pull * (2 * shrink - 1)
        height, height_slope = _height(tail)

        def third_order() -> tuple[Cells, list[Derivatives]]:
            turn = pull * shrink * (4 * shrink - 1)
            slope = (2 * tail * precision) * residual * turn
            distance = d_logp * residual
            in_log_scale = distance - 1, -d_logp - residual * curvature, residual * slope - 2 * curvature
            in_sigma = Derivatives(*(sigma * precision * part for part in in_log_scale))
            in_tail = (
                height_slope + (log_ratio / tail - distance) / (2 * tail),
                d_logp * (1 / (1 + tail) - squared * shrink),
                curvature / (1 + tail) - squared * turn,
            )
            return slope, [in_sigma, Derivatives(*(2 * t * part for part in in_tail))]

        return Expansion(
            height + 0.5 * np.log(precision) - (0.5 + 0.5 / tail) * log_ratio, d_logp, curvature, third_order
        )

    def start(self, y: Array, size: Cells) -> Array:
        # Outliers, which this family is for, would otherwise set the start and the scale.
        low, high = np.quantile(y, [0.1, 0.9], axis=-1, keepdims=True)
        reach = np.where(high > low, high - low, np.inf)
        return np.clip(y, low - reach, high + reach)

    def start_parameters(self, spread: Array) -> list[Any]:
        return [0.9 * spread, 0.35]

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        return special.stdtr(inverse_square(phi[1]), (y - eta) / np.abs(phi[0]))

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        return eta + phi[0] * rng.standard_t(inverse_square(phi[1]), eta.shape)

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        room = 1 - 2 * square(phi[1])
        return phi[0] ** 2 / np.where(room > 0, room, 1.0) + np.where(room > 0, 0.0, np.inf)


def _height(tail: Array) -> tuple[Array, Array]:
    """The log-density at the centre, for a scale of 1, and its slope in ``tail = 1 / df``."""
    half = 0.5 / tail
    small = tail < 0.02
    squared = tail * tail
    value = special.gammaln(half + 0.5) - special.gammaln(half) - 0.5 * np.log(half)
    slope = (0.5 - half * (special.digamma(half + 0.5) - special.digamma(half))) / tail
    # Those differences lose their digits near the Gaussian limit, where the series takes over.
    value = np.where(small, tail * (squared * (1 / 24 - squared / 20) - 0.25), value)
    return value - 0.5 * np.log(2 * np.pi), np.where(small, squared * (1 / 8 - squared / 4) - 0.25, slope)
