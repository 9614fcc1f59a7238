"""Wald, profile and bootstrap intervals for any `Quantity`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import special

from jsdm.arrays import Array
from jsdm.engine.bootstrap import bootstrap
from jsdm.engine.profile import Measure, Profile, off_boundaries
from jsdm.errors import JsdmError, listing, suggestion, warn
from jsdm.parallel import run_many
from jsdm.results.fitted import Fitted
from jsdm.results.quantities import Quantity

_METHODS = ("wald", "profile", "bootstrap")
_HELD_VALUES = 30_000_000  # replicates times values in memory at once
_REPLICATES: WeakKeyDictionary[Fitted, tuple[tuple[int, int], Array]] = WeakKeyDictionary()


def intervals(
    fit: Fitted, quantities: Sequence[Quantity], method: str, alpha: float, nsim: int, seed: int | None
) -> pd.DataFrame:
    """The `estimate`, `lower` and `upper` of every value of some quantities."""
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise JsdmError(f"alpha={alpha!r} must lie between 0 and 1: 0.05 gives a 95% interval.")
    if method not in _METHODS:
        raise JsdmError(f"method={method!r} is not a kind of interval. {suggestion(method, _METHODS)}")
    height, notes = -special.ndtri(alpha / 2), {"method": method, "alpha": alpha}
    if method == "wald":
        ends = [_wald(fit, quantity, height) for quantity in quantities]
    elif method == "profile":
        ends = [_profiles(fit, quantity, height) for quantity in quantities]
    else:
        draws = _replicates(fit, nsim, fit.control.seed if seed is None else seed)
        ends = [_percentiles(quantity, draws, alpha) for quantity in quantities]
        notes |= {"nsim": nsim, "failed": nsim - len(draws)}
    table = pd.concat(
        pd.DataFrame({"estimate": q.value(fit.x), "lower": lower, "upper": upper}, q.index)
        for q, (lower, upper) in zip(quantities, ends)
    )
    table.attrs = notes
    return table


def _wald(fit: Fitted, quantity: Quantity, height: float) -> Array:
    """Symmetric intervals on the plain, log or logit scale, as the bounds suggest; Fisher's z is a logit.

    Those scales put a bound infinitely far away, and say nothing when the estimate is on or near it. Such values use
    the square root or the angle instead, on which the likelihood is smooth through the bound.
    """
    value, variance, shrunk = wald_moments(fit, quantity)
    low, high = (np.broadcast_to(bound, len(value)) for bound in (quantity.lower, quantity.upper))
    ends, estimate = bounded_ends(value, height * np.sqrt(variance), low, high, shrunk), quantity.value(fit.x)
    return np.array([np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)])


def wald_moments(fit: Fitted, quantity: Quantity) -> Array:
    """The values just off any boundary, their variances, and what they become when the model's variances shrink."""
    layout, covariance = fit.layout, fit.covariance
    x, matrix = off_boundaries(layout, fit.x, 1e-3), covariance.matrix
    if len(covariance.flat):
        # The inverse leaves flat directions out, which would make whatever moves along them look certain.
        flat = covariance.flat * layout.typical / np.sqrt(np.maximum(np.abs(covariance.curvature), 1e-6))[:, None]
        matrix = matrix + flat.T @ flat
    variance = np.maximum(quantity.variances(x, layout.typical, matrix), 0)
    return np.array([quantity.value(x), variance, quantity.value(np.where(layout.vanishing, x / 2, x))])


def bounded_ends(value: Array, half: Array, low: Array, high: Array, shrunk: Array) -> Array:
    """``value +- half`` on the scales of `_wald`; `shrunk` is as in `wald_moments`."""
    step = np.outer([-1, 1], half)
    with np.errstate(all="ignore"):
        sign, bound = np.where(np.isfinite(low), 1, -1), np.where(np.isfinite(low), low, high)
        size = sign * (value - bound)
        # Whether the value goes to its bound (1), to infinity (-1) or to neither (0) as the variances vanish.
        power = np.sign(np.round(np.log(size / (sign * (shrunk - bound))), 6))
        root = np.maximum(1 + power * sign * step / size / 2, 0)
        one_sided = bound + sign * size * np.where((root == 0).any(0), root ** (2 * power), np.exp(sign * step / size))

        share, step_share = np.clip((value - low) / (high - low), 0, 1), step / (high - low)
        angle = np.arcsin(np.sqrt(share)) + step_share / np.sqrt(4 * share * (1 - share))
        logit = special.expit(special.logit(share) + step_share / (share * (1 - share)))
        near = (angle[0] <= 0) | (angle[1] >= np.pi / 2)
        two_sided = low + (high - low) * np.where(near, np.sin(np.clip(angle, 0, np.pi / 2)) ** 2, logit)
    bounds = np.isfinite(low) * 1 + np.isfinite(high)
    ends = np.choose(bounds, [value + step, one_sided, two_sided])
    # A value that is on its bound whatever the parameters, such as a correlation at rank 1, has nowhere to go.
    pinned = (half == 0) | np.isclose(value, low, 1e-13, 0) | np.isclose(value, high, 1e-13, 0)
    return np.where(pinned, value, ends)


