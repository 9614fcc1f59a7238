"""Columns of an in-memory table, in the two forms that the rest of the package knows."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing
from jsdm.inputs.dates import read_dates
from jsdm.inputs.labels import heads_labels, label_text

Column = Any
"""A NumPy array of numbers (NaN where missing), or a `pandas.Categorical` with no unused categories."""
_MEND = "Correct those cells, or leave them empty if they are missing."
_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
DATES = ("date", "datetime", "datetime64")
ROW_NUMBERS = pd.Int64Dtype()
"""The type of an index of whole numbers that a file gave as row names. The numbers that pandas gives never have it."""
_POLARS_WITHOUT_NUMPY = ("Struct", "List", "Array", "Object", "Int128", "UInt128")


class ForeignFrame(Protocol):
    """A table of another library, such as Polars."""

    @property
    def columns(self) -> Iterable[Hashable]: ...


TableLike = pd.DataFrame | Mapping[Hashable, ArrayLike] | Mapping[str, ArrayLike] | ForeignFrame
"""What ``data=`` takes."""


def as_frame(data: Any, what: str = "data") -> pd.DataFrame:
    """A pandas table with text column names, which shares the caller's values and never changes them."""
    if not isinstance(data, pd.DataFrame):
        data = _to_pandas(data, what)
    if data.columns.nlevels > 1:
        raise JsdmError(f"The {what} has {data.columns.nlevels} rows of column names. Give each column one name.")
    if not all(isinstance(name, str) for name in data.columns.tolist()):
        data = data.set_axis([label_text(name) for name in data.columns], axis=1)
    if not data.columns.is_unique:
        raise JsdmError(
            f"The {what} has two columns named {listing(data.columns[data.columns.duplicated()])}. Rename one."
        )
    return data


def snapshot(value: Any) -> Any:
    """A table, array or container that the caller's later edits do not reach. Other objects are left alone."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.copy(deep=not _COPY_ON_WRITE)
    if isinstance(value, Mapping):
        return {key: snapshot(item) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(snapshot, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _to_pandas(data: Any, what: str) -> pd.DataFrame:
    if type(data).__module__.startswith("polars") and hasattr(data, "lazy"):
        data = {series.name: _from_polars(series) for series in data.lazy().collect()}
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return pd.DataFrame(data, columns=[f"V{j + 1}" for j in range(data.shape[1])], copy=False)
    if not (isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names)):
        raise JsdmError(
            f"The {what} must be a table with named columns, not {type(data).__name__}. See jsdm.read_table."
        )
    if isinstance(data, Mapping) and data and all(map(pd.api.types.is_scalar, data.values())):
        data = {name: [value] for name, value in data.items()}
    try:
        return pd.DataFrame(dict(data) if isinstance(data, Mapping) else data)
    except (ValueError, TypeError) as error:
        raise JsdmError(f"The columns of the {what} must each hold one value for every row: {error}.") from None


def _from_polars(series: Any) -> Any:
    """Polars' own conversion needs pyarrow."""
    kind = type(series.dtype).__name__
    if kind == "Enum":
        return pd.Categorical(series.to_numpy(), series.dtype.categories.to_list(), ordered=True)
    if kind == "Categorical":
        return pd.Categorical(series.to_numpy())
    if kind not in _POLARS_WITHOUT_NUMPY:
        return series.to_numpy()
    # NumPy would spread a struct or an array over several columns, and has no integers of 128 bits.
    values = pd.Series(np.fromiter(series.to_list(), object, len(series)), dtype=object)
    return values.infer_objects() if series.dtype.is_numeric() else values


def labelled(table: pd.DataFrame) -> bool:
    """Whether a table's index holds its labels.

    The numbers that pandas gives by default do not. R numbers its rows too, and writes them beside any column of
    labels, so numeric row names from a file count only where there is no such column.
    """
    if table.index.name is not None or table.index.dtype.kind not in "iu":
        return True
    if not has_row_numbers(table) or any(heads_labels(str(name)) for name in table.columns):
        return False
    return not len(table.columns) or holds_responses(table.iloc[:, 0])


def has_row_numbers(table: pd.DataFrame) -> bool:
    """Whether a table's file had whole numbers as row names."""
    return table.index.name is None and table.index.dtype == ROW_NUMBERS


