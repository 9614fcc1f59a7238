"""Times as numbers, whether the data hold numbers, dates or durations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing
from jsdm.inputs.dates import read_dates

_DAY = pd.Timedelta(days=1)
_OFF_STEP = 1e-3  # of a step; allows for twelfths of a year written to a few decimals
_MOST_STEPS = 400  # in the shortest gap


@dataclass(frozen=True)
class Clock:
    """How a column of times is counted.

    Attributes
    ----------
    unit
        "days" or "months" for dates, and empty for numbers.
    origin
        The date that counts as 0, or None.
    """

    column: str
    unit: str
    origin: pd.Timestamp | None

    def read(self, values: pd.Series) -> Array:
        """Times in this clock's unit."""
        times = _parse(values, self.column)
        if isinstance(times, pd.DatetimeIndex) != (self.origin is not None):
            raise JsdmError(f"{self.column!r} must hold {'dates' if self.origin else 'numbers'}, as it did in the fit.")
        if self.unit == "months":
            if not _monthly(times.append(pd.DatetimeIndex([self.origin]))):
                raise JsdmError(
                    f"{self.column!r} is counted in whole months from {self.origin}. "
                    "For dates in between, fit with structure='ou'."
                )
            return np.asarray(12 * times.year + times.month, float)
        return np.asarray(times if self.origin is None else (times - self.origin) / _DAY, float)


def learn_clock(values: pd.Series, column: str, whole_steps: bool) -> Clock:
    """The clock of a column. Months differ in length, so `whole_steps` counts them where the dates allow it."""
    times = _parse(values, column)
    if not isinstance(times, pd.DatetimeIndex):
        return Clock(column, "days" if values.dtype.kind == "m" else "", None)
    return Clock(column, "months" if whole_steps and _monthly(times) else "days", times.min())


def common_step(gaps: Array) -> float | None:
    """The longest step of which every gap is a whole multiple, if there is one."""
    gaps = np.unique(gaps)
    shortest = gaps[gaps <= gaps[0] * (1 + _OFF_STEP)]
    for parts in range(1, _MOST_STEPS + 1):
        counts = np.round(gaps / shortest.mean() * parts)
        step = gaps.sum() / counts.sum()
        # Some fine step fits any gaps roughly, so only the shortest gap itself is allowed rounding.
        if np.abs(gaps / step - counts).max() <= (_OFF_STEP if parts == 1 else 1e-6):
            return float(step)
    return None


def count_steps(times: Array, series: Array, step: float) -> Array:
    """The whole number of steps from the first time of each series; NaN for a time that falls between steps."""
    steps = (times - pd.Series(times).groupby(series).transform("first").to_numpy()) / step
    whole = np.round(steps)
    return np.where(np.abs(steps - whole) <= np.minimum(_OFF_STEP * (1 + np.abs(whole)), 0.1), whole, np.nan)


def _parse(values: pd.Series, column: str) -> Any:
    """Dates as a `DatetimeIndex` without a zone, and anything else as floats."""
    index = pd.Index(values.to_numpy(object) if isinstance(values.dtype, pd.CategoricalDtype) else values)
    index = index.infer_objects()
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if isinstance(index, pd.TimedeltaIndex):
        return np.asarray(index / _DAY)
    if not isinstance(index, pd.DatetimeIndex):
        numbers = np.asarray(pd.to_numeric(index, errors="coerce"), float)
        if np.isfinite(numbers).all():
            return numbers
    dates = read_dates(index, column)
    if dates is None:
        dates = pd.to_datetime(index, format="ISO8601", errors="coerce", utc=True)
    if dates.hasnans:
        raise JsdmError(
            f"The times in {column!r} must be finite numbers, or dates like 2024-06-30, but include "
            f"{listing(index[dates.isna()].unique(), 3)}. Convert them, as with pd.to_datetime."
        )
    # Days keep their length across summer time on the local clock, and hours keep theirs on the universal one.
    local = index.tz_localize(None) if isinstance(index, pd.DatetimeIndex) else dates.tz_localize(None)
    return local if (local == local.normalize()).all() else dates.tz_localize(None)


def _monthly(dates: pd.DatetimeIndex) -> bool:
    same_hour = (dates - dates.normalize()).nunique() == 1
    return bool(same_hour and (dates.day.nunique() == 1 or dates.is_month_end.all()))
