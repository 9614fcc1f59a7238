"""The fixed-effect design against R.

For each right-hand side, model_matrix.json holds R's colSums(model.matrix(formula, DATA) * cos(1:24)), which pins
the number, the order and the values of the columns.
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
        ("poly(x, 2) + `pH (H2O)`", ["Intercept", "poly(x, 2)[1]", "poly(x, 2)[2]", "pH (H2O)"]),
    ],
)
def test_coefficients_have_formulaics_names(right, names):
    assert list(jsdm.fit(f"y ~ {right}", DATA).fe_params.index) == names


@pytest.mark.parametrize("right", ["scale(x)", "poly(x, 2)", "bs(x, df=4)", "ns(x, 3)", "I(x - mean(x))", "a * x"])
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
        ("poly(x, 20):bs(z, df=100):bs(k, df=100)", "over 20,000 coefficients"),
    ],
)
def test_a_faulty_expression_is_named(right, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.fit(f"y ~ {right}", DATA)
