"""Factor models and probabilistic principal components at several ranks, and how well each does."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import warn
from jsdm.factor.components.spectrum import leading
from jsdm.factor.exploratory.adequacy import chi_squared, likelihood_ratio
from jsdm.factor.exploratory.discrepancy import Correlations, Likelihood
from jsdm.factor.exploratory.extraction import LEAST_UNIQUENESS, degrees_of_freedom, extract, most_factors
from jsdm.factor.exploratory.scoring import normal_loglik
from jsdm.factor.moments import Sample
from jsdm.linalg.dense import Cholesky


class Candidate(NamedTuple):
    """The maximum-likelihood fit at one rank."""

    loadings: Array
    noise: Array

    @property
    def covariance(self) -> Array:
        return self.loadings @ self.loadings.T + np.diag(self.noise)


class Candidates:
    """The fits to a sample, in units that suit the model: "fa" standardises the variables, and "ppca" does not.

    Attributes
    ----------
    unit, covariance
        What each variable is divided by, and the covariance after that, with the divisor n.
    """

    def __init__(self, sample: Sample, model: str) -> None:
        self.sample = sample
        self.model = model
        self.rows = len(sample.table.rows)
        self.correlations = Correlations(sample.correlation())
        sd = sample.sd * np.sqrt(1 - 1 / self.rows)
        self.unit = sd if model == "fa" else np.ones(len(sd))
        self.covariance = self.correlations.matrix * np.outer(sd / self.unit, sd / self.unit)

    @property
    def most(self) -> int:
        """The highest rank that leaves some noise and no more parameters than there are moments."""
        size = len(self.unit)
        return min(self.correlations.rank - 1, most_factors(size) if self.model == "fa" else size)

    def fit(self, rank: int, seed: int) -> Candidate:
        """The best fit of one rank."""
        size = len(self.unit)
        if self.model == "ppca":
            values, vectors = self._spectrum
            noise = max(values[rank:].mean(), 1e-14 * values[0])
            return Candidate(vectors[:, :rank] * np.sqrt(np.maximum(values[:rank] - noise, 0)), np.full(size, noise))
        if not rank:
            return Candidate(np.empty((size, 0)), np.ones(size))
        order = self.sample.table.columns.argsort().argsort()
        found = extract(Likelihood(self.correlations, rank), order, LEAST_UNIQUENESS, None, seed)
        if not found.converged:
            warn(f"The fit of rank {rank} did not converge.")
        return Candidate(found.loadings, found.uniquenesses)

    def in_sample(self, ranks: Sequence[int], seed: int) -> pd.DataFrame:
        """Each rank's likelihood, BIC, test against an unstructured covariance, and variance accounted for."""
        return pd.DataFrame([self._figures(rank, self.fit(rank, seed)) for rank in ranks], pd.Index(ranks, name="rank"))

    def held_out(self, values: Array, rank: int, metric: str, seed: int) -> float:
        """The negative log-likelihood per row of new rows, or the root mean square error of their cells."""
        centred = (values - self.sample.mean) / self.unit
        covariance = self.fit(min(rank, self.most), seed).covariance
        if metric == "neg_loglik":
            return np.log(self.unit).sum() - normal_loglik(covariance, centred.T @ centred, len(values)) / len(values)
        # Each cell is predicted from the other variables alone. With its own value, more rank would always do better.
        precision = Cholesky(covariance).inverse()
        return float(np.sqrt(np.mean((centred @ precision / precision.diagonal()) ** 2)))

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        return leading(self.covariance, len(self.unit))

    def _figures(self, rank: int, fit: Candidate) -> dict[str, float]:
        size = len(self.unit)
        rows = self.rows
        row_loglik = normal_loglik(fit.covariance, self.covariance, 1.0) - np.log(self.unit).sum()
        logdet = self.correlations.logdet + 2 * np.log(self.sample.sd * np.sqrt(1 - 1 / rows)).sum()
        objective = -2 * row_loglik - size * np.log(2 * np.pi * np.e) - logdet
        if self.model == "fa":
            test = likelihood_ratio(objective, rows, size, rank)
            left = Cholesky(fit.covariance).inverse() * fit.noise  # turns a row into its residuals from the scores
            unexplained = np.vdot(left, self.covariance @ left)
        else:
            rest = size - rank  # Lawley's test that this many eigenvalues are equal
            multiplier = rows - 1 - rank - (2 * rest + 1 + 2 / rest) / 6
            test = chi_squared(multiplier * objective, degrees_of_freedom(size, rank) + size - 1)
            unexplained = rest * fit.noise[0]
        bic = -2 * rows * row_loglik + (size * (size + 3) // 2 - test.df) * np.log(rows)
        return {
            "llf": rows * row_loglik,
            "bic": bic,
            **test._asdict(),
            "vaf": 1 - unexplained / self.covariance.trace(),
        }


def permuted_eigenvalues(candidates: Candidates, count: int, seed: int) -> tuple[Array, Array]:
    """The eigenvalues of the covariance, and those of each of many shuffles within the columns."""
    sample = candidates.sample
    random = np.random.default_rng(seed)
    columns = np.ascontiguousarray(((sample.table.values - sample.mean) / candidates.unit).T)

    def eigenvalues() -> Array:
        gram = columns @ columns.T if len(columns) < candidates.rows else columns.T @ columns
        return np.linalg.eigvalsh(gram)[::-1][: candidates.rows - 1] / candidates.rows

    observed = eigenvalues()
    shuffled = []
    # Sorted first, so that the order of the rows and of the columns changes nothing.
    columns = np.sort(columns[sample.table.columns.argsort()], axis=1)
    for _ in range(count):
        random.permuted(columns, axis=1, out=columns)
        shuffled.append(eigenvalues())
    return observed, np.array(shuffled)
