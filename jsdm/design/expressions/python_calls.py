"""Guards on the NumPy functions and the caller's own functions that a formula calls.

Such a function sees the model's rows, which are sorted and merged, and later the rows of new data. Its source cannot
say whether a row's value depends on the other rows, so it is tried on some rearranged rows of the fit.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts

from jsdm.arrays import Array
from jsdm.formula.syntax import Node
from jsdm.inputs.frames import Column, codes_of, without_unused

Columns = Mapping[str, Column]
_TOLERANCE = 1e-9  # relative; a sum may round differently in another order
_SHUFFLE_SEED = 0


@dataclass(frozen=True, eq=False)
class KnownRows:
    """The values at the fit of a function, such as a rank, in which each row depends on the others."""

    rows: pd.MultiIndex
    values: Any

    def look_up(self, call: Node, columns: Columns) -> Any:
        """The values for rows that the fit had. No others can be worked out."""
        places = self.rows.get_indexer(_as_index(columns))
        if (places < 0).any():
            raise call.error(
                f"{call} depends on all the rows together, so it has no value for rows that the fit lacked. Use "
                "scale(), or summaries such as mean(x) and np.std(x), which are kept; or add it to the data "
                "as a column."
            )
        return _take(self.values, places)


def call_function(call: Node, function: Callable[..., Any], arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """Call a function on copies of its arguments, unless one of them would be misread."""
    if isinstance(function, np.ufunc) and (len(arguments) != function.nin or keywords):
        count = "one argument" if function.nin == 1 else f"{function.nin} arguments"
        raise call.error(f"{call.text}() takes {count} here, without names. Use pmin() or pmax() for several columns.")
    if call.text.startswith("np.") and "out" in [*keywords, *_parameter_names(function)[: len(arguments)]]:
        raise call.error(f"{call.text}() would take an argument as 'out', a place for its result. Leave that one out.")
    is_contrast = isinstance(function, type) and issubclass(function, Contrasts)
    if is_contrast and call.text.startswith("contr.") and any(type(value) is int for value in arguments):
        raise call.error(f"The levels are counted from the data. Write {call.text} without their number.")
    value = function(*map(_copy, arguments), **{name: _copy(value) for name, value in keywords.items()})
    if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        return pd.Categorical(value)
    is_pandas = isinstance(value, pd.Series | pd.DataFrame | pd.Index | pd.api.extensions.ExtensionArray)
    return value.to_numpy() if is_pandas else value


def is_summary(value: Any, columns: Columns) -> bool:
    """Whether a result sums up the rows, as opposed to having a value for each."""
    return not isinstance(value, dict) and _length(columns) not in np.shape(value)


def examine(call: Node, apply: Callable[[Columns], Any], columns: Columns, value: Any) -> KnownRows | None:
    """None if each row's `value` depends on that row alone; otherwise what new data must be looked up in."""

    def holds_on(rows: Array) -> bool:
        try:
            found = apply({name: without_unused(column[rows]) for name, column in columns.items()})
            return _agree(found, _take(value, rows))
        except Exception:  # the function is the user's code, and may need all its rows
            return False

    length = _length(columns)
    # A stack such as np.array([a, b]) has its rows on another axis, and is examined with the call that takes it.
    if length < 2 or (not isinstance(value, dict) and len(value) != length):
        return None
    shuffled = np.random.default_rng(_SHUFFLE_SEED).permutation(length)
    if not (holds_on(shuffled) and holds_on(np.roll(np.arange(length), 1))):
        raise call.error(
            f"{call} depends on the order of the rows, which a model does not keep. Add it to the data as a column."
        )
    # A function that trims or caps changes only the extremes.
    ranks = [codes_of(column)[0] for column in columns.values()]
    extremes = [row for rank in ranks for row in (rank.argmin(), rank.argmax())]
    subsets = [shuffled[: length // 2 + 1], *(np.array([row, row]) for row in extremes)]
    if all(map(holds_on, subsets)):
        return None
    rows = _as_index(columns)
    first = np.flatnonzero(~rows.duplicated())
    return KnownRows(rows[first], _take(value, first))


def _parameter_names(function: Callable[..., Any]) -> list[str]:
    """The parameters that can be given by position, as far as the function tells."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [parameter.name for parameter in parameters if parameter.kind is not parameter.KEYWORD_ONLY]


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray | pd.Categorical) else value


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def _as_index(columns: Columns) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([np.asarray(columns[name]) for name in sorted(columns)])


def _take(value: Any, rows: Array) -> Any:
    if isinstance(value, dict):
        return {name: _take(column, rows) for name, column in value.items()}
    return value[rows] if isinstance(value, pd.Categorical) else np.asarray(value)[rows]


def _agree(found: Any, expected: Any) -> bool:
    if isinstance(expected, dict):
        return all(_agree(found[name], column) for name, column in expected.items())
    found = np.asarray(found)
    expected = np.asarray(expected)
    if found.shape != expected.shape:
        return False
    if expected.dtype.kind != "f":
        return bool(((found == expected) | (pd.isna(found) & pd.isna(expected))).all())
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(found, expected, rtol=0, atol=_TOLERANCE * size, equal_nan=True)
