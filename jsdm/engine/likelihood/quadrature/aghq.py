"""Adaptive Gauss-Hermite quadrature over each unit's scores, with an analytic gradient.

A unit's nodes are ``u + R z``, for its mode u and ``R R' = H^-1``. The gradient is the mean over nodes of the joint
density's, plus what moving u and R adds. That last part has the form of the one in `laplace.gradient`, with
another symmetric matrix S in place of ``H^-1`` and the mean slope at the nodes added to the right side of a.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from jsdm.arrays import Array, Cells
from jsdm.engine.likelihood.inflation import make_observations
from jsdm.engine.likelihood.laplace.elimination import EliminationPlan
from jsdm.engine.likelihood.laplace.gradient import Solution
from jsdm.engine.likelihood.laplace.inner_newton import ConditionalMode
from jsdm.engine.likelihood.observations import Observations
from jsdm.linalg import batched

_OWN_NODES = 21
_TILE_CELLS = 30_000


@cache
def _rule(count: int, rank: int) -> tuple[Array, Array]:
    """Nodes, (rank, nodes), and log weights for a standard normal, times its reciprocal kernel; corners are cut."""
    points, weights = np.polynomial.hermite_e.hermegauss(count)
    picks = np.indices((count,) * rank).reshape(rank, count**rank)
    weights = (weights / weights.sum())[picks].prod(axis=0)
    kept = weights >= (0.1 ** min(count, 12) if rank > 1 else 0)
    nodes = points[picks[:, kept]]
    return nodes, np.log(weights[kept] / weights[kept].sum()) + 0.5 * (nodes**2).sum(axis=0)


class Batch(NamedTuple):
    """Some nodes z, every unit's scores there, and their unnormalised posterior weights, (nodes, units).

    The cells' predictors and derivatives are shaped (traits, nodes times rows).
    """

    nodes: Array
    scores: Array
    eta: Array
    share: Array
    in_eta: Array
    in_parameters: list[Cells]


class Units:
    """The units of one shard. Slot s of a row is ``features[s]`` times score ``column[s]`` of the row's unit."""

    def __init__(self, plan: EliminationPlan, count: int) -> None:
        problem = plan.problem
        self.plan = plan
        self.unit = problem.terms[0].level if plan.sparse_tier else np.arange(problem.rows)
        self.count = int(self.unit.max()) + 1
        self.rank = 0
        columns = [np.empty(0, int)]
        features = [np.empty((0, problem.rows))]
        self.turning = []
        for component in (c for c in plan.coefficient_map.components if c.tier != "cell"):
            term = problem.terms[component.term]
            width = len(component.columns)
            if term.block.structure.rotates and len(component.column) == width == term.block.structure.shared:
                self.turning.append((component.slots, slice(self.rank, self.rank + width)))
            columns.append(self.rank + component.column)
            features.append(term.design.features[component.feature])
            self.rank += width
        self.column = np.concatenate(columns)
        self.features = np.vstack(features)
        self.picks = (self.column == np.arange(self.rank)[:, None]) * 1.0

        # Small shards take several nodes at once; the last batch is padded with nodes of no weight.
        nodes, weights = _rule(count, self.rank)
        batches = -(-len(weights) // max(_TILE_CELLS // problem.y.size, 1))
        self.width = -(-len(weights) // batches)
        padding = batches * self.width - len(weights)
        nodes = np.pad(nodes, ((0, 0), (0, padding)))
        weights = np.append(weights, np.full(padding, -np.inf))
        self.batches = list(zip(np.split(nodes, batches, axis=1), np.split(weights, batches)))
        self.cells = plan.cells
        if self.width > 1:
            self.cells = make_observations(problem.take(np.tile(np.arange(problem.rows), self.width)))

    def total(self, rows: Array) -> Array:
        """Sum the last axis within units."""
        if not self.plan.sparse_tier:
            return rows
        sums = [np.bincount(self.unit, row, self.count) for row in rows.reshape(-1, len(self.unit))]
        return np.reshape(sums, (*rows.shape[:-1], self.count))

    def spread(self, scores: Array) -> Array:
        """From units' scores, (rank, ..., units), to rows' slots."""
        slots = scores[self.column][..., self.unit]
        return slots * np.expand_dims(self.features, tuple(range(1, slots.ndim - 1)))

    def collect(self, loadings: Array, cells: Array) -> Array:
        """``Z' v`` by unit."""
        return self.total(self.picks @ (self.features * (loadings @ cells)))

    def place(self, mode: ConditionalMode) -> tuple[Array, Array, Array, Array]:
        """Each unit's mode u and root R, and the two factors of R: the loadings' axes and a triangle."""
        plan = self.plan
        random_design = mode.precision.random_design
        effects = mode.effects + mode.step
        fields = [
            effects[plan.in_sparse_tier][f.span].reshape(-1, f.width).T
            for f in (plan.sparse_tier.fields if plan.sparse_tier else ())
        ]
        centre = np.vstack([effects[plan.in_row_tier].reshape(plan.local, self.count), *fields])
        paired = self.features[:, None] * self.features
        by_slot = (random_design.products @ mode.density.curvature).reshape(paired.shape) * paired
        axes = self._principal_axes(random_design.loadings)
        identity = np.eye(self.rank)[:, :, None]
        turned = axes.T @ self.picks
        triangle = batched.inverse_root(self.total(np.einsum("aj,jki,bk->abi", turned, by_slot, turned)) + identity)
        return centre, np.einsum("ac,bci->abi", axes, triangle), axes, triangle

    def visit(self, mode: ConditionalMode, centre: Array, root: Array) -> Iterator[Batch]:
        """The cells at each batch of nodes."""
        random_design = mode.precision.random_design
        traits, rows = mode.move.shape
        cell_sd = random_design.cell_sd
        phi = random_design.phi
        peak = self._peak(mode, centre)
        for nodes, weights in self.batches:
            u = centre[:, None] + np.einsum("abi,bk->aki", root, nodes)
            eta = random_design.base[:, None] + np.tensordot(random_design.loadings.T, self.spread(u), 1)
            logp, d_logp, found = integrated(self.cells, eta.reshape(traits, -1), cell_sd, phi)
            joint = self.total(logp.sum(axis=0).reshape(-1, rows)) - 0.5 * (u**2).sum(axis=0)
            share = np.nan_to_num(np.exp(joint - peak + weights[:, None]))
            yield Batch(nodes, u, eta.reshape(traits, -1), share, d_logp, found)

    def integrate(self, solution: Solution, in_coefficients: Array) -> float:
        """The shard's log-likelihood; its gradient is added to `in_coefficients`."""
        mode = solution.mode
        third_order = solution.third_order
        plan = self.plan
        random_design = mode.precision.random_design
        curvature = mode.density.curvature
        coefficient_map = plan.coefficient_map
        loadings = random_design.loadings
        rows = plan.problem.rows
        identity = np.eye(self.rank)[:, :, None]
        paired = self.features[:, None] * self.features
        centre, root, axes, triangle = self.place(mode)
        value, z, zz, mean_d_logp, in_parameters = self._average(mode, centre, root)
        constant, in_phi = plan.cells.constant(random_design.phi)

        slopes = np.stack([self.collect(loadings, part) for part in mean_d_logp], axis=1)
        slopes -= centre[:, None] * np.vstack([np.ones(self.count), z])
        slopes -= batched.multiply(root, np.concatenate([z[:, None], zz], axis=1))
        upper = (batched.multiply(root.swapaxes(0, 1), slopes[:, 1:]) + identity) * (
            np.tri(self.rank).T - 0.5 * np.eye(self.rank)
        )[:, :, None]
        stand_in = batched.multiply(batched.multiply(root, upper + upper.swapaxes(0, 1)), root.swapaxes(0, 1))
        stand_in = (stand_in[np.ix_(self.column, self.column)][..., self.unit] * paired).reshape(-1, rows)
        half = 0.5 * np.dot(random_design.products.T, stand_in)
        shift = -half * third_order.slope
        pull = self.collect(loadings, shift) + slopes[:, 0]
        adjoint = self.spread(batched.apply(root, batched.apply(root.swapaxes(0, 1), pull)))
        moved = np.dot(loadings.T, adjoint)
        in_eta = mean_d_logp[0] + shift - curvature * moved

        in_coefficients[coefficient_map.linear] += plan.features @ in_eta.T
        in_loadings = self.spread(centre) @ in_eta.T + adjoint @ (mode.density.d_logp - curvature * mode.move).T
        in_loadings += np.einsum("jci,cti->jt", self.spread(root), mean_d_logp[1:])
        in_loadings -= ((stand_in @ curvature.T).reshape(len(loadings), *loadings.shape) * loadings).sum(axis=1)
        in_coefficients[coefficient_map.slots] += self._with_turning_axes(in_loadings, loadings, axes)
        for row, own, d in zip(
            in_coefficients[coefficient_map.cell_effect.start :], in_parameters, third_order.parameters
        ):
            row += (own - half * d.curvature + moved * d.d_logp).sum(axis=1)
        in_coefficients[coefficient_map.phi] += in_phi
        return value + float(np.log(triangle.diagonal()).sum()) + constant

    def _peak(self, mode: ConditionalMode, centre: Array) -> Array:
        return self.total(mode.density.logp.sum(axis=0)) - 0.5 * (centre**2).sum(axis=0)

    def _average(self, mode: ConditionalMode, centre: Array, root: Array) -> tuple[float, Array, Array, Array, Array]:
        """The summed log integral, and posterior means: of z, z z', (1, z) times `d_logp`, and other derivatives."""
        coefficient_map = self.plan.coefficient_map
        traits, rows = mode.move.shape
        plain = np.zeros((1 + self.rank, 1 + self.rank, self.count))
        mean_d_logp = np.zeros((1 + self.rank, traits, rows))
        in_parameters = np.zeros((coefficient_map.shape[0] - coefficient_map.cell_effect.start, traits, rows))
        for nodes, _, _, share, d_logp, found in self.visit(mode, centre, root):
            powers = np.vstack([np.ones(self.width), nodes])
            plain += (powers[:, None] * powers) @ share
            share = share[:, self.unit]
            mean_d_logp += (powers @ np.nan_to_num(d_logp.reshape(traits, -1, rows) * share)).swapaxes(0, 1)
            for total, cells in zip(in_parameters, found):
                total += np.nan_to_num(np.broadcast_to(cells, d_logp.shape).reshape(traits, -1, rows) * share).sum(
                    axis=1
                )
        mass = plain[0, 0]
        value = float((np.log(mass) + self._peak(mode, centre)).sum())
        return (
            value,
            plain[0, 1:] / mass,
            plain[1:, 1:] / mass,
            mean_d_logp / mass[self.unit],
            in_parameters / mass[self.unit],
        )

    def _principal_axes(self, loadings: Array) -> Array:
        """The grid follows the loadings' own axes, so that rotating those changes nothing."""
        axes = np.eye(self.rank)
        for slots, columns in self.turning:
            axes[columns, columns] = np.linalg.eigh(loadings[slots] @ loadings[slots].T)[1][:, ::-1]
        return axes

    def _with_turning_axes(self, gradient: Array, loadings: Array, axes: Array) -> Array:
        """Add what the turning of the axes contributes to a gradient in the loadings."""
        for slots, columns in self.turning:
            turned = axes[columns, columns].T @ loadings[slots]
            torque = axes[columns, columns].T @ gradient[slots] @ turned.T
            sizes = (turned**2).sum(axis=1)
            gap = sizes - sizes[:, None]
            gradient[slots] -= axes[columns, columns] @ ((torque - torque.T) * gap / (gap**2 + 1e-12)) @ turned
        return gradient


def integrated(cells: Observations, eta: Array, cell_sd: Array, phi: Array) -> tuple[Array, Array, list[Cells]]:
    """Each cell's log-density and its derivatives in eta and the parameters, with its own effect integrated out."""
    if not len(cell_sd) and np.ndim(cells.problem.variance) == 0:
        plain = cells.expand(eta, phi)
        return plain.logp, plain.d_logp, [d.logp for d in plain.third_order()[1]] if len(phi) else []
    near = cells.density(eta, cell_sd, phi, None, 1e-3)
    sd = np.sqrt(near.cell_variance)
    width = np.sqrt(np.maximum(1 - near.cell_variance * near.curvature, 1e-300))
    sums = np.zeros((3 + len(phi), *eta.shape))
    (nodes,), weights = _rule(max(_OWN_NODES, 2 * cells.problem.quadrature_points + 1), 1)
    for node, log_weight in zip(nodes, weights):
        effect = sd * near.d_logp + width * node
        plain = cells.expand(eta + sd * effect, phi)
        share = np.exp(plain.logp - 0.5 * effect**2 - near.logp + log_weight)
        for total, part in zip(
            sums, [1.0, plain.d_logp, plain.d_logp * effect, *(d.logp for d in plain.third_order()[1])]
        ):
            total += np.nan_to_num(share * part)
    means = sums[1:] / sums[0]
    return (
        near.logp + np.log(sums[0] * width),
        means[0],
        [*(means[1] * cell_sd[:, :, None] / (sd + 1e-300)), *means[2:]],
    )
