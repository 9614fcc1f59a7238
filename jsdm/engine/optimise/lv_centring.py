"""The same problem with its ``lv=`` covariates measured from their means.

The traits' intercepts take up the difference, so the likelihood is unchanged. With a covariate such as the year they
otherwise follow every move of the loadings so closely that the search strands and the information seems singular.
"""

from dataclasses import dataclass, replace

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.objective import Objective
from jsdm.engine.parameters import ParameterLayout


@dataclass(frozen=True, eq=False)
class Centred:
    """An objective with centred ``lv=`` covariates, their means by term, and where x holds each trait's intercept."""

    objective: Objective
    means: list[Array]
    intercepts: Array

    def shift(self, x: Array) -> Array:
        """What the centred x has more than the original; the same whichever of the two is given."""
        layout = self.objective.layout
        shift = np.zeros(len(x))
        for term, means, at in zip(layout.problem.terms, self.means, layout.terms):
            if len(means):
                loadings = term.design.spread(term.block.factor(x[at.block])[:, : term.block.structure.shared])[0]
                shift[self.intercepts] += loadings @ (means @ x[at.lv].reshape(len(means), -1))
        return shift

    def original_covariance(self, x: Array, matrix: Array) -> Array:
        """Carry the covariance of the centred x over to the original, in place."""
        layout = self.objective.layout
        others = np.arange(layout.fixed.stop, layout.families.start)
        slopes = np.empty((len(self.intercepts), len(others)))
        base = self.shift(x)
        for column, at in zip(slopes.T, others):
            # The shift is linear in each parameter, so any step is exact.
            moved = x.copy()
            moved[at] += layout.scale[at]
            column[:] = (self.shift(moved) - base)[self.intercepts] / layout.scale[at]
        matrix[self.intercepts] -= slopes @ matrix[others]
        matrix[:, self.intercepts] -= matrix[:, others] @ slopes.T
        return matrix


def centred(objective: Objective) -> Centred | None:
    """None if the covariates lie about zero already, or if some trait has no intercept of its own."""
    problem = objective.problem
    fixed = objective.problem.fixed
    means = [term.lv_covariates.mean(axis=1) for term in problem.terms]
    if not any((np.abs(mean) > term.lv_covariates.std(axis=1)).any() for term, mean in zip(problem.terms, means)):
        return None
    coefficient, trait, weight = fixed.entries
    own = fixed.is_intercept[coefficient] & (np.bincount(coefficient)[coefficient] == 1)
    if not np.array_equal(np.sort(trait[own]), np.arange(problem.traits)) or (weight[own] != 1).any():
        return None
    terms = tuple(
        replace(term, lv_covariates=term.lv_covariates - mean[:, None]) for term, mean in zip(problem.terms, means)
    )
    coefficient_map = CoefficientMap(ParameterLayout(replace(problem, terms=terms)))
    return Centred(type(objective)(coefficient_map, objective.prior), means, coefficient[own][np.argsort(trait[own])])
