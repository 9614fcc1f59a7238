"""Wald, profile and bootstrap intervals for any `Quantity`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from jsdm.arrays import Array
from jsdm.engine import bootstrap
from jsdm.errors import JsdmError, warn
from jsdm.results.inference.profiles import profile_ends
from jsdm.results.inference.quantities import Quantity
from jsdm.results.inference.restricted import basis, check_reml, restricted
from jsdm.results.inference.wald import wald_ends
from jsdm.results.state import FitState
from jsdm.validation import check_choice, fraction, whole_number

BOOTSTRAP_DRAWS = 500
_METHODS = ("wald", "profile", "bootstrap")
_HELD_VALUES = 30_000_000  # replicates times values in memory at once


class IntervalOptions(NamedTuple):
    """The arguments that every method with intervals takes; see `Fit.conf_int`."""

    method: str
    alpha: float
    nsim: int = BOOTSTRAP_DRAWS
    seed: int | None = None
    reml: bool | str = "auto"


def intervals(fit: FitState, quantities: Sequence[Quantity], options: IntervalOptions) -> pd.DataFrame:
    """The `estimate`, `lower` and `upper` of every value of some quantities."""
    method, alpha, nsim, seed, reml = options
    fraction("alpha", alpha)
    check_reml(reml)
    check_choice("method", method, _METHODS)
    height = -special.ndtri(alpha / 2)
    notes = {"method": method, "alpha": alpha}
    # A restricted refit estimates the fixed effects too, so one bootstrap serves all quantities.
    bases = [restricted(fit, reml) if method == "bootstrap" else basis(fit, q, reml) for q in quantities]
    if method == "wald":
        ends = [wald_ends(base, quantity, height) for base, quantity in zip(bases, quantities)]
    elif method == "profile":
        found = [profile_ends(base, quantity, height) for base, quantity in zip(bases, quantities)]
        ends = [pair for pair, _ in found]
        gains = [gain for (_, gain), base in zip(found, bases) if base is fit]
        if max(gains, default=0) > 0.01:
            warn(
                f"A profile found a log-likelihood higher than the fit's by {max(gains):.2g}, and its interval is "
                "measured from there. Fit again with more starts, as in control=jsdm.Control(n_init=50)."
            )
    else:
        draws = _replicates(bases[0], nsim, fit.control.seed if seed is None else seed)
        ends = [_percentiles(quantity, draws, alpha) for quantity in quantities]
        notes |= {"nsim": nsim, "failed": nsim - len(draws)}
    table = pd.concat(_around(quantity.value(fit.x), pair, quantity.index) for quantity, pair in zip(quantities, ends))
    table.attrs = notes | {"reml": any(base.problem.reml for base in bases)}
    return table


def _around(estimate: Array, ends: Array, index: pd.Index) -> pd.DataFrame:
    """An interval from another likelihood, or from percentiles, is widened to hold the estimate if need be."""
    lower = np.minimum(ends[0], estimate)
    upper = np.maximum(ends[1], estimate)
    return pd.DataFrame({"estimate": estimate, "lower": lower, "upper": upper}, index)


def _replicates(fit: FitState, nsim: int, seed: int) -> Array:
    """The refits that converged. A fit's latest are kept, so that all its tables can share them."""
    whole_number("nsim", nsim, least=2)
    whole_number("seed", seed, least=0)
    if np.any((fit.problem.weights != 1) & fit.problem.observed):
        raise JsdmError("A case weight stands for identical rows, which a bootstrap cannot draw. Use method='profile'.")
    if (nsim, seed) not in fit.replicates:
        draws = bootstrap(fit.problem, fit.x, fit.control, nsim, seed)
        fit.replicates = {(nsim, seed): draws[np.isfinite(draws).all(axis=1)]}
    draws = fit.replicates[nsim, seed]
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
