"""Cells that the data of a fit say nothing about get no prediction."""

import numpy as np
import pandas as pd
import pytest

import jsdm

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")
MEANS = {("a", "north"): 8, ("b", "north"): 12, ("c", "north"): 9, ("b", "south"): 35, ("c", "south"): 60}
LAKES = pd.DataFrame([(*cell, y + e) for cell, y in MEANS.items() for e in (-1, 0, 1)], columns=["season", "lake", "y"])
NEW = {"season": ["a", "b"], "lake": ["south", "south"]}


@pytest.mark.parametrize("terms", ["season * lake", "0 + season:lake", "lake / season", "C(season, contr.sum) * lake"])
def test_a_combination_never_sampled_is_nan(terms):
    fit = jsdm.fit(f"y ~ {terms}", LAKES, family="poisson")
    with pytest.warns(jsdm.JsdmWarning, match="never showed"):
        found = fit.predict(NEW, se_fit=True)
        others = fit.simulate(newdata=NEW).sim_1, fit.predict_richness(NEW).est
    assert found.iloc[0, 2:].isna().all()
    assert found.est[1] == pytest.approx(35, 1e-4)
    assert [values.isna().tolist() for values in others] == [[True, False]] * 2


def test_an_additive_model_does_predict_it():
    assert jsdm.fit("y ~ season + lake", LAKES, family="poisson").predict(NEW).est.notna().all()


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_collinear_covariates_predict_only_where_they_stay_collinear(unit):
    x = unit * np.linspace(1, 2, 20)
    fit = jsdm.fit("y ~ x + twice", {"x": x, "twice": 2 * x, "y": np.sin(np.arange(20))})
    with pytest.warns(jsdm.JsdmWarning, match="'twice'"):
        assert fit.predict({"x": [5 * unit] * 2, "twice": [10 * unit, 9 * unit]}).est.isna().tolist() == [False, True]


def test_a_trait_never_measured_in_a_habitat_is_not_imputed_there():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"]).assign(
        habitat=list("pqr") * 10
    )
    table.loc[table.habitat == "r", "b"] = np.nan
    fit = jsdm.fit("traits(a, b) ~ habitat", table)
    with pytest.warns(jsdm.JsdmWarning, match="never showed"):
        assert np.array_equal(fit.predict().est.unstack().isna(), table[["a", "b"]].isna())
    unknown = fit.extract_coefficients().query("estimate.isna()")
    assert unknown[["trait", "covariate"]].to_numpy().tolist() == [["b", "habitat[T.r]"]]


def test_summaries_do_not_depend_on_which_coefficient_was_dropped():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"habitat": list("pqr") * 30, "x": rng.normal(size=90), "a": rng.poisson(20, 90)})
    table["b"] = rng.poisson(20, 90) * table.habitat.map({"q": 1, "r": 2})
    fits = [jsdm.fit(f"traits(a, b) ~ {terms} + x", table, family="poisson") for terms in ("habitat", "0 + habitat")]
    shares = [fit.extract_proportions(link_residual="none").variance.to_numpy() for fit in fits]
    assert shares[0] == pytest.approx(shares[1], rel=1e-3)
    assert fits[0].extract_environment_correlations().estimate.isna().all()
    known = fits[0].extract_coefficients().query("trait == 'b'").dropna()
    assert known.covariate.tolist() == ["x"]


def test_an_unsampled_combination_cannot_drive_an_axis():
    table = pd.concat([LAKES] * 4).assign(site=range(60), z=np.arange(60) % 7, w=np.arange(60) % 5)
    with pytest.raises(jsdm.JsdmError, match="lv= are collinear"):
        jsdm.fit("traits(y, z, w) ~ 1 + latent(1 | site, lv=~season * lake)", table)


@pytest.mark.filterwarnings("ignore::jsdm.JsdmWarning")
def test_cross_validation_does_not_score_it():
    folds = np.where((LAKES.season == "c") & (LAKES.lake == "south"), 0, np.arange(15) % 3)
    found = jsdm.cross_validate(jsdm.fit("y ~ season * lake", LAKES, family="poisson"), folds).predictions
    assert found.marginal_log_score.isna().tolist() == [False] * 12 + [True] * 3
