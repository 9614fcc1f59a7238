"""Whether a correlation matrix has factors to find, and whether a model has found them all."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from jsdm.factor.exploratory.discrepancy import Correlations
from jsdm.factor.exploratory.extraction import degrees_of_freedom
from jsdm.linalg.dense import correlation


class ChiSquared(NamedTuple):
    """A chi-squared test. Its statistic and p-value are NaN where the test is undefined."""

    statistic: float
    df: int
    pvalue: float


class SamplingAdequacy(NamedTuple):
    """The Kaiser-Meyer-Olkin measure: near 1 if partial correlations are small, as factors make them."""

    overall: float
    by_variable: pd.Series


def chi_squared(statistic: float, df: int) -> ChiSquared:
    """Refer a statistic to its distribution."""
    statistic = float(np.maximum(statistic, 0))
    return ChiSquared(statistic, df, float(chdtrc(df, statistic)) if df > 0 else np.nan)


def likelihood_ratio(objective: float, rows: int | None, variables: int, factors: int) -> ChiSquared:
    """Test a factor model against an unstructured covariance, with Bartlett's correction.

    With no factors this is Bartlett's test of sphericity.
    """
    multiplier = (rows or np.nan) - 1 - (2 * variables + 5) / 6 - 2 * factors / 3
    return chi_squared(multiplier * objective if multiplier > 0 else np.nan, degrees_of_freedom(variables, factors))


def sampling_adequacy(correlations: Correlations, labels: pd.Index) -> SamplingAdequacy:
    """The measure overall and by variable; NaN for a singular matrix, which has no partial correlations."""
    identity = np.eye(correlations.size)
    plain, partial = (
        ((matrix - identity) ** 2).sum(axis=0) for matrix in (correlations.matrix, correlation(correlations.inverse))
    )
    both = np.where(correlations.singular | (plain == 0), np.nan, plain + partial)
    overall = np.nan if np.isnan(both).all() else plain.sum() / np.nansum(both)
    return SamplingAdequacy(float(overall), pd.Series(plain / both, labels, name="kmo"))
