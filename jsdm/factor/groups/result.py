"""The result of a group factor analysis."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.factor.groups.data import joined, read_groups
from jsdm.factor.groups.leave_group_out import LeaveGroupOut, expected_scores, leave_group_out, subsets
from jsdm.factor.groups.search import Ascent
from jsdm.factor.groups.simulation import draw_groups
from jsdm.factor.groups.variational import VariationalPosterior
from jsdm.factor.moments import Sample
from jsdm.factor.summary import aligned
from jsdm.factor.tables import Numbers, numbered
from jsdm.linalg.rotation import axis_signs
from jsdm.validation import fraction, generator, whole_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jsdm.summaries import Summary

THRESHOLD = 0.02
_LEAST_SIGNAL = 1e-3  # a group with less signal to its noise has no shared variance to divide


@dataclass(frozen=True, eq=False, repr=False)
class GroupFactors:
    """A fitted group factor model. Factors come largest first, each with its largest loading positive.

    Attributes
    ----------
    elbo_trace, rank_trace
        The evidence lower bound and the number of factors after each sweep. Each factor costs the bound a constant,
        even if empty; the trace charges that for the final number throughout, so it never falls and ends at `elbo`.
    scores
        The rows used, by factors.
    """

    elbo_trace: pd.Series
    rank_trace: pd.Series
    scores: pd.DataFrame
    converged: bool
    _posterior: VariationalPosterior
    _layouts: dict[Any, Numbers]
    _sample: Sample
    _unit: Array

    @classmethod
    def of(
        cls, ascent: Ascent, layouts: dict[Any, Numbers], sample: Sample, unit: Array, table: Numbers
    ) -> "GroupFactors":
        """Label the end of an ascent on a table that was centred and divided by `unit`."""
        posterior = ascent.posterior
        bounds, ranks = zip(*ascent.trace)
        standard = posterior.loadings * (unit / sample.sd)[:, None]
        order = np.argsort(-(standard**2).sum(axis=0), kind="stable")
        posterior = posterior.keeping(order, axis_signs(standard[:, order]))
        offset = posterior.elbo - posterior.bound - (len(table.rows) - 1) * np.log(unit).sum()
        sweeps = pd.RangeIndex(len(bounds), name="sweep")
        scores = pd.DataFrame(expected_scores(posterior, table), table.rows, numbered("F", posterior.factors))
        traces = pd.Series(bounds, sweeps, name="elbo") + offset, pd.Series(ranks, sweeps, name="n_factors")
        return cls(*traces, scores, ascent.converged, posterior, layouts, sample, unit)

    @property
    def n_factors(self) -> int:
        return self._posterior.factors

    @property
    def n_obs(self) -> int:
        """The number of rows used."""
        return len(self.scores)

    @property
    def elbo(self) -> float:
        """The evidence lower bound. It can be compared only between fits with as many factors."""
        return float(self.elbo_trace.iloc[-1])

    @property
    def loadings(self) -> pd.DataFrame:
        """Variables by factors, in the variables' units; ``loadings.loc[group]`` has one group's."""
        values = self._posterior.loadings * self._unit[:, None]
        return pd.DataFrame(values, self._sample.table.columns, self.scores.columns)

    @property
    def means(self) -> pd.Series:
        return pd.Series(self._sample.mean, self._sample.table.columns, name="mean", copy=True)

    @property
    def noise_variances(self) -> pd.Series:
        return pd.Series(self._unit**2 / self._posterior.precision, self._sample.table.columns, name="noise")

    @property
    def signal_to_noise(self) -> pd.Series:
        """Each group's shared variance over its noise."""
        noise = self._posterior.data.by_group(1 / self._posterior.precision)
        return pd.Series(self._posterior.power.sum(axis=1) / noise, self._groups, name="signal_to_noise")

    @property
    def variance_explained(self) -> pd.DataFrame:
        """Groups by factors: each factor's share of the group's shared variance."""
        power = self._posterior.power
        return pd.DataFrame(power / power.sum(axis=1, keepdims=True), self._groups, self.scores.columns)

    @property
    def significant(self) -> pd.DataFrame:
        """Groups by factors: whether the factor holds over 2% of the group's shared variance."""
        return self._above(THRESHOLD)

    def dimensionalities(self, threshold: float = THRESHOLD) -> pd.DataFrame:
        """Count the factors by the subset of groups that they involve.

        Parameters
        ----------
        threshold
            The share of a group's shared variance above which a factor involves it.

        Returns
        -------
        DataFrame
            A row for each subset, such as "A + B", with `n_factors` and their share of each group's shared variance.
            With over four groups, subsets that have no factor are left out.
        """
        return subsets(self._above(fraction("threshold", threshold)), self.variance_explained)

    def transform(self, groups: Any) -> pd.DataFrame:
        """The expected scores of new rows.

        Parameters
        ----------
        groups
            As for `gfa`. Cells, or whole groups, may be missing.

        Returns
        -------
        DataFrame
        """
        table = self._read(groups)
        return pd.DataFrame(expected_scores(self._posterior, table), table.rows, self.scores.columns)

    def leave_group_out(self, groups: Any) -> LeaveGroupOut:
        """Predict each group from the others.

        Parameters
        ----------
        groups
            As for `gfa`; best of rows that the fit has not seen. Cells, or whole groups, may be missing.

        Returns
        -------
        LeaveGroupOut
        """
        return leave_group_out(self._posterior, self._read(groups), self._groups, self.means, self._unit)

    def simulate(self, n_rows: int | None = None, seed: int | None = None) -> dict[Any, pd.DataFrame]:
        """Draw new rows from the fitted loadings, means and noise: by default as many as were fitted."""
        rows = self.n_obs if n_rows is None else whole_number("n_rows", n_rows)
        return draw_groups(rows, self.loadings, self.means, self.noise_variances, generator(seed))[0]

    def summary(self) -> "Summary":
        """The groups, and the factors that each involves, as text, HTML or LaTeX."""
        from jsdm.summaries import Summary  # statsmodels is slow to load

        sample = self._sample
        unit = self._unit
        facts = sample.facts() | {"Factors": self.n_factors, "ELBO": self.elbo}
        facts["Converged"] = f"{'yes' if self.converged else 'no'}, after {len(self.elbo_trace) - 1} sweeps"
        units = pd.Series(unit, sample.table.columns).groupby("group", sort=False)
        groups = pd.DataFrame({"variables": units.size(), "factors": self.significant.sum(axis=1)})
        groups["signal to noise"] = self.signal_to_noise
        groups["standardised"] = np.where(units.nunique() > 1, "yes", "no")
        tables = {"Groups": groups}
        if self.n_factors:
            involved = [" + ".join(map(str, column.index[column])) or "none" for _, column in self.significant.items()]
            shares = aligned(self.variance_explained.T.rename_axis(columns=None).rename(columns=str))
            shares.insert(0, "involves", involved, allow_duplicates=True)
            tables["Shares of each group's shared variance"] = shares
        return Summary("Group factor analysis", facts, tables)

    def plot_elbo(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the bound's climb, marking where the number of factors changed."""
        from jsdm.plots.groups import elbo_plot

        return elbo_plot(self.elbo_trace, self.rank_trace, ax)

    def plot_loadings(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a Hinton diagram: a square for each loading, with an area in proportion to its standardised size."""
        from jsdm.plots.groups import hinton_plot

        return hinton_plot(self.loadings / self._sample.sd[:, None], ax)

    def plot_dimensionalities(self, threshold: float = THRESHOLD, ax: "Axes | None" = None) -> "Axes":
        """Draw the number of factors in each subset of groups."""
        from jsdm.plots.groups import subset_plot

        return subset_plot(self.dimensionalities(threshold).iloc[:, :1], "Factors", ax)

    def plot_variance_explained(self, threshold: float = THRESHOLD, ax: "Axes | None" = None) -> "Axes":
        """Draw each group's shared variance by the subset of groups that shares it."""
        from jsdm.plots.groups import subset_plot

        return subset_plot(self.dimensionalities(threshold).iloc[:, 1:], "Share of the group's shared variance", ax)

    def __repr__(self) -> str:
        return f"GroupFactors({self.n_factors} factors of {len(self._layouts)} groups, ELBO {self.elbo:.2f})"

    @property
    def _groups(self) -> pd.Index:
        return pd.Index(list(self._layouts), name="group", tupleize_cols=False)

    def _above(self, threshold: float) -> pd.DataFrame:
        return (self.variance_explained > threshold) & (self.signal_to_noise.to_numpy() > _LEAST_SIGNAL)[:, None]

    def _read(self, groups: Any) -> Numbers:
        table = joined(read_groups(groups, self._layouts))
        return replace(table, values=(table.values - self._sample.mean) / self._unit)
