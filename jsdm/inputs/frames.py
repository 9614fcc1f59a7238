"""Columns of an in-memory table, in the two forms that the rest of the package knows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing

Column = Any
"""A NumPy array of numbers (NaN where missing), or a `pandas.Categorical` with no unused categories."""


def as_frame(data: Any, what: str = "data") -> pd.DataFrame:
    """A pandas table with text column names, which shares the caller's values and never changes them."""
    if type(data).__module__.startswith("polars") and hasattr(data, "to_dict"):
        data = {name: series.to_numpy() for name, series in data.to_dict().items()}
    if isinstance(data, Mapping):
        data = pd.DataFrame(data)
    if not isinstance(data, pd.DataFrame):
        raise JsdmError(
            f"The {what} must be a table with named columns, not {type(data).__name__}. See jsdm.read_table."
        )
    if not all(isinstance(name, str) for name in data.columns):
        data = data.rename(columns=str)
    if not data.columns.is_unique:
        raise JsdmError(
            f"The {what} has two columns named {listing(data.columns[data.columns.duplicated()])}. Rename one."
        )
    return data


def as_column(series: pd.Series) -> Column:
    """Numbers stay numbers; everything else, booleans included, becomes categories, sorted unless already ordered."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        values = series.array
        used = np.bincount(values.codes + 1, minlength=len(dtype.categories) + 1)[1:].all()
        return values if used else values.remove_unused_categories()
    if dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy(np.int64)
    if dtype.kind in "iuf":
        return series.to_numpy(float, na_value=np.nan)
    if dtype == np.dtype(object) and pd.api.types.infer_dtype(series) in ("floating", "integer", "mixed-integer-float"):
        return pd.to_numeric(series).to_numpy(float, na_value=np.nan)
    codes, labels = pd.factorize(series, sort=True)
    return pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype(labels), validate=False)


def codes_of(column: Column) -> tuple[Array, pd.Index]:
    """Each value's position among the column's distinct values, -1 where missing, and those values in order."""
    if isinstance(column, pd.Categorical):
        return column.codes.astype(np.int64), column.categories
    codes, values = pd.factorize(column, sort=True)
    return codes, pd.Index(values)


def combine(codes: list[Array], length: int) -> tuple[Array, Array]:
    """Number the distinct combinations of several codes in sorted order; also give one member of each."""
    key, bound = np.zeros(length, np.int64), 1
    for part in codes:
        span = int(part.max(initial=0)) + 2
        if bound * span >= 2**62:
            key, bound = np.unique(key, return_inverse=True)[1], length
        key, bound = key * span + part + 1, bound * span
    if bound > 8 * length:
        key, bound = pd.factorize(key, sort=True)[0], length
    member = np.full(bound, -1)
    member[key[::-1]] = np.arange(length)[::-1]
    return (np.cumsum(member >= 0) - 1)[key], member[member >= 0]


def as_numbers(column: Column, name: str) -> Array:
    """A column as floats. Booleans count as 0 and 1, and ordered categories as their ranks from 0."""
    if not isinstance(column, pd.Categorical):
        return np.asarray(column, float)
    numbers = np.asarray(pd.to_numeric(column.categories.to_numpy(object), errors="coerce"), float)
    if np.isnan(numbers).any():
        if not column.ordered:
            raise JsdmError(
                f"Column {name!r} must hold numbers, but has {listing(column.categories[np.isnan(numbers)])}. "
                "Correct those cells, or leave them empty if they are missing."
            )
        numbers = np.arange(len(numbers), dtype=float)
    return np.append(numbers, np.nan)[column.codes]
