"""Scores and likelihoods of standardised rows under a factor model, from whichever values each row has."""

import numpy as np

from jsdm.arrays import Array
from jsdm.engine import scatter_loglik
from jsdm.factor.tables import Numbers, patterns
from jsdm.linalg.dense import Cholesky


def normal_loglik(covariance: Array, scatter: Array, rows: float) -> float:
    """The log-likelihood of centred rows, from their scatter matrix."""
    return scatter_loglik(covariance[None], scatter[None], np.array([rows]))[0]


def mean_loglik(table: Numbers, covariance: Array, sd: Array) -> float:
    """The log-likelihood per row, in the units that the rows had before they were divided by `sd`."""
    total = 0.0
    for rows, seen in patterns(table):
        values = table.values[rows][:, seen]
        total += normal_loglik(covariance[np.ix_(seen, seen)], values.T @ values, len(values))
        total -= len(values) * np.log(sd[seen]).sum()
    return total / len(table.rows)


def regression_scores(table: Numbers, loadings: Array, covariance: Array) -> Array:
    """The expected scores; NaN for an empty row."""
    scores = np.full((len(table.rows), loadings.shape[1]), np.nan)
    for rows, seen in patterns(table):
        if seen.any():
            scores[rows] = table.values[rows][:, seen] @ Cholesky(covariance[np.ix_(seen, seen)]).solve(loadings[seen])
    return scores


def bartlett_scores(table: Numbers, loadings: Array, uniquenesses: Array) -> Array:
    """The scores by weighted least squares; NaN for a row with fewer values than there are factors."""
    scores = np.full((len(table.rows), loadings.shape[1]), np.nan)
    sd = np.sqrt(uniquenesses)
    for rows, seen in patterns(table):
        if seen.sum() >= loadings.shape[1]:
            scores[rows] = table.values[rows][:, seen] / sd[seen] @ np.linalg.pinv(loadings[seen] / sd[seen, None]).T
    return scores
