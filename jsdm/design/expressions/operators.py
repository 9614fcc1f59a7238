"""R's operators on numbers, logical values, text and dates. An undefined operand gives an undefined result."""

import operator
from collections.abc import Callable, Collection
from typing import Any, Literal

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.expressions.categories import Coded
from jsdm.design.expressions.signatures import Numbers, Values
from jsdm.inputs.frames import DATES
from jsdm.inputs.labels import label_text

MAX_SEQUENCE = 100_000
_SEQUENCE_FUZZ = 1e-10  # R's allowance for rounding in the last step
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_Kind = Literal["logical", "number", "date", "text"]

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
COMPARISONS = {"==": operator.eq, "!=": operator.ne, **ORDERINGS}


def logical(truth: Any, undefined: Any) -> Any:
    """Logical values. NumPy's have no missing value, so categories stand in where one is needed."""
    if not np.any(undefined):
        return np.asarray(truth, bool)[()]
    if np.ndim(truth) != 1:
        raise ValueError("a condition is undefined; correct the values that it compares")
    return pd.Categorical.from_codes(np.where(undefined, -1, truth), [False, True])


def negation(x: Array) -> Any:
    """R's ``!``."""
    return logical(x == 0, np.isnan(x))


def _both(left: Array, right: Array) -> Any:
    """One false operand settles the result, even if the other is undefined."""
    possible = (left != 0) & (right != 0)
    return logical(possible, possible & (np.isnan(left) | np.isnan(right)))


def _either(left: Array, right: Array) -> Any:
    """One true operand settles the result, even if the other is undefined."""
    certain = (np.abs(left) > 0) | (np.abs(right) > 0)
    return logical(certain, ~certain & (np.isnan(left) | np.isnan(right)))


def _sequence(first: Any, last: Any) -> list[Any]:
    if np.ndim(first) or np.ndim(last):
        raise ValueError("here ':' makes a sequence between two numbers; write an interaction outside any function")
    if abs(last - first) >= MAX_SEQUENCE:
        raise ValueError(f"a sequence holds at most {MAX_SEQUENCE:,} numbers; compare with < and > instead")
    start = int(first) if first % 1 == 0 else float(first)
    step = 1 if first <= last else -1
    return [start + step * i for i in range(int(abs(last - first) + _SEQUENCE_FUZZ) + 1)]


ON_NUMBERS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": np.divide,
    "%%": np.mod,
    "^": np.float_power,
    "**": np.float_power,
    "&": _both,
    "|": _either,
    "||": _either,
    ":": _sequence,
}


def compare(symbol: str, left: Any, right: Any) -> Any:
    """One of `COMPARISONS`."""
    left, right = _comparable(left, right, symbol in ORDERINGS)
    return logical(COMPARISONS[symbol](left, right), pd.isna(left) | pd.isna(right))


def is_in(values: Any, table: Any) -> Any:
    """R's ``%in%``."""
    values, table = _comparable(values, table, ordering=False)
    return pd.Index(values.ravel()).isin(table.ravel()).reshape(values.shape)[()]


def ifelse(test: Numbers, yes: Values, no: Values) -> Any:
    """`yes` where the test holds and `no` elsewhere, as the simplest kind of value that can hold both."""
    if isinstance(yes, Coded) or isinstance(no, Coded):
        raise ValueError("R would choose among a factor's codes; wrap it in as.character() or as.numeric()")
    yes, yes_kind = _plain(yes)
    no, no_kind = _plain(no)
    kinds = {yes_kind, no_kind}
    if kinds <= {"logical", "number"}:
        chosen = np.where(test != 0, yes.astype(float), no.astype(float))
        chosen = np.where(np.isnan(test), np.nan, chosen)
        return logical(chosen == 1, np.isnan(chosen)) if kinds == {"logical"} else chosen[()]
    if "date" in kinds:
        raise ValueError("it cannot choose between dates; write as.numeric(date) for days since 1970")
    chosen = np.where(test != 0, as_text(yes), as_text(no))
    return np.where(np.isnan(test), np.array(None), chosen)[()]


def as_text(x: Values) -> Any:
    """R's ``as.character``: labels as text, with missing values left so."""
    values, kind = _plain(x)
    codes, labels = pd.factorize(values.ravel())
    texts = [label_text(label) for label in labels]
    if kind == "logical":
        texts = [text.upper() for text in texts]
    if kind == "date":
        texts = list(pd.DatetimeIndex(labels).astype(str))
    return np.array([*texts, None], object)[codes].reshape(values.shape)


def _plain(value: Any) -> tuple[Array, _Kind]:
    """Any value as an array, and the kind of thing that it holds."""
    if isinstance(value, Coded):
        value = value.values
    if isinstance(value, Collection) and not isinstance(value, str) and not hasattr(value, "dtype"):
        value = np.array(list(value), object)
    array = np.asarray(value)
    held = pd.api.types.infer_dtype(array.ravel())
    if held == "boolean":
        return array, "logical"
    if held.startswith("timedelta"):
        days = pd.to_timedelta(array.ravel()) / pd.Timedelta(days=1)
        return days.to_numpy().reshape(array.shape), "number"
    if held in _NUMBERS:
        return array, "number"
    return array, "date" if held in DATES else "text"


def _comparable(left: Any, right: Any, ordering: bool) -> tuple[Array, Array]:
    """Two operands as the same kind of value."""
    left, left_kind = _plain(left)
    right, right_kind = _plain(right)
    kinds = {left_kind, right_kind}
    if kinds <= {"logical", "number"}:
        # Whole numbers stay whole, since long identifiers do not survive as floats.
        return _numeric(left), _numeric(right)
    if "date" in kinds:
        if not kinds <= {"date", "text"}:
            raise ValueError("it compares dates with numbers; write a date in quotes, as in '2020-06-30'")
        return _instants(left, right, "write each date as year-month-day, as in '2020-06-30'")
    if not ordering:
        return as_text(left), as_text(right)
    remedy = "text has no order; make the column numeric or an ordered categorical, or list its values with %in%"
    if kinds != {"text"}:
        raise ValueError(remedy)
    return _instants(left, right, remedy)


def _numeric(array: Array) -> Array:
    return array if array.dtype.kind in "iuf" else np.array(array.tolist()) * 1


def _instants(left: Array, right: Array, remedy: str) -> tuple[Array, Array]:
    """Two sets of dates, or of text that spells dates. A date without a time zone is in that of the other."""
    try:
        sides = [pd.to_datetime(side.ravel(), format="ISO8601") for side in (left, right)]
    except (ValueError, TypeError):
        raise ValueError(remedy) from None
    zoned = all(side.tz is not None for side in sides)
    times = [(side.tz_convert(None) if zoned else side.tz_localize(None)).as_unit("us").to_numpy() for side in sides]
    return times[0].reshape(left.shape), times[1].reshape(right.shape)
