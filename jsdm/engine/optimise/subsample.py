"""The likelihood of some of the rows, on which the starts for a large data set are screened."""

import numpy as np

from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.marginal import MarginalLikelihood
from jsdm.engine.likelihood.objective import Objective
from jsdm.engine.optimise.settings import SearchSettings
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.prior import Prior
from jsdm.engine.regression import least_squares, link_scale

_WEAK_PRECISION = 0.02  # in typical units
_ROWS_PER_LEVEL = 3


def subsample(objective: Objective, settings: SearchSettings) -> Objective:
    """The objective on rows spread from the poorest to the richest; itself, unless every level can spare rows."""
    problem = objective.problem
    count = max(settings.subsample_cells // problem.traits, settings.subsample_rows)
    joined = any(
        component.related or problem.terms[component.term].block.levels > count / _ROWS_PER_LEVEL
        for component in objective.coefficient_map.components
        if component.tier == "sparse"
    )
    if not objective.can_subsample or problem.rows < 2 * count or joined:
        return objective

    # Slightly unequal weights break ties between rows in a way that their order does not affect.
    trait_weights = (1 + 1e-3 * np.sin(problem.label_rank)) / problem.residual_scale
    totals = np.einsum("ti,ti,t->i", problem.y, problem.observed, trait_weights)
    order = np.argsort(totals, kind="stable")
    sample = problem.take(order[np.linspace(0, problem.rows - 1, count).astype(int)])
    needed = settings.cells_per_coefficient * objective.coefficient_map.shape[0]
    if sample.observed.sum(axis=1).min() < needed and not problem.observed.all():
        return objective
    layout = ParameterLayout(sample)
    return MarginalLikelihood(CoefficientMap(layout), _with_weak_prior(objective.prior, layout))


def _with_weak_prior(prior: Prior, layout: ParameterLayout) -> Prior:
    """Rare traits may be absent from the sample, so a weak prior about least squares keeps them in range."""
    sample = layout.problem
    held = (layout.zero_is_boundary | (layout.group < 0)) & (not sample.gaussian)
    precision = np.maximum(prior.precision, held * _WEAK_PRECISION / layout.scale**2)
    mean = np.zeros(layout.size)
    mean[layout.fixed] = least_squares(sample, link_scale(sample))[0] * (prior.precision[layout.fixed] == 0)
    return Prior(precision, mean, prior.joint)
