"""The observed information, by the fastest route that is accurate for the model."""

from typing import Literal

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.inference.hessian_aghq import add_information
from jsdm.engine.inference.hessian_numeric import differenced_information
from jsdm.engine.inference.hessian_rows import RowHessian
from jsdm.engine.likelihood.gaussian import GaussianSufficient
from jsdm.engine.likelihood.laplace.gradient import Gradient
from jsdm.engine.likelihood.marginal import MarginalLikelihood
from jsdm.engine.likelihood.objective import TIGHT, Objective, Point
from jsdm.engine.likelihood.quadrature.applicability import FEW_TRAITS
from jsdm.engine.likelihood.shards import QuadratureShard

Route = Literal["closed form", "rows", "Louis", "differences"]
_LEAST_NOISE = 1e-3  # a Gaussian cell's own variance, relative to its trait's


def choose_information(objective: Objective, point: Point) -> Route:
    """The route to the information at a point."""
    problem = objective.problem
    if isinstance(objective, GaussianSufficient):
        return "closed form" if objective.has_closed_information else "differences"
    if problem.reml or not objective.coefficient_map.independent_rows or _sigma_vanishes(objective, point):
        return "differences"
    if not problem.quadrature_points:
        return "rows"
    # Few traits leave posteriors too far from normal for Louis's identity, and make differencing cheap.
    return "Louis" if problem.traits > FEW_TRAITS else "differences"


def observed_information(objective: Objective, point: Point) -> Array:
    """The Hessian of the objective, which includes the prior's precision."""
    route = choose_information(objective, point)
    if route == "differences":
        return differenced_information(objective, point)
    if isinstance(objective, GaussianSufficient):
        return objective.closed_information(point)
    assert isinstance(objective, MarginalLikelihood)
    coefficient_map = objective.coefficient_map
    gradient = objective.zero_gradient()
    over_shards = _by_rows if route == "rows" else _by_louis
    information = coefficient_map.project(point.x, over_shards(objective, point, gradient))
    if not coefficient_map.is_linear:
        information -= coefficient_map.chain_hessian(point.x, gradient.in_coefficients)
    return objective.prior.add_to(information)


def _by_rows(objective: MarginalLikelihood, point: Point, gradient: Gradient) -> Array:
    hessian = RowHessian(objective.coefficient_map)
    for solution in objective.solutions(point, TIGHT, gradient):
        hessian.add(solution.mode, solution.moments, solution.third_order, solution.adjoint)
    return hessian.information()


def _by_louis(objective: MarginalLikelihood, point: Point, gradient: Gradient) -> Array:
    size = gradient.in_coefficients.size
    information = np.zeros((size, size))
    for shard, solution in zip(objective.shards, objective.solutions(point, TIGHT, gradient)):
        assert isinstance(shard, QuadratureShard)
        add_information(shard.units, solution.mode, information)
    return information


def _sigma_vanishes(objective: Objective, point: Point) -> bool:
    """Whether some normal trait has so little noise that the analytic routes cannot cancel its cells' derivatives."""
    problem = objective.problem
    coefficient_map = objective.coefficient_map
    sds = coefficient_map(point.x)[coefficient_map.cell_effect.start : coefficient_map.phi.start + 1]
    noisy = (sds**2).sum(axis=0) > _LEAST_NOISE * problem.residual_scale**2
    return not noisy[problem.traits_where(lambda family: family.normal)].all()
