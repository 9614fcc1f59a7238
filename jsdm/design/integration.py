"""The choice between the Laplace approximation and quadrature."""

from dataclasses import replace

import numpy as np

from jsdm.design.assembly import Assembly
from jsdm.engine.estimate import Estimate
from jsdm.engine.layout import Layout
from jsdm.engine.objective import Point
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
    if asked == "laplace" or problem.gaussian or not problem.terms:
        return assembly
    if asked == "auto":
        few = problem.observed.sum() <= FEW_CELLS * len(np.unique(problem.terms[0].level))
        if not (all(family.categorical for family, _ in problem.families) and few):
            return assembly
    rank = quadrature_rank(Table(Layout(problem)))
    if rank is None and asked == "aghq":
        raise JsdmError(
            f"integration='aghq' needs independent units: every term on one grouping, with no tree, pedigree, kernel, "
            f"mesh or series, and at most {MAX_RANK} random effects for each unit. Use integration='laplace'."
        )
    return assembly if rank is None else _with_nodes(assembly, rank)


def second_integration(assembly: Assembly, found: Estimate, point: Point) -> Assembly | None:
    """What ``"auto"`` turns to if the Laplace fit is unsound; None if it is sound, or if quadrature does not apply.

    It fails to converge where two modes meet, and it inflates a Psi that is large beside counts that are mostly zero.
    """
    problem = assembly.problem
    if assembly.options.integration != "auto" or problem.nodes or problem.gaussian or not problem.terms:
        return None
    stuck = not found.converged and any(family.bimodal for family, _ in problem.families)
    if not stuck and not (problem.y.size <= _MOST_CELLS and abs(error_within_cells(point)) > _ERROR * problem.traits):
        return None
    rank = quadrature_rank(Table(Layout(problem)))
    return None if rank is None else _with_nodes(assembly, rank)


def _with_nodes(assembly: Assembly, rank: int) -> Assembly:
    return replace(assembly, problem=replace(assembly.problem, nodes=default_nodes(assembly.problem, rank)))
