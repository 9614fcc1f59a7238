"""An expression means in new data what it meant in the fit."""

import numpy as np
import pandas as pd
import pytest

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
