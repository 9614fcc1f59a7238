"""The fixed-effect design against R.

For each right-hand side, model_matrix.json holds R's colSums(model.matrix(formula, DATA) * cos(1:24)), which pins
the number, the order and the values of the columns. Unused levels are dropped first, as lm drops them.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jsdm

FROM_R = json.loads(Path(__file__).with_name("model_matrix.json").read_text())
ROW = np.arange(24)
DATA = pd.DataFrame(
    {
        "x": np.round(2 + np.sin(ROW * 1.7) + ROW / 10, 2),
        "z": ROW * 7 % 11,
        "a": np.array(["p", "q", "r"])[ROW % 3],
        "b": np.array(["u", "v"])[ROW // 3 % 2],
        "k": np.array([2, 10, 5, 7])[ROW // 6],
        "soil.dry": ROW**2 % 13,
        "pH (H2O)": ROW * 5 % 7,
        "wet": ROW % 5 < 2,
        "y": np.cos(ROW + 1),
    }
)


@pytest.mark.parametrize("right", FROM_R)
def test_the_design_is_that_of_model_matrix(right):
    problem = jsdm.Model.from_formula(f"y ~ {right}", DATA).assembly.problem
    sums = (problem.fixed.features[problem.fixed.feature] * problem.fixed.weights) @ problem.y[0]
    np.testing.assert_allclose(sums, FROM_R[right], rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("x:a + b", ["Intercept", "b[T.v]", "x:a[p]", "x:a[q]", "x:a[r]"]),
        ("0 + C(k)", ["C(k)[2]", "C(k)[5]", "C(k)[7]", "C(k)[10]"]),
        ("factor(b, labels=c('wet', 'dry'))", ["Intercept", 'factor(b, labels=c("wet", "dry"))[T.dry]']),
        ("relevel(factor(k), 7):x", ["Intercept", *(f"relevel(factor(k), 7)[{k}]:x" for k in (7, 2, 5, 10))]),
        ("C(b, contr.treatment(base=2))", ["Intercept", "C(b, contr.treatment(base=2))[T.u]"]),
        ("C(b, Treatment('v'))", ["Intercept", 'C(b, Treatment("v"))[T.u]']),
        ("poly(x, 2) + `pH (H2O)`", ["Intercept", "poly(x, 2)[1]", "poly(x, 2)[2]", "pH (H2O)"]),
    ],
)
def test_coefficients_have_formulaics_names(right, names):
    assert list(jsdm.fit(f"y ~ {right}", DATA).fe_params.index) == names


@pytest.mark.parametrize("right", [*FROM_R, "0 + cr(x, 4)", "0 + cc(x, df=4, lower_bound=0, upper_bound=6)"])
def test_new_rows_keep_the_training_encoding(right):
    fit = jsdm.fit(f"y ~ {right}", DATA)
    np.testing.assert_allclose(fit.predict(DATA.iloc[[7]])["est"], fit.fittedvalues.iloc[[7]])


def test_a_natural_spline_is_linear_beyond_the_data():
    est = jsdm.fit("y ~ ns(x, 3)", DATA).predict(pd.DataFrame({"x": [DATA.x.max() + step for step in (0, 1, 2)]}))[
        "est"
    ]
    assert np.diff(est, 2) == pytest.approx(0, abs=1e-9)


def test_an_offset_has_no_coefficient():
    expected = np.polyfit(DATA.x, DATA.y - np.log(DATA.k), 1)[::-1]
    np.testing.assert_allclose(jsdm.fit("y ~ x + offset(log(k))", DATA).fe_params, expected, atol=1e-6)


def test_a_slope_by_group_does_not_stand_in_for_the_groups_means():
    # R takes x:a to span a, and so leaves two of the six cell means out of a:b.
    assert jsdm.fit("y ~ b + x:a + a:b", DATA).llf == pytest.approx(jsdm.fit("y ~ a * b + x:a", DATA).llf)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("lgo(x)", "no function 'lgo'"),
        ("log(z)", r"log\(z\) is infinite"),
        ("log(a)", "'a' must hold numbers"),
        ("I(1 < x < 2)", "do not chain"),
        ("mean(x)", "one value for each row"),
        ("ns(k, 9)", "lower df"),
        ("poly(x, 1000000)", "at most 200 columns"),
        ("I(z %in% 1:10000000000)", "at most 100,000"),
        ("factor(a, levels=c('p', 'q'))", "the level 'r'"),
        ("sqrt(x, z)", "one argument too many"),
        ("exp(x, out=z)", "no argument 'out'"),
        ("I(x, z)", "one argument too many"),
        ("log()", "lacks its argument 'x'"),
        ("np.maximum(x, z, k)", "takes 2 arguments"),
        ("np.exp(x, where=wet)", "takes one argument"),
        ("np.clip(x, 2, 3, z)", "as 'out'"),
        ("min(x, z)", r"use pmin\(\)"),
        ("x + offset(max(z, 1))", r"use pmin\(\)"),
        ("I(x - mean(x, z))", "trim must be one number"),
        ("I(x - mean(x, 2))", "share to trim"),
        ("I(x - sd(x, 1))", "na.rm must be TRUE or FALSE"),
        ("I(x - mean(sqrt(z - 3)))", "undefined"),
        ("round(x, z)", "one whole number"),
        ("scale(x, z)", "TRUE, FALSE or one number"),
        ("poly(x, z)", "a term of its own"),
        ("poly(x, 2, 3)", "give 'raw' by name"),
        ("poly(x, 2, raw='no')", "TRUE or FALSE"),
        ("poly(x, 2, raw=T)", "TRUE or FALSE in full"),
        ("poly(k, 4)", "distinct values"),
        ("ns(x, 2.5)", "one whole number"),
        ("ns(x, df=4, knots=3)", "either df or knots"),
        ("bs(x, df=0)", "at least 1"),
        ("bs(x, df=2)", "at least 3"),
        ("bs(x, knots=c(2, 30))", "strictly between"),
        ("cr(x, 4, cyclic=TRUE)", "no argument 'cyclic'"),
        ("factor(a, c('p', 'q', 'r', 'p'))", "listed twice"),
        ("factor(a, labels=c('one', 'two'))", "one label for each"),
        ("factor(sqrt(z - 3))", "undefined"),
        ("factor(poly(x, 2))", "one value for each row"),
        ("log(factor(k))", "holds categories"),
        ("relevel(factor(z), 2)", "put the level in quotes"),
        ("relevel(a, 's')", "one of the levels"),
        ("relevel(factor(a, c('p', 'q', 'r', 's')), 's')", "does not occur"),
        ("relevel(C(a, contr.sum), 'q')", "outermost"),
        ("C(a, contr.sum, 1)", "one argument too many"),
        ("C(a, contr.treatment(3))", "without their number"),
        ("C(a, Treatment(1))", "one of the levels"),
        ("C(a, b)", "its contrasts must be"),
        ("ifelse(wet, factor(k), 0)", "a factor's codes"),
        ("I(~wet)", "write '!'"),
        ("ifelse(a, 1, 0)", "must hold numbers"),
        ("ifelse(sqrt(z - 3) > 1, 1, 0)", "undefined"),
        ("ifelse(sqrt(z - 3) > 1, 'p', 'q')", "undefined"),
        ("I(!sqrt(z - 3) > 1)", "undefined"),
        ("I(a > 'p')", "text has no order"),
        ("I(x > '3')", "text has no order"),
        ("I(z == c(1, 2))", "use %in%"),
        ("I(x * 1:24)", "a single value or a column"),
        ("I(1:24)", "one value for each row"),
        ("I(x:z)", "outside any function"),
        ("I(x - max(c(x, z)))", "joins constants"),
        ("poly(x, 20):bs(z, df=100):bs(k, df=100)", "over 20,000 coefficients"),
    ],
)
def test_a_faulty_expression_is_named(right, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.fit(f"y ~ {right}", DATA)
