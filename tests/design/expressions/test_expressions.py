"""An expression means in new data what it meant in the fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

import jsdm

GRAZING = ["none", "light", "heavy"]


@pytest.fixture(scope="module")
def plots():
    rng = np.random.default_rng(0)
    rank, x = np.arange(30) % 3, rng.normal(5, 1, 30)
    grazing = pd.Categorical.from_codes(rank, GRAZING, ordered=True)
    return pd.DataFrame({"y": rank + x + rng.normal(size=30), "x": x, "rank": rank, "grazing": grazing})


@pytest.mark.parametrize(
    ("expression", "same"),
    [
        ("as.numeric(grazing)", "rank"),
        ("poly(grazing, 2)", "factor(rank)"),
        ("I(grazing > 'light')", "I(rank > 1)"),
        ("I('light' <= grazing)", "I(rank >= 1)"),
        ("I((x - np.mean(x)) / np.std(x))", "x"),
    ],
)
def test_one_new_row_is_predicted_as_it_was_fitted(plots, expression, same):
    fit, expected = jsdm.fit(f"y ~ {expression}", plots), jsdm.fit(f"y ~ {same}", plots).fittedvalues
    np.testing.assert_allclose(fit.fittedvalues, expected, atol=1e-6)
    for row in (plots.iloc[[2]], plots.iloc[[2]].assign(grazing="heavy")):
        assert fit.predict(row).est.item() == pytest.approx(expected[2])


def test_a_class_off_the_scale_is_named(plots):
    with pytest.raises(jsdm.JsdmError, match="'burnt' is not among the classes"):
        jsdm.fit("y ~ as.numeric(grazing)", plots).predict({"grazing": ["burnt"]})


def test_categories_may_come_as_plain_numbers_in_new_data(plots):
    fit = jsdm.fit("y ~ rank", plots.astype({"rank": "category"}))
    assert fit.predict({"rank": [2]}).est.item() == pytest.approx(plots.y[2::3].mean())


def test_a_unit_may_be_a_pair_of_columns(plots):
    assert jsdm.fit("y ~ x + (1 | rank)", plots.assign(half=plots.index // 15), unit="rank:half").n_units == 6


def column_of(expression, table, **objects):
    """The one column that an expression makes, in the table's order."""
    assembly = jsdm.Model.from_formula(f"y ~ 0 + {expression}", table, **objects).assembly
    return assembly.training.sheet.placement.gather(assembly.problem.fixed.features)


def test_ordered_classes_count_from_one_as_in_r(plots):
    np.testing.assert_array_equal(column_of("as.numeric(grazing)", plots), plots["rank"] + 1)


def test_ordered_numbers_compare_in_the_order_of_their_classes(plots):
    table = plots.assign(grade=pd.Categorical(plots["rank"], [2, 1, 0], ordered=True))
    np.testing.assert_array_equal(column_of("as.numeric(grade > 1)", table), plots["rank"] == 0)


def test_numbered_categories_must_say_which_numbers_are_meant(plots):
    table = plots.assign(dose=pd.Categorical(10 * plots["rank"]))
    with pytest.raises(jsdm.JsdmError, match="labels are numbers"):
        column_of("as.numeric(dose)", table)
    np.testing.assert_array_equal(column_of("as.numeric(as.character(dose))", table), 10 * plots["rank"])
    np.testing.assert_array_equal(column_of("as.numeric(factor(dose))", table), plots["rank"] + 1)


DAYS = pd.date_range("2020-01-01", periods=30)


@pytest.mark.parametrize("dates", [DAYS, DAYS.tz_localize("Asia/Tokyo"), DAYS.date, DAYS.astype(str)])
def test_dates_compare_with_dates_in_quotes(plots, dates):
    table = plots.assign(date=dates)
    np.testing.assert_array_equal(column_of("as.numeric(date >= '2020-01-11')", table), DAYS.day >= 11)
    np.testing.assert_array_equal(column_of("as.numeric(date == '2020-01-11')", table), DAYS.day == 11)
    np.testing.assert_array_equal(column_of("as.numeric(date %in% c('2020-01-02'))", table), DAYS.day == 2)


