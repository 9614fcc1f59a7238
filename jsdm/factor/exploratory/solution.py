"""The result of a factor analysis."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import listing
from jsdm.factor.exploratory.adequacy import (
    ChiSquared,
    SamplingAdequacy,
    chi_squared,
    likelihood_ratio,
    sampling_adequacy,
)
from jsdm.factor.exploratory.discrepancy import Correlations
from jsdm.factor.exploratory.extraction import Extraction, degrees_of_freedom
from jsdm.factor.exploratory.scoring import bartlett_scores, mean_loglik, normal_loglik, regression_scores
from jsdm.factor.moments import Sample
from jsdm.factor.summary import aligned, largest_rows, variance_table
from jsdm.factor.tables import numbered
from jsdm.linalg.rotation import factor_variances
from jsdm.validation import check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jsdm.summaries import Summary

METHODS = {"ml": "maximum likelihood", "minres": "minimum residual", "principal": "principal components"}


@dataclass(frozen=True, eq=False, repr=False)
class FactorSolution:
    """A fitted factor model, on the correlation scale. Factors come largest first, their largest loading positive."""

    method: str
    rotation: str | None
    _sample: Sample
    _observed: Correlations
    _found: Extraction
    _turn: Array
    _floor: float
    _full_loglik: float | None

    @property
    def n_factors(self) -> int:
        return len(self._turn)

    @property
    def n_obs(self) -> int | None:
        """The number of rows used."""
        return self._sample.n_obs

    @property
    def converged(self) -> bool:
        return self._found.converged

    @property
    def loadings(self) -> pd.DataFrame:
        """Variables by factors. After an oblique rotation these are the pattern: each factor's own effect."""
        return pd.DataFrame(self._found.loadings @ self._turn, self._variables, self._factors)

    @property
    def factor_correlation(self) -> pd.DataFrame:
        return pd.DataFrame(np.linalg.inv(self._turn.T @ self._turn), self._factors, self._factors)

    @property
    def structure(self) -> pd.DataFrame:
        """The correlations between variables and factors."""
        return self.loadings @ self.factor_correlation

    @property
    def uniquenesses(self) -> pd.Series:
        return pd.Series(self._found.uniquenesses, self._variables, name="uniqueness", copy=True)

    @property
    def communalities(self) -> pd.Series:
        return (1 - self.uniquenesses).rename("communality")

    @property
    def explained_variance_ratio(self) -> pd.Series:
        """Each factor's share of the variance of all the standardised variables."""
        variances = factor_variances(self._found.loadings, self._turn)
        return pd.Series(variances / self._observed.size, self._factors, name="proportion")

    @property
    def correlation(self) -> pd.DataFrame:
        """The correlations that the model reproduces."""
        return pd.DataFrame(self._reproduced, self._variables, self._variables, copy=True)

    @property
    def sample_correlation(self) -> pd.DataFrame:
        return pd.DataFrame(self._observed.matrix, self._variables, self._variables, copy=True)

    @property
    def residuals(self) -> pd.DataFrame:
        """The sample's correlations less the model's."""
        return self.sample_correlation - self._reproduced

    @property
    def residual_sum_of_squares(self) -> float:
        """Over the pairs of variables."""
        return float((self.residuals.to_numpy() ** 2).sum() / 2)

    @cached_property
    def eigenvalues(self) -> pd.Series:
        """Those of the sample's correlations, largest first."""
        values = np.linalg.eigvalsh(self._observed.matrix)[::-1]
        if self._sample.contradiction is None:
            values = values.clip(min=0)  # any below are rounding errors
        return pd.Series(values, numbered("PC", len(values)), name="eigenvalue")

    @property
    def kaiser_count(self) -> int:
        """The number of eigenvalues above 1."""
        return int((self.eigenvalues > 1 + 1e-10).sum())

    @property
    def kmo(self) -> SamplingAdequacy:
        """The Kaiser-Meyer-Olkin measure, `overall` and `by_variable`."""
        return sampling_adequacy(self._observed, self._variables)

    @property
    def bartlett(self) -> ChiSquared:
        """Bartlett's test that all correlations are zero."""
        return likelihood_ratio(-self._observed.logdet, self.n_obs, self._observed.size, 0)

    @cached_property
    def objective(self) -> float:
        """``log det(S) + tr(inv(S) R) - log det(R) - p``, between the model's correlations S and the sample's R."""
        return -2 * self._row_loglik - self._observed.size * np.log(2 * np.pi * np.e) - self._observed.logdet

    @property
    def statistic(self) -> float:
        """The likelihood-ratio statistic for "these factors are enough". NaN unless the method is "ml"."""
        return self._test.statistic

    @property
    def df(self) -> int:
        return self._test.df

    @property
    def pvalue(self) -> float:
        return self._test.pvalue

    @property
    def llf(self) -> float:
        """The log-likelihood of the rows used, in their own units. NaN for pairwise or indefinite correlations."""
        if self._full_loglik is not None:
            return self._full_loglik
        rows = self.n_obs if self.n_obs and not (self._sample.missing or self._sample.contradiction) else np.nan
        return float(rows * (self._row_loglik - np.log(self._sample.sd * np.sqrt(1 - 1 / rows)).sum()))

    @property
    def heywood(self) -> list[str]:
        """The variables whose uniqueness is at its floor."""
        floored = self._found.uniquenesses < 1.001 * self._floor
        return [] if self.method == "principal" else list(self._variables[floored])

    @property
    def faults(self) -> list[str]:
        """A sentence for each thing about the fit that needs attention."""
        empty = self.explained_variance_ratio < 1e-10
        found = {
            "The fit did not converge. Try fewer factors.": not self.converged,
            f"The factors leave {listing(self.heywood)} no variance of their own (a Heywood case), so the uniqueness "
            f"is held at {self._floor:g}. Fewer factors or more rows may cure it.": self.heywood,
            f"Factor {listing(empty.index[empty])} is empty. Use fewer factors.": empty.any(),
        }
        return self._sample.cautions + [message for message, raised in found.items() if raised]

    def scores(self, X: Any = None, method: str = "regression") -> pd.DataFrame:
        """Each row's position on the factors, from whichever variables it has.

        Parameters
        ----------
        X
            New rows, with the columns in any order. None takes the rows used.
        method
            "regression" has the least squared error; "bartlett" is unbiased.

        Returns
        -------
        DataFrame
            NaN for a row with too few values.
        """
        if isinstance(X, str):  # scores("bartlett")
            X, method = None, X
        check_choice("method", method, ("regression", "bartlett"))
        table = self._sample.read(X, standardised=True)
        loadings = self._found.loadings
        if method == "bartlett":
            scores = bartlett_scores(table, loadings, np.maximum(self._found.uniquenesses, self._floor))
        else:
            # At the maximum of the likelihood both matrices give the same weights, and the model's is never singular.
            basis = self._covariance if self.method == "ml" or self._observed.singular else self._observed.matrix
            scores = regression_scores(table, loadings, basis)
        return pd.DataFrame(scores @ np.linalg.inv(self._turn).T, table.rows, self._factors)

    def score(self, X: Any) -> float:
        """The mean log-likelihood of some rows, under the fitted means, standard deviations and correlations.

        Parameters
        ----------
        X
            New rows, with the columns in any order. A row with gaps gives the likelihood of the values it has.

        Returns
        -------
        float
        """
        return mean_loglik(self._sample.read(X, standardised=True), self._covariance, self._sample.sd)

    def summary(self) -> "Summary":
        """The loadings, the variance that they explain, and the tests, as text, HTML or LaTeX."""
        from jsdm.summaries import Summary  # statsmodels is slow to load

        method = METHODS[self.method]
        sample = self._sample
        extraction = self._found
        facts = sample.facts() | {"Factors": self.n_factors, "Method": method, "Rotation": self.rotation or "none"}
        if len(extraction.values):
            facts["Starts at the best optimum"] = f"{extraction.agreeing} of {len(extraction.values)}"
        figures = {
            "Log-likelihood": self.llf if self.method == "ml" else np.nan,
            "Test that the factors suffice": _describe_test(ChiSquared(self.statistic, self.df, self.pvalue)),
            "Bartlett's test of sphericity": _describe_test(self.bartlett),
            "Kaiser-Meyer-Olkin adequacy": self.kmo.overall,
            "Eigenvalues above 1": self.kaiser_count,
            "Sum of squared residuals": self.residual_sum_of_squares,
        }
        facts |= {name: value for name, value in figures.items() if pd.notna(value)}
        loadings, notes = largest_rows(self.loadings, "loadings")
        loadings = loadings.assign(communality=self.communalities, uniqueness=self.uniquenesses)
        shares = self.explained_variance_ratio
        tables = {"Loadings": aligned(loadings), "Variance": variance_table(shares * len(sample.sd), shares)}
        if not np.allclose(self.factor_correlation, np.eye(self.n_factors)):
            tables["Factor correlations"] = aligned(self.factor_correlation)
            notes.append(
                "The loadings are the pattern. Communalities and variances allow for the factors' correlations, "
                "so they are not sums of squared loadings."
            )
        if sample.missing == "pairwise" and sample.contradiction is None:
            notes.append("The tests count every row, though pairs share fewer, so their p-values are too small.")
        return Summary("Factor analysis", facts, tables, notes + self.faults)

    def plot_loadings(self, axes: tuple[int, int] = (1, 2), ax: "Axes | None" = None) -> "Axes":
        """Draw the variables by their loadings on two factors, counted from 1; or as bars, if there is one factor."""
        from jsdm.plots.factor import loading_plot

        return loading_plot(self.loadings, self.explained_variance_ratio, axes, ax)

    def plot_scree(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the eigenvalues of the correlations against Kaiser's line."""
        from jsdm.plots.factor import scree_plot

        return scree_plot(self.eigenvalues, 1.0, ax)

    def __repr__(self) -> str:
        return f"FactorSolution({self.n_factors} factors of {self._observed.size} variables, {METHODS[self.method]})"

    @property
    def _variables(self) -> pd.Index:
        return self._sample.table.columns

    @property
    def _factors(self) -> list[str]:
        return numbered("F", self.n_factors)

    @cached_property
    def _reproduced(self) -> Array:
        matrix = self._found.loadings @ self._found.loadings.T
        np.fill_diagonal(matrix, 1.0)
        return matrix

    @cached_property
    def _covariance(self) -> Array:
        """The model's matrix, which the floor keeps positive definite; its diagonal is 1 where that does not bind."""
        loadings = self._found.loadings
        return loadings @ loadings.T + np.diag(np.maximum(self._found.uniquenesses, self._floor))

    @cached_property
    def _row_loglik(self) -> float:
        return normal_loglik(self._covariance, self._observed.matrix, 1.0)

    @property
    def _test(self) -> ChiSquared:
        size = self._observed.size
        if self._full_loglik is not None:
            return chi_squared(2 * (self._sample.loglik - self._full_loglik), degrees_of_freedom(size, self.n_factors))
        return likelihood_ratio(self.objective if self.method == "ml" else np.nan, self.n_obs, size, self.n_factors)


def _describe_test(test: ChiSquared) -> str | None:
    return None if np.isnan(test.pvalue) else f"chi2 = {test.statistic:.1f} on {test.df} df, p = {test.pvalue:.3g}"
