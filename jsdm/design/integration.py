"""The choice between the Laplace approximation and quadrature."""

from dataclasses import replace

import numpy as np

from jsdm.design.assembly import Assembly
from jsdm.engine.layout import Layout
from jsdm.engine.quadrature import MAX_RANK, NODES, quadrature_rank
from jsdm.engine.table import Table
from jsdm.errors import JsdmError

FEW_CELLS = 12
"""Up to this many binary or ordinal cells in a unit, the Laplace approximation biases loadings materially."""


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
    return assembly if rank is None else replace(assembly, problem=replace(problem, nodes=NODES[rank]))


def second_integration(assembly: Assembly) -> Assembly | None:
    """What ``"auto"`` turns to if the Laplace approximation fails, as it does where two modes meet; or None."""
    problem = assembly.problem
    if assembly.options.integration != "auto" or problem.nodes or not any(f.bimodal for f, _ in problem.families):
        return None
    rank = quadrature_rank(Table(Layout(problem)))
    return None if rank is None else replace(assembly, problem=replace(problem, nodes=NODES[rank]))