def test_dates_are_days_and_do_not_compare_with_numbers(plots):
    table = plots.assign(date=DAYS)
    np.testing.assert_array_equal(column_of("as.numeric(date)", table), 18262 + np.arange(30))  # as in R
    with pytest.raises(jsdm.JsdmError, match="dates with numbers"):
        column_of("I(date == 2020)", table)


@pytest.mark.parametrize("chosen", [{0, 2}, (0, 2), np.array([0, 2]), pd.Series(["0", "2"]), {0: "a", 2: "b"}.keys()])
def test_any_collection_may_stand_right_of_in(plots, chosen):
    np.testing.assert_array_equal(column_of("as.numeric(rank %in% chosen)", plots, chosen=chosen), plots["rank"] != 1)


def test_a_constant_may_share_its_name_with_a_function(plots):
    np.testing.assert_allclose(column_of("scale(x, center=center, scale=sd)", plots, center=2, sd=4), (plots.x - 2) / 4)


def test_a_listed_level_without_data_is_not_predicted(plots):
    fit = jsdm.fit("y ~ factor(rank, levels=c(9, 0, 1, 2))", plots)
    assert fit.fe_params["Intercept"] == pytest.approx(plots.y[::3].mean())
    with pytest.raises(jsdm.JsdmError, match="the level '9'"):
        fit.predict({"rank": [9]})


def test_a_new_value_is_not_taken_for_a_label(plots):
    with pytest.raises(jsdm.JsdmError, match="none of its levels"):
        jsdm.fit("y ~ factor(rank, labels=1:3)", plots).predict({"rank": [3]})


def standardise(x):
    return (x - x.mean()) / x.std()


def cap(x):
    return np.minimum(x, np.quantile(x, 0.99))


def floor_in_place(x):
    x[x < 5] = 5
    return x


def thirds(x):
    return pd.qcut(x, 3, labels=False)


@pytest.mark.parametrize("function", [standardise, cap, rankdata, thirds])
def test_a_function_of_all_rows_is_never_taken_afresh_from_new_data(plots, function):
    fit = jsdm.fit("y ~ f(x)", plots, f=function)
    values = function(plots.x.to_numpy())
    expected = np.polyval(np.polyfit(values, plots.y, 1), values)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).predict(plots[3:6]).est, expected[3:6], atol=1e-6)
    with pytest.raises(jsdm.JsdmError, match="depends on all the rows"):
        fit.predict({"x": [4.0, 5.0, 6.0]})


@pytest.mark.parametrize("expression", ["np.cumsum(x)", "np.roll(x, 1)", "np.sort(x)", "np.gradient(x)"])
def test_a_function_of_the_order_of_rows_is_refused(plots, expression):
    with pytest.raises(jsdm.JsdmError, match="order of the rows"):
        jsdm.fit(f"y ~ {expression}", plots)


@pytest.mark.parametrize(
    ("expression", "same"),
    [
        ("np.clip(x, 4, 6)", "pmin(pmax(x, 4), 6)"),
        ("np.round(x, -1 + 2)", "round(x, 1)"),
        ("np.mean([x, rank], axis=0)", "I(x + rank)"),
        ("np.max(np.array([x, rank * 3]), axis=0)", "pmax(x, rank * 3)"),
        ("np.where(x > 5, 'high', 'low')", "I(x > 5)"),
        ("np.digitize(x, np.quantile(x, [0.5]))", "I(x > median(x))"),
        ("floor_in_place(x) + x", "pmax(x, 5) + x"),
        ("pd.cut(x, [-9, 0, 5, 99])", "I(x > 5)"),
    ],
)
def test_a_python_function_of_each_row_predicts_new_rows(plots, expression, same):
    new = {"x": [3.21, 4.87, 6.55], "rank": [2, 0, 1]}
    expected = jsdm.fit(f"y ~ {same}", plots).predict(new).est
    np.testing.assert_allclose(jsdm.fit(f"y ~ {expression}", plots).predict(new).est, expected, atol=1e-6)
