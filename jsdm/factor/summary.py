"""The toolkit's printed summaries."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.factor.exploratory.adequacy import ChiSquared
from jsdm.factor.exploratory.extraction import Extraction
from jsdm.factor.moments import Sample
from jsdm.summaries import Summary

if TYPE_CHECKING:
    from jsdm.factor.components.pca import PrincipalComponents
    from jsdm.factor.components.regression import ComponentRegression
    from jsdm.factor.exploratory.solution import FactorSolution
    from jsdm.factor.groups.result import GroupFactors

_MOST_ROWS = 50
_MOST_AXES = 10


def component_summary(found: "PrincipalComponents", sample: Sample) -> Summary:
    """The variances and loadings of the first components."""
    facts = sample.facts() | {"Matrix": "correlation" if found.scale else "covariance"}
    variances = _shares(found.eigenvalues, found.explained_variance_ratio)
    loadings, notes = _largest(found.loadings.iloc[:, :_MOST_AXES], "loadings")
    notes += [f"The first {_MOST_AXES} of {found.n_components} components are shown."] * (len(variances) > _MOST_AXES)
    tables = {"Variance": variances[:_MOST_AXES], "Loadings": _fixed(loadings)}
    return Summary("Principal component analysis", facts, tables, notes + sample.cautions)


def factor_summary(found: "FactorSolution", method: str, sample: Sample, extraction: Extraction) -> Summary:
    """The loadings, variances and tests of a factor analysis."""
    facts = sample.facts() | {"Factors": found.n_factors, "Method": method, "Rotation": found.rotation or "none"}
    if len(extraction.values):
        facts["Starts at the best optimum"] = f"{extraction.agreeing} of {len(extraction.values)}"
    figures = {
        "Log-likelihood": found.llf if found.method == "ml" else np.nan,
        "Test that the factors suffice": _test(ChiSquared(found.statistic, found.df, found.pvalue)),
        "Bartlett's test of sphericity": _test(found.bartlett),
        "Kaiser-Meyer-Olkin adequacy": found.kmo.overall,
        "Eigenvalues above 1": found.kaiser_count,
        "Sum of squared residuals": found.residual_sum_of_squares,
    }
    facts |= {name: value for name, value in figures.items() if pd.notna(value)}
    loadings, notes = _largest(found.loadings, "loadings")
    loadings = loadings.assign(communality=found.communalities, uniqueness=found.uniquenesses)
    shares = found.explained_variance_ratio
    tables = {"Loadings": _fixed(loadings), "Variance": _shares(shares * len(sample.sd), shares)}
    if not np.allclose(found.factor_correlation, np.eye(found.n_factors)):
        tables["Factor correlations"] = _fixed(found.factor_correlation)
        notes.append(
            "The loadings are the pattern. Communalities and variances allow for the factors' correlations, so they "
            "are not sums of squared loadings."
        )
    if sample.missing == "pairwise" and sample.contradiction is None:
        notes.append("The tests count every row, though pairs share fewer, so their p-values are too small.")
    return Summary("Factor analysis", facts, tables, notes + found.faults)


def regression_summary(found: "ComponentRegression") -> Summary:
    """The coefficients of the components, and the slopes that they imply."""
    facts = {"Rows used": found.n_obs, "R-squared": f"{found.rsquared:.4f}", "Residual sd": found.sigma}
    slopes, notes = _largest(found.slopes.to_frame(), "slopes")
    slopes = pd.concat([pd.DataFrame({"slope": [found.intercept]}, ["Intercept"]), slopes])
    tables = {"Components": found.coefficients, "In the original units": slopes}
    return Summary("Regression on principal components", facts, tables, notes)


def group_summary(found: "GroupFactors", sample: Sample, unit: Array) -> Summary:
    """The groups, and how their shared variance divides among the factors."""
    facts = sample.facts() | {"Factors": found.n_factors, "ELBO": found.elbo}
    facts["Converged"] = f"{'yes' if found.converged else 'no'}, after {len(found.elbo_trace) - 1} sweeps"
    units = pd.Series(unit, sample.table.columns).groupby("group", sort=False)
    groups = pd.DataFrame({"variables": units.size(), "factors": found.significant.sum(axis=1)})
    groups["signal to noise"] = found.signal_to_noise
    groups["standardised"] = np.where(units.nunique() > 1, "yes", "no")
    tables = {"Groups": groups}
    if found.n_factors:
        involved = [" + ".join(map(str, column.index[column])) or "none" for _, column in found.significant.items()]
        shares = _fixed(found.variance_explained.T.rename_axis(columns=None).rename(columns=str))
        shares.insert(0, "involves", involved, allow_duplicates=True)
        tables["Shares of each group's shared variance"] = shares
    return Summary("Group factor analysis", facts, tables)


def _shares(variances: pd.Series, shares: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"variance": variances, "proportion": shares, "cumulative": shares.cumsum()})


def _largest(table: pd.DataFrame, name: str) -> tuple[pd.DataFrame, list[str]]:
    """The rows with the largest entries, in their own order, and a note if any are left out."""
    if len(table) <= _MOST_ROWS:
        return table, []
    kept = np.sort(np.argsort(-table.abs().to_numpy().max(axis=1))[:_MOST_ROWS])
    return table.iloc[kept], [f"The {_MOST_ROWS} largest of {len(table)} variables are shown; .{name} has them all."]


def _fixed(table: pd.DataFrame) -> pd.DataFrame:
    """Numbers of about one size, with their decimal points in line."""
    return table.map(lambda value: f"{value:z.3f}")


def _test(test: ChiSquared) -> str | None:
    return None if np.isnan(test.pvalue) else f"chi2 = {test.statistic:.1f} on {test.df} df, p = {test.pvalue:.3g}"
