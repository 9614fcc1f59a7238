"""Wald intervals, on a scale that suits each value's bounds."""

import numpy as np
from scipy import special

from jsdm.arrays import Array
from jsdm.results.inference.quantities import Quantity
from jsdm.results.state import FitState


def wald_ends(fit: FitState, quantity: Quantity, height: float) -> Array:
    """Symmetric intervals on the plain, log or logit scale, as the bounds suggest; Fisher's z is a logit.

    Those scales put a bound infinitely far away, and say nothing when the estimate is on or near it. Such values use
    the square root or the angle instead, on which the likelihood is smooth through the bound.
    """
    value, variance, shrunk = wald_moments(fit, quantity)
    low, high = (np.broadcast_to(bound, len(value)) for bound in (quantity.lower, quantity.upper))
    return bounded_ends(value, height * np.sqrt(variance), low, high, shrunk)


def wald_moments(fit: FitState, quantity: Quantity) -> Array:
    """The values just off any boundary, their variances, and what they become when the model's variances shrink."""
    layout = fit.layout
    covariance = fit.covariance
    x = layout.off_boundaries(fit.x, 1e-3)
    matrix = covariance.matrix
    if len(covariance.flat):
        # The inverse leaves flat directions out, which would make whatever moves along them look certain.
        flat = covariance.flat * layout.scale / np.sqrt(np.maximum(np.abs(covariance.curvature), 1e-6))[:, None]
        matrix = matrix + flat.T @ flat
    variance = np.maximum(quantity.variances(x, layout.scale, matrix), 0)
    return np.array([quantity.value(x), variance, quantity.value(np.where(layout.zero_is_boundary, x / 2, x))])


def bounded_ends(value: Array, half: Array, low: Array, high: Array, shrunk: Array) -> Array:
    """``value +- half`` on the scales of `wald_ends`; `shrunk` is as in `wald_moments`."""
    step = np.outer([-1, 1], half)
    with np.errstate(all="ignore"):
        sign = np.where(np.isfinite(low), 1, -1)
        bound = np.where(np.isfinite(low), low, high)
        size = sign * (value - bound)
        # Whether the value goes to its bound (1), to infinity (-1) or to neither (0) as the variances vanish.
        power = np.sign(np.round(np.log(size / (sign * (shrunk - bound))), 6))
        root = np.maximum(1 + power * sign * step / size / 2, 0)
        one_sided = bound + sign * size * np.where((root == 0).any(0), root ** (2 * power), np.exp(sign * step / size))

        share = np.clip((value - low) / (high - low), 0, 1)
        step_share = step / (high - low)
        angle = np.arcsin(np.sqrt(share)) + step_share / np.sqrt(4 * share * (1 - share))
        logit = special.expit(special.logit(share) + step_share / (share * (1 - share)))
        near = (angle[0] <= 0) | (angle[1] >= np.pi / 2)
        two_sided = low + (high - low) * np.where(near, np.sin(np.clip(angle, 0, np.pi / 2)) ** 2, logit)
    bounds = np.isfinite(low) * 1 + np.isfinite(high)
    ends = np.choose(bounds, [value + step, one_sided, two_sided])
    # A value that is on its bound whatever the parameters, such as a correlation at rank 1, has nowhere to go.
    pinned = (half == 0) | np.isclose(value, low, 1e-13, 0) | np.isclose(value, high, 1e-13, 0)
    return np.where(pinned, value, ends)
