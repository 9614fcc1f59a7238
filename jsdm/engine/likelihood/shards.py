"""The Laplace approximation for any model, with its analytic gradient; exact for Gaussian traits.

With g the score, w the weight and ``H = Q + Z' W Z`` at the mode u:

    v = diag(Z H^-1 Z')      s = -v w' / 2      a = H^-1 Z' s      e = g + s - w (Z a)

e is the total derivative in eta. A loading's derivative sums ``e u + g a - w cov(score, eta)`` over rows.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.inference.hessian_rows import RowHessian
from jsdm.engine.likelihood.laplace.elimination import (
    EliminationPlan,
    Moments,
    PrecisionFactor,
    RandomDesign,
    trait_blocks,
)
from jsdm.engine.likelihood.laplace.inner_newton import ConditionalMode, find_mode
from jsdm.engine.likelihood.laplace.sparse_tier import SparseTier
from jsdm.engine.likelihood.objective import TIGHT, Objective, Point
from jsdm.engine.likelihood.observations import ThirdOrder
from jsdm.errors import JsdmError
from jsdm.linalg.dense import ridged

_CHUNK_CELLS = 30_000  # a few arrays of this size stay in the processor's cache
_KEPT_CELLS = 1_500_000  # beyond this, only the modes are kept between evaluations


class Solution(NamedTuple):
    """One chunk of rows at its mode. `adjoint` is a, and `in_parameters` each cell's derivative in each parameter."""

    mode: ConditionalMode
    moments: Moments
    third_order: ThirdOrder
    adjoint: Array
    in_parameters: list[Array]


