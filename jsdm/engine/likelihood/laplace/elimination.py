"""The random effects' design Z at some x, and the factored information ``H = Q + Z' W Z``.

A vector of effects holds the row tier (slots by rows), then the nodes, then the border. H is eliminated in that order,
always through Cholesky roots: a vanishing Gaussian sigma makes W huge, and explicit inverses would lose every digit.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.inflation import make_observations
from jsdm.engine.likelihood.laplace.sparse_tier import SparseTier
from jsdm.engine.likelihood.laplace.trait_tier import TraitTier
from jsdm.engine.problem import Problem
from jsdm.linalg import batched
from jsdm.linalg.dense import Cholesky


class EliminationPlan:
    """All that stays the same, whatever x, for a set of rows that no effect joins to any other."""

    def __init__(
        self, problem: Problem, table: CoefficientMap, reused: bool = True, nodes: SparseTier | None = None
    ) -> None:
        self.problem = problem
        self.table = table
        self.cells = make_observations(problem)
        self.features = table.features(problem)
        joined = any(c.tier == "node" for c in table.components)
        self.nodes = nodes or (SparseTier(problem, table, reused) if joined else None)
        border = TraitTier(problem, table.layout)
        self.border = border if len(border.features) else None
        self.independent = self.nodes is None and self.border is None
        self.local = table.row_slots
        self.in_rows = slice(0, self.local * problem.rows)
        self.in_nodes = slice(self.in_rows.stop, self.in_rows.stop + (self.nodes.size if self.nodes else 0))
        self.in_border = slice(self.in_nodes.stop, self.in_nodes.stop + border.size)
        self.identity = np.eye(self.local)[:, :, None]


class RandomDesign:
    """Z and Q."""

    def __init__(self, plan: EliminationPlan, x: Array, coefficients: Array) -> None:
        self.plan = plan
        self.x = x
        self.coefficients = coefficients
        self.loadings = coefficients[plan.table.slots]
        self.products = (self.loadings[:, None] * self.loadings).reshape(-1, coefficients.shape[1])
        self.base = coefficients[plan.table.linear].T @ plan.features
        if np.ndim(plan.problem.offset):
            self.base += plan.problem.offset
        if plan.nodes:
            self.prior = plan.nodes.prior(x)
        if plan.border:
            self.full_root = plan.border.root(x)
            self.root = self.full_root[:, : plan.border.size]

    def scores(self, effects: Array) -> Array:
        """Each row's scores, (slots, rows, ...)."""
        s = self.plan
        own = effects[s.in_rows].reshape(s.local, s.problem.rows, *effects.shape[1:])
        return np.concatenate([own, s.nodes.scores(effects[s.in_nodes])]) if s.nodes else own

    def slopes(self, effects: Array) -> Array:
        """The border's b, (features, traits)."""
        return (self.root @ effects[self.plan.in_border]).reshape(-1, self.loadings.shape[1])

    def apply(self, effects: Array) -> Array:
        """Z u."""
        eta = np.dot(self.loadings.T, self.scores(effects))
        if self.plan.border and self.root.size:
            eta += np.dot(self.slopes(effects).T, self.plan.border.features)
        return eta

    def transpose(self, cells: Array) -> Array:
        """Z' v."""
        s = self.plan
        scores = self.loadings @ cells
        if s.independent:
            return scores.ravel()
        parts = [scores[: s.local].ravel()]
        if s.nodes:
            parts.append(s.nodes.collect(scores[s.local :]))
        if s.border:
            parts.append((s.border.features @ cells.T).ravel() @ self.root)
        return np.concatenate(parts)

    def times_prior(self, effects: Array) -> Array:
        """Q u."""
        s = self.plan
        if s.nodes:
            effects = effects.copy()
            effects[s.in_nodes] = s.nodes.times_prior(self.prior, effects[s.in_nodes])
        return effects


