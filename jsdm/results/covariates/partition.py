"""What the covariates and each term explain, and species richness."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from jsdm.errors import JsdmError
from jsdm.inputs.frames import TableLike
from jsdm.inputs.labels import Labels
from jsdm.parallel import engine_context
from jsdm.results.covariance.levels import counts_residual
from jsdm.results.covariance.pairs import Pairs
from jsdm.results.covariance.shares import residual_variance, term_variance
from jsdm.results.covariance.sigma import link_residuals
from jsdm.results.covariates.coefficients import fourth_corner, trait_coefficients
from jsdm.results.covariates.environment import covariate_variances, environment_correlations
from jsdm.results.covariates.grid import gradient_table
from jsdm.results.inference.intervals import IntervalOptions, intervals
from jsdm.results.prediction.newdata import hidden_terms, table_of
from jsdm.results.prediction.richness import richness
from jsdm.results.state import FitState
from jsdm.validation import Seed, fraction, whole_number

GRADIENT_POINTS = 100
ENVIRONMENT_DRAWS = 1000


def extract_coefficients(fit: FitState, alpha: float) -> pd.DataFrame:
    """See `Fit.extract_coefficients`."""
    return trait_coefficients(fit, alpha)


def extract_fourth_corner(fit: FitState, alpha: float) -> pd.DataFrame:
    """See `Fit.extract_fourth_corner`."""
    return fourth_corner(fit, alpha)


def extract_proportions(fit: FitState, groups: Mapping[str, Labels] | None, link_residual: str) -> pd.DataFrame:
    """See `Fit.extract_proportions`."""
    with engine_context():
        residual = residual_variance(fit)(fit.x)
        if not counts_residual(link_residual):
            links = link_residuals(fit, fit.x)
            residual = np.where(np.isfinite(links), residual - links, 0)
        parts = list(covariate_variances(fit, groups).items())
        for number in fit.spec.term_names.modelled:
            if not fit.terms[number].term.on_traits:
                parts.append((fit.terms[number].labels.name, term_variance(fit, number)(fit.x)))
        parts += [("residual", residual)] if residual.any() or not parts else []
        names = [name for name, _ in parts]
        variance = np.column_stack([values for _, values in parts])
        # An infinite residual, as Student's can be, is all of its trait's variance.
        proportion = np.where(np.isinf(variance), 1, variance / variance.sum(axis=1, keepdims=True))
    names = [f"{name} (random)" if name in names[:i] else name for i, name in enumerate(names)]
    columns = {"trait": fit.traits.repeat(len(names)), "component": names * len(fit.traits)}
    return pd.DataFrame(columns | {"variance": variance.ravel(), "proportion": proportion.ravel()})


def extract_environment_correlations(
    fit: FitState,
    level: str | None,
    link_residual: str,
    residual: bool,
    traits: Labels,
    alpha: float,
    nsim: int,
    seed: Seed,
) -> pd.DataFrame:
    """See `Fit.extract_environment_correlations`."""
    fraction("alpha", alpha)
    whole_number("nsim", nsim, least=2)
    with engine_context():
        table = environment_correlations(fit, traits, alpha, nsim, seed)
    between_traits = any(fit.terms[i].labels.per_trait for i in fit.spec.term_names.modelled)
    if not (residual and len(table) and (level or between_traits)):
        return table
    pairs = Pairs(fit, level, "total", link_residual, pd.unique(table[["trait_1", "trait_2"]].stack()))
    beside = intervals(fit, [pairs.correlations()], IntervalOptions("wald", alpha))
    names = ["residual", "residual_lower", "residual_upper"]
    return table.join(beside.set_axis(names, axis=1), on=["trait_1", "trait_2"])


def gradient(fit: FitState, along: str, points: int) -> pd.DataFrame:
    """See `Fit.gradient`."""
    return gradient_table(fit, along, points)


def predict_richness(
    fit: FitState,
    newdata: TableLike | None,
    along: str | None,
    re_form: str | Sequence[str] | None,
    traits: Labels,
    se_fit: bool,
    alpha: float,
) -> pd.DataFrame:
    """See `Fit.predict_richness`."""
    fraction("alpha", alpha)
    hidden = hidden_terms(fit, re_form)
    if along is not None:
        if newdata is not None:
            raise JsdmError("along= makes its own newdata. Pass one or the other.")
        newdata = gradient(fit, along, GRADIENT_POINTS)
        hidden |= {i for i, term in enumerate(fit.problem.terms) if not term.on_traits}
    with engine_context():
        return richness(fit, table_of(fit, newdata), hidden, traits, bool(se_fit), alpha)
