"""The interval that should hold a single new observation of a cell."""

import numpy as np
from scipy import special

from jsdm.arrays import Array
from jsdm.engine import Problem
from jsdm.families import Family
from jsdm.families.averaging import normal_average
from jsdm.families.base import Phi

_HALVINGS = 44
_FARTHEST = 70.0  # asinh of a response in units of its scale, which spans every magnitude that data have
_SNAP = 1e-7  # a quantile this close to a class, a count or a bound is that value


def observation_interval(rows: Problem, phi: Array, eta: Array, variance: Array, alpha: float) -> list[Array]:
    """The central ``1 - alpha`` of each cell's response when its eta is normal. Trials give proportions."""
    ends = np.empty((2, *eta.shape))
    variance = variance + rows.variance
    for family, traits, size, parameters in rows.by_family(phi):
        centre = eta[traits]
        spread = variance[traits]
        for end, share in zip(ends, (alpha / 2, 1 - alpha / 2)):
            if family.normal:
                sd = np.sqrt(spread + rows.normal_variance(phi)[traits])
                end[traits] = family.link.inverse(centre + special.ndtri(share) * sd)
            else:
                end[traits] = _quantile(
                    family, size, parameters, centre, spread, rows.residual_scale[traits, None], share
                )
    return list(ends / rows.trials)


def _quantile(family: Family, size: Array, phi: Phi, eta: Array, variance: Array, scale: Array, share: float) -> Array:
    """The least response with at least a `share` of the distribution at or below it, by bisection."""
    unit = scale if family.link_name == "identity" else np.minimum(family.link.inverse(eta), 1.0)
    information = np.abs(family.expand(_typical_response(family, size, eta, phi), size, eta, phi).curvature)
    sharpness = np.maximum(np.sqrt(information), 1 / scale)
    low = np.full(eta.shape, -_FARTHEST)
    high = np.full(eta.shape, _FARTHEST)
    for _ in range(_HALVINGS):
        middle = 0.5 * (low + high)
        y = unit * np.sinh(middle)
        reached = normal_average(lambda at, y=y: family.cdf(y, size, at, phi), eta, variance, sharpness) >= share  # type: ignore[misc]
        low = np.where(reached, low, middle)
        high = np.where(reached, middle, high)
    found = unit * np.sinh(high)
    nearest = np.round(found) + 0.0
    return np.where(np.abs(found - nearest) <= _SNAP * np.maximum(np.abs(found), unit), nearest, found)


def _typical_response(family: Family, size: Array, eta: Array, phi: Phi) -> Array:
    return family.sample(np.random.default_rng(0), size, eta, phi)
