"""The normal distribution."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from jsdm.arrays import Array, Cells
from jsdm.families.base import Derivatives, Expansion, Family, Parameter, Phi


@dataclass(frozen=True)
class Gaussian(Family):
    """Mean eta and variance ``sigma^2 / size + floor``, where the size is a precision weight over a typical one.

    Attributes
    ----------
    floor
        A tiny variance that the engine sets, so that sigma can be zero.
    typical_weight
        The precision weight of a cell of size 1. Users see sigma at a weight of 1.
    """

    floor: Any = field(default=0.0, compare=False)
    typical_weight: float = 1.0

    name = "gaussian"
    links = ("identity",)
    support = "any number"
    normal = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (
            Parameter(
                "sigma", self._at_unit_weight, shared=True, limit="zero", has_units=True, scatter=True, tested=True
            ),
        )

    def _at_unit_weight(self, sigma: Array) -> Array:
        return np.abs(sigma) * np.sqrt(self.typical_weight)

    @property
    def overdispersed(self) -> bool:
        return False  # sigma gives way to such an effect

    def valid(self, y: Array, size: Cells) -> Array:
        return np.isfinite(y)

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        (sigma,) = phi
        precision = 1 / (sigma**2 / size + self.floor)
        residual = y - eta
        d_logp = residual * precision

        def third_order() -> tuple[Cells, list[Derivatives]]:
            half_slope = sigma / size  # of the variance
            shrink = -2 * half_slope * precision
            return 0.0, [Derivatives(half_slope * (d_logp * d_logp - precision), shrink * d_logp, shrink * precision)]

        logp = 0.5 * (np.log(precision / (2 * np.pi)) - residual * d_logp)
        return Expansion(logp, d_logp, np.broadcast_to(precision, d_logp.shape), third_order)

    def start(self, y: Array, size: Cells) -> Array:
        return y

    def start_parameters(self, spread: Array) -> list[Any]:
        return [spread]

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        return special.ndtr((y - eta) * np.sqrt(size) / np.abs(phi[0]))

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        return rng.normal(eta, np.abs(phi[0]) / np.sqrt(size))

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return 0.0
