"""The marginal likelihood of any model, as a sum over shards of rows."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.laplace.gauss_newton import couples_traits, gauss_newton
from jsdm.engine.likelihood.laplace.gradient import Gradient, Solution
from jsdm.engine.likelihood.laplace.sparse_tier import SparseTier
from jsdm.engine.likelihood.objective import Objective, Point, Preconditioner, WarmStart
from jsdm.engine.likelihood.preconditioner import with_joint_moves
from jsdm.engine.likelihood.shards import ShardState, make_shards
from jsdm.engine.prior import Prior
from jsdm.errors import JsdmError

_KEPT_CELLS = 1_500_000  # beyond this, only the modes are kept between evaluations
_ROUGH = 1e-2  # a tolerance for the mode that is enough for a preconditioner
_CELL_QUADRATURE_NOISE = 1e-2  # over a cell effect, the gradient is the integral's and not the rule's


class MarginalLikelihood(Objective):
    """The likelihood with the random effects integrated out, by the Laplace approximation or by quadrature.

    Attributes
    ----------
    independent_rows
        Whether the likelihood is a product over rows. Under REML the fixed effects join them all.
    couples_traits
        Whether the approximate information is a whole matrix, rather than a block for each trait.
    """

    def __init__(
        self, coefficient_map: CoefficientMap, prior: Prior | None = None, sparse_tier: SparseTier | None = None
    ) -> None:
        super().__init__(coefficient_map, prior)
        self.independent_rows = coefficient_map.independent_rows and not self.problem.reml
        self.shards = make_shards(coefficient_map, self.independent_rows, sparse_tier)
        self.couples_traits = couples_traits(coefficient_map, self.independent_rows)
        self._keeps_solutions = len(self.shards) == 1 or self.problem.y.size <= _KEPT_CELLS
        if self.problem.quadrature_points and coefficient_map.has_cell_effect:
            self.noise = _CELL_QUADRATURE_NOISE

    def loglik(self, x: Array, state: WarmStart, tolerance: float) -> tuple[float, Array, WarmStart]:
        coefficients = self.coefficient_map(x)
        gradient = self.zero_gradient()
        total = 0.0
        states: list[ShardState] = []
        for shard, near in zip(self.shards, state or [None] * len(self.shards)):
            found = shard.evaluate(x, coefficients, near, tolerance, gradient)
            if found is None:
                return np.nan, gradient.in_x, None
            value, solution = found
            total += value
            states.append(solution if self._keeps_solutions else solution.mode.effects + solution.mode.step)
        return total, gradient.in_x + self.coefficient_map.chain_gradient(x, gradient.in_coefficients), states

    def zero_gradient(self) -> Gradient:
        """A gradient for the shards to add to."""
        return Gradient(np.zeros(self.coefficient_map.shape), np.zeros(self.layout.size))

    def solutions(self, point: Point, tolerance: float, gradient: Gradient | None = None) -> Iterator[Solution]:
        """Each shard at the point: solved again if it was not kept, or if it is to add to a `gradient`."""
        coefficients = self.coefficient_map(point.x)
        for shard, state in zip(self.shards, point.state or [None] * len(self.shards)):
            if isinstance(state, Solution) and gradient is None:
                yield state
                continue
            found = shard.evaluate(point.x, coefficients, state, tolerance, gradient or self.zero_gradient())
            if found is None:
                raise JsdmError("The random effects have no clear mode at this fit. Use fewer axes or another family.")
            yield found[1]

    def approximate_information(self, point: Point) -> Array | sp.csr_array:
        return gauss_newton(self.coefficient_map, point.x, self.solutions(point, _ROUGH), self.couples_traits)

    def preconditioner(self, point: Point) -> Preconditioner:
        solve = super().preconditioner(point)
        if self.couples_traits or not self.coefficient_map.row_slots:
            return solve
        return with_joint_moves(solve, self.coefficient_map, self.prior, point.x, self._score_gram(point))

    def fixed_information(self, point: Point) -> Array | None:
        if not self.problem.gaussian or not len(self.problem.fixed):
            return None
        factors = (solution.mode.precision for solution in self.solutions(point, _ROUGH))
        by_feature = sum(factor.information(factor.plan.problem.fixed.features) for factor in factors)
        spread = self.problem.fixed.matrix()
        return spread.T @ by_feature @ spread

    def _score_gram(self, point: Point) -> Array:
        """The sums of products of the linear features and the row tier's scores."""
        size = self.coefficient_map.slots.start + self.coefficient_map.row_slots
        gram = np.zeros((size, size))
        for shard, state in zip(self.shards, point.state):
            plan = shard.plan
            effects = state.mode.effects if isinstance(state, Solution) else state
            features = np.vstack([plan.features, effects[plan.in_row_tier].reshape(plan.local, -1)])
            gram += features @ features.T
        return gram

    def _rebuilt(self, coefficient_map: CoefficientMap) -> Objective:
        return MarginalLikelihood(coefficient_map, self.prior, self.shards[0].plan.sparse_tier)
