"""Estimates, standard errors, intervals and Wald tests, under statsmodels' names."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing, suggestion
from jsdm.results.inference.hypotheses import wald_statistic
from jsdm.results.inference.intervals import IntervalOptions, intervals
from jsdm.results.inference.parameters import derived_parameters, reported
from jsdm.results.inference.quantities import Quantity, joint_covariance, standard_errors
from jsdm.results.state import FitState, once_per_fit


def fe_params(fit: FitState) -> pd.Series:
    """See `Fit.fe_params`."""
    return pd.Series(fit.x[: len(fit.problem.fixed)].copy(), fit.spec.fixed.names)


def bse_fe(fit: FitState) -> pd.Series:
    """See `Fit.bse_fe`."""
    return pd.Series(np.sqrt(fit.covariance.matrix.diagonal()[fit.layout.fixed]), fit.spec.fixed.names)


def params(fit: FitState) -> pd.Series:
    """See `Fit.params`."""
    return pd.concat([pd.Series(q.value(fit.x), q.index.copy(), copy=True) for q in reported(fit)])


@once_per_fit
def _all_standard_errors(fit: FitState) -> Array:
    return np.concatenate([standard_errors(fit, q) for q in reported(fit)])


def bse(fit: FitState) -> pd.Series:
    """See `Fit.bse`."""
    return pd.Series(_all_standard_errors(fit), params(fit).index, copy=True)


def tvalues(fit: FitState) -> pd.Series:
    """See `Fit.tvalues`."""
    unbounded = np.concatenate([np.broadcast_to(np.less(q.lower, 0), len(q.index)) for q in reported(fit)])
    return (params(fit) / bse(fit)).where(unbounded)


def pvalues(fit: FitState) -> pd.Series:
    """See `Fit.pvalues`."""
    return 2 * special.ndtr(-tvalues(fit).abs())


def cov_params(fit: FitState) -> pd.DataFrame:
    """See `Fit.cov_params`."""
    names = params(fit).index
    return pd.DataFrame(joint_covariance(fit, reported(fit)), names, names.copy())


def conf_int(fit: FitState, parm: str | Sequence[str] | None, options: IntervalOptions) -> pd.DataFrame:
    """See `Fit.conf_int`."""
    quantities = reported(fit)
    if parm is not None:
        quantities = [*quantities, *derived_parameters(fit)]
        names = pd.Index([name for quantity in quantities for name in quantity.index])
        wanted = pd.Index([parm] if isinstance(parm, str) else parm)
        if len(unknown := wanted.difference(names, sort=False)):
            raise JsdmError(f"{unknown[0]!r} is not in params. {suggestion(unknown[0], names)}")
        if wanted.empty:
            raise JsdmError("parm= is empty. Name some of params, or leave it out.")
        quantities = [q.pick(q.index.isin(wanted)) for q in quantities if q.index.isin(wanted).any()]
    table = intervals(fit, quantities, options).drop(columns="estimate")
    return table if parm is None else table.loc[wanted]


def derive(
    fit: FitState, function: Callable[[pd.Series], Any], bounds: tuple[float, float], options: IntervalOptions
) -> pd.DataFrame:
    """See `Fit.derive`."""
    quantities = reported(fit)
    names = params(fit).index

    def value(x: Array) -> Array:
        found = function(pd.Series(np.concatenate([q.value(x) for q in quantities]), names))
        return np.asarray(list(found.values()) if isinstance(found, Mapping) else found, float).ravel()

    first = pd.Series(function(params(fit)), dtype=float)
    if not (np.isfinite(first) & first.between(*bounds)).all():
        raise JsdmError(f"The function gives {listing(first)}, but its values must be finite and within {bounds}.")
    quantity = Quantity(first.index, value, np.arange(len(fit.x)), *bounds).narrowed(fit.x, fit.layout.scale)
    return intervals(fit, [quantity], options)


def wald_test(fit: FitState, r_matrix: Any) -> Any:
    """See `Fit.wald_test`."""
    from statsmodels.stats.contrast import ContrastResults

    bounded = np.concatenate([np.broadcast_to(np.greater_equal(q.lower, 0), len(q.index)) for q in reported(fit)])
    covariance = cov_params(
        fit,
    ).to_numpy()
    statistic, rank = wald_statistic(r_matrix, params(fit), covariance, len(fit.problem.fixed), bounded)
    return ContrastResults(chi2=statistic, df_denom=rank, statistic=statistic, distribution="chi2", dist_args=(rank,))
