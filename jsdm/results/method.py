"""A fit's `Method`, as a table for users."""

import pandas as pd

from jsdm.design.choices.integration import is_exact
from jsdm.errors import listing
from jsdm.results.state import FitState


def method_table(fit: FitState) -> pd.DataFrame:
    """See `Fit.method`."""
    method = fit.assembly.method
    integration = "none" if is_exact(fit.problem) else "Laplace approximation"
    if method.quadrature_points.value:
        integration = "adaptive quadrature"
    rows = {
        "integration": (integration, method.quadrature_points.reason),
        "likelihood": ("restricted" if method.reml.value else "maximum", method.reml.reason),
        "prior": (f"on {listing(fit.penalised)}" if fit.penalised else "none", method.prior.reason),
        "ties": (_ties_in_words(fit), method.ties.reason),
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["choice", "reason"])


def _ties_in_words(fit: FitState) -> str:
    """Which of the families' parameters are shared, and whether residuals are correlated."""
    parts = []
    for predictor in fit.problem.predictors:
        if predictor.parameter is None:
            continue
        served = predictor.design.weights.sum(axis=1)
        if served.sum() > 1:
            extent = "shared" if len(served) == 1 else "by trait" if served.max() == 1 else "partly shared"
            parts.append(f"{predictor.parameter.name} {extent}")
    if axes := fit.assembly.ties.residual_axes:
        parts.append(f"residual correlations of rank {axes}")
    return ", ".join(dict.fromkeys(parts)) or "none"
