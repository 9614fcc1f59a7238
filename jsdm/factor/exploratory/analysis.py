"""Exploratory factor analysis."""

from dataclasses import replace
from typing import Any

import numpy as np

from jsdm.engine import Control
from jsdm.errors import JsdmError, listing, warn
from jsdm.factor.components.spectrum import leading
from jsdm.factor.exploratory.discrepancy import Correlations, Likelihood, Residuals
from jsdm.factor.exploratory.extraction import LEAST_UNIQUENESS, Extraction, extract, most_factors
from jsdm.factor.exploratory.full_likelihood import full_likelihood
from jsdm.factor.exploratory.solution import METHODS, FactorSolution
from jsdm.factor.moments import Sample, as_sample
from jsdm.linalg.rotation import SIMPLE_ROTATIONS, principal_rotation, simple_rotation
from jsdm.validation import check_choice, fraction, refuse_unused, whole_number

_FACTANAL_FLOOR = 0.005  # a uniqueness that R's users take for zero


def factor_analysis(
    X: Any = None,
    n_factors: int | None = None,
    method: str = "ml",
    rotation: str | None = None,
    *,
    cov: Any = None,
    n_obs: int | None = None,
    missing: str | None = None,
    min_uniqueness: float = LEAST_UNIQUENESS,
    n_init: int | None = None,
    seed: int = 0,
) -> FactorSolution:
    """Explain the correlations between variables by a few common factors.

    Parameters
    ----------
    X
        A pandas or Polars table or an array, with samples in rows. It is never changed.
    n_factors
        The number of factors; `select_rank` helps to choose it.
    method
        "ml" for maximum likelihood, "minres" for least squared residuals, or "principal" for principal components.
    rotation
        None, "varimax", or "promax" or "oblimin", which let the factors correlate.
    cov, n_obs
        A covariance or correlation matrix in place of `X`, and the number of rows behind it, which tests need.
        Only "ml" needs it to be free of negative eigenvalues.
    missing
        "complete" uses the rows without gaps, and so does None, with a warning if others exist. "pairwise" takes each
        correlation from the rows that have both variables. "full" maximises the likelihood of all observed cells.
    min_uniqueness
        The floor under the uniquenesses. R's ``factanal`` uses 0.005. Not for "principal".
    n_init, seed
        The number of starts, and their seed. None adds starts if the first few disagree. "principal" needs none.

    Returns
    -------
    FactorSolution
    """
    check_choice("method", method, METHODS)
    check_choice("rotation", rotation, [None, *SIMPLE_ROTATIONS])
    min_uniqueness = fraction("min_uniqueness", min_uniqueness, 1e-8)
    n_init = None if n_init is None else whole_number("n_init", n_init)
    seed = whole_number("seed", seed, 0)
    if method == "principal":
        refuse_unused("method='principal'", min_uniqueness=min_uniqueness != LEAST_UNIQUENESS, n_init=bool(n_init))
    sample = as_sample(X, cov, n_obs, missing)
    if method == "ml":
        sample = sample.with_likelihood()
    # Scores are computed on demand, by which time the caller may have changed the table.
    sample = replace(sample, table=replace(sample.table, values=sample.table.values.copy(order="K")))
    correlations = Correlations(sample.correlation(), indefinite=sample.contradiction is not None)
    count = whole_number("n_factors", n_factors, 1, *_factor_limit(correlations, method))
    loglik = None
    if method == "principal":
        values, vectors = leading(correlations.matrix, count)
        loadings = vectors * np.sqrt(values)
        found = Extraction(loadings, np.maximum(1 - (loadings**2).sum(axis=1), 0), np.empty(0), True)
    elif method == "ml" and sample.missing == "full":
        sample, found, loglik = _with_gaps(sample, count, min_uniqueness, Control(n_init, seed))
    else:
        discrepancy = (Likelihood if method == "ml" else Residuals)(correlations, count)
        found = extract(discrepancy, sample.table.columns.argsort().argsort(), min_uniqueness, n_init, seed)
        if method == "minres":
            # Least squares lets a communality pass 1 where the floor binds.
            excess = (found.loadings**2).sum(axis=1, keepdims=True) / (1 - min_uniqueness)
            found = found._replace(loadings=found.loadings / np.sqrt(np.maximum(excess, 1)))
    turn = simple_rotation(found.loadings, rotation)
    solution = FactorSolution(method, rotation, sample, correlations, found, turn, min_uniqueness, loglik)
    for fault in solution.faults:
        warn(fault)
    return solution


def _factor_limit(correlations: Correlations, method: str) -> tuple[int, str]:
    """The most factors that a method can fit, and why."""
    size = correlations.size
    rank = correlations.rank
    if method == "principal" or rank <= most_factors(size):
        return rank - (method != "principal"), f"the correlations of these {size} variables have rank {rank}"
    return most_factors(size), f"{size} variables identify {most_factors(size)}, though method='principal' takes more"


def _with_gaps(sample: Sample, count: int, floor: float, control: Control) -> tuple[Sample, Extraction, float]:
    found = full_likelihood(sample.table, count, control)
    values, vectors = leading(found.shared, count)
    loadings = vectors * np.sqrt(np.maximum(values, 0))
    uniquenesses = 1 - found.shared.diagonal()
    # The engine's search has no floor, so raising a uniqueness afterwards would part it from the loadings.
    if (raised := floor - np.maximum(uniquenesses, 0) > _FACTANAL_FLOOR).any():
        raise JsdmError(
            f"missing='full' cannot hold the uniqueness of {listing(sample.table.columns[raised])} at "
            f"min_uniqueness={floor:g}. Leave min_uniqueness= out, or use missing='pairwise'."
        )
    uniquenesses = np.maximum(uniquenesses, floor)
    loadings = loadings @ principal_rotation(loadings / np.sqrt(uniquenesses)[:, None])
    extraction = Extraction(loadings, uniquenesses, np.empty(0), found.converged)
    return replace(sample, mean=found.mean, sd=found.sd), extraction, found.loglik
