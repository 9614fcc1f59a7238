"""The numerical engine: it fits a `Problem`, and gives the uncertainty and the predictions of the fit.

It works on plain arrays. The rest of the package imports these names alone, never a module inside; see
`docs/architecture.md` for a map of those.
"""

from jsdm.engine.accuracy.fine_quadrature import accurate_loglik
from jsdm.engine.accuracy.importance import laplace_correction
from jsdm.engine.inference.bootstrap import bootstrap
from jsdm.engine.inference.covariance import Covariance
from jsdm.engine.inference.profile import Measure, Profile
from jsdm.engine.likelihood.gaussian import scatter_loglik
from jsdm.engine.likelihood.quadrature.applicability import MAX_QUADRATURE_RANK, quadrature_points, quadrature_rank
from jsdm.engine.optimise.control import Control, loosened
from jsdm.engine.optimise.estimate import Estimate
from jsdm.engine.optimise.log import SearchLog
from jsdm.engine.optimum import Likelihood, Optimum
from jsdm.engine.parameters import ParameterLayout, TermSlices
from jsdm.engine.predict.augmented_rows import join, stack
from jsdm.engine.predict.delta_method import DELTA_STEP, parameter_variance, sum_parameter_variance
from jsdm.engine.predict.forecast import AugmentedRows, Forecast, at_targets, at_training, linear_predictor
from jsdm.engine.predict.posterior import Posterior, Scores, posterior_map, row_chunks, term_scores
from jsdm.engine.predict.response_scale import by_blocks, log_density, presence
from jsdm.engine.predict.simulate import draw_predictors, draw_responses
from jsdm.engine.problem import (
    CELL_FIELDS,
    Design,
    Families,
    Predictor,
    PriorScales,
    Problem,
    Term,
    intercepts,
    variance_floor,
)
from jsdm.engine.regression import least_squares

__all__ = [  # noqa: RUF022 (by subject)
    # A model, as arrays
    "Problem", "Predictor", "Design", "Term", "Families", "PriorScales", "CELL_FIELDS", "intercepts", "variance_floor",
    # Its fit
    "Likelihood", "Control", "loosened", "Optimum", "Estimate", "SearchLog", "ParameterLayout",
    "TermSlices", "least_squares", "scatter_loglik",
    # The accuracy of the likelihood
    "quadrature_points", "quadrature_rank", "MAX_QUADRATURE_RANK", "accurate_loglik", "laplace_correction",
    # The uncertainty of the estimates
    "Covariance", "Profile", "Measure", "bootstrap",
    # The random effects, given the data
    "Posterior", "Scores", "term_scores", "posterior_map", "row_chunks",
    # Predictions and simulations
    "Forecast", "AugmentedRows", "join", "stack", "at_targets", "at_training", "linear_predictor",
    "parameter_variance", "sum_parameter_variance", "DELTA_STEP", "by_blocks", "presence", "log_density",
    "draw_predictors", "draw_responses",
]  # fmt: skip
