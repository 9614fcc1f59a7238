"""The error in the integral over the random effects, and whether it is enough to bias the estimates."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jsdm.arrays import Array
from jsdm.design.choices.integration import FEW_CELLS
from jsdm.engine import accurate_loglik, laplace_correction, quadrature_rank
from jsdm.results.checks.boundaries import scaled_factor
from jsdm.results.checks.reason import Reason, figure
from jsdm.results.state import FitState

_VISIBLE = 1.0  # in the log-likelihood
_BIAS = 0.05  # of the random effects' standard deviation
_QUADRATURE_CELLS = 30_000
_LARGE_SD = 2.0


@dataclass(frozen=True)
class Approximation:
    """How far the fit's log-likelihood is from the exact one at the same estimates.

    Attributes
    ----------
    error
        The fit's log-likelihood less the exact one; NaN if it could not be measured.
    se
        The Monte Carlo standard error of that, 0 for quadrature.
    method
        "exact", where there is nothing to approximate, "quadrature" or "importance sampling".
    """

    error: float
    se: float
    method: str


def at_risk(fit: FitState) -> bool:
    """Whether the fit is of a kind that Laplace serves badly, and small enough for that to be measured quickly.

    That takes effects that are large and rest on little information: a cell's own, or those of a few binary cells.
    """
    problem = fit.problem
    if problem.gaussian or problem.quadrature_points or problem.y.size > _QUADRATURE_CELLS:
        return False
    categorical = any(family.categorical for family, _ in problem.families)
    for number in fit.spec.term_names.modelled:
        block = problem.terms[number].block
        squares = scaled_factor(fit, number) ** 2
        few = categorical and fit.nobs <= FEW_CELLS * block.levels
        if few or squares[:, block.structure.shared :].max(initial=0) > _LARGE_SD**2:
            return True
    return False


def measure(fit: FitState, x: Array) -> Approximation:
    """The error at some parameters."""
    problem = fit.problem
    if problem.gaussian or not (problem.terms or np.ndim(problem.variance)):
        return Approximation(0.0, 0.0, "exact")
    exact = accurate_loglik(problem, x) if problem.quadrature_points or problem.y.size <= _QUADRATURE_CELLS else None
    if exact is None:
        found = laplace_correction(problem, x, fit.control.seed)
        figures = (-found.value, found.error) if found.reliable else (np.nan, np.nan)
        return Approximation(*figures, "importance sampling")
    return Approximation(fit.optimum.likelihood.loglik(x, fit.optimum.point) - exact, 0.0, "quadrature")


def judge(fit: FitState, found: Approximation) -> Iterator[Reason]:
    """An error that is the same for all parameters only shifts the log-likelihood; one that is not moves them."""
    name = "quadrature" if fit.problem.quadrature_points else "Laplace approximation"
    if np.isnan(found.error):
        message = (
            f"The error of the {name} could not be measured: too many effects depend on each other. With few binary "
            "responses or small counts for each effect, it tends to understate variances; "
            "conf_int(method='bootstrap') shows whether it does here."
        )
        yield Reason("note", "approximation", message)
        return
    if not fit.converged or abs(found.error) - 2 * found.se < 0.3 * _VISIBLE:
        return
    side = "high" if found.error > 0 else "low"
    size = f"The {name} puts the log-likelihood {figure(round(abs(found.error), 1))} too {side}"
    shift, bias = _shift(fit)
    if (abs(shift) > 1 and abs(bias) > _BIAS) or abs(found.error) > max(0.25 * fit.df_model, 0.25 * fit.n_units):
        remedy = "Use fewer random effects, or check the estimates with conf_int(method='bootstrap')."
        if not fit.problem.quadrature_points and quadrature_rank(fit.problem) is not None:
            remedy = "Refit with integration='aghq'."
        effect = f", and {'shrinks' if bias > 0 else 'inflates'} the random effects' variances"
        message = f"{size}{effect * (abs(bias) > _BIAS)}. {remedy}"
        yield Reason("bad" if abs(shift) > 3 and abs(bias) > 4 * _BIAS else "caution", "approximation", message)
    elif abs(found.error) - 2 * found.se > _VISIBLE:
        message = (
            f"{size}. That barely moves the estimates, but do not choose between models on differences in AIC "
            f"under {figure(round(2 * abs(found.error)))}."
        )
        yield Reason("note", "approximation", message)


def _shift(fit: FitState) -> tuple[float, float]:
    """How far the exact likelihood would move the overall size of the random effects: in standard errors, and in logs.

    A Newton step moves it by the slope of the error along the direction in which it varies with the other parameters.
    """
    layout = fit.layout
    slope = np.zeros(len(fit.x))
    for at in layout.terms:
        slope[at.block] = (layout.zero_is_boundary * fit.x / layout.scale**2)[at.block]
    slope /= slope @ fit.x + 1e-300
    direction = fit.covariance.matrix @ slope
    se = max(float(slope @ direction), 1e-300) ** 0.5
    step = min(1.0, 0.1 / se)
    low, high = (measure(fit, fit.x + side * step * direction / se).error for side in (-1, 1))
    shift = float(np.nan_to_num((low - high) / (2 * step)))
    return shift, shift * se
