"""Traits whose mean over new sites is far above that of the data.

With a log link that mean grows as ``exp(variance / 2)``. The zeros of a patchy species let its variance grow freely,
and the normal distribution then supplies an upper tail that no site has shown.
"""

import numpy as np
import pandas as pd

from jsdm.engine import at_training
from jsdm.parallel import engine_context
from jsdm.results.checks.reason import figure, named
from jsdm.results.prediction.cells import response_mean
from jsdm.results.state import FitState, once_per_fit

_INFLATED = 10.0


@once_per_fit
def inflated_means(fit: FitState) -> pd.Series:
    """The predicted mean over the observed one, largest first, for the traits at which it is over tenfold."""
    problem = fit.problem
    logged = problem.traits_where(lambda family: family.link_name == "log" and family.has_zeros)
    ratio = np.zeros(problem.traits)
    hidden = frozenset(i for i, term in enumerate(problem.terms) if not term.on_traits and term.block.source is None)
    if logged.any() and hidden:
        with engine_context():
            for forecast in at_training(problem, fit.x, hidden):
                mean = response_mean(fit, forecast.rows, forecast.mean, forecast.hidden_variance)
                ratio += (mean * forecast.rows.weights).sum(axis=1, where=forecast.rows.observed)
        ratio /= np.where(logged, (problem.y * problem.weights).sum(axis=1, where=problem.observed), 1)
    return pd.Series(ratio, fit.traits)[logged & (ratio > _INFLATED)].sort_values(ascending=False)


def inflation_message(ratios: pd.Series) -> str:
    """What to tell the user about some `inflated_means`."""
    return (
        f"At new sites like the surveyed ones, the predicted means of {named(ratios.index)} are "
        f"{'up to ' * (len(ratios) > 1)}{figure(ratios.max().round())} times the observed means. "
        "To predict their abundance, refit with penalty=1."
    )
