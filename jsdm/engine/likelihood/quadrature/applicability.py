"""Which models adaptive quadrature can serve, and with how many nodes."""

import numpy as np

from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.problem import Problem

MAX_QUADRATURE_RANK = 3
FEW_TRAITS = 15
"""More traits leave a unit's scores normal enough for Louis's identity; twice as many, for fewer nodes too."""
_NODES = {0: 1, 1: 25, 2: 13, 3: 9}  # for each axis, by rank
_NEARLY_NORMAL_NODES = {0: 1, 1: 11, 2: 7, 3: 5}


def quadrature_rank(problem: Problem) -> int | None:
    """The number of scores in each unit; None unless units are independent and have at most `MAX_QUADRATURE_RANK`."""
    terms = problem.terms
    if any(t.on_traits or t.block.source is not None or not np.array_equal(t.level, terms[0].level) for t in terms):
        return None
    components = CoefficientMap(ParameterLayout(problem)).components
    rank = sum(len(component.columns) for component in components if component.tier != "cell")
    integrates = len(terms) > 0 or np.ndim(problem.variance) > 0
    return rank if integrates and rank <= MAX_QUADRATURE_RANK else None


def quadrature_points(problem: Problem) -> int | None:
    """The default number of nodes for each axis; None where quadrature does not apply."""
    rank = quadrature_rank(problem)
    nodes = _NEARLY_NORMAL_NODES if problem.traits > 2 * FEW_TRAITS else _NODES
    return None if rank is None else nodes[rank]