class Laplace(Objective):
    """The likelihood, summed over chunks of rows when rows are independent."""

    def __init__(self, coefficient_map: CoefficientMap, nodes: SparseTier | None = None) -> None:
        super().__init__(coefficient_map)
        problem = self.problem
        self.independent = not problem.reml and is_independent(coefficient_map)
        count = -(-problem.y.size // max(_CHUNK_CELLS, 100 * problem.traits)) if self.independent else 1
        edges = np.linspace(0, problem.rows, count + 1).astype(int)
        self.chunks = [
            EliminationPlan(problem.take(slice(a, b)), coefficient_map, sparse_tier=nodes) for a, b in pairwise(edges)
        ]
        self.keeps = count == 1 or problem.y.size <= _KEPT_CELLS
        self.dense = self._affords_dense_curvature()

    def loglik(self, x: Array, state: Any, tolerance: float) -> tuple[float, Array, Any]:
        coefficients = self.coefficient_map(x)
        total = 0.0
        in_coefficients = np.zeros(coefficients.shape)
        in_x = np.zeros(len(x))
        states = []
        for chunk, near in zip(self.chunks, state or [None] * len(self.chunks)):
            near = near.mode if isinstance(near, Solution) else near
            mode = find_mode(RandomDesign(chunk, x, coefficients), near, tolerance)
            if mode is None:
                return np.nan, in_x, None
            value, solution = self.add_chunk(mode, in_coefficients, in_x)
            total += value
            states.append(solution if self.keeps else mode.effects + mode.step)
        return total, in_x + self.coefficient_map.chain_gradient(x, in_coefficients), states

    def add_chunk(self, mode: ConditionalMode, in_coefficients: Array, in_x: Array) -> tuple[float, Solution]:
        """See `accumulate`."""
        return accumulate(mode, in_coefficients, in_x)

    def approximate_information(self, point: Point) -> Array | sp.csr_array:
        """Gauss-Newton in the coefficients and loadings, whole or trait by trait; squared scores for the rest."""
        coefficient_map = self.coefficient_map
        traits = self.problem.traits
        height = coefficient_map.slots.stop
        linear: Any = 0.0
        others = coefficient_map.shape[0] - height
        rest = np.zeros((others, others, traits))
        for solution in self._solutions(point, 1e-2):
            precision = solution.mode.precision
            features = _features(solution.mode)
            curvature = precision.curvature
            if self.dense:
                precision = (
                    precision
                    if curvature.min() >= 0
                    else PrecisionFactor(precision.random_design, np.maximum(curvature, 0))
                )
                linear = linear + precision.information(features)
            else:
                marginal = np.maximum(curvature - curvature * curvature * solution.moments.eta, 0)
                linear = linear + trait_blocks(features, marginal, features)
            if len(rest):
                cells = np.array(solution.in_parameters)
                phi = precision.random_design.coefficients[coefficient_map.phi]
                cells[len(cells) - len(phi) :] += precision.plan.cells.constant_slopes(phi)
                rest += np.einsum("pti,qti->pqt", cells, cells)
        size = coefficient_map.shape[0] * traits
        # A trait's parameters can trade off, as the Tweedie phi and power do for amounts far from 1.
        a, b, trait = np.indices(rest.shape).reshape(3, -1)
        rows = (height + a) * traits + trait
        columns = (height + b) * traits + trait
        if self.dense:
            matrix = np.zeros((size, size))
            matrix[: height * traits, : height * traits] = linear
            matrix[rows, columns] = rest.ravel()
            return self.project(point.x, matrix)
        a, b, trait = np.indices(linear.shape).reshape(3, -1)
        at = np.append(a * traits + trait, rows), np.append(b * traits + trait, columns)
        jacobian = coefficient_map.jacobian(point.x)
        return jacobian @ sp.csr_array((np.append(linear, rest), at), shape=(size, size)) @ jacobian.T

    def preconditioner(self, point: Point) -> Callable[[Array], Array]:
        """Trait-by-trait blocks miss the moves of all traits that a shift of the scores undoes; add those."""
        by_trait = super().preconditioner(point)
        coefficient_map = self.coefficient_map
        height = coefficient_map.slots.start + coefficient_map.row_slots
        local = slice(coefficient_map.slots.start, coefficient_map.slots.start + coefficient_map.row_slots)
        free = np.flatnonzero((coefficient_map.direct[:height] >= 0).all(axis=1))
        if self.dense or not coefficient_map.row_slots or not len(free):
            return by_trait
        gram = 0.0
        for chunk, state in zip(self.chunks, point.state):
            effects = state.mode.effects if isinstance(state, Solution) else state
            features = np.vstack([chunk.features, effects[chunk.in_row_tier].reshape(chunk.local, -1)])[free]
            gram = gram + features @ features.T
        at = coefficient_map.direct[free]
        loadings = coefficient_map(point.x)[local]
        matrix: Array = np.kron(gram, np.eye(len(loadings))).reshape(len(free), len(loadings), len(free), -1)
        each = np.arange(len(free))
        matrix[each, :, each, :] += (loadings * self.layout.penalty[at][:, None]) @ loadings.T
        matrix = matrix.reshape(len(free) * len(loadings), -1)
        factor = ridged(matrix + np.diag(np.repeat(free >= local.start, len(loadings))))

        def solve(gradient: Array) -> Array:
            step = by_trait(gradient)
            step[at] += factor.solve((gradient[at] @ loadings.T).ravel()).reshape(len(free), -1) @ loadings
            return step

        return solve

    def information(self, point: Point) -> Array:
        # A dropped sigma makes the cells' derivatives too large for the analytic form to cancel them.
        plain = not any(family.normal for family, _ in self.problem.families) or self._sigma_matters(point)
        if not (self.independent and plain):
            return super().information(point)
        in_coefficients = np.zeros(self.coefficient_map.shape)
        information = self.project(point.x, self.table_information(point, in_coefficients))
        if not self.coefficient_map.is_linear:
            information -= self.coefficient_map.chain_hessian(point.x, in_coefficients)
        return self.layout.penalise(information)

    def table_information(self, point: Point, in_coefficients: Array) -> Array:
        """The information of independent rows in the flattened table. The gradient is added to `in_coefficients`."""
        hessian = RowHessian(self.coefficient_map)
        for solution in self._solutions(point, TIGHT, in_coefficients):
            hessian.add(solution.mode, solution.moments, solution.third_order, solution.adjoint)
        return hessian.information()

    def fixed_information(self, point: Point) -> Array | None:
        fixed = self.problem.fixed
        if not self.problem.gaussian or not len(fixed):
            return None
        spread = fixed.matrix()
        factors = (solution.mode.precision for solution in self._solutions(point, 1e-2))
        return spread.T @ sum(f.information(f.plan.problem.fixed.features) for f in factors) @ spread

    def _rebuilt(self, coefficient_map: CoefficientMap) -> Objective:
        return type(self)(coefficient_map, self.chunks[0].sparse_tier)

    def _sigma_matters(self, point: Point) -> bool:
        coefficients = self.coefficient_map(point.x)
        variance = (coefficients[self.coefficient_map.cell_effect.start : self.coefficient_map.phi.start + 1] ** 2).sum(
            axis=0
        )
        gaussian = np.concatenate([traits for family, traits in self.problem.families if family.normal])
        return bool((variance > 1e-3 * self.problem.scale**2)[gaussian].all())

    def _solutions(self, point: Point, tolerance: float, in_coefficients: Array | None = None) -> Iterator[Solution]:
        """Each chunk at the point, solved again if it was not kept or if the table's gradient is wanted."""
        coefficients = self.coefficient_map(point.x)
        for chunk, state in zip(self.chunks, point.state or [None] * len(self.chunks)):
            if isinstance(state, Solution) and in_coefficients is None:
                yield state
                continue
            near = state.mode if isinstance(state, Solution) else state
            mode = find_mode(RandomDesign(chunk, point.x, coefficients), near, tolerance)
            if mode is None:
                raise JsdmError("The random effects have no clear mode at this fit. Use fewer axes or another family.")
            yield self.add_chunk(mode, 0 * coefficients if in_coefficients is None else in_coefficients, 0 * point.x)[1]

    def _affords_dense_curvature(self) -> bool:
        """Whether the whole Gauss-Newton matrix costs no more than the iterations that it saves."""
        coefficient_map = self.coefficient_map
        cells = self.problem.y.size
        size = coefficient_map.slots.stop * self.problem.traits
        scores = (coefficient_map.slots.stop - coefficient_map.slots.start) * self.problem.rows
        cost = size**2 * (scores + size / 2) / 400 + 5 * size * (scores + 2 * size)
        # Many independent rows leave traits little to say about each other, so it saves fewer iterations there.
        worth = 3 * (4000 + min(cells, 20_000)) + cells / 2 if self.independent else 60 * (4000 + cells)
        return bool(cost < 60 * worth and size * scores < 5e7)


def is_independent(coefficient_map: CoefficientMap) -> bool:
    """Whether no random effect reaches more than one row."""
    shared = any(term.on_traits for term in coefficient_map.layout.problem.terms)
    return not shared and all(component.tier != "node" for component in coefficient_map.components)


def accumulate(mode: ConditionalMode, in_coefficients: Array, in_x: Array) -> tuple[float, Solution]:
    """A chunk's log-likelihood. Its gradient is added to `in_coefficients` and, for what the table lacks, to `in_x`."""
    precision = mode.precision
    density = mode.density
    random_design = mode.precision.random_design
    plan = random_design.plan
    coefficient_map = random_design.plan.coefficient_map
    curvature = density.curvature
    moments = precision.moments()
    third_order = density.third_order()
    constant, in_phi = plan.cells.constant(random_design.coefficients[coefficient_map.phi])
    value = density.logp.sum() - 0.5 * (mode.effects @ random_design.times_prior(mode.effects) + precision.logdet)
    value += mode.gain + third_order.correction + constant

    effects = mode.effects + mode.step
    d_logp = density.d_logp - curvature * mode.move
    adjoint = np.zeros(len(effects))
    in_eta = d_logp
    moved: Any = 0.0
    if not plan.problem.gaussian:
        shift = moments.eta * third_order.slope
        shift *= -0.5
        if np.ndim(third_order.shift):
            shift += third_order.shift
        value += np.vdot(shift, mode.move)
        adjoint = precision.solve(random_design.transpose(shift))
        moved = random_design.apply(adjoint)
        in_eta = d_logp + shift - curvature * moved
    in_parameters = []
    if third_order.parameters:
        moved = moved + mode.move
        half = 0.5 * moments.eta
        in_parameters = [d.logp - half * d.curvature + moved * d.d_logp for d in third_order.parameters]
        in_coefficients[coefficient_map.cell_effect.start :] += [cells.sum(axis=1) for cells in in_parameters]
        in_coefficients[coefficient_map.phi] += in_phi

    slots = len(random_design.loadings)
    spread = (moments.scores.reshape(-1, plan.problem.rows) @ curvature.T).reshape(slots, slots, len(curvature))
    in_coefficients[coefficient_map.linear] += plan.features @ in_eta.T
    in_coefficients[coefficient_map.slots] += random_design.scores(effects) @ in_eta.T - (
        spread * random_design.loadings
    ).sum(axis=1)
    if not plan.problem.gaussian:
        in_coefficients[coefficient_map.slots] += random_design.scores(adjoint) @ d_logp.T
    if plan.sparse_tier:
        u = effects[plan.in_sparse_tier]
        a = adjoint[plan.in_sparse_tier]
        plan.sparse_tier.add_gradient(in_x, random_design.prior, moments.nodes, moments.nodes_root, u, a)
    if plan.trait_tier:
        in_coefficients[coefficient_map.slots] -= np.einsum("jti,ti->jt", moments.with_slopes, curvature)
        plain, total = ((plan.trait_tier.features @ cells.T).ravel() for cells in (d_logp, in_eta))
        explained = precision.schur @ precision.slopes_root
        pull = np.outer(total - 0.5 * plain, plain)
        plan.trait_tier.add_gradient(
            in_x, random_design.x, 0.5 * (pull + pull.T + explained @ explained.T - precision.schur)
        )
    return float(value), Solution(mode, moments, third_order, adjoint, in_parameters)


def _features(mode: ConditionalMode) -> Array:
    """What the linear rows and the slots of the table multiply."""
    random_design = mode.precision.random_design
    return np.vstack([random_design.plan.features, random_design.scores(mode.effects + mode.step)])
