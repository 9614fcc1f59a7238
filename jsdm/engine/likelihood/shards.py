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
    """One chunk of rows at its mode. `response` is a, and `in_parameters` each cell's derivative in each parameter."""

    mode: ConditionalMode
    moments: Moments
    higher: ThirdOrder
    response: Array
    in_parameters: list[Array]


class Laplace(Objective):
    """The likelihood, summed over chunks of rows when rows are independent."""

    def __init__(self, table: CoefficientMap, nodes: SparseTier | None = None) -> None:
        super().__init__(table)
        problem = self.problem
        self.independent = not problem.reml and is_independent(table)
        count = -(-problem.y.size // max(_CHUNK_CELLS, 100 * problem.traits)) if self.independent else 1
        edges = np.linspace(0, problem.rows, count + 1).astype(int)
        self.chunks = [EliminationPlan(problem.take(slice(a, b)), table, nodes=nodes) for a, b in pairwise(edges)]
        self.keeps = count == 1 or problem.y.size <= _KEPT_CELLS
        self.dense = self._affords_dense_curvature()

    def loglik(self, x: Array, state: Any, tolerance: float) -> tuple[float, Array, Any]:
        coefficients = self.table(x)
        total = 0.0
        in_table = np.zeros(coefficients.shape)
        in_x = np.zeros(len(x))
        states = []
        for chunk, near in zip(self.chunks, state or [None] * len(self.chunks)):
            near = near.mode if isinstance(near, Solution) else near
            mode = find_mode(RandomDesign(chunk, x, coefficients), near, tolerance)
            if mode is None:
                return np.nan, in_x, None
            value, solution = self.add_chunk(mode, in_table, in_x)
            total += value
            states.append(solution if self.keeps else mode.effects + mode.step)
        return total, in_x + self.table.pull(x, in_table), states

    def add_chunk(self, mode: ConditionalMode, in_table: Array, in_x: Array) -> tuple[float, Solution]:
        """See `accumulate`."""
        return accumulate(mode, in_table, in_x)

    def curvature(self, point: Point) -> Array | sp.csr_array:
        """Gauss-Newton in the coefficients and loadings, whole or trait by trait; squared scores for the rest."""
        table = self.table
        traits = self.problem.traits
        height = table.slots.stop
        linear: Any = 0.0
        others = table.shape[0] - height
        rest = np.zeros((others, others, traits))
        for solution in self._solutions(point, 1e-2):
            factored = solution.mode.factored
            features = _features(solution.mode)
            weight = factored.weight
            if self.dense:
                factored = factored if weight.min() >= 0 else PrecisionFactor(factored.effects, np.maximum(weight, 0))
                linear = linear + factored.information(features)
            else:
                marginal = np.maximum(weight - weight * weight * solution.moments.eta, 0)
                linear = linear + trait_blocks(features, marginal, features)
            if len(rest):
                cells = np.array(solution.in_parameters)
                phi = factored.effects.coefficients[table.phi]
                cells[len(cells) - len(phi) :] += factored.plan.cells.constant_slopes(phi)
                rest += np.einsum("pti,qti->pqt", cells, cells)
        size = table.shape[0] * traits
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
        jacobian = table.jacobian(point.x)
        return jacobian @ sp.csr_array((np.append(linear, rest), at), shape=(size, size)) @ jacobian.T

    def metric(self, point: Point) -> Callable[[Array], Array]:
        """Trait-by-trait blocks miss the moves of all traits that a shift of the scores undoes; add those."""
        by_trait = super().metric(point)
        table = self.table
        height = table.slots.start + table.row_slots
        local = slice(table.slots.start, table.slots.start + table.row_slots)
        free = np.flatnonzero((table.direct[:height] >= 0).all(axis=1))
        if self.dense or not table.row_slots or not len(free):
            return by_trait
        gram = 0.0
        for chunk, state in zip(self.chunks, point.state):
            effects = state.mode.effects if isinstance(state, Solution) else state
            features = np.vstack([chunk.features, effects[chunk.in_rows].reshape(chunk.local, -1)])[free]
            gram = gram + features @ features.T
        at = table.direct[free]
        loadings = table(point.x)[local]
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
        in_table = np.zeros(self.table.shape)
        information = self.project(point.x, self.table_information(point, in_table))
        if not self.table.is_linear:
            information -= self.table.bend(point.x, in_table)
        return self.layout.penalise(information)

    def table_information(self, point: Point, in_table: Array) -> Array:
        """The information of independent rows in the flattened table. The gradient is added to `in_table`."""
        hessian = RowHessian(self.table)
        for solution in self._solutions(point, TIGHT, in_table):
            hessian.add(solution.mode, solution.moments, solution.higher, solution.response)
        return hessian.information()

    def fixed_information(self, point: Point) -> Array | None:
        fixed = self.problem.fixed
        if not self.problem.gaussian or not len(fixed):
            return None
        spread = fixed.matrix()
        factors = (solution.mode.factored for solution in self._solutions(point, 1e-2))
        return spread.T @ sum(f.information(f.plan.problem.fixed.features) for f in factors) @ spread

    def _rebuilt(self, table: CoefficientMap) -> Objective:
        return type(self)(table, self.chunks[0].nodes)

    def _sigma_matters(self, point: Point) -> bool:
        coefficients = self.table(point.x)
        variance = (coefficients[self.table.own.start : self.table.phi.start + 1] ** 2).sum(axis=0)
        gaussian = np.concatenate([traits for family, traits in self.problem.families if family.normal])
        return bool((variance > 1e-3 * self.problem.scale**2)[gaussian].all())

    def _solutions(self, point: Point, tolerance: float, in_table: Array | None = None) -> Iterator[Solution]:
        """Each chunk at the point, solved again if it was not kept or if the table's gradient is wanted."""
        coefficients = self.table(point.x)
        for chunk, state in zip(self.chunks, point.state or [None] * len(self.chunks)):
            if isinstance(state, Solution) and in_table is None:
                yield state
                continue
            near = state.mode if isinstance(state, Solution) else state
            mode = find_mode(RandomDesign(chunk, point.x, coefficients), near, tolerance)
            if mode is None:
                raise JsdmError("The random effects have no clear mode at this fit. Use fewer axes or another family.")
            yield self.add_chunk(mode, 0 * coefficients if in_table is None else in_table, 0 * point.x)[1]

    def _affords_dense_curvature(self) -> bool:
        """Whether the whole Gauss-Newton matrix costs no more than the iterations that it saves."""
        table = self.table
        cells = self.problem.y.size
        size = table.slots.stop * self.problem.traits
        scores = (table.slots.stop - table.slots.start) * self.problem.rows
        cost = size**2 * (scores + size / 2) / 400 + 5 * size * (scores + 2 * size)
        # Many independent rows leave traits little to say about each other, so it saves fewer iterations there.
        worth = 3 * (4000 + min(cells, 20_000)) + cells / 2 if self.independent else 60 * (4000 + cells)
        return bool(cost < 60 * worth and size * scores < 5e7)


def is_independent(table: CoefficientMap) -> bool:
    """Whether no random effect reaches more than one row."""
    shared = any(term.on_traits for term in table.layout.problem.terms)
    return not shared and all(component.tier != "node" for component in table.components)


def accumulate(mode: ConditionalMode, in_table: Array, in_x: Array) -> tuple[float, Solution]:
    """A chunk's log-likelihood. Its gradient is added to `in_table` and, for what the table lacks, to `in_x`."""
    factored = mode.factored
    density = mode.density
    design = mode.factored.effects
    s = design.plan
    table = design.plan.table
    weight = density.weight
    moments = factored.moments()
    higher = density.higher()
    constant, in_phi = s.cells.constant(design.coefficients[table.phi])
    value = density.logp.sum() - 0.5 * (mode.effects @ design.times_prior(mode.effects) + factored.logdet)
    value += mode.gain + higher.correction + constant

    effects = mode.effects + mode.step
    score = density.score - weight * mode.move
    response = np.zeros(len(effects))
    in_eta = score
    moved: Any = 0.0
    if not s.problem.gaussian:
        shift = moments.eta * higher.slope
        shift *= -0.5
        if np.ndim(higher.shift):
            shift += higher.shift
        value += np.vdot(shift, mode.move)
        response = factored.solve(design.transpose(shift))
        moved = design.apply(response)
        in_eta = score + shift - weight * moved
    in_parameters = []
    if higher.parameters:
        moved = moved + mode.move
        half = 0.5 * moments.eta
        in_parameters = [d.logp - half * d.weight + moved * d.score for d in higher.parameters]
        in_table[table.own.start :] += [cells.sum(axis=1) for cells in in_parameters]
        in_table[table.phi] += in_phi

    slots = len(design.loadings)
    spread = (moments.scores.reshape(-1, s.problem.rows) @ weight.T).reshape(slots, slots, len(weight))
    in_table[table.linear] += s.features @ in_eta.T
    in_table[table.slots] += design.scores(effects) @ in_eta.T - (spread * design.loadings).sum(axis=1)
    if not s.problem.gaussian:
        in_table[table.slots] += design.scores(response) @ score.T
    if s.nodes:
        u = effects[s.in_nodes]
        a = response[s.in_nodes]
        s.nodes.add_gradient(in_x, design.prior, moments.nodes, moments.nodes_root, u, a)
    if s.border:
        in_table[table.slots] -= np.einsum("jti,ti->jt", moments.with_slopes, weight)
        plain, total = ((s.border.features @ cells.T).ravel() for cells in (score, in_eta))
        explained = factored.schur @ factored.slopes_root
        pull = np.outer(total - 0.5 * plain, plain)
        s.border.add_gradient(in_x, design.x, 0.5 * (pull + pull.T + explained @ explained.T - factored.schur))
    return float(value), Solution(mode, moments, higher, response, in_parameters)


def _features(mode: ConditionalMode) -> Array:
    """What the linear rows and the slots of the table multiply."""
    design = mode.factored.effects
    return np.vstack([design.plan.features, design.scores(mode.effects + mode.step)])
