"""The restricted likelihood behind the intervals of structured models.

An intercept absorbs whatever all levels share, which is much of a tree's or a field's variance. Maximum likelihood
takes that for an absence of structure, so it sets rho and the range too low, by more than its intervals allow for.
Integrating the fixed effects out removes most of that bias: exactly for Gaussian traits (REML), and otherwise by the
Laplace approximation.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

from jsdm.engine.optimise.estimate import estimate, make_objective
from jsdm.engine.optimise.multistart import loadings_diverged
from jsdm.engine.parameters import off_boundaries
from jsdm.errors import JsdmError, warn
from jsdm.parallel import engine_context
from jsdm.results.inference.quantities import Quantity
from jsdm.results.state import Fitted

MOST_COEFFICIENTS = 200
"""The fixed effects form a dense block, so by default no more than this many are integrated out."""

_TOLERANCE = 1e-5  # the restricted likelihood can rise for ever, and ever more slowly, as a range grows
_UNFINISHED = 0.01  # a search that expects to gain more than this has not found a maximum
_REFITS: WeakKeyDictionary[Fitted, Fitted] = WeakKeyDictionary()


def check_reml(reml: bool | str) -> None:
    """Refuse what is not a value of the intervals' `reml` option."""
    if reml not in ("auto", True, False):
        raise JsdmError(f"reml={reml!r} must be 'auto', True or False.")


def basis(fit: Fitted, quantity: Quantity, reml: bool | str = "auto") -> Fitted:
    """The fit whose likelihood gives a quantity's interval. The restricted one says nothing of the fixed effects."""
    return restricted(fit, reml) if (quantity.depends >= fit.layout.fixed.stop).all() else fit


def restricted(fit: Fitted, reml: bool | str) -> Fitted:
    """The fit that intervals for variances, rho and the like are drawn from, given the `reml` option."""
    check_reml(reml)
    problem = fit.problem
    if reml == "auto":
        structured = any(problem.terms[i].block.source is not None for i in fit.assembly.tiers.modelled)
        reml = structured and len(problem.fixed) <= MOST_COEFFICIENTS
    if not reml or problem.reml or not len(problem.fixed):
        return fit
    if problem.quadrature_points:
        raise JsdmError("reml=True does not work with quadrature. Leave it out, or fit with integration='laplace'.")
    if fit not in _REFITS:
        problem = replace(problem, reml=True)
        control = fit.control
        with engine_context():
            objective = make_objective(problem)
        start = off_boundaries(fit.layout, fit.x, 0.2)
        try:
            found, point = estimate(objective, replace(control, tolerance=max(control.tolerance, _TOLERANCE)), start)
            clear = found.remaining <= _UNFINISHED and not loadings_diverged(objective, found.x)
        except JsdmError:
            clear = False
        if not clear:
            warn("The restricted likelihood has no clear maximum, so these intervals use the fit's and may be biased.")
            return fit
        _REFITS[fit] = Fitted(replace(fit.assembly, problem=problem), found, control, (objective, point))
    return _REFITS[fit]
