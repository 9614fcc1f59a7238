"""Give models that are to be compared or pooled one choice of all that ``"auto"`` decides for each."""

from collections.abc import Sequence
from dataclasses import replace

from jsdm.design.assembly import Assembly, with_method, with_quadrature, with_ties
from jsdm.design.choices.integration import is_exact
from jsdm.design.distributions.ties import Ties, writes_residual
from jsdm.design.method import Choice
from jsdm.engine import ParameterLayout, PriorScales, quadrature_points
from jsdm.results.refit import refit
from jsdm.results.state import FitState

_REASON = "models that are compared or pooled must be fitted alike"


def leading_ties(assemblies: Sequence[Assembly]) -> Ties:
    """The ties of the first model that chose any; and for each family that it had no choice about, the next one's."""
    automatic = [one.ties for one in assemblies if one.spec.options.dispersion == "auto"]
    if not automatic:
        return Ties()
    decided = {name: name in ties.by_trait for ties in reversed(automatic) for name in (*ties.evidence, *ties.by_trait)}
    return Ties(frozenset(name for name, apart in decided.items() if apart), automatic[0].residual_axes)


def tied_like(assembly: Assembly, ties: Ties) -> Assembly:
    """A model with other ties, unless its `dispersion` was set outright; the same object if nothing changes."""
    if writes_residual(assembly.problem):
        ties = replace(ties, residual_axes=0)
    if assembly.spec.options.dispersion != "auto" or ties == assembly.ties:
        return assembly
    other = with_ties(assembly, replace(ties, evidence={}), _REASON)
    same = (
        ParameterLayout(other.problem).size == ParameterLayout(assembly.problem).size
        and other.problem.residual == assembly.problem.residual
    )
    return assembly if same else other


def tied_size(assembly: Assembly) -> int:
    """The number of identified parameters that a model has before any tie is released."""
    problem = tied_like(assembly, Ties()).problem
    return ParameterLayout(problem).size - sum(term.block.structure.spare for term in problem.terms)


def by_quadrature(assembly: Assembly) -> Assembly | None:
    """A model with quadrature, if it needs any; None if quadrature does not apply."""
    if assembly.problem.quadrature_points or is_exact(assembly.problem):
        return assembly
    points = quadrature_points(assembly.problem)
    return with_quadrature(assembly, points, _REASON) if points else None


def by_laplace(assembly: Assembly) -> Assembly:
    """A model without quadrature."""
    return with_quadrature(assembly, 0, _REASON) if assembly.problem.quadrature_points else assembly


def with_prior(assembly: Assembly, scales: PriorScales) -> Assembly:
    """A model with another prior."""
    return with_method(assembly, replace(assembly.method, prior=Choice(scales, _REASON)))


def refitted(fits: Sequence[FitState], alike: Sequence[Assembly]) -> list[FitState]:
    """The fits of models that were made alike; those that did not change are not fitted again."""
    return [fit if one is fit.assembly else refit(one) for fit, one in zip(fits, alike)]
