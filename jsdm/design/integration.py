"""The choice between the Laplace approximation and quadrature."""

from dataclasses import replace

import numpy as np

from jsdm.design.assembly import Assembly
from jsdm.engine.estimate import Estimate
from jsdm.engine.layout import Layout
from jsdm.engine.objective import Point
from jsdm.engine.problem import Problem
from jsdm.engine.quadrature import MAX_RANK, default_nodes, error_within_cells, quadrature_rank
from jsdm.engine.table import Table
from jsdm.errors import JsdmError

FEW_CELLS = 12
"""Up to this many binary or ordinal cells in a unit, the Laplace approximation biases loadings materially."""
_ERROR = 0.5  # in the log-likelihood, for each trait
_MOST_CELLS = 200_000


def with_integration(assembly: Assembly) -> Assembly:
    """The assembly with quadrature set where it is asked for, or where ``"auto"`` calls for it."""
    problem, asked = assembly.problem, assembly.options.integration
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
    if problem.nodes or is_exact(problem):
        return assembly
    rank = quadrature_rank(Table(Layout(problem)))
    return None if rank is None else replace(assembly, problem=replace(problem, nodes=default_nodes(problem, rank)))


def by_laplace(assembly: Assembly) -> Assembly:
    """The assembly without quadrature."""
    return replace(assembly, problem=replace(assembly.problem, nodes=0)) if assembly.problem.nodes else assembly


def second_integration(assembly: Assembly, found: Estimate, point: Point) -> Assembly | None:
    """What ``"auto"`` turns to if the Laplace fit is unsound; None if it is sound, or if quadrature does not apply.

    It fails to converge where two modes meet, and it inflates a Psi that is large beside counts that are mostly zero.
    """
    problem = assembly.problem
    if assembly.options.integration != "auto" or problem.nodes or is_exact(problem):
        return None
    stuck = not found.converged and any(family.bimodal for family, _ in problem.families)
    if not stuck and not (problem.y.size <= _MOST_CELLS and abs(error_within_cells(point)) > _ERROR * problem.traits):
        return None
    return by_quadrature(assembly)
