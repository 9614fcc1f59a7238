"""The likelihood of independent units by adaptive quadrature, and where that applies."""

from dataclasses import replace

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.inference.hessian_aghq import add_information
from jsdm.engine.likelihood.laplace.inner_newton import ConditionalMode
from jsdm.engine.likelihood.laplace.sparse_tier import SparseTier
from jsdm.engine.likelihood.objective import TIGHT, Objective, Point
from jsdm.engine.likelihood.quadrature.aghq import Units, integrated
from jsdm.engine.likelihood.shards import Laplace, Solution, accumulate
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.problem import Problem
from jsdm.parallel import engine_context

MAX_RANK = 3
_NODES = {0: 1, 1: 25, 2: 13, 3: 9}  # for each axis, by rank
_NEARLY_NORMAL_NODES = {0: 1, 1: 11, 2: 7, 3: 5}
_FINE_NODES = {0: 1, 1: 61, 2: 25, 3: 13}
_MOST_WORK = 3e8
_FEW_TRAITS = 15


def quadrature_rank(coefficient_map: CoefficientMap) -> int | None:
    """The number of scores in each unit, or None unless units are independent and have at most `MAX_RANK`."""
    terms = coefficient_map.layout.problem.terms
    if any(t.on_traits or t.block.source is not None or not np.array_equal(t.level, terms[0].level) for t in terms):
        return None
    rank = sum(len(component.columns) for component in coefficient_map.components if component.tier != "cell")
    return rank if terms and rank <= MAX_RANK else None


def default_nodes(problem: Problem, rank: int) -> int:
    """The nodes for each axis. Many traits leave the scores' posterior close to normal, which takes fewer."""
    return (_NEARLY_NORMAL_NODES if problem.traits > 2 * _FEW_TRAITS else _NODES)[rank]


def error_within_cells(point: Point) -> float:
    """How much the Laplace approximation overstates the integrals over cells' own effects, at the other modes."""
    error = 0.0
    for mode in (solution.mode for solution in point.state if isinstance(solution, Solution)):
        design = mode.precision.random_design
        density = mode.density
        cell_sd, phi = (
            design.coefficients[rows]
            for rows in (design.plan.coefficient_map.cell_effect, design.plan.coefficient_map.phi)
        )
        if (np.abs(cell_sd) > 1).any():
            exact = integrated(design.plan.cells, density.eta, cell_sd, phi)[0]
            error += float((density.logp - exact).sum()) + density.third_order().correction
    return error


def accurate_loglik(problem: Problem, x: Array) -> float | None:
    """The log-likelihood by quadrature with many nodes; None where quadrature does not apply."""
    with engine_context():
        rank = quadrature_rank(CoefficientMap(ParameterLayout(problem)))
        if rank is None or problem.reml:
            return None
        affordable = max(int((_MOST_WORK / problem.y.size) ** (1 / max(rank, 1))), 5)
        fine = replace(problem, quadrature_points=min(_FINE_NODES[rank], affordable))
        return Quadrature(CoefficientMap(ParameterLayout(fine))).loglik(x, None, TIGHT)[0]


class Quadrature(Laplace):
    """The likelihood of a problem with a `quadrature_rank`. Modes and the preconditioner are Laplace's."""

    def __init__(self, coefficient_map: CoefficientMap, nodes: SparseTier | None = None) -> None:
        super().__init__(coefficient_map, nodes)
        self.units = {chunk: Units(chunk, self.problem.quadrature_points) for chunk in self.chunks}
        if coefficient_map.cell_effect.stop > coefficient_map.cell_effect.start:
            self.noise = 1e-2  # over a cell's own effect, the gradient is the integral's and not the rule's

    def add_chunk(self, mode: ConditionalMode, in_coefficients: Array, in_x: Array) -> tuple[float, Solution]:
        solution = accumulate(mode, np.zeros(in_coefficients.shape), np.zeros(len(in_x)))[1]
        return self.units[mode.precision.plan].integrate(solution, in_coefficients), solution

    def information(self, point: Point) -> Array:
        # Few traits leave posteriors too far from normal for Louis's identity, and make differencing cheap.
        return super().information(point) if self.problem.traits > _FEW_TRAITS else Objective.information(self, point)

    def table_information(self, point: Point, in_coefficients: Array) -> Array:
        information = np.zeros((in_coefficients.size, in_coefficients.size))
        for solution in self._solutions(point, TIGHT, in_coefficients):
            add_information(self.units[solution.mode.precision.plan], solution.mode, information)
        return information
