"""The choice between the Laplace approximation and quadrature."""

from dataclasses import replace

import numpy as np

from jsdm.design.build import Assembly
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.objective import Point
from jsdm.engine.likelihood.quadrature.applicability import MAX_RANK, default_nodes, error_within_cells, quadrature_rank
from jsdm.engine.optimise.estimate import Estimate
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.problem import Problem
from jsdm.errors import JsdmError

FEW_CELLS = 12
"""Up to this many binary or ordinal cells in a unit, the Laplace approximation biases loadings materially."""
_ERROR = 0.5  # in the log-likelihood, for each trait
_MOST_CELLS = 200_000


def with_integration(assembly: Assembly) -> Assembly:
    """The assembly with quadrature set where it is asked for, or where ``"auto"`` calls for it."""
    problem = assembly.problem
    asked = assembly.options.integration
    if asked == "laplace" or is_exact(problem):
        return assembly
    if asked == "auto":
        few = (problem.observed * problem.weights).sum() <= FEW_CELLS * len(np.unique(problem.terms[0].level))
        if not (all(family.categorical for family, _ in problem.families) and few):
            return assembly
    found = by_quadrature(assembly)
    if found is None and asked == "aghq":
        raise JsdmError(
            f"integration='aghq' needs independent units: every term on one grouping, with no tree, pedigree, kernel, "
            f"mesh or series, and at most {MAX_RANK} random effects for each unit. Use integration='laplace'."
        )
    return found or assembly


def is_exact(problem: Problem) -> bool:
    """Whether the likelihood needs no approximation."""
    return problem.gaussian or not problem.terms


def by_quadrature(assembly: Assembly) -> Assembly | None:
    """The assembly with quadrature set, if it needs any; None if quadrature does not apply."""
    problem = assembly.problem
    if problem.quadrature_points or is_exact(problem):
        return assembly
    rank = quadrature_rank(CoefficientMap(ParameterLayout(problem)))
    return (
        None
        if rank is None
        else replace(assembly, problem=replace(problem, quadrature_points=default_nodes(problem, rank)))
    )


def by_laplace(assembly: Assembly) -> Assembly:
    """The assembly without quadrature."""
    return (
        replace(assembly, problem=replace(assembly.problem, quadrature_points=0))
        if assembly.problem.quadrature_points
        else assembly
    )


def second_integration(assembly: Assembly, found: Estimate, point: Point) -> Assembly | None:
    """What ``"auto"`` turns to if the Laplace fit is unsound; None if it is sound, or if quadrature does not apply.

    It fails to converge where two modes meet, and it inflates a Psi that is large beside counts that are mostly zero.
    """
    problem = assembly.problem
    if assembly.options.integration != "auto" or problem.quadrature_points or is_exact(problem):
        return None
    stuck = not found.converged and any(family.bimodal for family, _ in problem.families)
    if not stuck and not (problem.y.size <= _MOST_CELLS and abs(error_within_cells(point)) > _ERROR * problem.traits):
        return None
    return by_quadrature(assembly)
