"""The restricted likelihood behind the intervals of structured models.

An intercept absorbs whatever all levels share, which is much of a tree's or a field's variance. Maximum likelihood
takes that for an absence of structure, so it sets rho and the range too low, by more than its intervals allow for.
Integrating the fixed effects out removes most of that bias: exactly for Gaussian traits (REML), and otherwise by the
Laplace approximation.
"""

from dataclasses import replace

from jsdm.design.method import Choice
from jsdm.engine import loosened
from jsdm.errors import JsdmError, warn
from jsdm.results.inference.quantities import Quantity
from jsdm.results.refit import refit
from jsdm.results.state import FitState, once_per_fit
from jsdm.validation import check_choice

MOST_COEFFICIENTS = 200
"""The fixed effects form a dense block, so by default no more than this many are integrated out."""

_TOLERANCE = 1e-5  # the restricted likelihood can rise for ever, and ever more slowly, as a range grows
_UNFINISHED = 0.01  # a search that expects to gain more than this has not found a maximum
_OFF_BOUNDARY = 0.2  # in typical units


def check_reml(reml: bool | str) -> None:
    """Refuse what is not a value of the intervals' `reml` option."""
    check_choice("reml", reml, ("auto", True, False))


def basis(fit: FitState, quantity: Quantity, reml: bool | str = "auto") -> FitState:
    """The fit whose likelihood gives a quantity's interval. The restricted one says nothing of the fixed effects."""
    return restricted(fit, reml) if (quantity.depends >= fit.layout.fixed.stop).all() else fit


def restricted(fit: FitState, reml: bool | str) -> FitState:
    """The fit that intervals for variances, rho and the like are drawn from, given the `reml` option."""
    check_reml(reml)
    problem = fit.problem
    if reml == "auto":
        structured = any(problem.terms[i].block.source is not None for i in fit.spec.term_names.modelled)
        reml = structured and len(problem.fixed) <= MOST_COEFFICIENTS
    if not reml or problem.reml or not len(problem.fixed):
        return fit
    if problem.quadrature_points:
        raise JsdmError("reml=True does not work with quadrature. Leave it out, or fit with integration='laplace'.")
    if (found := _restricted_fit(fit)) is None:
        warn("The restricted likelihood has no clear maximum, so these intervals use the fit's and may be biased.")
    return found or fit


@once_per_fit
def _restricted_fit(fit: FitState) -> FitState | None:
    """The fit by the restricted likelihood; None if that has no clear maximum."""
    method = replace(fit.assembly.method, reml=Choice(True, "intervals of variances are less biased with it"))
    start = fit.layout.off_boundaries(fit.x, _OFF_BOUNDARY)
    try:
        found = refit(fit.assembly, method=method, start=start, control=loosened(fit.control, _TOLERANCE))
    except JsdmError:
        return None
    return found if found.estimate.remaining <= _UNFINISHED and not found.estimate.diverged else None
