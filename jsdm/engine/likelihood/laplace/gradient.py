"""The value and the analytic gradient of the Laplace approximation, given the mode; exact for Gaussian traits.

With g each cell's `d_logp`, w its `curvature`, and ``H = Q + Z' W Z`` at the mode u:

    v = diag(Z H^-1 Z')      s = -v w' / 2      a = H^-1 Z' s      e = g + s - w (Z a)

a is the adjoint and e the total derivative in eta. Cell effects add `ThirdOrder.shift` to s. The numbers in comments
are equations of `docs/derivations.md`.
"""

from typing import NamedTuple

import numpy as np

from jsdm.arrays import Array, Cells
from jsdm.engine.likelihood.laplace.elimination import Moments
from jsdm.engine.likelihood.laplace.inner_newton import ConditionalMode
from jsdm.engine.likelihood.observations import ThirdOrder


class Gradient(NamedTuple):
    """A gradient as it is summed: `in_coefficients`, and `in_x` for the parameters that the coefficients lack."""

    in_coefficients: Array
    in_x: Array


class Solution(NamedTuple):
    """A shard at its mode. `adjoint` is a, and `in_parameters` each cell's derivative in each of its parameters."""

    mode: ConditionalMode
    moments: Moments
    third_order: ThirdOrder
    adjoint: Array
    in_parameters: list[Array]


def laplace_loglik(mode: ConditionalMode, gradient: Gradient) -> tuple[float, Solution]:
    """The log-likelihood of a shard. Its gradient is added to the one given."""
    precision = mode.precision
    density = mode.density
    random_design = precision.random_design
    plan = random_design.plan
    coefficient_map = plan.coefficient_map
    in_coefficients = gradient.in_coefficients
    curvature = density.curvature
    moments = precision.moments()
    third_order = density.third_order()
    constant, in_phi = plan.cells.constant(random_design.phi)

    # (2), with the last Newton step taken to first order
    value = density.logp.sum() - 0.5 * (mode.effects @ random_design.times_prior(mode.effects) + precision.logdet)
    value += mode.gain + third_order.correction + constant
    effects = mode.effects + mode.step
    d_logp = density.d_logp - curvature * mode.move

    # (4) and (5). A Gaussian curvature does not depend on eta, so s and a vanish.
    adjoint = np.zeros(len(effects))
    adjoint_in_eta: Cells = 0.0
    in_eta = d_logp
    if not plan.problem.gaussian:
        shift = moments.eta * third_order.slope
        shift *= -0.5
        if np.ndim(third_order.shift):
            shift += third_order.shift
        value += np.vdot(shift, mode.move)
        adjoint = precision.solve(random_design.transpose(shift))
        adjoint_in_eta = random_design.apply(adjoint)
        in_eta = d_logp + shift - curvature * adjoint_in_eta
    in_coefficients[coefficient_map.linear] += plan.features @ in_eta.T

    # (6)
    slots = len(random_design.loadings)
    score_covariance = (moments.scores.reshape(-1, plan.problem.rows) @ curvature.T).reshape(slots, slots, len(in_eta))
    in_logdet = (score_covariance * random_design.loadings).sum(axis=1)
    in_coefficients[coefficient_map.slots] += random_design.scores(effects) @ in_eta.T - in_logdet
    if not plan.problem.gaussian:
        in_coefficients[coefficient_map.slots] += random_design.scores(adjoint) @ d_logp.T

    # (7)
    in_parameters = []
    if third_order.parameters:
        moved = adjoint_in_eta + mode.move
        half_variance = 0.5 * moments.eta
        in_parameters = [d.logp - half_variance * d.curvature + moved * d.d_logp for d in third_order.parameters]
        in_coefficients[coefficient_map.cell_effect.start :] += [cells.sum(axis=1) for cells in in_parameters]
        in_coefficients[coefficient_map.phi] += in_phi

    # (8)
    if plan.sparse_tier:
        u = effects[plan.in_sparse_tier]
        a = adjoint[plan.in_sparse_tier]
        plan.sparse_tier.add_gradient(gradient.in_x, random_design.prior, moments.nodes, moments.nodes_root, u, a)

    # (9)
    if plan.trait_tier:
        assert moments.with_slopes is not None
        in_coefficients[coefficient_map.slots] -= np.einsum("jti,ti->jt", moments.with_slopes, curvature)
        plain = (plan.trait_tier.features @ d_logp.T).ravel()
        total = (plan.trait_tier.features @ in_eta.T).ravel()
        outer = np.outer(total - 0.5 * plain, plain)
        explained = precision.schur @ precision.slopes_root
        in_covariance = 0.5 * (outer + outer.T + explained @ explained.T - precision.schur)
        plan.trait_tier.add_gradient(gradient.in_x, random_design.x, in_covariance)
    return float(value), Solution(mode, moments, third_order, adjoint, in_parameters)
