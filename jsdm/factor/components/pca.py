"""Principal component analysis."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError, warn
from jsdm.factor.components.regression import ComponentRegression, regress
from jsdm.factor.components.spectrum import leading, principal_axes
from jsdm.factor.moments import Sample, as_sample
from jsdm.factor.summary import MOST_AXES, aligned, largest_rows, variance_table
from jsdm.factor.tables import Numbers, layout_of, numbered, patterns
from jsdm.inputs.frames import snapshot
from jsdm.linalg.rotation import axis_signs
from jsdm.validation import check_choice, whole_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jsdm.summaries import Summary


@dataclass(frozen=True, eq=False, repr=False)
class PrincipalComponents:
    """Principal components, largest first, each with its largest loading positive."""

    _eigenvalues: pd.Series
    _loadings: pd.DataFrame
    scale: bool
    _sample: Sample
    _scores: pd.DataFrame | None

    @property
    def eigenvalues(self) -> pd.Series:
        """The components' variances, with the divisor n - 1."""
        return snapshot(self._eigenvalues)

    @property
    def loadings(self) -> pd.DataFrame:
        """Variables by components: the eigenvectors, each of length 1."""
        return snapshot(self._loadings)

    @property
    def n_components(self) -> int:
        return len(self.eigenvalues)

    @property
    def n_obs(self) -> int | None:
        """The number of rows used."""
        return self._sample.n_obs

    @property
    def explained_variance_ratio(self) -> pd.Series:
        """Each component's share of the variance of all the variables."""
        return (self.eigenvalues / (self._spread**2).sum()).rename("proportion")

    @property
    def scores(self) -> pd.DataFrame:
        """The rows used, by components."""
        if self._scores is None:
            raise JsdmError("A covariance matrix has no rows to score. Pass the table itself, as X.")
        return snapshot(self._scores)

    @property
    def correlations(self) -> pd.DataFrame:
        """Between the variables and the components."""
        return self.loadings * np.sqrt(self.eigenvalues) / self._spread[:, None]

    @property
    def contributions(self) -> pd.DataFrame:
        """The percentage of each component's variance that comes from each variable."""
        return 100 * self.loadings**2

    def transform(self, X: Any) -> pd.DataFrame:
        """The scores of new rows.

        Parameters
        ----------
        X
            With the columns in any order. A row with gaps gets its expected scores, given the values it has.

        Returns
        -------
        DataFrame
        """
        return self._project(self._sample.read(X))

    def regress(self, y: Any, n_components: int | None = None) -> ComponentRegression:
        """Regress a response on the first components.

        Parameters
        ----------
        y
            One value for each row of X, matched by label if both have an index. Rows without one are left out.
        n_components
            None takes all.

        Returns
        -------
        ComponentRegression
        """
        count = self.n_components if n_components is None else n_components
        most = self.n_components
        count = whole_number("n_components", count, 1, most, f"the analysis kept {most}")
        weights = self.loadings.iloc[:, :count] * (self._spread / self._sample.sd)[:, None]
        return regress(y, self.scores.iloc[:, :count], weights, self._sample, self.transform)

    def summary(self) -> "Summary":
        """The variances and the loadings, as text, HTML or LaTeX."""
        from jsdm.summaries import Summary  # statsmodels is slow to load

        sample = self._sample
        facts = sample.facts() | {"Matrix": "correlation" if self.scale else "covariance"}
        variances = variance_table(self.eigenvalues, self.explained_variance_ratio)
        loadings, notes = largest_rows(self.loadings.iloc[:, :MOST_AXES], "loadings")
        notes += [f"The first {MOST_AXES} of {self.n_components} components are shown."] * (len(variances) > MOST_AXES)
        tables = {"Variance": variances[:MOST_AXES], "Loadings": aligned(loadings)}
        return Summary("Principal component analysis", facts, tables, notes + sample.cautions)

    def plot_scree(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the eigenvalues against the variables' mean variance, which is Kaiser's line for scaled ones."""
        from jsdm.plots.factor import scree_plot

        return scree_plot(self.eigenvalues, float((self._spread**2).mean()), ax)

    def plot_biplot(self, axes: tuple[int, int] = (1, 2), ax: "Axes | None" = None) -> "Axes":
        """Draw the rows on two components, counted from 1, with the variables as arrows coloured by contribution."""
        from jsdm.plots.factor import component_biplot

        arrows = self.loadings * np.sqrt(self.eigenvalues)
        return component_biplot(self.scores, arrows, self.explained_variance_ratio, axes, ax)

    def __repr__(self) -> str:
        share = self.explained_variance_ratio.sum()
        return f"PrincipalComponents({self.n_components} of {len(self.loadings)} variables, {share:.1%} of variance)"

    @property
    def _spread(self) -> Array:
        """The variables' standard deviations as analysed."""
        return np.ones(len(self.loadings)) if self.scale else self._sample.sd

    def _project(self, centred: Numbers) -> pd.DataFrame:
        axes = self.loadings.to_numpy()
        variances = self.eigenvalues.to_numpy()
        values = centred.values * (self._spread / self._sample.sd)
        # For rows with gaps, the variance that the components leave is taken as noise.
        left = np.maximum(self._spread**2 - axes**2 @ variances, 1e-10 * self._spread**2)
        scores = np.full((len(values), self.n_components), np.nan)
        for rows, seen in patterns(centred):
            if seen.all():
                scores[rows] = values[rows] @ axes
            elif seen.any():
                weighted = axes[seen] / left[seen, None]
                expected = np.linalg.solve(np.diag(1 / variances) + axes[seen].T @ weighted, weighted.T).T
                scores[rows] = values[rows][:, seen] @ (axes[seen] + expected @ axes[~seen].T @ axes[~seen])
        return pd.DataFrame(scores, centred.rows, self.loadings.columns, copy=False)


def pca(
    X: Any = None,
    n_components: int | None = None,
    scale: bool = True,
    *,
    cov: Any = None,
    n_obs: int | None = None,
    missing: str | None = None,
) -> PrincipalComponents:
    """Find the uncorrelated combinations of the variables that have the most variance.

    Parameters
    ----------
    X
        A pandas or Polars table or an array, with samples in rows. It is never changed.
    n_components
        None keeps all that have any variance.
    scale
        Whether to standardise the variables, so that their units change nothing.
    cov, n_obs, missing
        As for `factor_analysis`.

    Returns
    -------
    PrincipalComponents
    """
    check_choice("scale", scale, (True, False))
    sample = as_sample(X, cov, n_obs, missing)
    for caution in sample.cautions:
        warn(caution)
    table = sample.table
    size = len(sample.sd)
    most = min(size, len(table.rows) - 1) if sample.estimated is None else size
    count = most if n_components is None else whole_number("n_components", n_components)
    weights = 1 / sample.sd if scale else np.ones(size)
    scores = None
    if sample.estimated is None:
        values, mean = sample.centred()
        variances, axes = principal_axes(values, mean, sample.scatter, weights, min(count, most))
    else:
        spread = sample.sd * weights
        variances, axes = leading(sample.estimated * spread * spread[:, None], min(count, most))
        real = variances > 1e-12 * (spread**2 @ axes**2)
        variances = variances[real]
        axes = axes[:, real]
    if n_components is not None:
        whole_number("n_components", count, 1, len(variances), f"the data span {len(variances)} dimensions")
    axes = axes * axis_signs(axes)
    names = pd.Index(numbered("PC", len(variances)))
    if sample.estimated is None:
        projected = (weights[:, None] * axes).T @ values.T  # a component to a row, as pandas stores them
        projected -= ((mean * weights) @ axes)[:, None]
        scores = pd.DataFrame(projected.T, table.rows, names, copy=False)
    loadings = pd.DataFrame(axes, table.columns, names, copy=False)
    kept = replace(sample, table=layout_of(table), estimated=None, scatter=None)
    found = PrincipalComponents(pd.Series(variances, names, name="eigenvalue"), loadings, scale, kept, scores)
    return replace(found, _scores=found._project(sample.read(None))) if sample.missing else found
