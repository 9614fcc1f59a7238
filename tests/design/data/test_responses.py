"""Responses mean the same in every table: that of the fit, a fold, or the traits given to a prediction."""

import numpy as np
import pandas as pd
import pytest

import jsdm

SCALE = ["r", "+", "1", "2"]
FORMULA = "traits(a, b, c) ~ 1 + latent(1 | .row)"


@pytest.fixture(scope="module")
def ranks():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        np.digitize(rng.normal(size=(60, 1)) + rng.normal(size=(60, 3)), [-1, 0, 2]), columns=list("abc")
    )


def as_classes(table):
    return pd.DataFrame({name: pd.Categorical.from_codes(table[name], SCALE, ordered=True) for name in table})


def test_a_species_that_skips_a_class_stays_on_the_shared_scale(ranks):
    skipping = ranks.assign(b=ranks.b.replace(1, 2))
    numbers, classes = (
        jsdm.fit(FORMULA, table, family="ordinal", dispersion="shared") for table in (skipping, as_classes(skipping))
    )
    assert classes.llf == pytest.approx(numbers.llf)


def test_folds_that_lack_a_class_are_scored_on_the_whole_scale(ranks):
    folds = np.where(ranks.a > 1, np.arange(60) % 3, np.arange(60) % 2)
    fits = (jsdm.fit(FORMULA, table, family="ordinal") for table in (ranks, as_classes(ranks)))
    numbers, classes = (str(jsdm.cross_validate(fit, folds=folds)) for fit in fits)
    assert classes == numbers


def test_a_given_class_keeps_its_rank(ranks):
    numbers, classes = (jsdm.fit(FORMULA, table, family="ordinal") for table in (ranks, as_classes(ranks)))
    expected = numbers.predict({"a": [3]}, given="a").est
    for column in (["2"], pd.Categorical(["2"], SCALE, ordered=True), pd.Categorical(["2"], ordered=True)):
        np.testing.assert_allclose(classes.predict({"a": column}, given="a").est, expected)
    with pytest.raises(jsdm.JsdmError, match="classes of 'a'"):
        classes.predict({"a": ["5"]}, given="a")


def test_given_columns_go_through_a_long_formulas_transformation(ranks):
    long = ranks.reset_index(names="site").melt("site", var_name="trait")
    fit = jsdm.fit("log(value + 1) ~ 0 + trait + dep(0 + trait | site)", long)
    sigma, mean = fit.extract_Sigma().Sigma.to_numpy(), fit.fe_params.to_numpy()
    expected = mean + sigma[0] / sigma[0, 0] * (np.log(4) - mean[0])
    np.testing.assert_allclose(fit.predict({"a": [3]}, given="a").est, expected, atol=1e-5)


def test_to_long_keeps_every_species_on_one_scale(ranks):
    skipping = ranks.assign(b=ranks.b.replace(1, 2))
    numbers, classes = (jsdm.to_long(table.rename_axis("site")) for table in (skipping, as_classes(skipping)))
    np.testing.assert_array_equal(classes.value, numbers.value)


def test_to_long_does_not_take_the_first_species_for_the_sites(ranks):
    for table in (as_classes(ranks), ranks > 1):
        with pytest.raises(jsdm.JsdmError, match="labels its sites"):
            jsdm.to_long(table)