class AngleScale:
    """One value of a quantity as an angle between 0 and pi / 2, or as it is if it has no bounds.

    Variances, rho and dispersions all meet their bounds at a finite slope on this scale, so a profile can reach them.
    """

    def __init__(self, fit: Fitted, quantity: Quantity) -> None:
        self.low, self.high = float(np.squeeze(quantity.lower)), float(np.squeeze(quantity.upper))
        self.bounds = int(np.isfinite(self.low)) + int(np.isfinite(self.high))
        self.bound = self.low if np.isfinite(self.low) else self.high
        self.unit = float(quantity.value(off_boundaries(fit.layout, fit.x, 0.3))[0]) - self.bound

    def forward(self, value: Any) -> Any:
        if not self.bounds:
            return value
        if self.bounds == 1:
            return np.arctan(np.sqrt(np.maximum((value - self.bound) / self.unit, 0)))
        return np.arcsin(np.sqrt(np.clip((value - self.low) / (self.high - self.low), 0, 1)))

    def backward(self, angle: float) -> float:
        if not self.bounds:
            return angle
        if self.bounds == 1:
            return self.bound + self.unit * (np.inf if angle >= np.pi / 2 else np.tan(angle) ** 2)
        return self.low + (self.high - self.low) * np.sin(angle) ** 2


def profile_of(fit: Fitted, quantity: Quantity) -> tuple[Profile, AngleScale]:
    """The profile of a quantity that has one value, and the scale that it is on."""
    scale, typical = AngleScale(fit, quantity), fit.layout.typical
    # Most values depend on a few parameters only, which shows at any point where nothing is zero by chance.
    generic = fit.x + 0.01 * typical * np.cos(1 + np.arange(len(typical)))
    depends = quantity.depends[quantity.slopes(generic, typical).ravel() != 0]
    angle = replace(quantity, value=lambda x: scale.forward(quantity.value(x)), depends=depends, elementwise=False)

    def gradient(x: Array) -> Array:
        return np.bincount(depends, angle.slopes(x, typical).ravel(), len(x)).astype(float)

    measure = Measure(
        lambda x: float(angle.value(x)[0]), gradient, (0, np.pi / 2) if scale.bounds else (-np.inf, np.inf)
    )
    return Profile(*fit.optimum, measure, fit.control), scale


def _profiles(fit: Fitted, quantity: Quantity, height: float) -> Array:
    job, control = partial(_profile_ends, fit, quantity, height), fit.control
    found = np.reshape(run_many(job, range(len(quantity.index)), control.n_jobs, control.progress, "profiles"), (-1, 3))
    if (lost := np.isnan(found).any(axis=1)).any():
        warn(f"The profile of {listing(quantity.index[lost])} could not be followed. Use method='bootstrap'.")
    if (gain := -found[:, 2].min(initial=0)) > 0.01:
        warn(
            f"A profile found a log-likelihood higher than the fit's by {gain:.2g}, so the intervals are too wide. "
            "Fit again with more starts, as in control=jsdm.Control(n_init=50)."
        )
    return found[:, :2].T


def _profile_ends(fit: Fitted, quantity: Quantity, height: float, number: int) -> list[float]:
    profile, scale = profile_of(fit, quantity.pick([number]))
    ends = [scale.backward(profile.end(side, height)) for side in (-1, 1)]
    return [*(ends[::-1] if ends[0] > ends[1] else ends), profile.lowest]


def _replicates(fit: Fitted, nsim: int, seed: int) -> Array:
    """The refits that converged. A fit's latest are kept, so that all its tables can share them."""
    if not (isinstance(nsim, Integral) and nsim > 1 and isinstance(seed, Integral) and seed >= 0):
        raise JsdmError(f"nsim={nsim!r} must be a whole number from 2, and seed={seed!r} one from 0.")
    if np.any((fit.problem.weights != 1) & fit.problem.observed):
        raise JsdmError("A case weight stands for identical rows, which a bootstrap cannot draw. Use method='profile'.")
    if fit not in _REPLICATES or _REPLICATES[fit][0] != (nsim, seed):
        draws = bootstrap(fit.problem, fit.x, fit.control, nsim, seed)
        _REPLICATES[fit] = (nsim, seed), draws[np.isfinite(draws).all(axis=1)]
    draws = _REPLICATES[fit][1]
    if len(draws) < 2:
        raise JsdmError(f"{nsim - len(draws)} of {nsim} bootstrap refits failed. Call check() for the reasons.")
    if len(draws) < nsim:
        warn(
            f"{nsim - len(draws)} of {nsim} bootstrap refits failed and were left out, which may narrow the intervals."
        )
    return draws


def _percentiles(quantity: Quantity, draws: Array, alpha: float) -> Array:
    count = len(quantity.index)
    parts = np.array_split(np.arange(count), 1 + count * len(draws) // _HELD_VALUES)
    # Positions (n + 1) p give the stated coverage at any n, where NumPy's default rule falls short.
    levels = alpha / 2, 1 - alpha / 2
    return np.hstack([np.quantile([quantity.value(x)[at] for x in draws], levels, 0, method="weibull") for at in parts])
