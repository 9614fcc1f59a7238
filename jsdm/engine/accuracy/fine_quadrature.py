"""The error of an approximate likelihood, by quadrature with more nodes than a search could afford."""

from dataclasses import replace

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.laplace.gradient import Solution
from jsdm.engine.likelihood.marginal import MarginalLikelihood
from jsdm.engine.likelihood.objective import TIGHT, Point
from jsdm.engine.likelihood.quadrature.aghq import integrated
from jsdm.engine.likelihood.quadrature.applicability import quadrature_rank
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.problem import Problem
from jsdm.parallel import engine_context

_FINE_NODES = {0: 1, 1: 61, 2: 25, 3: 13}  # for each axis, by rank
_FEWEST_NODES = 5
_MOST_DENSITIES = 3e8  # cells times nodes


def accurate_loglik(problem: Problem, x: Array) -> float | None:
    """The log-likelihood by quadrature with many nodes; None where quadrature does not apply."""
    with engine_context():
        rank = quadrature_rank(problem)
        if rank is None or problem.reml:
            return None
        affordable = max(int((_MOST_DENSITIES / problem.y.size) ** (1 / max(rank, 1))), _FEWEST_NODES)
        fine = replace(problem, quadrature_points=min(_FINE_NODES[rank], affordable))
        return MarginalLikelihood(CoefficientMap(ParameterLayout(fine))).loglik(x, None, TIGHT)[0]


def error_within_cells(point: Point) -> float:
    """How much the Laplace approximation overstates the integrals over cell effects, with the others at their modes.

    Cell effects whose standard deviations are all under 1 are close enough to normal to count as no error.
    """
    error = 0.0
    for solution in (state for state in point.state if isinstance(state, Solution)):
        random_design = solution.mode.precision.random_design
        density = solution.mode.density
        if np.any(density.cell_variance > 1):
            exact = integrated(random_design.plan.cells, density.eta, random_design.cell_sd, random_design.phi)[0]
            error += float((density.logp - exact).sum()) + density.third_order().correction
    return error
