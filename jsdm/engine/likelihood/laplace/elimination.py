"""Build and factor the precision of the random effects given the data, ``H = Q + Z' W Z``, one tier after another.

Z is their design, Q their prior precision and W the cells' curvatures. A vector of effects holds three tiers: the *row
tier*, whose scores belong to one row each; the *sparse tier*, which rows share; and the *trait tier*, which belongs to
traits. H is eliminated in that order, as in equation (3) of `docs/derivations.md`, always through Cholesky roots: a
vanishing Gaussian sigma makes W huge, and explicit inverses would lose every digit. Cell effects are already gone,
since `observations` folds them into W.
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
from jsdm.linalg.batched import weighted_products
from jsdm.linalg.dense import Cholesky


class EliminationPlan:
    """All that stays the same, whatever x, for a set of rows that no effect joins to any other.

    Attributes
    ----------
    local
        The number of scores that each row has in the row tier.
    in_row_tier, in_sparse_tier, in_trait_tier
        Where each tier lies in a vector of effects.
    """

    def __init__(
        self,
        problem: Problem,
        coefficient_map: CoefficientMap,
        reused: bool = True,
        sparse_tier: SparseTier | None = None,
    ) -> None:
        self.problem = problem
        self.coefficient_map = coefficient_map
        self.cells = make_observations(problem)
        self.features = coefficient_map.features(problem)
        joined = any(c.tier == "sparse" for c in coefficient_map.components)
        self.sparse_tier = sparse_tier or (SparseTier(problem, coefficient_map, reused) if joined else None)
        trait_tier = TraitTier(problem, coefficient_map.layout)
        self.trait_tier = trait_tier if len(trait_tier.features) else None
        self.independent = self.sparse_tier is None and self.trait_tier is None
        self.local = coefficient_map.row_slots
        self.in_row_tier = slice(0, self.local * problem.rows)
        shared = self.sparse_tier.size if self.sparse_tier else 0
        self.in_sparse_tier = slice(self.in_row_tier.stop, self.in_row_tier.stop + shared)
        self.in_trait_tier = slice(self.in_sparse_tier.stop, self.in_sparse_tier.stop + trait_tier.size)
        self.identity = np.eye(self.local)[:, :, None]


class RandomDesign:
    """Z and Q at some x, as operators. `base` is the predictor without random effects."""

    def __init__(self, plan: EliminationPlan, x: Array, coefficients: Array) -> None:
        self.plan = plan
        self.x = x
        self.coefficients = coefficients
        self.loadings = coefficients[plan.coefficient_map.slots]
        self.cell_sd = coefficients[plan.coefficient_map.cell_effect]
        self.phi = coefficients[plan.coefficient_map.phi]
        self.products = (self.loadings[:, None] * self.loadings).reshape(-1, coefficients.shape[1])
        self.base = coefficients[plan.coefficient_map.linear].T @ plan.features
        if np.ndim(plan.problem.offset):
            self.base += plan.problem.offset
        if plan.sparse_tier:
            self.prior = plan.sparse_tier.prior(x)
        if plan.trait_tier:
            self.full_root = plan.trait_tier.root(x)
            self.root = self.full_root[:, : plan.trait_tier.size]

    def scores(self, effects: Array) -> Array:
        """Each row's scores, (slots, rows, ...)."""
        plan = self.plan
        own = effects[plan.in_row_tier].reshape(plan.local, plan.problem.rows, *effects.shape[1:])
        return np.concatenate([own, plan.sparse_tier.scores(effects[plan.in_sparse_tier])]) if plan.sparse_tier else own

    def slopes(self, effects: Array) -> Array:
        """The trait tier's b, (features, traits)."""
        return (self.root @ effects[self.plan.in_trait_tier]).reshape(-1, self.loadings.shape[1])

    def apply(self, effects: Array) -> Array:
        """Z u."""
        eta = np.dot(self.loadings.T, self.scores(effects))
        if self.plan.trait_tier and self.root.size:
            eta += np.dot(self.slopes(effects).T, self.plan.trait_tier.features)
        return eta

    def transpose(self, cells: Array) -> Array:
        """Z' v."""
        plan = self.plan
        scores = self.loadings @ cells
        if plan.independent:
            return scores.ravel()
        parts = [scores[: plan.local].ravel()]
        if plan.sparse_tier:
            parts.append(plan.sparse_tier.collect(scores[plan.local :]))
        if plan.trait_tier:
            parts.append((plan.trait_tier.features @ cells.T).ravel() @ self.root)
        return np.concatenate(parts)

    def times_prior(self, effects: Array) -> Array:
        """Q u."""
        plan = self.plan
        if plan.sparse_tier:
            effects = effects.copy()
            effects[plan.in_sparse_tier] = plan.sparse_tier.times_prior(self.prior, effects[plan.in_sparse_tier])
        return effects


