"""What ``dispersion="auto"`` chooses, against separate fits, written-out models and the truth of simulations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jsdm
from jsdm.results.fit import state_of
from tests.support import shared
from tests.support.models import random_tree, to_long


def noise(seed, rows, sds):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(0, sds, (rows, len(sds)))).add_prefix("y").assign(x=rng.normal(size=rows))


@pytest.fixture(scope="module")
def families():
    """Siblings whose residuals are correlated, and whose families' effects are not."""
    rng = np.random.default_rng(0)
    family = np.repeat(np.arange(80), 3)
    values = rng.normal(size=(80, 3))[family] + rng.normal(size=(240, 1)) + rng.normal(0, 0.6, (240, 3))
    values[rng.random(values.shape) < 0.1] = np.nan
    return pd.DataFrame(values, columns=list("abc")).assign(family=family, sibling=range(240))


@pytest.fixture(scope="module")
def automatic(families):
    return jsdm.fit("traits(a, b, c) ~ 1 + dep(1 | family)", families)


@pytest.fixture(scope="module")
def written(families):
    return jsdm.fit("traits(a, b, c) ~ 1 + dep(1 | family) + dep(1 | sibling)", families)


@pytest.mark.parametrize("ratio", [2.5, 1e6])
def test_a_noisier_trait_keeps_its_own_standard_errors(ratio):
    table = noise(0, 200, [1] * 9 + [ratio])
    fit = jsdm.fit("traits(-x) ~ x", table)
    assert fit.bse["trait[y9]:x"] == pytest.approx(jsdm.fit("y9 ~ x", table).bse["x"], rel=1e-3)
    assert "each have their own sigma (test of sharing: p < 0.001)" in str(fit.summary())
    assert "sigma" in jsdm.fit("traits(-x) ~ x", table, dispersion="shared").params


def test_the_test_of_one_sigma_is_bartletts():
    table = noise(1, 12, [1] * 30)
    fit = jsdm.fit("traits(-x) ~ 1", table)
    assert state_of(fit).assembly.ties.evidence["gaussian"] == pytest.approx(
        stats.bartlett(*table.iloc[:, :30].T.to_numpy()).pvalue, abs=0.01
    )


def test_a_trait_with_no_residual_of_its_own_borrows_a_sigma():
    table = noise(2, 40, [1, 5, 1])
    table.loc[2:, "y2"] = np.nan
    fit = jsdm.fit("traits(-x) ~ x", table)
    assert fit.params.filter(like="sigma").index.tolist() == ["sigma[y0,y2]", "sigma[y1]"]
    assert "share one dispersion" in str(fit.summary())


def test_correlated_residuals_give_the_model_that_writes_them_out(automatic, written):
    assert (automatic.llf, automatic.df_model) == (pytest.approx(written.llf, abs=1e-5), written.df_model)
    for ours, theirs in ((None, "family"), ("residual", "sibling")):
        expected = written.extract_correlations(theirs).iloc[:, 2:].to_numpy()
        assert automatic.extract_correlations(ours).iloc[:, 2:].to_numpy() == pytest.approx(expected, abs=1e-3)
    assert automatic.extract_correlations().estimate.abs().max() < 0.25
    assert automatic.extract_repeatability().estimate.tolist() == pytest.approx(
        written.extract_repeatability().estimate, 1e-3
    )
    assert automatic.residuals().to_numpy() == pytest.approx(written.residuals().to_numpy(), abs=1e-3, nan_ok=True)
    assert "Residuals are correlated" in str(pickle.loads(pickle.dumps(automatic)).summary())


def test_a_correlated_residual_informs_imputed_cells_and_no_fitted_value(families, automatic, written):
    missing = families[list("abc")].isna().to_numpy().ravel()
    between, whole = (written.predict(re_form=levels).est.to_numpy() for levels in (["family"], "all"))
    assert automatic.fittedvalues.to_numpy()[~missing] == pytest.approx(between[~missing], abs=1e-3)
    assert automatic.predict().est.to_numpy() == pytest.approx(np.where(missing, whole, between), abs=1e-3)
    new = {"family": [3, 900], "a": [2.0, -1.0]}
    ours, theirs = (fit.predict(new, given="a", se_fit=True).xs("b", level="trait") for fit in (automatic, written))
    columns = ["est", "obs_lower", "obs_upper"]
    assert ours[columns].to_numpy() == pytest.approx(theirs[columns].to_numpy(), abs=1e-3)
    assert list(automatic.random_effects) == ["family"]


