"""Against R's prcomp, factanal and psych, and against the figures of a published tutorial."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jsdm
from tests.factor.references import CLASSICAL, TABLES, assert_same_axes, classical, matching
from tests.support import shared

pytestmark = pytest.mark.filterwarnings("ignore:.*Heywood")
# Here factanal's best of 20 starts (0.86464 and 0.28290) is a local optimum. It reaches these from our uniquenesses.
BETTER = {"audiometric": 0.8440237, "energy_survey": 0.2768127}


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("name", TABLES)
def test_components_equal_prcomp(name, scale):
    data, reference = classical(name)
    found, r = jsdm.pca(**data, scale=scale), reference["prcomp_scaled" if scale else "prcomp_unscaled"]
    assert found.n_obs == reference["n_obs"]
    assert_allclose(np.sqrt(found.eigenvalues), r["sdev"])
    assert_allclose(found.explained_variance_ratio, r["variance_fraction"])
    assert_same_axes(found.loadings, r["rotation"], 1e-9)
    assert_allclose(found.scores[:5] @ matching(found.loadings, r["rotation"]), r["scores_first5"], atol=1e-8)


@pytest.mark.parametrize("name", ["ability_cov", "harman74_cor"])
def test_components_of_a_given_matrix_equal_princomp(name):
    data, reference = classical(name)
    found, r = jsdm.pca(**data, scale=False), reference["princomp_of_given_matrix"]
    assert_allclose(np.sqrt(found.eigenvalues), r["sdev"])
    assert_same_axes(found.loadings, r["rotation"], 1e-9)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("name", ["audiometric", "food_prices"])
def test_regression_on_components_equals_lm(name, scale):
    data, reference = classical(name)
    found, y = jsdm.pca(**data, scale=scale), shared.table(f"classical/{name}.csv")["dv"]
    r = reference["pc_regression"]["scaled" if scale else "unscaled"]
    every = [found.regress(y, count).rsquared for count in range(1, found.n_components + 1)]
    assert_allclose(every, r["r_squared_by_number_of_components"])
    assert_allclose(found.regress(y, 2).slopes, r["two_components_slopes_original_units"])
    assert_allclose(found.regress(y, 2).intercept, r["two_components_intercept_original_units"])


@pytest.mark.parametrize(
    ("name", "percent", "both", "rsquared", "pair", "pair_rsquared"),
    [
        ("audiometric", [49.1, 20.2], 69.34, 0.9575, ["L4000", "R2000"], 0.76),
        ("food_prices", [48.8, 18.6], 67.38, 0.9259, ["Hamburger", "Tomato"], 0.7652),
    ],
)
def test_the_printed_figures_of_components(name, percent, both, rsquared, pair, pair_rsquared):
    table = shared.table(f"classical/{name}.csv")
    found = jsdm.pca(table.iloc[:, 1:-1], 2)
    assert list(round(100 * found.explained_variance_ratio, 1)) == percent
    assert round(100 * found.explained_variance_ratio.sum(), 2) == both
    assert round(found.regress(table["dv"], 2).rsquared, 4) == rsquared
    assert round(jsdm.pca(table[pair]).regress(table["dv"]).rsquared, 4) == pair_rsquared


def test_the_printed_figures_of_the_survey():
    table = shared.table("classical/energy_survey.csv")
    with pytest.warns(jsdm.JsdmWarning, match="49 of 599 rows"):
        found = jsdm.factor_analysis(table, 6, "principal")
    assert (found.n_obs, found.kaiser_count) == (550, 6)
    assert "550 of 599" in str(found.summary())
    assert round(found.residual_sum_of_squares, 6) == 0.966148
    assert round(found.explained_variance_ratio.sum(), 2) == 0.55
    assert list(found.explained_variance_ratio.round(2)) == [0.15, 0.10, 0.10, 0.08, 0.06, 0.05]
    turned = jsdm.factor_analysis(table, 6, "principal", "varimax", missing="complete")
    assert list(turned.explained_variance_ratio.round(2)) == [0.11, 0.11, 0.10, 0.09, 0.08, 0.07]


@pytest.mark.parametrize("name", CLASSICAL)
def test_principal_factors_and_adequacy_equal_psych(name):
    data, reference = classical(name)
    options, r = {"n_factors": reference["n_components"], "method": "principal"}, reference["psych_principal"]
    found = jsdm.factor_analysis(**data, **options)
    assert_same_axes(found.loadings, r["none"]["loadings"], 1e-9)
    assert_allclose(found.communalities, r["none"]["communalities"])
    assert_allclose(found.residual_sum_of_squares, r["none"]["residual_sum_of_squares_below_diagonal"])
    assert_allclose(found.eigenvalues, reference["correlation_eigenvalues"])
    assert_allclose((found.eigenvalues[found.n_factors :] ** 2).sum(), reference["unused_eigenvalues_sum_of_squares"])
    assert found.kaiser_count == reference["kaiser_count"]
    assert_allclose(found.kmo.overall, reference["kmo"]["overall"])
    assert_allclose(found.kmo.by_variable, reference["kmo"]["by_variable"])
    assert_allclose(found.bartlett, list(reference["bartlett_sphericity"].values()))
    if name in TABLES:
        assert_same_axes(found.scores()[:5], r["none"]["scores_first5"], 1e-8)
    turned = jsdm.factor_analysis(**data, **options, rotation="varimax")
    assert_same_axes(turned.loadings, r["varimax_converged_loadings"], 1e-5)


@pytest.mark.parametrize("name", CLASSICAL)
def test_maximum_likelihood_equals_or_beats_the_best_of_factanal(name):
    data, reference = classical(name)
    options, r = (
        {"n_factors": reference["n_ml_factors"], "min_uniqueness": 0.005},
        reference["factanal_tight_20_starts"],
    )
    found = jsdm.factor_analysis(**data, **options)
    assert found.converged and found.objective <= r["objective"] + 1e-9
    if name in BETTER:
        assert found.objective == pytest.approx(BETTER[name], abs=1e-7)
        return
    assert_allclose(found.uniquenesses, r["uniquenesses"], atol=1e-5)
    assert_allclose([found.statistic, found.df, found.pvalue], [r["statistic"], r["df"], r["p_value"]], rtol=1e-5)
    assert_same_axes(found.loadings, r["loadings"], 1e-5)
    assert len(found.heywood) == r["n_at_lower_bound"]
    if found.n_factors > 1:
        turned = jsdm.factor_analysis(**data, **options, rotation="varimax")
        assert_same_axes(turned.loadings, r["varimax_converged_loadings"], 1e-4)


@pytest.mark.parametrize("rotation", [None, "varimax", "promax"])
def test_rotated_loadings_and_scores_equal_factanal(rotation):
    data, reference = classical("bfi_complete_cases")
    found = jsdm.factor_analysis(**data, n_factors=reference["n_ml_factors"], rotation=rotation)
    # R's varimax stops up to 3e-3 short of its optimum, and the scores are a few times the size of the loadings.
    r, atol = reference["factanal"][rotation or "none"], 3e-3 if rotation else 1e-4
    turn = matching(found.loadings, r["loadings"])
    assert_allclose(found.loadings @ turn, r["loadings"], atol=atol)
    regression = r.get("regression_scores_textbook_first5", r["regression_scores_first5"])
    assert_allclose(found.scores()[:5] @ turn, regression, atol=4 * atol)
    assert_allclose(found.scores(method="bartlett")[:5] @ turn, r["bartlett_scores_first5"], atol=4 * atol)
    correlation = r.get("factor_correlation", np.eye(found.n_factors))
    assert_allclose(turn.T @ found.factor_correlation.to_numpy() @ turn, correlation, atol=atol)


@pytest.mark.parametrize("name", ["audiometric", "energy_survey", "ability_cov", "harman74_cor", "bfi_pairwise"])
def test_minimum_residual_and_oblimin_equal_psych(name):
    data, reference = classical(name)
    found = jsdm.factor_analysis(**data, n_factors=reference["n_ml_factors"], method="minres", rotation="oblimin")
    r = reference["psych_fa_minres"]["oblimin"]
    assert found.residual_sum_of_squares <= r["residual_sum_of_squares_below_diagonal"] + 1e-9
    turn = matching(found.loadings, r["loadings"])
    assert_allclose(found.loadings @ turn, r["loadings"], atol=1e-3)
    assert_allclose(turn.T @ found.factor_correlation.to_numpy() @ turn, r["factor_correlation"], atol=1e-3)
    assert_allclose(found.uniquenesses, r["uniquenesses"], atol=1e-3)