class Moments(NamedTuple):
    """Posterior covariances.

    Attributes
    ----------
    scores
        Among each row's scores, (slots, slots, rows).
    with_slopes
        Between each score and the border's share of each cell, (slots, traits, rows), or None.
    eta
        The variance v of each cell's predictor.
    nodes, nodes_root
        The selected inverse of the node tier, and a root of what the border adds to it.
    """

    scores: Array
    with_slopes: Any
    eta: Array
    nodes: Array
    nodes_root: Array


class PrecisionFactor:
    """H at some weights. `logdet` is that of H less that of Q, and NaN where H is not positive definite."""

    def __init__(self, effects: RandomDesign, weight: Array) -> None:
        self.effects = effects
        self.weight = weight
        s = self.plan = effects.plan
        slots = len(effects.loadings)
        local = s.local
        information = (effects.products @ weight).reshape(slots, slots, weight.shape[1])
        self.root = batched.inverse_root(information[:local, :local] + s.identity)
        self.logdet = -2 * float(np.log(self.root.diagonal()).sum())
        if s.nodes:
            information, between = information[local:, local:], information[:local, local:]
            if local:
                self.cross = batched.multiply(self.root, between)
                information = information - batched.multiply(self.cross.swapaxes(0, 1), self.cross)
            self.factor = s.nodes.factor(effects.prior, information)
            self.logdet += self.factor.logdet - effects.prior.logdet
        if s.border and np.isfinite(self.logdet):
            parts = self._couple(s.border.features)
            self.coupling = np.concatenate(parts) if len(parts) > 1 else parts[0]
            self.schur = _blocks(s.border.features, weight, s.border.features) - self.coupling.T @ self.coupling
            matrix = effects.full_root.T @ self.schur @ effects.full_root
            matrix[np.diag_indices(s.border.size)] += 1
            self.random = self.whole = Cholesky(matrix)
            if s.border.flat:
                self.random = Cholesky(matrix[: s.border.size, : s.border.size])
            self.logdet += self.whole.logdet + s.border.logdet - (len(matrix) - s.border.size) * np.log(2 * np.pi)

    def solve(self, rhs: Array) -> Array:
        """H^-1 rhs."""
        s = self.plan
        half = self._forward(rhs)
        if not s.border or not s.border.size:
            return self._backward(half)
        root = self.effects.root
        last = self.random.solve(rhs[s.in_border] - root.T @ (self.coupling.T @ half))
        return np.concatenate([self._backward(half - self.coupling @ (root @ last)), last])

    def draw(self, rng: np.random.Generator) -> Array:
        """A draw from N(0, H^-1) of the row and node tiers, with the border held at zero."""
        s = self.plan
        return np.append(
            self._backward(rng.standard_normal(s.in_nodes.stop)), np.zeros(s.in_border.stop - s.in_nodes.stop)
        )

    def _couple(self, features: Array) -> list[Array]:
        """``L^-1 Z' W X`` in the row and the node tier, where X gives each trait a coefficient for each feature."""
        s = self.plan
        loaded = self.effects.loadings[:, None, :] * self.weight.T
        own = batched.apply(self.root, loaded[: s.local])
        width = len(features) * len(self.weight)
        half = (own[:, :, None, :] * features.T[:, :, None]).reshape(s.in_rows.stop, width)
        if not s.nodes:
            return [half]
        shared = loaded[s.local :] - batched.apply(self.cross.swapaxes(0, 1), own) if s.local else loaded
        gathered = s.nodes.collect((shared[:, :, None] * features.T[:, :, None]).reshape(*shared.shape[:2], width))
        return [half] * bool(s.local) + [self.factor.forward(gathered)]

    def information(self, features: Array) -> Array:
        """``X' (W - W Z H^-1 Z' W) X`` for the X of `_couple`, ordered by feature and then trait."""
        s = self.plan
        parts = self._couple(features)
        information = _blocks(features, self.weight, features) - sum(half.T @ half for half in parts)
        if s.border and s.border.size:
            between = _blocks(s.border.features, self.weight, features) - self.coupling.T @ np.concatenate(parts)
            half = self.random.forward(self.effects.root.T @ between)
            information -= half.T @ half
        return information

    @cached_property
    def slopes_root(self) -> Array:
        """A root of the posterior covariance of the border's b."""
        return self.whole.forward(self.effects.full_root.T).T

    def moments(self) -> Moments:
        """The posterior covariances that the gradient and predictions need."""
        s = self.plan
        effects = self.effects
        traits, rows = self.weight.shape
        turned = self.root.swapaxes(0, 1)
        scores = batched.multiply(turned, self.root)
        inverse = np.empty(0)
        nodes_root = np.empty((s.in_nodes.stop - s.in_nodes.start, 0))
        if s.nodes:
            inverse = self.factor.selected_inverse()
            own = scores
            scores = s.nodes.covariance(inverse)
            if s.local:
                regression = batched.multiply(turned, self.cross)
                between = -batched.multiply(regression, scores)
                own = own - batched.multiply(between, regression.swapaxes(0, 1))
                scores = np.concatenate([np.hstack([own, between]), np.hstack([between.swapaxes(0, 1), scores])])
        with_slopes = None
        variance = 0.0
        if s.border:
            features = s.border.features
            root = self.slopes_root
            response = self._backward(self.coupling @ -root)
            moved = effects.scores(response)
            nodes_root = response[s.in_nodes]
            scores = scores + np.einsum("jir,kir->jki", moved, moved)
            with_b = (moved.reshape(-1, root.shape[1]) @ root.T).reshape(len(moved), rows, len(features), traits)
            with_slopes = np.einsum("jikt,ki->jti", with_b, features)
            by_trait = root.reshape(len(features), traits, -1)
            within = np.einsum("ktr,htr->tkh", by_trait, by_trait).reshape(traits, -1)
            variance = within @ (features[:, None] * features).reshape(-1, rows)
            variance += 2 * np.einsum("jt,jti->ti", effects.loadings, with_slopes)
        in_eta = np.dot(effects.products.T, scores.reshape(-1, rows))
        return Moments(scores, with_slopes, in_eta + variance if s.border else in_eta, inverse, nodes_root)

    def _forward(self, rhs: Array) -> Array:
        s = self.plan
        own = batched.apply(self.root, rhs[s.in_rows].reshape(self.root.shape[1:]))
        if not s.nodes:
            return own.ravel()
        shared = rhs[s.in_nodes]
        if s.local:
            shared = shared - s.nodes.collect(batched.apply(self.cross.swapaxes(0, 1), own))
        return np.concatenate([own.ravel(), self.factor.forward(shared)])

    def _backward(self, half: Array) -> Array:
        s = self.plan
        several = half.shape[1:]
        own = half[s.in_rows].reshape(*self.root.shape[1:], *several)
        if s.nodes:
            shared = self.factor.backward(half[s.in_nodes])
            if not s.local:
                return shared
            own = own - batched.apply(self.cross, s.nodes.scores(shared))
        own = batched.apply(self.root.swapaxes(0, 1), own).reshape(s.in_rows.stop, *several)
        return np.concatenate([own, shared]) if s.nodes else own


def trait_blocks(left: Array, weight: Array, right: Array) -> Array:
    """``sum over rows of weight left right'`` for each trait, (left, right, traits)."""
    if len(weight) < len(right):
        return np.stack([(left * row) @ right.T for row in weight], axis=2)
    return ((left[:, None] * right).reshape(-1, weight.shape[1]) @ weight.T).reshape(len(left), len(right), len(weight))


def _blocks(left: Array, weight: Array, right: Array) -> Array:
    """`trait_blocks` as one matrix, ordered by feature and then trait."""
    traits = np.arange(len(weight))
    matrix = np.zeros((len(left), len(traits), len(right), len(traits)))
    matrix[:, traits, :, traits] = trait_blocks(left, weight, right).transpose(2, 0, 1)
    return matrix.reshape(len(left) * len(traits), len(right) * len(traits))