class Moments(NamedTuple):
    """Posterior covariances.

    Attributes
    ----------
    scores
        Among each row's scores, (slots, slots, rows).
    with_slopes
        Between each score and the trait tier's share of each cell, (slots, traits, rows), or None.
    eta
        The variance v of each cell's predictor.
    nodes, nodes_root
        The selected inverse of the sparse tier, and a root of what the trait tier adds to it.
    """

    scores: Array
    with_slopes: Any
    eta: Array
    nodes: Array
    nodes_root: Array


class PrecisionFactor:
    """H at some curvatures W. `logdet` is that of H less that of Q, and NaN where H is not positive definite."""

    def __init__(self, random_design: RandomDesign, curvature: Array) -> None:
        self.random_design = random_design
        self.curvature = curvature
        plan = random_design.plan
        self.plan = plan
        slots = len(random_design.loadings)
        local = plan.local
        information = (random_design.products @ curvature).reshape(slots, slots, curvature.shape[1])
        self.root = batched.inverse_root(information[:local, :local] + plan.identity)
        self.logdet = -2 * float(np.log(self.root.diagonal()).sum())
        if plan.sparse_tier:
            between = information[:local, local:]
            information = information[local:, local:]
            if local:
                self.cross = batched.multiply(self.root, between)
                information = information - batched.multiply(self.cross.swapaxes(0, 1), self.cross)
            self.factor = plan.sparse_tier.factor(random_design.prior, information)
            self.logdet += self.factor.logdet - random_design.prior.logdet
        if plan.trait_tier and np.isfinite(self.logdet):
            parts = self._couple(plan.trait_tier.features)
            self.coupling = np.concatenate(parts) if len(parts) > 1 else parts[0]
            self.schur = (
                _blocks(plan.trait_tier.features, curvature, plan.trait_tier.features) - self.coupling.T @ self.coupling
            )
            matrix = random_design.full_root.T @ self.schur @ random_design.full_root
            matrix[np.diag_indices(plan.trait_tier.size)] += 1
            self.whole = Cholesky(matrix)
            self.random = self.whole  # without the fixed effects that REML adds
            if plan.trait_tier.flat:
                self.random = Cholesky(matrix[: plan.trait_tier.size, : plan.trait_tier.size])
            self.logdet += (
                self.whole.logdet + plan.trait_tier.logdet - (len(matrix) - plan.trait_tier.size) * np.log(2 * np.pi)
            )

    def solve(self, rhs: Array) -> Array:
        """H^-1 rhs."""
        plan = self.plan
        half = self._forward(rhs)
        if not plan.trait_tier or not plan.trait_tier.size:
            return self._backward(half)
        root = self.random_design.root
        last = self.random.solve(rhs[plan.in_trait_tier] - root.T @ (self.coupling.T @ half))
        return np.concatenate([self._backward(half - self.coupling @ (root @ last)), last])

    def draw(self, rng: np.random.Generator) -> Array:
        """A draw from N(0, H^-1) of the row and sparse tiers, with the trait tier held at zero."""
        plan = self.plan
        return np.append(
            self._backward(rng.standard_normal(plan.in_sparse_tier.stop)),
            np.zeros(plan.in_trait_tier.stop - plan.in_sparse_tier.stop),
        )

    def _couple(self, features: Array) -> list[Array]:
        """``L^-1 Z' W X`` in the row and the sparse tier, where X gives each trait a coefficient for each feature."""
        plan = self.plan
        loaded = self.random_design.loadings[:, None, :] * self.curvature.T
        own = batched.apply(self.root, loaded[: plan.local])
        width = len(features) * len(self.curvature)
        half = (own[:, :, None, :] * features.T[:, :, None]).reshape(plan.in_row_tier.stop, width)
        if not plan.sparse_tier:
            return [half]
        shared = loaded[plan.local :] - batched.apply(self.cross.swapaxes(0, 1), own) if plan.local else loaded
        gathered = plan.sparse_tier.collect(
            (shared[:, :, None] * features.T[:, :, None]).reshape(*shared.shape[:2], width)
        )
        return [half] * bool(plan.local) + [self.factor.forward(gathered)]

    def information(self, features: Array) -> Array:
        """``X' (W - W Z H^-1 Z' W) X`` for the X of `_couple`, ordered by feature and then trait."""
        plan = self.plan
        parts = self._couple(features)
        information = _blocks(features, self.curvature, features) - sum(half.T @ half for half in parts)
        if plan.trait_tier and plan.trait_tier.size:
            between = _blocks(plan.trait_tier.features, self.curvature, features) - self.coupling.T @ np.concatenate(
                parts
            )
            half = self.random.forward(self.random_design.root.T @ between)
            information -= half.T @ half
        return information

    @cached_property
    def slopes_root(self) -> Array:
        """A root of the posterior covariance of the trait tier's b."""
        return self.whole.forward(self.random_design.full_root.T).T

    def moments(self) -> Moments:
        """The posterior covariances that the gradient and predictions need."""
        plan = self.plan
        random_design = self.random_design
        traits, rows = self.curvature.shape
        turned = self.root.swapaxes(0, 1)
        scores = batched.multiply(turned, self.root)
        inverse = np.empty(0)
        nodes_root = np.empty((plan.in_sparse_tier.stop - plan.in_sparse_tier.start, 0))
        if plan.sparse_tier:
            inverse = self.factor.selected_inverse()
            own = scores
            scores = plan.sparse_tier.covariance(inverse)
            if plan.local:
                regression = batched.multiply(turned, self.cross)
                between = -batched.multiply(regression, scores)
                own = own - batched.multiply(between, regression.swapaxes(0, 1))
                scores = np.concatenate([np.hstack([own, between]), np.hstack([between.swapaxes(0, 1), scores])])
        with_slopes = None
        variance = 0.0
        if plan.trait_tier:
            features = plan.trait_tier.features
            root = self.slopes_root
            regression_on_traits = self._backward(self.coupling @ -root)
            moved = random_design.scores(regression_on_traits)
            nodes_root = regression_on_traits[plan.in_sparse_tier]
            scores = scores + np.einsum("jir,kir->jki", moved, moved)
            with_b = (moved.reshape(-1, root.shape[1]) @ root.T).reshape(len(moved), rows, len(features), traits)
            with_slopes = np.einsum("jikt,ki->jti", with_b, features)
            by_trait = root.reshape(len(features), traits, -1)
            within = np.einsum("ktr,htr->tkh", by_trait, by_trait).reshape(traits, -1)
            variance = within @ (features[:, None] * features).reshape(-1, rows)
            variance += 2 * np.einsum("jt,jti->ti", random_design.loadings, with_slopes)
        in_eta = np.dot(random_design.products.T, scores.reshape(-1, rows))
        return Moments(scores, with_slopes, in_eta + variance if plan.trait_tier else in_eta, inverse, nodes_root)

    def _forward(self, rhs: Array) -> Array:
        plan = self.plan
        own = batched.apply(self.root, rhs[plan.in_row_tier].reshape(self.root.shape[1:]))
        if not plan.sparse_tier:
            return own.ravel()
        shared = rhs[plan.in_sparse_tier]
        if plan.local:
            shared = shared - plan.sparse_tier.collect(batched.apply(self.cross.swapaxes(0, 1), own))
        return np.concatenate([own.ravel(), self.factor.forward(shared)])

    def _backward(self, half: Array) -> Array:
        plan = self.plan
        several = half.shape[1:]
        own = half[plan.in_row_tier].reshape(*self.root.shape[1:], *several)
        if plan.sparse_tier:
            shared = self.factor.backward(half[plan.in_sparse_tier])
            if not plan.local:
                return shared
            own = own - batched.apply(self.cross, plan.sparse_tier.scores(shared))
        own = batched.apply(self.root.swapaxes(0, 1), own).reshape(plan.in_row_tier.stop, *several)
        return np.concatenate([own, shared]) if plan.sparse_tier else own


def _blocks(left: Array, weights: Array, right: Array) -> Array:
    """`weighted_products` as one matrix, ordered by feature and then trait."""
    traits = np.arange(len(weights))
    matrix = np.zeros((len(left), len(traits), len(right), len(traits)))
    matrix[:, traits, :, traits] = weighted_products(left, weights, right).transpose(2, 0, 1)
    return matrix.reshape(len(left) * len(traits), len(right) * len(traits))
