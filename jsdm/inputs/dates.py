"""Dates that are written as text. A whole column must follow one form, and only one."""

import re

import pandas as pd

from jsdm.errors import JsdmError, listing

_YEAR_FIRST = re.compile(r"\d{4}([-/.]\d\d?[-/.]\d|-\d\d$)")
_YEAR_LAST = re.compile(
    r"\d\d?([-/.] ?\d\d?[-/.] ?|[-/. ]*[a-z]{3,9}[-/., ]*)\d\d|[a-z]{3,9}([-. ]+\d\d?[-, ]+\d\d|[- ]\d{4}$)",
    re.IGNORECASE,
)
_DOTTED = re.compile(r"\d\d?\. ?\d\d?\.")
_BREAK = re.compile(r"[-/., ]+|(?<=\d)(?=[A-Za-z])|(?<=[A-Za-z])(?=\d)")
_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_OTHER_ORDERS = ("%m %d %Y", "%m %d %y", "%Y %m %d", "%y %m %d")
_MONTH_NAMES = tuple(
    form.replace("%b", month)
    for form in ("%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%b %Y")
    for month in ("%b", "%B")
)
_TIMES = (" %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_YEARS_AHEAD = 10  # the furthest that a year of two digits lies in the future
_REMEDY = "Write the dates like 2024-06-30, or convert them with pd.to_datetime and its format=."


def read_dates(labels: pd.Index, name: str) -> pd.DatetimeIndex | None:
    """Texts as times in UTC, or None if most of them do not look like dates.

    Raises
    ------
    JsdmError
        If no form fits them all, or two do, as with 01/02/2024 when no other date shows which number is the day.
    """
    if labels.inferred_type != "string":
        return None
    texts = [label.strip() for label in labels.tolist()]
    others = [text for text in texts if not (_YEAR_FIRST.match(text) or _YEAR_LAST.match(text))]
    if 2 * len(others) > len(texts) or not texts:
        return None
    if others:
        raise JsdmError(f"Column {name!r} has {listing(others, 3)} among dates. Correct those cells, or empty them.")
    if all(map(_YEAR_FIRST.match, texts)):
        dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
        if not dates.hasnans:
            return dates
    # Nobody writes the month first with dots, as in 31.01.2024.
    forms = _DAY_FIRST if all(map(_DOTTED.match, texts)) else _DAY_FIRST + _OTHER_ORDERS + _MONTH_NAMES
    plain = pd.Series([_BREAK.sub(" ", text) for text in texts])
    attempts = [_in_form(plain, form) for form in forms]
    readings = [dates for dates in attempts if not dates.hasnans]
    if not readings:
        nearest = min(attempts, key=lambda dates: dates.isna().sum())
        wrong = listing(labels[nearest.isna()], 3)
        raise JsdmError(f"Column {name!r} must hold real dates, all in one form, but has {wrong}. {_REMEDY}")
    for other in readings[1:]:
        if (differs := other != readings[0]).any():
            at = differs.argmax()
            raise JsdmError(
                f"Column {name!r} has {texts[at]!r}, which may be {readings[0][at]:%d %B %Y} or {other[at]:%d %B %Y}. "
                + _REMEDY
            )
    return readings[0]


def _in_form(texts: pd.Series, form: str) -> pd.DatetimeIndex:
    """The dates in one form, each with or without a time of day, and NaT for texts that are not."""
    dates = pd.to_datetime(texts, format=form, errors="coerce", utc=True).dt.as_unit("s")
    if texts.str.contains(":").any():
        for time in _TIMES:
            dates = dates.fillna(pd.to_datetime(texts, format=form + time, errors="coerce", utc=True).dt.as_unit("s"))
    if "%y" in form:
        # Observations lie in the past, so a year written as 65 is 1965.
        dates = dates.mask(dates.dt.year > pd.Timestamp.now().year + _YEARS_AHEAD, dates - pd.DateOffset(years=100))
    return pd.DatetimeIndex(dates)