def holds_responses(column: pd.Series) -> bool:
    """Whether a column has numbers, presences or the classes of a scale, which label nothing."""
    return column.dtype.kind in "iufb" or bool(getattr(column.dtype, "ordered", False) and not column.is_unique)


def as_column(series: pd.Series) -> Column:
    """Numbers stay numbers; everything else, booleans included, becomes categories, sorted unless already ordered."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return without_unused(series.array)
    if dtype.kind in "iu" and (isinstance(dtype, np.dtype) or not series.hasnans):
        return series.to_numpy(np.int64)
    if dtype.kind in "iuf":
        return series.to_numpy(float) if isinstance(dtype, np.dtype) else series.to_numpy(float, na_value=np.nan)
    held = pd.api.types.infer_dtype(series) if dtype == np.dtype(object) else ""
    if held in ("floating", "integer", "mixed-integer-float", "decimal", "empty"):
        return series.to_numpy(float, na_value=np.nan)
    if dtype.kind == "c" or (held.startswith("mixed") and not all(map(pd.api.types.is_hashable, series))):
        raise JsdmError(f"Column {series.name!r} must hold one real number or one label in each cell.")
    if held.startswith("mixed"):  # The number 7 and the text "7" are one label.
        series = series.map(label_text, na_action="ignore")
    codes, labels = pd.factorize(series, sort=True)
    column = pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype(labels), validate=False)
    # Blank text sorts first, and is a gap.
    while len(column.categories) and isinstance(first := column.categories[0], str) and not first.strip():
        column = column.remove_categories([first])
    return column


def without_unused(column: Column) -> Column:
    """A column without the categories that do not occur in it."""
    if not isinstance(column, pd.Categorical):
        return column
    used = np.bincount(column.codes + 1, minlength=len(column.categories) + 1)[1:].all()
    return column if used else column.remove_unused_categories()


def codes_of(column: Column) -> tuple[Array, pd.Index]:
    """Each value's position among the column's distinct values, -1 where missing, and those values in order."""
    if isinstance(column, pd.Categorical):
        return column.codes.astype(np.int64), column.categories
    codes, values = pd.factorize(column, sort=True)
    return codes, pd.Index(values)


def combine(codes: list[Array], length: int) -> tuple[Array, Array]:
    """Number the distinct combinations of several codes in sorted order; also give one member of each."""
    key = np.zeros(length, np.int64)
    bound = 1
    for part in codes:
        span = int(part.max(initial=0)) + 2
        if bound * span >= 2**62:
            key = np.unique(key, return_inverse=True)[1]
            bound = length
        key = key * span + part + 1
        bound = bound * span
    if bound > 8 * length:
        key = pd.factorize(key, sort=True)[0]
        bound = length
    member = np.full(bound, -1)
    member[key[::-1]] = np.arange(length)[::-1]
    return (np.cumsum(member >= 0) - 1)[key], member[member >= 0]


def series_numbers(series: pd.Series, name: str) -> Array:
    """A response as floats. An ordered class keeps its rank whether or not the classes below it occur."""
    ordered = isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered
    return as_numbers(series.array if ordered else as_column(series), name, text_dates=False)


def as_numbers(column: Column, name: str, *, text_dates: bool = True) -> Array:
    """A column as floats. Booleans are 0 and 1, dates are days since 1970, and ordered categories ranks from 0.

    Without `text_dates`, dates written as text are refused, so that a survey's date is not taken in among species.
    """
    if not isinstance(column, pd.Categorical):
        return np.asarray(column, float)
    labels = column.categories
    if text_dates and not column.ordered and (dates := read_dates(labels, name)) is not None:
        labels = dates
    if labels.inferred_type in DATES:
        labels = pd.to_datetime(labels, utc=True) - pd.Timestamp(0, tz="UTC")
    if labels.dtype.kind == "m":
        labels = labels / pd.Timedelta(days=1)
    numbers = np.asarray(pd.to_numeric(labels.to_numpy(object), errors="coerce"), float)
    if np.isnan(numbers).any():
        if not column.ordered:
            raise JsdmError(
                f"Column {name!r} must hold numbers, but has {listing(column.categories[np.isnan(numbers)])}. "
                + ("Leave the column out, or code it as numbers." if np.isnan(numbers).all() else _MEND)
            )
        numbers = np.arange(len(numbers), dtype=float)
    return np.append(numbers, np.nan)[column.codes]