@pytest.mark.parametrize("condition", [False, True])
def test_simulations_redraw_a_correlated_residual(automatic, condition):
    draws = automatic.simulate(6000, seed=0, condition_on_RE=condition).loc[0]
    expected = automatic.extract_Sigma("residual").Sigma + (0 if condition else automatic.extract_Sigma().Sigma)
    assert np.cov(draws) == pytest.approx(expected.to_numpy(), abs=0.12)


def test_long_data_are_paired_by_a_column_and_never_by_their_order(families, automatic):
    long = to_long(families).sample(frac=1, random_state=0)
    formula = "value ~ 0 + trait + dep(0 + trait | family)"
    paired, unpaired = jsdm.fit(formula, long), jsdm.fit(formula, long.drop(columns="sibling"))
    assert paired.llf == pytest.approx(automatic.llf, abs=1e-5)
    expected = automatic.predict().est.unstack().to_numpy()[long.sibling, long.trait.map({"a": 0, "b": 1, "c": 2})]
    assert paired.predict().est.to_numpy() == pytest.approx(expected, abs=1e-3)
    scores = [jsdm.cross_validate(fit, 3).overall.log_score.to_numpy() for fit in (paired, automatic)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    assert "agree in 'family', 'sibling' were taken as measured together" in str(paired.summary())
    assert "no column says which values were measured together" in unpaired.check().reasons[0].message


@pytest.mark.parametrize("term", ["phylo_dep(1 | species, rho=None)", "phylo_dep(1 | species) + indep(1 | species)"])
def test_no_residual_is_added_beside_one_that_the_formula_has(term):
    _, wide, tree = jsdm.datasets.phylo_traits()
    fit = jsdm.fit(f"traits(t1:t3) ~ 1 + {term}", wide.drop_duplicates("species"), tree=tree)
    assert not [name for name in fit.params.index if name.startswith(("sigma", "residual"))]


def test_the_gryphons_give_asremls_heritabilities_and_genetic_correlation():
    options = {"pedigree": shared.path("gryphon/pedigree.csv"), "reml": True}
    fit = jsdm.fit("traits(bwt, tarsus) ~ 1 + animal_dep(1 | animal)", shared.table("gryphon/traits.csv"), **options)
    assert fit.extract_phylo_signal().estimate.tolist() == pytest.approx([0.467, 0.412], abs=1e-3)
    assert fit.extract_correlations().estimate[0] == pytest.approx(0.381, abs=1e-3)


@pytest.mark.parametrize(("gaps", "names"), [([1, 1, 1], 2), ([0.4, 1, 2], 6)])
def test_ordinal_traits_share_cutpoints_only_if_they_have_the_same(gaps, names):
    rng = np.random.default_rng(0)
    table = {f"y{i}": np.digitize(rng.normal(size=400), gap * np.array([-0.8, 0, 0.8])) for i, gap in enumerate(gaps)}
    fit = jsdm.fit("traits(y0:y2) ~ 1", table, family="ordinal")
    assert len(fit.params.filter(like="cut")) == names


def test_a_species_that_is_rare_but_dense_keeps_its_mean_cover():
    rng = np.random.default_rng(0)
    kinds = {"patchy": (0.2, 0.6), "thin": (0.8, 0.1), "sparse": (0.7, 0.1), "everywhere": (1, 0.3)}
    cover = pd.DataFrame({k: rng.beta(10 * m, 10 - 10 * m, 200) * (rng.random(200) < p) for k, (p, m) in kinds.items()})
    fit = jsdm.fit("traits(patchy:everywhere) ~ 1", cover, family="ordered_beta")
    assert fit.converged
    assert fit.fittedvalues.loc[0].to_numpy() == pytest.approx(cover.mean().to_numpy(), rel=0.15)


def test_anova_gives_both_models_the_residual_of_the_larger(families, automatic):
    smaller = jsdm.fit("traits(a, b, c) ~ 1 + indep(1 | family)", families)
    expected = jsdm.fit("traits(a, b, c) ~ 1 + indep(1 | family) + dep(1 | sibling)", families)
    with pytest.warns(jsdm.JsdmWarning, match="residual of the largest"):
        table = jsdm.anova(automatic, smaller)
    assert table.llf.tolist() == pytest.approx([expected.llf, automatic.llf], abs=1e-4)
    assert table.reference.iloc[1] == "chi2(3)"


def test_anova_can_still_test_a_residual_that_is_written_out(families, automatic, written):
    with pytest.warns(jsdm.JsdmWarning, match="refitted"):
        table = jsdm.anova(automatic, written)
    expected = jsdm.fit("traits(a, b, c) ~ 1 + dep(1 | family)", families, dispersion="trait")
    assert table.llf.tolist() == pytest.approx([expected.llf, written.llf], abs=1e-4)


def test_select_lv_gives_every_rank_the_choice_of_the_best():
    table = noise(3, 150, [0.3, 0.5, 0.7, 1, 1.3, 1.6, 2]).drop(columns="x")
    table += np.random.default_rng(4).normal(size=(150, 1))
    formula = "traits(y0:y6) ~ 1 + latent(1 | .row, unique=False)"
    found = jsdm.select_lv(formula, table, d=3)
    assert found.rank == 1
    assert found.fit.llf == pytest.approx(jsdm.fit(formula, table).llf, abs=1e-5)
    assert all(len(fit.params.filter(like="sigma")) == 7 for fit in found.fits.values())


def test_fits_that_chose_differently_can_be_pooled():
    tables = [noise(0, 100, [1, 1]), noise(0, 100, [1, 3])]
    pooled = jsdm.pool(jsdm.fit("traits(-x) ~ x", table) for table in tables)
    expected = [jsdm.fit("traits(-x) ~ x", table, dispersion="trait").params for table in tables]
    assert pooled.params.to_numpy() == pytest.approx(sum(expected).to_numpy() / 2, abs=1e-4)


def test_a_covariate_that_differs_between_the_traits_of_an_observation_does_not_part_them(families):
    long = to_long(families).assign(day=np.random.default_rng(0).normal(size=720))
    formula = "value ~ 0 + trait + day + dep(0 + trait | family)"
    fit, expected = jsdm.fit(formula, long), jsdm.fit(formula + " + dep(0 + trait | sibling)", long)
    assert fit.llf == pytest.approx(expected.llf, abs=1e-4)
    gaps = long.value.isna() & long.value.notna().groupby(long.sibling).transform("any")
    assert fit.predict().est[gaps].to_numpy() == pytest.approx(expected.predict().est[gaps].to_numpy(), abs=1e-3)


def test_weights_of_one_change_nothing_and_others_get_a_caution(families, automatic):
    assert jsdm.fit(automatic.formula, families, weights=np.ones(240)).llf == pytest.approx(automatic.llf)
    assert "could not be tested" in str(jsdm.fit(automatic.formula, families, weights=np.linspace(1, 2, 240)).check())


def test_a_tree_does_not_take_the_residuals_further_axes():
    """Three pairs of traits covary, and none follows the tree. One species is measured twice."""
    rng = np.random.default_rng(0)
    species = [f"s{i}" for i in range(150)]
    values = np.repeat(rng.normal(size=(151, 3)), 2, axis=1) + rng.normal(0, 0.4, (151, 6))
    table = pd.DataFrame(values, columns=list("abcdef")).assign(species=[*species, "s0"])
    fit = jsdm.fit("traits(a:f) ~ 1 + phylo_latent(species)", table, tree=random_tree(species, rng))
    assert fit.extract_phylo_signal().estimate.max() < 0.25


def test_given_and_re_form_treat_the_fits_own_rows_as_any_others(families, automatic):
    forwards, backwards = (automatic.predict(table, given="a").est.sort_index() for table in (families, families[::-1]))
    assert forwards.to_numpy() == pytest.approx(backwards.to_numpy())
    assert automatic.predict(re_form=None).est.to_numpy() == pytest.approx(np.tile(automatic.fe_params, 240))


def test_anova_keeps_a_residual_that_the_larger_model_writes_out(families, automatic):
    table = families.assign(x=np.random.default_rng(1).normal(size=240))
    larger = jsdm.fit("traits(a, b, c) ~ x + dep(1 | family) + dep(1 | sibling)", table)
    assert jsdm.anova(automatic, larger).statistic.iloc[1] == pytest.approx(2 * (larger.llf - automatic.llf))
