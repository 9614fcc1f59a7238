"""Split independent rows into cache-sized shards, and integrate out each one's random effects.

No random effect joins two shards, so the log-likelihood is their sum. A model whose rows are joined is one shard.
Each kind of shard has its own way to integrate: the Laplace approximation, or quadrature.
"""

from itertools import pairwise

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.laplace.elimination import EliminationPlan, RandomDesign
from jsdm.engine.likelihood.laplace.gradient import Gradient, Solution, laplace_loglik
from jsdm.engine.likelihood.laplace.inner_newton import ConditionalMode, find_mode
from jsdm.engine.likelihood.laplace.sparse_tier import SparseTier
from jsdm.engine.likelihood.quadrature.aghq import Units

_SHARD_CELLS = 30_000  # a few arrays of this size stay in the processor's cache
_FEWEST_ROWS = 100

ShardState = Solution | Array | None
"""What a shard left at the last evaluation: its whole solution, only the mode, or nothing."""


class Shard:
    """Rows whose random effects are integrated out by the Laplace approximation.

    Several searches share a shard, so each one keeps its own modes and hands them back as `near`.
    """

    def __init__(self, plan: EliminationPlan) -> None:
        self.plan = plan

    def evaluate(
        self, x: Array, coefficients: Array, near: ShardState, tolerance: float, gradient: Gradient
    ) -> tuple[float, Solution] | None:
        """The log-likelihood, whose gradient is added to the one given; None if the effects have no mode."""
        guess = near.mode if isinstance(near, Solution) else near
        mode = find_mode(RandomDesign(self.plan, x, coefficients), guess, tolerance)
        return None if mode is None else self._integrate(mode, gradient)

    def _integrate(self, mode: ConditionalMode, gradient: Gradient) -> tuple[float, Solution]:
        return laplace_loglik(mode, gradient)


class QuadratureShard(Shard):
    """Rows whose random effects are integrated out by adaptive quadrature about the same mode."""

    def __init__(self, plan: EliminationPlan) -> None:
        super().__init__(plan)
        self.units = Units(plan, plan.problem.quadrature_points)

    def _integrate(self, mode: ConditionalMode, gradient: Gradient) -> tuple[float, Solution]:
        discarded = Gradient(np.zeros(gradient.in_coefficients.shape), np.zeros(len(gradient.in_x)))
        solution = laplace_loglik(mode, discarded)[1]
        return self.units.integrate(solution, gradient.in_coefficients), solution


def make_shards(coefficient_map: CoefficientMap, split: bool, sparse_tier: SparseTier | None = None) -> list[Shard]:
    """The shards of a problem: one, unless its rows may be `split`. A sparse tier that is given is used again."""
    problem = coefficient_map.layout.problem
    count = -(-problem.y.size // max(_SHARD_CELLS, _FEWEST_ROWS * problem.traits)) if split else 1
    edges = np.linspace(0, problem.rows, count + 1).astype(int)
    parts = [problem.take(slice(begin, end)) for begin, end in pairwise(edges)] if count > 1 else [problem]
    kind = QuadratureShard if problem.quadrature_points else Shard
    return [kind(EliminationPlan(part, coefficient_map, sparse_tier=sparse_tier)) for part in parts]
