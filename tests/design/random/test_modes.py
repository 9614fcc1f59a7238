"""Which coefficients of a term covary or share a variance, against dense likelihoods and separate fits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jsdm
from tests.support.sources import EXAMPLES, LABELS, located_data

TREE = EXAMPLES["tree"]


@pytest.fixture(scope="module")
def slopes():
    rng = np.random.default_rng(0)
    group, x = np.repeat(range(40), 6), rng.normal(size=240)
    table = {"g": group, "x": x, "f": np.tile(list("pqr"), 80)}
    for trait in "ab":
        intercept = rng.normal(size=40)
        slope = 0.6 * intercept + rng.normal(0, 0.5, 40)
        table[trait] = intercept[group] + slope[group] * x + rng.normal(0, 0.5, 240)
    return pd.DataFrame(table)


@pytest.mark.parametrize("bar", ["|", "||"])
def test_indep_is_the_lme4_term_for_each_trait(slopes, bar):
    joint = jsdm.fit(f"traits(a, b) ~ x + indep(1 + x {bar} g)", slopes, dispersion="trait")
    apart = [jsdm.fit(f"{trait} ~ x + (1 + x {bar} g)", slopes) for trait in "ab"]
    assert joint.llf == pytest.approx(sum(fit.llf for fit in apart), abs=1e-4)
    assert joint.df_model == sum(fit.df_model for fit in apart)


def test_a_single_bar_does_not_depend_on_the_covariates_zero(slopes):
    formula = "traits(a, b) ~ x + indep(1 + x | g)"
    assert jsdm.fit(formula, slopes.assign(x=slopes.x + 2000)).llf == pytest.approx(jsdm.fit(formula, slopes).llf)


def test_scalar_gives_all_traits_one_block_of_intercept_and_slope(slopes):
    fit = jsdm.fit("traits(a, b) ~ x + scalar(1 + x | g)", slopes, dispersion="shared")
    stacked = slopes.melt(["g", "x"], ["a", "b"], "which")
    same = jsdm.fit("value ~ which * x + (1 + x | g:which)", stacked)
    assert (fit.llf, fit.df_model) == (pytest.approx(same.llf, abs=1e-5), same.df_model)
    assert fit.params.filter(like="Sigma").to_numpy() == pytest.approx(
        same.params.filter(like="Sigma").to_numpy(), 1e-3
    )


def test_correlated_slopes_nest_as_their_covariances_do(slopes):
    terms = ["scalar(1 + x | g)", "indep(1 + x || g)", "indep(1 + x | g)"]
    common, diagonal, blocks = (jsdm.fit(f"traits(a, b) ~ x + {term}", slopes) for term in terms)
    assert jsdm.anova(diagonal, blocks).reference.iloc[1] == "chi2(2)"
    assert jsdm.anova(common, blocks).reference.iloc[1] == "chi2(3)"
    with pytest.raises(jsdm.JsdmError, match="not nested"):
        jsdm.anova(common, diagonal)


def test_scalar_has_one_variance_over_the_levels_of_a_factor():
    data = located_data(replicates=6).assign(site=np.tile([1, 2, 3], 24))
    fit = jsdm.fit("a ~ 1 + phylo_scalar(0 + factor(site) | species)", data, **TREE.options)
    mean, variance, sigma = fit.params
    level = pd.Index(LABELS).get_indexer(data.species)
    within = TREE.covariance()[np.ix_(level, level)] * np.equal.outer(*[data.site.to_numpy()] * 2)
    expected = stats.multivariate_normal.logpdf(data.a - mean, cov=variance * within + sigma**2 * np.eye(72))
    assert fit.llf == pytest.approx(expected, abs=1e-5)


def test_one_psi_does_not_join_an_intercept_with_a_slope(slopes):
    formula = "traits(a, b) ~ x + latent(1 + x | g, common=True)"
    assert jsdm.fit(formula, slopes.assign(x=slopes.x * 1000)).llf == pytest.approx(jsdm.fit(formula, slopes).llf)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("traits(a, b) ~ dep(1 || species)", "has no effect"),
        ("traits(a, b, c) ~ latent(0 + trait || species)", "has no effect"),
        ("traits(a, b, c) ~ latent(1 | species, unique=False, common=True)", "this term has none"),
        ("traits(a, b) ~ scalar(1 | species, common=False)", "always has common=True"),
        ("traits(a, b) ~ scalar(1 + plot | obs)", r"write 0 \+ plot"),
        ("a ~ scalar(0 + x + z | species)", "different units"),
        ("a ~ spatial_indep(1 | species:year, coords=[east, north])", "one field over all rows"),
        ("a ~ spatial_indep(1 | plot/species, coords=[east, north])", "one field over all rows"),
    ],
)
def test_what_would_have_no_effect_is_refused(formula, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.fit(formula, located_data(replicates=3))


def test_the_suggested_field_for_each_year_is_independent_fields():
    data, space = located_data(replicates=4).assign(visit=np.tile([1, 2], 24)), EXAMPLES["space"]
    fit = jsdm.fit("a ~ 1 + spatial_scalar(0 + factor(visit) | species)", data, **space.options)
    mean, variance, kappa, sigma = fit.params
    level = pd.Index(LABELS).get_indexer(data.species)
    fields = space.covariance(kappa, None)[np.ix_(level, level)] * np.equal.outer(*[data.visit.to_numpy()] * 2)
    expected = stats.multivariate_normal.logpdf(data.a - mean, cov=variance * fields + sigma**2 * np.eye(48))
    assert fit.llf == pytest.approx(expected, abs=1e-4)
