"""The distribution of a cell's response, averaged over a normal distribution of its eta."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jsdm.arrays import Array, Cells
from jsdm.engine.problem import Problem, take
from jsdm.families import Family
from jsdm.families.averaging import normal_average
from jsdm.families.base import Phi

_NODES = 81
_REACH = 8.0  # in standard deviations of eta
_BLOCK_CELLS = 16_000


def cache_blocks(rows: Problem) -> list[slice]:
    """Sets of rows whose cells fit in the processor's cache, for work that passes over them many times."""
    width = max(_BLOCK_CELLS // rows.traits, 1)
    return [slice(begin, min(begin + width, rows.rows)) for begin in range(0, rows.rows, width)]


def by_blocks(function: Callable[..., Array], rows: Problem, *cells: Any) -> Array:
    """Apply a function of some rows and their cell arrays to each of the `cache_blocks`, and join the results."""
    parts = [function(rows.take(block), *(take(values, block) for values in cells)) for block in cache_blocks(rows)]
    return np.concatenate(parts, axis=-1)


def presence(rows: Problem, phi: Array, eta: Array, variance: Cells) -> Array:
    """The probability that each cell's response is not zero."""
    found = np.ones(eta.shape)
    variance = np.broadcast_to(variance, eta.shape)
    for family, traits, size, parameters in rows.by_family(phi):
        if family.can_be_absent:
            found[traits] = normal_average(partial(_not_zero, family, size, parameters), eta[traits], variance[traits])
    return found


def log_density(rows: Problem, phi: Array, eta: Array, variance: Cells) -> Array:
    """The log-density of each cell's response."""
    found = np.empty(eta.shape)
    variance = np.broadcast_to(variance, eta.shape)
    for family, traits, size, parameters in rows.by_family(phi):
        y = rows.y[traits]
        mean = eta[traits]
        spread = variance[traits]
        if family.normal:
            total = spread + rows.normal_variance(phi)[traits]
            found[traits] = -0.5 * (np.log(2 * np.pi * total) + (family.link.forward(y) - mean) ** 2 / total)
            found[traits] -= np.log(y) if family.link_name == "log" else 0
        elif not spread.any():
            found[traits] = family.logpdf(y, size, mean, parameters)
        else:
            sd = np.maximum(np.sqrt(spread), 1e-6 * rows.residual_scale[traits, None])
            found[traits] = _log_integral(family, y, size, parameters, mean, sd)
    return found


def _not_zero(family: Family, size: Cells, phi: Phi, eta: Array) -> Array:
    return -np.expm1(family.logpdf(np.zeros(eta.shape), size, eta, phi))


def _log_integral(family: Family, y: Array, size: Cells, phi: Phi, mean: Array, sd: Array) -> Array:
    """Integrate over ``z = (eta - mean) / sd`` by the trapezoid rule in t, where ``z = peak + width sinh(t)``.

    A large count makes the integrand a spike, and a zero leaves it a long tail on one side. These nodes serve both.
    """
    peak, height, curvature = _peak(family, y, size, phi, mean, sd)
    width = 1 / np.sqrt(curvature)
    total = np.zeros(y.shape)
    end = np.arcsinh((np.abs(peak).clip(max=_REACH) + _REACH) / width)
    for share in np.linspace(-1, 1, _NODES):
        z = peak + width * np.sinh(share * end)
        logp = family.expand(y, size, mean + sd * z, phi).logp
        total += np.nan_to_num(np.exp(logp - 0.5 * z**2 - height)) * np.cosh(share * end)
    total *= width * 2 * end / (_NODES - 1) / np.sqrt(2 * np.pi)
    return np.log(total) + height + family.constant(y, size, phi)[0]


def _peak(family: Family, y: Array, size: Cells, phi: Phi, mean: Array, sd: Array) -> tuple[Array, Array, Array]:
    """The place, log height and curvature of the integrand's peak, by Newton steps from the response itself."""

    def expand(z: Array) -> Array:
        plain = family.expand(y, size, mean + sd * z, phi)
        return np.array([z, plain.logp - 0.5 * z**2, sd * plain.d_logp - z, 1 + sd**2 * np.maximum(plain.curvature, 0)])

    best = expand((family.start(y, size) - mean) / sd)
    length = np.ones(y.shape)
    for _ in range(100):
        step = length * best[2] / best[3]
        if not (step**2 * best[3] > 1e-6).any():
            break
        trial = expand(best[0] + step)
        rose = trial[1] >= best[1]
        best = np.where(rose, trial, best)
        length = np.where(rose, np.minimum(2 * length, 1), 0.25 * length)
    return best[0], best[1], best[3]
