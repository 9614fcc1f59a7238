"""Faults that users of other packages have reported when fitting, each with the behaviour that avoids it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import integrate, special

import jsdm
from jsdm.results.fit import state_of
from tests.support.generators import community, landscape, names, phylogeny
from tests.support.models import random_tree, to_long, wide_data

ALL = "traits(starts_with('y')) ~ "
TIPS = [f"s{i:03}" for i in range(12)]
PHYLO = "traits(a, b, c) ~ phylo_indep(1|species, tree=tree)"


def survey(family, sites=100, species=8, rank=1):
    return community(np.random.default_rng(0), sites, species, family, rank)


def reason(fit, topic):
    (found,) = [reason for reason in fit.check().reasons if reason.topic == topic]
    return found


def test_nothing_is_matched_by_position():
    rng, long = np.random.default_rng(0), to_long(wide_data(species=12, missing=True))
    kernel = pd.DataFrame(np.exp(-np.abs(np.subtract.outer(*[rng.normal(size=12)] * 2))), TIPS, TIPS)
    clades = [random_tree(part, rng)[:-1] + ":1" for part in (TIPS[:6], TIPS[6:])]
    formula = "value ~ 0 + trait + phylo_indep(0 + trait|species) + kernel_indep(0 + trait|species)"
    one = jsdm.fit(formula, long, tree=f"({clades[0]},{clades[1]});", K=kernel)
    rows, order = long.sample(frac=1, random_state=0).astype({"trait": pd.CategoricalDtype(list("cab"))}), TIPS[::-1]
    other = jsdm.fit(formula, rows, tree=f"({clades[1]},{clades[0]});", K=kernel.loc[order, order])
    assert other.llf == pytest.approx(one.llf, abs=1e-6)
    assert other.fittedvalues.index.equals(rows.index)
    np.testing.assert_allclose(other.fittedvalues.sort_index(), one.fittedvalues, atol=1e-3)


def test_the_seed_and_the_order_of_terms_change_neither_optimum_nor_axes_nor_signs():
    data, terms = survey("nbinom2", 60, rank=2).assign(g=np.arange(60) % 6), ["x1", "(1|g)", "latent(1|site, d=2)"]
    one, other = (
        jsdm.fit(ALL + " + ".join(terms[::step]), data, family="nbinom2", control=jsdm.Control(seed=seed))
        for step, seed in ((1, 0), (-1, 7))
    )
    assert other.llf == pytest.approx(one.llf, abs=1e-5)
    pd.testing.assert_frame_equal(other.extract_ordination().loadings, one.extract_ordination().loadings, atol=1e-3)


def test_units_of_measurement_change_nothing():
    data, formula = survey("binomial"), ALL + "x1 + latent(1|site)"
    one, other = (jsdm.fit(formula, data.assign(x1=data.x1 * unit), family="binomial") for unit in (1, 1e6))
    assert other.llf == pytest.approx(one.llf, abs=1e-3)
    np.testing.assert_allclose(other.fe_params / other.bse_fe, one.fe_params / one.bse_fe, atol=1e-3)


@pytest.mark.parametrize("family", ["binomial", "nbinom2"])
def test_a_species_absent_from_one_treatment_has_finite_estimates_and_is_named(family):
    data = survey(family).assign(burnt=np.arange(100) % 2)
    data["y0001"] *= 1 - data["burnt"]
    fit, plain = (jsdm.fit(ALL + "burnt", data, family=family, penalty=penalty) for penalty in ("auto", None))
    assert fit.bse_fe.max() < 5
    assert (fit.check().status, plain.check().status) == ("good", "bad")
    for found in (reason(fit, "separation"), reason(plain, "separation")):
        assert found.subjects == ("y0001",)
        assert "trait[y0001]:burnt" in found.message


def test_species_never_or_always_present_are_named_and_the_rest_fitted():
    data, formula = survey("binomial"), ALL + "x1 + latent(1|site)"
    with pytest.warns(jsdm.JsdmWarning, match="never vary.*'ynever', 'yalways'"):
        fit = jsdm.fit(formula, data.assign(ynever=0, yalways=1), family="binomial")
    assert fit.llf == pytest.approx(jsdm.fit(formula, data, family="binomial").llf)
    assert "'ynever'" in str(fit.summary())


def test_a_negative_binomial_at_the_poisson_limit_keeps_its_standard_errors():
    data = survey("nbinom2", species=2).assign(y0000=np.random.default_rng(0).binomial(6, 0.5, 100))
    fit, expected = jsdm.fit(ALL + "x1", data, family="nbinom2"), smf.poisson("y0000 ~ x1", data).fit(disp=False)
    assert reason(fit, "boundary").subjects == ("y0000",)
    assert fit.summary().frames["Dispersion"].loc["phi[y0000]"].tolist() == ["inf", ""]
    assert "Poisson limit" in reason(fit, "boundary").message
    np.testing.assert_allclose(fit.bse_fe.filter(like="y0000"), expected.bse, rtol=1e-3)


def test_empty_axes_are_named():
    fit = jsdm.fit(ALL + "x1 + x2 + latent(1|site, d=5, unique=False)", survey("poisson"), family="poisson")
    sizes = np.linalg.norm(fit.extract_ordination().loadings, axis=0)
    assert reason(fit, "axes").subjects == tuple(fit.extract_ordination().loadings.columns[sizes < 1e-3])
    assert np.isfinite(fit.bse_fe).all()


def test_loadings_that_run_away_never_pass_for_a_good_fit():
    gradient = np.linspace(-1, 1, 20)
    data = {name: 1 * (gradient > cut) for name, cut in zip(names(5), np.linspace(-0.6, 0.6, 5))}
    with pytest.warns(jsdm.JsdmWarning, match="did not converge"):
        fit = jsdm.fit(ALL + "latent(1|.row)", data, family="binomial", penalty=None, integration="laplace")
    assert reason(fit, "runaway").severity == "bad"
    assert "do not use this fit" in str(fit.summary())


def test_the_error_on_binary_data_is_measured_and_quadrature_removes_it():
    rng = np.random.default_rng(0)
    y = rng.random((600, 2)) < special.expit(rng.normal(0, 2, (600, 1)))
    data = {"y": y.ravel() * 1, "g": np.repeat(np.arange(600), 2)}
    laplace, default = (jsdm.fit("y ~ (1|g)", data, family="binomial", integration=i) for i in ("laplace", "auto"))

    def exact(fit):
        def pair(z, ones):
            chance = special.expit(state_of(fit).x[0] + state_of(fit).x[1] * z)
            return np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * chance**ones * (1 - chance) ** (2 - ones)

        return np.bincount(y.sum(axis=1)) @ np.log([integrate.quad(pair, -9, 9, (ones,))[0] for ones in range(3)])

    assert laplace.check().approximation.error == pytest.approx(laplace.llf - exact(laplace), abs=0.01)
    assert (
        "shrinks the random effects' variances. Refit with integration='aghq'"
        in reason(laplace, "approximation").message
    )
    assert "integration='aghq'" in str(laplace.summary())
    assert default.llf == pytest.approx(exact(default), abs=0.01)
    assert default.check()


def test_species_names_match_across_spellings_and_none_is_dropped():
    data, tree = wide_data(species=12), random_tree(TIPS, np.random.default_rng(0))
    expected, tree = jsdm.fit(PHYLO, data, tree=tree).llf, tree.replace("s0", "Puma_")
    for spelling in ("Puma ", "Puma.", " puma_"):
        assert jsdm.fit(PHYLO, data.replace("^s0", spelling, regex=True), tree=tree).llf == pytest.approx(expected)
    with pytest.raises(jsdm.JsdmError, match=r"Pume_03.*Puma_03"):
        jsdm.fit(PHYLO, data.replace({"s003": "Pume_03", "^s0": "Puma_"}, regex=True), tree=tree)


def test_an_untidy_tree_gives_the_likelihood_of_its_covariance():
    tree = "((s000:1,s001:1.001,s002:0.5)95:1,((s003:0,s004:0)80:1.5,extra:1):0,s005:4);"
    shared = np.diag([1, 1.001, 0.5, 0, 0, 4]) + np.outer(*[[1, 1, 1, 0, 0, 0]] * 2)
    shared[3:5, 3:5] = 1.5
    data, matrix = wide_data(species=6), pd.DataFrame(shared / 4, TIPS[:6], TIPS[:6])
    expected = jsdm.fit("traits(a, b, c) ~ kernel_indep(1|species)", data, K=matrix)
    assert jsdm.fit(PHYLO, data, tree=tree).llf == pytest.approx(expected.llf, abs=1e-5)
    with pytest.raises(jsdm.JsdmError, match="'s003', 's004' have no variance"):
        jsdm.fit(PHYLO, wide_data(species=6, replicates=1), tree=tree, dispersion=None)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ("((s000,s001),s002);", "(?i)grafen"),
        ("((s000:1,s001:-1):1,s002:2);", "negative"),
        ("((s000:1,s001:1):1,(s002:1,s000:1):1);", "s000"),
        ("((s000:1,s001:1):1,s002:2);" * 2, "read_trees"),
    ],
)
def test_an_unusable_tree_is_refused_with_the_cause(tree, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.fit(PHYLO, wide_data(species=3), tree=tree)


def test_an_untidy_pedigree_fits_as_the_tidy_one_and_a_cycle_is_named():
    data, formula = wide_data(species=4).assign(id=np.repeat([3, 4, 5, 6], 3)), "a ~ animal_indep(1|id)"
    tidy = pd.DataFrame({"id": range(1, 7), "sire": [0, 0, 1, 1, 3, 3], "dam": [0, 0, 2, 2, 4, 0]})
    untidy = pd.DataFrame({"id": [6, 5, 4, 3], "sire": [3.0, 3.0, 1.0, 1.0], "dam": [np.nan, 4, 2, 2]})
    assert jsdm.fit(formula, data, pedigree=untidy).llf == pytest.approx(jsdm.fit(formula, data, pedigree=tidy).llf)
    with pytest.raises(jsdm.JsdmError, match="'5'"):
        jsdm.fit(formula, data, pedigree=tidy.assign(sire=[5, 0, 1, 1, 3, 3]))


def test_a_large_tree_is_fitted_printed_and_predicted_without_a_dense_matrix():
    data, tree = phylogeny(np.random.default_rng(0), 4000, 1, missing=0)
    formula, tree = "y0000 ~ phylo_dep(1|species, rho=None)", jsdm.read_tree(tree)
    jsdm.fit(formula, data, tree=tree).predict()  # loads the compiled solver
    tracemalloc.start()
    try:
        fit = jsdm.fit(formula, data, tree=tree)
        fit.summary(), fit.check(), fit.predict()
        assert tracemalloc.get_traced_memory()[1] < 4000**2 * 8 / 4
    finally:
        tracemalloc.stop()


def test_repeated_coordinates_share_a_location_and_other_units_are_refused():
    sites = landscape(np.random.default_rng(0), 25, 2, "gaussian")
    data = pd.concat([sites, sites.assign(y0000=sites.y0000 + sites.x1)], ignore_index=True)
    fit = jsdm.fit("y0000 ~ spatial_indep(1|coords, coords=c(east, north))", data)
    np.testing.assert_allclose(fit.fittedvalues[:25], fit.fittedvalues[25:])
    with pytest.raises(jsdm.JsdmError, match="outside"):
        fit.predict(sites.assign(east=sites.east * 1000))


def test_collinear_fixed_effects_are_named_and_the_later_ones_dropped():
    data = wide_data("poisson").assign(total=lambda d: d.x + d.z)
    with pytest.warns(jsdm.JsdmWarning, match="Dropped 1 fixed effect.*'total'"):
        fit = jsdm.fit("a ~ x + z + total + year", data, family="poisson")
    expected = smf.poisson("a ~ x + z + year", data).fit(disp=False).params
    pd.testing.assert_series_equal(fit.fe_params, expected, check_names=False, atol=1e-4)


def test_a_likelihood_ratio_test_refuses_different_rows_and_reml_with_different_fixed_effects():
    data = wide_data().assign(x=lambda d: d.x.where(d.obs > 0))
    with pytest.warns(jsdm.JsdmWarning, match="Left out 1"):
        fits = [jsdm.fit(formula, data, missing="drop") for formula in ("a ~ 1", "a ~ x")]
    with pytest.raises(jsdm.JsdmError, match="different rows"):
        jsdm.anova(*fits)
    with pytest.raises(jsdm.JsdmError, match="reml=False"):
        jsdm.anova(*(jsdm.fit(f"a ~ {fixed} + (1|species)", data, reml=True) for fixed in ("1", "z")))
