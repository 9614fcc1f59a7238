"""Means and covariances, from complete data, from data with gaps, or as given."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing, warn
from jsdm.factor.components.spectrum import scatter_of
from jsdm.factor.exploratory.full_likelihood import check_overlap, full_likelihood
from jsdm.factor.tables import Numbers, as_table, check_varying, column_sums, complete_rows, gaps, layout_of
from jsdm.inputs.labels import label_text, match_labels
from jsdm.linalg.dense import correlation
from jsdm.validation import check_choice, refuse_unused, whole_number

_ROUNDING = 1e-6  # in a correlation


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that an analysis uses, and their moments.

    Attributes
    ----------
    table, mean
        No rows, and None, if a covariance matrix was given.
    sd
        With the divisor n - 1.
    all_rows, used
        The labels of the rows given, and which are used, unless all are.
    missing
        How the gaps in `table` are treated; None if it has none.
    loglik
        That of an unstructured covariance, under ``missing="full"``.
    scatter
        The centred sums of products, if they were found along with `sd`.
    contradiction
        Words that describe a negative eigenvalue, which pairwise, tetrachoric or rounded correlations can have.
    """

    table: Numbers
    mean: Array | None
    sd: Array
    n_obs: int | None
    all_rows: pd.Index
    missing: str | None = None
    estimated: Array | None = None
    loglik: float = np.nan
    used: Array | None = None
    scatter: Array | None = None
    contradiction: str | None = None

    @property
    def n_dropped(self) -> int:
        """The number of rows left out."""
        return 0 if self.used is None else int((~self.used).sum())

    @property
    def cautions(self) -> list[str]:
        """What to tell the user of an analysis that takes the correlations as they are."""
        if self.contradiction is None:
            return []
        return [
            f"The matrix is not positive definite: {self.contradiction}. It was analysed as it is, so there are no "
            "tests, and the shares of variance of all its components sum to over 1."
        ]

    def with_likelihood(self) -> "Sample":
        """The sample with correlations that have a likelihood: pairwise ones are mended, and given ones refused."""
        if self.contradiction is None:
            return self
        if self.missing is None:
            raise JsdmError(
                f"No data can have this cov, so it has no likelihood: {self.contradiction}. Check those entries. "
                "For tetrachoric, pairwise or rounded correlations, use method='minres'."
            )
        warn(
            f"The pairwise correlations contradict each other ({self.contradiction}), so their negative eigenvalues "
            "were set to zero. missing='full' has no such fault, and method='minres' takes them as they are."
        )
        values, vectors = np.linalg.eigh(self.correlation())
        return replace(self, estimated=correlation(vectors * np.maximum(values, 0) @ vectors.T), contradiction=None)

    def correlation(self) -> Array:
        """The correlations between the variables."""
        if self.estimated is not None:
            return self.estimated
        return correlation(scatter_of(*self.centred()) if self.scatter is None else self.scatter)

    def centred(self) -> tuple[Array, Array]:
        """Complete values and their mean. They are copied and centred only if their mean would cost digits."""
        assert self.mean is not None
        if (np.abs(self.mean) < 30 * self.sd).all():
            return self.table.values, self.mean
        return self.table.values - self.mean, np.zeros(len(self.sd))

    def read(self, data: Any, standardised: bool = False) -> Numbers:
        """New rows, or for None the sample's own, less the mean."""
        if self.mean is None:
            raise JsdmError("A covariance matrix has no means to centre rows by. Fit the table itself, as X.")
        table = self.table if data is None else as_table(data, like=self.table)
        return replace(table, values=(table.values - self.mean) / (self.sd if standardised else 1))

    def facts(self) -> dict[str, object]:
        """The lines of a summary that say what was analysed."""
        rows = "not given" if self.n_obs is None else f"{self.n_obs}"
        rows += f" of {len(self.all_rows)}" * bool(self.n_dropped)
        rows += {"pairwise": ", by pairs of variables", "full": ", by full likelihood"}.get(self.missing or "", "")
        return {"Rows used": rows, "Variables": len(self.sd)}


def as_sample(data: Any, cov: Any, n_obs: int | None, missing: str | None) -> Sample:
    """The sample that the arguments of `pca` or `factor_analysis` describe."""
    check_choice("missing", missing, (None, "complete", "pairwise", "full"))
    if (data is None) == (cov is None):
        raise JsdmError("Give either a table X, or a covariance matrix as cov= with n_obs=.")
    if cov is not None:
        refuse_unused("cov=, which has no rows", missing=missing is not None)
        return _given(as_table(cov, "cov"), None if n_obs is None else whole_number("n_obs", n_obs, 3))
    if n_obs is not None:
        raise JsdmError("n_obs= goes with cov=. If X is a covariance or correlation matrix, pass it as cov=.")
    table = as_table(data)
    if _is_covariance(table):
        raise JsdmError("X looks like a covariance or correlation matrix. Pass it as cov=, with n_obs=.")
    sums = column_sums(table.values)
    absent = gaps(table, sums)
    if absent is None:
        return complete_sample(table, sums)
    if missing in ("pairwise", "full"):
        check_varying(table)
        used: Any = ~absent.all(axis=1)
        sample = _incomplete(table.take(used), missing)
    else:
        remedy = None if missing else "Keep them with missing='full' or 'pairwise', or confirm with missing='complete'."
        used = complete_rows(table, remedy)
        sample = complete_sample(table.take(used), where=" in the complete rows")
    return replace(sample, all_rows=table.rows, used=used)


