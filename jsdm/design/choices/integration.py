"""The choice between the Laplace approximation and quadrature, under ``integration="auto"``."""

import numpy as np

from jsdm.design.method import Choice
from jsdm.engine import MAX_QUADRATURE_RANK, Optimum, Problem, quadrature_points
from jsdm.errors import JsdmError

FEW_CELLS = 12
"""Up to this many binary or ordinal cells in a unit, the Laplace approximation biases loadings materially."""
_ERROR = 0.5  # in the log-likelihood, for each trait
_MOST_CELLS = 200_000


def first_integration(problem: Problem, asked: str) -> Choice[int]:
    """The quadrature nodes for each axis, as far as they can be chosen before a fit."""
    if is_exact(problem):
        return Choice(0, "the likelihood is exact")
    if asked == "laplace":
        return Choice(0, "integration='laplace' was given")
    if asked == "auto":
        units = len(np.unique(problem.terms[0].level)) if problem.terms else problem.rows
        few = (problem.observed * problem.weights).sum() <= FEW_CELLS * units
        if not (all(family.categorical for family, _ in problem.families) and few):
            return Choice(0, "nothing calls for quadrature")
    if points := quadrature_points(problem):
        reason = f"units average at most {FEW_CELLS} binary or ordinal responses"
        return Choice(points, reason if asked == "auto" else "integration='aghq' was given")
    if asked == "aghq":
        raise JsdmError(
            "integration='aghq' needs independent units: every term on one grouping, with no tree, pedigree, kernel, "
            f"mesh or series, and at most {MAX_QUADRATURE_RANK} random effects for each unit. "
            "Use integration='laplace'."
        )
    return Choice(0, "quadrature needs independent units with few random effects")


def second_integration(optimum: Optimum) -> Choice[int] | None:
    """What ``"auto"`` turns to if a Laplace fit is unsound; None if it is sound.

    It fails to converge where two modes meet, and it inflates a Psi that is large beside counts that are mostly zero.
    """
    problem = optimum.problem
    if problem.quadrature_points or is_exact(problem):
        return None
    if not optimum.estimate.converged and any(family.bimodal for family, _ in problem.families):
        reason = "the Laplace approximation did not converge"
    elif problem.y.size <= _MOST_CELLS and abs(optimum.error_within_cells()) > _ERROR * problem.traits:
        reason = "the Laplace approximation was inaccurate for the cells' own effects"
    else:
        return None
    points = quadrature_points(problem)
    return Choice(points, reason) if points else Choice(0, f"quadrature does not apply, though {reason}")


def is_exact(problem: Problem) -> bool:
    """Whether the likelihood needs no approximation."""
    return problem.gaussian or not (problem.terms or np.ndim(problem.variance))
