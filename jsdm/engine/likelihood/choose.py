"""The choice of how to compute a problem's likelihood."""

from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.gaussian import GaussianSufficient, has_sufficient_statistics
from jsdm.engine.likelihood.marginal import MarginalLikelihood
from jsdm.engine.likelihood.objective import Objective
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.problem import Problem


def make_objective(problem: Problem) -> Objective:
    """The faster of the two ways to compute a likelihood, which give the same value."""
    coefficient_map = CoefficientMap(ParameterLayout(problem))
    if has_sufficient_statistics(coefficient_map):
        return GaussianSufficient(coefficient_map)
    return MarginalLikelihood(coefficient_map)
