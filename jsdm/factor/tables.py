"""Users' tables as labelled matrices of numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing, warn
from jsdm.inputs.frames import as_column, as_frame, as_numbers
from jsdm.inputs.labels import match_labels


@dataclass(frozen=True, eq=False)
class Numbers:
    """A table of floats, NaN where missing. The values may be the caller's own, and are never written to.

    Attributes
    ----------
    named, indexed
        Whether the columns, and the rows, came with labels. Those without are matched by position.
    """

    values: Array
    rows: pd.Index
    columns: pd.Index
    named: bool = True
    indexed: bool = True

    def take(self, rows: Array) -> "Numbers":
        """Some of the rows."""
        return replace(self, values=self.values[rows], rows=self.rows[rows])

    def aligned(self, rows: pd.Index, indexed: bool, what: str, other: str) -> "Numbers":
        """The rows in the order of another table's: by label if both are `indexed`, else by position."""
        if not (indexed and self.indexed):
            if len(self.rows) != len(rows):
                raise JsdmError(f"{what} has {len(self.rows)} rows and {other} {len(rows)}. Give both the same rows.")
            return self
        if self.rows.equals(rows):
            return self
        if not (self.rows.is_unique and rows.is_unique):
            raise JsdmError(f"The rows of {what} and {other} have repeated labels that differ. Give both one index.")
        found = self.rows.get_indexer(rows)
        if (found < 0).any() or len(rows) != len(self.rows):
            odd = [*rows[found < 0], *self.rows[~self.rows.isin(rows)]]
            raise JsdmError(f"Rows {listing(odd)} are in only one of {what} and {other}. Give both the same rows.")
        return self.take(found)


def as_table(data: Any, what: str = "X", like: Numbers | None = None) -> Numbers:
    """Read a table or an array. With `like`, take just that table's columns, in its order."""
    indexed = isinstance(data, pd.DataFrame | pd.Series)
    if isinstance(data, pd.Series):
        data = data.to_frame()
    named = not isinstance(data, np.ndarray | list | tuple)
    frame = as_frame(data, f"table {what}") if named else _unnamed(data, what)
    if like is not None and named and (like.named or like.columns.isin(frame.columns).all()):
        frame = frame.iloc[:, match_labels(like.columns, frame.columns, "the variables", what)]
    elif like is not None and frame.shape[1] != len(like.columns):
        raise JsdmError(f"{what} has {frame.shape[1]} columns where {len(like.columns)} are needed, in the same order.")
    if not frame.size:
        raise JsdmError(f"{what} has {len(frame)} rows and {frame.shape[1]} columns. Give it some of each.")
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iufb" for dtype in set(frame.dtypes.to_numpy())):
        values = frame.to_numpy(float)
    else:
        values = np.column_stack([_numbers(column, what) for _, column in frame.items()])
    return Numbers(values, frame.index, frame.columns if like is None else like.columns, named, indexed)


def layout_of(table: Numbers) -> Numbers:
    """A table without its rows: all that is needed to read new data like it."""
    return table.take(np.arange(0))


def gaps(table: Numbers, sums: Array | None = None) -> Array | None:
    """Where values are missing, or None if none is. Infinite ones are refused. `sums` are those of the columns."""
    if np.isfinite(column_sums(table.values) if sums is None else sums).all():
        return None
    infinite = np.isinf(table.values).any(axis=0)
    if infinite.any():
        raise JsdmError(
            f"Column {listing(table.columns[infinite])} has infinite values. Correct them, or make them missing (NaN). "
            "For logarithms of zeros, use log1p."
        )
    return np.isnan(table.values)


def column_sums(values: Array) -> Array:
    """The sums as a matrix product, which is several times faster."""
    with np.errstate(invalid="ignore"):
        return np.ones(len(values)) @ values


def complete_rows(table: Numbers, remedy: str | None = None) -> Array:
    """Which rows lack no value. With a `remedy` to offer, warn of those that do."""
    absent = gaps(table)
    if absent is None:
        return np.ones(len(table.rows), bool)
    check_varying(table)
    complete: Any = ~absent.any(axis=1)
    worst = table.columns[np.argsort(-absent.sum(axis=0), kind="stable")[: absent.any(axis=0).sum()]]
    if complete.sum() < 3:
        raise JsdmError(f"Only {complete.sum()} rows are complete. Leave out columns with gaps: {listing(worst)}.")
    if remedy is not None:
        warn(f"{(~complete).sum()} of {len(complete)} rows were left out for gaps in {listing(worst)}. {remedy}")
    return complete


def check_varying(table: Numbers, where: str = "") -> None:
    """Refuse columns that are empty, or constant but for rounding."""
    low = np.fmin.reduce(table.values)
    high = np.fmax.reduce(table.values)
    for bad, fault in ((np.isnan(low), "has no values"), (high - low <= 1e-14 * np.abs(high), "never varies")):
        if bad.any():
            raise JsdmError(f"Column {listing(table.columns[bad])} {fault}{where}. Leave it out.")


def patterns(table: Numbers) -> Iterator[tuple[Array | slice, Array]]:
    """Each pattern of missing values: its rows, and which columns they have."""
    absent = gaps(table)
    if absent is None:
        yield slice(None), np.ones(len(table.columns), bool)
        return
    kinds, kind, counts = np.unique(absent, axis=0, return_inverse=True, return_counts=True)
    yield from zip(np.split(np.argsort(kind.ravel(), kind="stable"), np.cumsum(counts)[:-1]), ~kinds)


def _unnamed(data: Any, what: str) -> pd.DataFrame:
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        frame = pd.DataFrame(data, copy=False)
    except ValueError as error:
        raise JsdmError(f"{what} must be a table, with samples in rows and variables in columns.") from error
    if not isinstance(frame.columns, pd.RangeIndex):
        raise JsdmError(f"{what} is a list of records. Pass pandas.DataFrame({what}), which keeps their names.")
    frame.columns = numbered("V", frame.shape[1])
    return frame


def _numbers(column: pd.Series, what: str) -> Array:
    try:
        return as_numbers(as_column(column), str(column.name), text_dates=False)
    except JsdmError as error:
        raise JsdmError(f"{error} If it labels the rows, make it the index of {what}, or leave it out.") from None


def numbered(prefix: str, count: int) -> list[str]:
    """Labels such as PC1, PC2."""
    return [f"{prefix}{number + 1}" for number in range(count)]