def complete_sample(table: Numbers, sums: Array | None = None, where: str = "") -> Sample:
    """The sample of a table that has no gaps."""
    values = table.values
    rows = len(table.rows)
    if rows < 3:
        raise JsdmError(f"There are only {rows} rows{where}. Give at least 3, with the variables in columns.")
    mean = (column_sums(values) if sums is None else sums) / rows
    # With few variables every analysis forms the scatter matrix, whose diagonal saves a pass over the data.
    scatter = scatter_of(values, mean) if len(mean) <= min(rows, 600) else None
    variance = np.einsum("ij,ij->j", values, values) / rows - mean**2 if scatter is None else scatter.diagonal() / rows
    if not (variance > 1e-3 * mean**2).all():
        check_varying(table, where)
        variance = values.var(axis=0)
        scatter = None
    return Sample(table, mean, np.sqrt(variance * rows / (rows - 1)), rows, table.rows, scatter=scatter)


def _incomplete(table: Numbers, missing: str) -> Sample:
    check_overlap(table)
    rows = len(table.rows)
    if missing == "full":
        found = full_likelihood(table)
        return Sample(table, found.mean, found.sd, rows, table.rows, missing, correlation(found.shared), found.loglik)
    mean = np.nanmean(table.values, axis=0)
    sd = np.nanstd(table.values, axis=0, ddof=1)
    matrix = pd.DataFrame((table.values - mean) / sd).corr().to_numpy(copy=True)
    if np.isnan(matrix).any():
        pair = listing(table.columns[np.argwhere(np.isnan(matrix))[0]])
        raise JsdmError(f"One of {pair} never varies where both are present. Leave one out, or use missing='full'.")
    return Sample(
        table, mean, sd, rows, table.rows, missing, matrix, contradiction=_contradiction(matrix, table.columns)
    )


def _given(table: Numbers, n_obs: int | None) -> Sample:
    if len(table.rows) != len(table.columns):
        raise JsdmError(f"cov= must be square, but has {len(table.rows)} rows and {len(table.columns)} columns.")
    if not pd.api.types.is_integer_dtype(table.rows) or set(map(label_text, table.rows)) == set(table.columns):
        table = table.take(match_labels(table.columns, table.rows, "the columns of cov", "its rows"))
    matrix = table.values
    for bad, fault in (
        (~np.isfinite(matrix).all(axis=0), "has missing or infinite values. Fill in both triangles"),
        (matrix.diagonal() <= 0, "has no positive variance. Leave it out"),
    ):
        if bad.any():
            raise JsdmError(f"Column {listing(table.columns[bad])} of cov {fault}.")
    sd = np.sqrt(matrix.diagonal())
    matrix = matrix / sd / sd[:, None]
    uneven = np.argwhere(np.abs(matrix - matrix.T) > _ROUNDING)
    if len(uneven):
        raise JsdmError(f"cov is not symmetric between {listing(table.columns[uneven[0]])}. Correct those two cells.")
    impossible = np.argwhere(np.abs(matrix) > 1 + _ROUNDING)
    if len(impossible):
        pair = listing(table.columns[impossible[0]])
        raise JsdmError(f"No data can have this cov: {pair} have a correlation beyond 1 or -1. Correct that entry.")
    matrix = correlation((matrix + matrix.T) / 2)
    found = _contradiction(matrix, table.columns)
    return Sample(layout_of(table), None, sd, n_obs, table.rows[:0], estimated=matrix, contradiction=found)


def _contradiction(matrix: Array, columns: pd.Index) -> str | None:
    """Words that describe the least eigenvalue of some correlations, if it is negative."""
    values, vectors = np.linalg.eigh(matrix)
    if values[0] > -_ROUNDING:
        return None
    worst = listing(columns[np.argsort(-np.abs(vectors[:, 0]))[:3]])
    return f"an eigenvalue of the correlations is {values[0]:.3g}, mostly from {worst}"


def _is_covariance(table: Numbers) -> bool:
    values = table.values
    square = 2 < len(values) == values.shape[1] and (values.diagonal() > 0).all()
    return bool(square and all(np.allclose(values[:count], values.T[:count], atol=0) for count in (1, None)))
