"""The Tweedie distribution with a power between 1 and 2: a Poisson number of gamma amounts."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from jsdm.arrays import Array, Cells
from jsdm.families.base import Derivatives, Expansion, Family, Parameter, Phi
from jsdm.families.counts.poisson import draw_poisson

_LOWEST = 1.01  # towards 1, the likelihood of rounded data grows without bound
_HIGHEST = 1.999
_BAND = 8  # cells whose series peak within this many standard deviations of each other share their terms


def _power(t: Array) -> Array:
    return _HIGHEST - (_HIGHEST - _LOWEST) * np.sin(t) ** 2


def _power_slope(t: Array) -> Array:
    return (_LOWEST - _HIGHEST) * np.sin(2 * t)


@dataclass(frozen=True)
class Tweedie(Family):
    """Mean ``mu = exp(eta)`` and variance ``phi mu^power``.

    Phi has the amounts' unit to the power ``2 - power``. The optimiser works with the log of phi in a unit that the
    data set, so that it takes the same path whatever unit they were recorded in.

    Attributes
    ----------
    typical, log_unit
        Each trait's mean, for the start, and the mean of their logarithms.
    """

    typical: Any = field(default=1.0, compare=False)
    log_unit: float = 0.0

    name = "tweedie"
    links = ("log",)
    support = "numbers from 0"
    has_zeros = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        power = Parameter("power", _power, shared=True, dispersion=False, limit="the gamma limit", bounds=(1.0, 2.0))
        return Parameter("phi", np.exp, scatter=True, beside_next=self._in_recorded_unit), power

    def adapt(self, y: Array, size: Cells, observed: Array, shared: bool) -> list[Family]:
        typical = y.mean(axis=1, where=observed)
        return [replace(self, typical=typical, log_unit=float(np.log(typical).mean()))] * len(y)

    def _in_recorded_unit(self, phi: Array, power: Array) -> Array:
        return phi * np.exp((2 - power) * self.log_unit)

    def _log_phi(self, phi: Phi) -> Array:
        return phi[0] + (2 - _power(phi[1])) * self.log_unit

    def valid(self, y: Array, size: Cells) -> Array:
        return y >= 0

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        power = _power(phi[1])
        down = power - 1
        up = 2 - power
        log_phi = self._log_phi(phi)
        seen = y * np.exp(-down * eta - log_phi)
        expected = np.exp(up * eta - log_phi)
        falling = seen / down
        rising = expected / up
        logp = -falling - rising
        d_logp = seen - expected
        curvature = down * seen + up * expected

        def third_order() -> tuple[Cells, list[Derivatives]]:
            log_mean = eta - self.log_unit
            in_power = falling / down - rising / up - log_mean * logp, -log_mean * d_logp, d_logp - log_mean * curvature
            chain = _power_slope(phi[1])
            found = [Derivatives(-logp, -d_logp, -curvature), Derivatives(*(chain * part for part in in_power))]
            return up * up * expected - down * down * seen, found

        return Expansion(logp, d_logp, curvature, third_order)

    def constant(self, y: Array, size: Cells, phi: Phi) -> tuple[Any, list[Any]]:
        y, log_phi, angle = np.broadcast_arrays(y, self._log_phi(phi), phi[1])
        out = np.zeros((3, *y.shape))
        positive = y > 0
        for t in np.unique(angle):
            cells = positive & (angle == t)
            value, in_phi, in_power = _series(np.log(y[cells]), log_phi[cells], float(_power(t)))
            out[:, cells] = value, in_phi, (in_power - self.log_unit * in_phi) * _power_slope(t)
        return out[0], [out[1], out[2]]

    def start(self, y: Array, size: Cells) -> Array:
        mean = y.mean(axis=-1, keepdims=True)
        return np.log(y + 0.15 * np.where(mean > 0, mean, 1.0))

    def start_parameters(self, spread: Array) -> list[Any]:
        return [np.log(2 * spread**2) + 0.5 * (np.log(self.typical) - self.log_unit), np.pi / 4]

    def _compound(self, eta: Array, phi: Phi) -> tuple[Array, Array, Array]:
        """The expected number of amounts, and the shape and scale of each."""
        power = _power(phi[1])
        down = power - 1
        up = 2 - power
        log_phi = self._log_phi(phi)
        return np.exp(up * eta - log_phi) / up, up / down, down * np.exp(down * eta + log_phi)

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        y, rate, shape, scale = np.broadcast_arrays(y, *self._compound(eta, phi))
        total = (y >= 0) * np.exp(-rate)
        positive = y > 0
        total[positive] += _amounts_within(y[positive] / scale[positive], rate[positive], shape[positive])
        return np.minimum(total, 1)

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        rate, shape, scale = self._compound(eta, phi)
        return rng.gamma(draw_poisson(rng, rate) * shape, scale)

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return np.log1p(np.exp(self._log_phi(phi)) * mean ** (_power(phi[1]) - 2))


def _amounts_within(limit: Array, rate: Array, shape: Array) -> Array:
    """The probability that there are amounts, and that their sum on a scale of 1 is within a limit."""
    sd = np.sqrt(rate)
    count = np.maximum(np.floor(rate - 7 * sd), 1)
    last = rate + 7 * sd + 10
    stride = np.maximum(np.floor(np.sqrt(count / (1 + shape)) / 1.2), 1)
    total = np.zeros(len(rate))
    cells = np.flatnonzero(rate < 1e20)
    while len(cells):
        j = count[cells]
        within = special.gammainc(j * shape[cells], limit[cells])
        total[cells] += within * np.exp(special.xlogy(j, rate[cells]) - rate[cells] - special.gammaln(j + 1))
        count[cells] += stride[cells]
        cells = cells[(count[cells] < last[cells]) & (within > 1e-15)]
    return stride * total


def _series(log_y: Array, log_phi: Array, power: float) -> tuple[Array, Array, Array]:
    """The part of the log-density that is free of the mean, with its slopes in ``log phi`` and in the power.

    It sums ``exp(j z) / (j! Gamma(j shape) y)`` over the number j of amounts. As a function of
    ``2 sqrt(j / (power - 1))`` the terms are a bell of standard deviation 1. Only those under the bell are summed, and
    where it is wide, only every few of them: that is the trapezoid rule, whose error is then below 1e-12.
    """
    down = power - 1
    up = 2 - power
    shape = up / down
    z = shape * (log_y - np.log(down)) - log_phi / down - np.log(up)
    peak = np.fmin(2 * np.exp(0.5 * (up * log_y - log_phi)) / np.sqrt(up * down), 1e7)
    value, count, in_shape = np.empty((3, len(z)))
    bands = peak // _BAND
    for band in np.unique(bands):
        cells = np.flatnonzero(bands == band)
        first, last = down / 4 * np.array([max(peak[cells].min() - 9, 0), peak[cells].max() + 7]) ** 2
        stride = max(int(np.sqrt(first * down) / 1.2), 1)
        j = np.arange(max(np.floor(first) - 1, 1), last + 3, stride)
        terms = np.multiply.outer(j, z[cells])
        terms -= (special.gammaln(j + 1) + special.gammaln(j * shape))[:, None]
        top = terms.max(axis=0)
        terms -= top
        sums = np.array([np.ones(len(j)), j, j * special.digamma(j * shape)]) @ np.exp(terms, out=terms)
        value[cells] = top + np.log(stride * sums[0])
        count[cells], in_shape[cells] = sums[1:] / sums[0]
    in_power = (in_shape + count * (np.log(down) + log_phi - log_y - up)) / down**2 + count / up
    return value - log_y, -count / down, in_power
