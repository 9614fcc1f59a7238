"""Dates written as text count as days wherever a number or a time is wanted."""

import datetime

import numpy as np
import pandas as pd
import pytest

import jsdm
from jsdm.inputs.frames import as_column, as_numbers
from jsdm.inputs.times import learn_clock

DATES = [datetime.datetime(2023, 12, 31), datetime.datetime(2024, 2, 1), datetime.datetime(2024, 3, 15)]
DAYS = [19722, 19754, 19797]


def days(texts):
    return as_numbers(as_column(pd.Series(texts)), "date")


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d-%m-%Y",
        "%d.%m.%Y",
        "%d.%m.%y",
        "%m/%d/%y",
        "%d %b %Y",
        "%d-%b-%y",
        "%d %B %Y",
        "%B %d, %Y",
        "%d%b%Y",
    ],
)
@pytest.mark.parametrize(("time", "part"), [("", 0), (" 18:00", 0.75), (" 18:00:00", 0.75), (" 6:00 PM", 0.75)])
def test_every_form_gives_the_same_days(form, time, part):
    texts = [date.strftime(form) + time for date in DATES]
    np.testing.assert_allclose(days(texts), np.add(DAYS, part), rtol=0, atol=1e-9)
    np.testing.assert_allclose(learn_clock(pd.Series(texts), "date", False).read(pd.Series(texts)), [0, 32, 75])


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1970-01-02T12:00:00+06:00", "1970-01-03", None], [1.25, 2, np.nan]),
        (["1970-01", "1970-02"], [0, 31]),
        (["01.02.1970"], [31]),
        (["31.12.68", "01.01.70"], [-366, 0]),
    ],
)
def test_zones_months_dots_and_short_years(texts, expected):
    np.testing.assert_allclose(days(texts), expected)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024', which may be 01 February 2024 or 02 January 2024"),
        (["15/03/24", "16/03/24"], "may be 15 March 2024 or 24 March 2015"),
        (["13/01/2024", "01/13/2024"], "one form"),
        (["2024-01-02", "13/01/2024"], "one form"),
        (["2024-01-02", "2024-02-30"], "one form"),
        (["2024-01-02", "today"], "'today'"),
    ],
)
def test_unclear_dates_are_refused(texts, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        days(texts)


def test_a_trend_in_dates_from_a_file_is_per_day(tmp_path):
    day = np.arange(1, 21)
    y = 2 * day + day % 2
    (tmp_path / "a.csv").write_text("date,y\n" + "".join(f"{d}/3/2024,{value}\n" for d, value in zip(day, y)))
    fit = jsdm.fit("y ~ as.numeric(date)", jsdm.read_table(tmp_path / "a.csv"))
    assert fit.fe_params.iloc[1] == pytest.approx(np.polyfit(day, y, 1)[0])


@pytest.mark.parametrize("dates", [DATES, ["2023-12-31", "2024-02-01", "2024-03-15"]])
def test_a_date_is_never_stacked_as_a_species(dates):
    with pytest.raises(jsdm.JsdmError, match="Column 'date'"):
        jsdm.to_long(pd.DataFrame({"site": list("abc"), "date": dates, "oak": [1, 2, 3]}))
