"""The lognormal and gamma distributions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from jsdm.arrays import Array, Cells
from jsdm.families.base import CONCENTRATION, Derivatives, Expansion, Family, Parameter, Phi, concentration
from jsdm.families.continuous.gaussian import Gaussian

TINY = np.finfo(float).tiny
"""What a draw that underflows is raised to, so that it stays in its family's range."""


@dataclass(frozen=True)
class Lognormal(Gaussian):
    """The logarithm is normal with mean eta, so exp(eta) is the median."""

    name = "lognormal"
    links = ("log",)
    support = "numbers above 0"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("sigma", np.abs, limit="zero", has_units=True, scatter=True),)

    @property
    def overdispersed(self) -> bool:
        return True

    def valid(self, y: Array, size: Cells) -> Array:
        return y > 0

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        logs = np.log(y)
        normal = super().expand(logs, size, eta, phi)
        return normal._replace(logp=normal.logp - logs)

    def start(self, y: Array, size: Cells) -> Array:
        return np.log(y)

    def mean(self, size: Cells, eta: Array, phi: Phi) -> Array:
        return self.marginal_mean(size, eta, 0.0, phi)

    def marginal_mean(self, size: Cells, eta: Array, variance: Cells, phi: Phi) -> Array:
        return np.exp(eta + 0.5 * (variance + phi[0] ** 2))

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        return (y > 0) * super().cdf(np.log(np.maximum(y, TINY)), size, eta, phi)

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        return np.exp(super().sample(rng, size, eta, phi))


@dataclass(frozen=True)
class Gamma(Family):
    """Mean exp(eta) and shape phi."""

    name = "gamma"
    links = ("log",)
    support = Lognormal.support

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (CONCENTRATION,)

    def valid(self, y: Array, size: Cells) -> Array:
        return y > 0

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        shape = concentration(phi[0])
        logs = np.log(y)
        residual = logs - eta
        d_logp = shape * np.expm1(residual)
        fit = shape * residual - d_logp
        curvature = d_logp + shape

        def third_order() -> tuple[Cells, list[Derivatives]]:
            chain = -2 * phi[0] * shape
            logp = fit + shape * (np.log(shape) - special.digamma(shape))
            return -curvature, [Derivatives(chain * logp, chain * d_logp, chain * curvature)]

        return Expansion(
            fit - logs + (shape * (np.log(shape) - 1) - special.gammaln(shape)), d_logp, curvature, third_order
        )

    def start(self, y: Array, size: Cells) -> Array:
        # The logarithm has a long lower tail, which says little about the mean.
        return np.log(np.maximum(y, 0.05 * np.median(y, axis=-1, keepdims=True)))

    def start_parameters(self, spread: Array) -> list[Any]:
        return [(0.5 + spread**-2) ** -0.5]

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        shape = concentration(phi[0])
        return special.gammainc(shape, np.maximum(y, 0) * shape * np.exp(-eta))

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        shape = concentration(phi[0])
        return np.maximum(rng.gamma(shape, np.exp(eta) / shape), TINY)

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return special.polygamma(1, concentration(phi[0]))
