"""Likelihood-ratio tests use the right reference distribution, and refuse what cannot be compared."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.formula.api import poisson

import jsdm
from tests.support.models import random_tree, to_long, wide_data

tips = [f"s{i:03}" for i in range(20)]
tree, other_tree = (random_tree(tips, np.random.default_rng(seed)) for seed in (1, 2))
QUICK = jsdm.Control(n_init=1, progress=False)


def fit(right, traits="abc", replicates=3, counts=False, change=None, **options):
    data = wide_data("poisson" if counts else "gaussian", 20, replicates, traits=list(traits))
    data = change(data) if change else data
    options = {"family": "poisson" if counts else "gaussian", "control": QUICK} | options
    return jsdm.fit(f"traits({', '.join(traits)}) ~ {right}", data, **options)


def compare(small, large, shared, own=None, **settings):
    return jsdm.anova(fit(small, **shared), fit(large, **shared | (own or {})), **settings)


def test_fixed_effects_are_tested_as_statsmodels_tests_them():
    data = wide_data("poisson", 20)
    table = jsdm.anova(*(jsdm.fit(formula, data, family="poisson") for formula in ("a ~ x + z", "a ~ 1")))
    expected = poisson("a ~ x + z", data).fit(disp=False)
    assert list(table.index) == [2, 1]
    assert table.loc[1, ["statistic", "df_diff", "pvalue"]].tolist() == pytest.approx(
        [expected.llr, 2, expected.llr_pvalue], rel=1e-4
    )


def test_one_variance_at_zero_halves_the_p_value():
    row = compare("x", "x + (1|species)", {"traits": "a"}).iloc[1]
    assert row.statistic > 1
    assert row.pvalue == pytest.approx(stats.chi2.sf(row.statistic, 1) / 2)


def test_the_table_prints_every_column():
    assert "pvalue" in str(compare("1", "indep(1|species)", {})).splitlines()[0]


PHYLO = "phylo_dep(1|species, tree=tree, rho={})".format
ONCE, SIX, NONE = {"replicates": 1}, {"traits": "abcdef"}, "none without nsim="
NESTED = [
    ("shared(x)", "x", {}, {}, "chi2(2)"),
    ("offset(x)", "shared(x)", {}, {}, "chi2(1)"),
    ("x", "poly(x, 2)", {}, {}, "chi2(3)"),
    ("1", "1", {}, {"dispersion": "trait"}, "chi2(2)"),
    ("1", "dep(1|obs)", {}, {}, "chi2(5)"),
    ("indep(1|obs)", "latent(1|obs, unique=False)", SIX, {"dispersion": "trait"}, NONE),
    ("indep(1|species)", "dep(1|species)", {"reml": True}, {}, "chi2(3)"),
    ("indep(1|species, common=True)", "indep(1|species)", {}, {}, "chi2(2)"),
    ("(1|species)", "latent(1|species, unique=False)", {}, {}, "chi2(2)"),
    ("(1 + x||species)", "(1 + x|species)", {}, {}, "chi2(1)"),
    ("(1|species)", "(1 + x|species)", {}, {}, "chi2(1) and chi2(2), mixed"),
    ("1", "indep(1|species)", {}, {}, "chi2(2) and chi2(3), mixed; conservative"),
    ("latent(1|obs)", "dep(1|obs)", SIX, {}, "chi2(9)"),
    ("latent(1|obs)", "latent(1|obs, d=2)", SIX, {}, NONE),
    ("latent(1|obs)", "latent(1|obs, lv=~x)", SIX, {}, "chi2(1)"),
    ("latent(1|obs, lv=~x)", "x + latent(1|obs)", SIX, {}, "chi2(5)"),
    (PHYLO(0.5), PHYLO(None), {}, {}, "chi2(1)"),
    (PHYLO(1), PHYLO(None), {}, {}, "chi2(0) and chi2(1), mixed"),
    ("dep(1|species)", PHYLO(None), {}, {}, "chi2(0) and chi2(1), mixed"),
    (PHYLO(None), PHYLO(1) + " + dep(1|species)", {}, {}, "chi2(5)"),
    ("1", PHYLO(None), {}, {}, NONE),
    ("1", PHYLO(None), ONCE | {"traits": "a"}, {}, "chi2(0) and chi2(1), mixed"),
    (PHYLO(1), PHYLO(None), ONCE | {"dispersion": None}, {}, "chi2(0) and chi2(1), mixed"),
    ("x", "x", {"counts": True}, {"family": "nbinom2", "dispersion": "shared"}, "chi2(0) and chi2(1), mixed"),
    ("x", "x", {"counts": True, "family": "nbinom2", "dispersion": "shared"}, {"dispersion": "trait"}, "chi2(2)"),
]


@pytest.mark.parametrize(("small", "large", "shared", "own", "reference"), NESTED)
def test_the_reference_follows_where_the_smaller_model_lies(small, large, shared, own, reference):
    table = compare(small, large, shared, own, nsim=0)
    assert table["reference"].iloc[1] == reference
    assert table["statistic"].iloc[1] == pytest.approx(2 * table["llf"].diff().iloc[1], abs=1e-3)


def without(row):
    return {"change": lambda data: data.drop(index=row)}


REFUSED = [
    ("1", "x", {}, without(0), "different rows: one has 180 cells and another 177"),
    ("1", "x", without(1), without(0), "different rows"),
    ("1", "x", {}, {"change": lambda data: data.assign(a=data.a * 2)}, "different responses"),
    ("1", "x", {}, {"weights": np.arange(1, 61)}, "different weights"),
    ("1", "x", {"reml": True}, {}, "REML likelihoods cannot compare"),
    ("x", "I(10 * x) + (1|species)", {"reml": True}, {}, "REML likelihoods cannot compare"),
    ("1", "(1|species)", {}, {"reml": True}, "REML and another ML"),
    ("z", "x + (1|species)", {}, {}, r"fixed effects 'trait\[a\]:z'"),
    ("offset(z)", "x", {}, {}, "the offset"),
    ("x", "scale(x)", {}, {}, "the same model"),
    ("(1|year)", "dep(1|species)", {}, {}, r"reproduce \(1 \| year\)"),
    ("(1|species)", "indep(1|species)", {}, {}, "not nested"),
    ("indep(1|species)", "x + indep(1|species, common=True)", {}, {}, "not nested"),
    ("(1 + x|species)", "z + (1 + x||species)", {}, {}, "not nested"),
    ("latent(1|obs, d=2)", "x + latent(1|obs)", SIX, {}, "not nested"),
    ("dep(1|species)", "x + " + PHYLO(1), {}, {}, "not nested"),
    (PHYLO(1), "phylo_dep(1|species, tree=other_tree, rho=None)", {}, {}, "not nested"),
    (PHYLO(1), "x + " + PHYLO(None), ONCE, {}, "It has no sigma.*dispersion=None"),
    (PHYLO(1), PHYLO(None), ONCE | {"dispersion": "shared"}, {}, "not nested"),
    ("1", "x", {"counts": True, "family": "nbinom1"}, {"family": "nbinom2"}, "the nbinom1 family"),
    ("1", "x", {"counts": True, "family": "nbinom2"}, {"dispersion": "shared"}, "separate phi"),
    ("1", "x", {"counts": True}, {"penalty": 1.0}, "different values of penalty="),
]


@pytest.mark.parametrize(("small", "large", "shared", "own", "message"), REFUSED)
def test_fits_that_cannot_be_compared_are_refused(small, large, shared, own, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        compare(small, large, shared, own)


def test_known_sampling_covariances_must_be_the_same():
    data, known = wide_data(), 0.1 * np.eye(24) + 0.02
    small, large, other = (
        jsdm.fit(f"a ~ {fixed} + meta_V(V)", data, V=size * known) for fixed, size in (("1", 1), ("x", 1), ("x", 2))
    )
    assert jsdm.anova(small, large)["reference"].iloc[1] == "chi2(1)"
    with pytest.raises(jsdm.JsdmError, match="the meta_V"):
        jsdm.anova(small, other)


def test_rows_are_matched_by_their_index():
    long = to_long(wide_data(missing=True))
    small, formula = jsdm.fit("value ~ 0 + trait", long), "value ~ 0 + trait + trait:x + dep(0 + trait|obs)"
    tables = [jsdm.anova(small, jsdm.fit(formula, data)) for data in (long, long.sample(frac=1, random_state=0))]
    assert tables[1]["pvalue"].iloc[1] == pytest.approx(tables[0]["pvalue"].iloc[1], rel=1e-4)


def test_both_models_penalise_the_traits_that_either_does():
    rare = {"counts": True, "change": lambda data: data.assign(c=np.where(data.obs % 15 == 0, 2, 0))}
    small, large = (fit(right, "ac", **rare) for right in ("1", "x + z"))
    assert (small.penalised, large.penalised) == ([], ["c"])
    with pytest.warns(jsdm.JsdmWarning, match="refitted with the prior on 'c'"):
        table = jsdm.anova(small, large)
    by_hand = [fit(right, **rare, traits="ac", penalty={"a": None, "c": 2.5}) for right in ("1", "x + z")]
    assert table["statistic"].iloc[1] == pytest.approx(jsdm.anova(*by_hand)["statistic"].iloc[1], abs=1e-4)


def test_simulation_agrees_with_the_f_test_and_is_seeded():
    data = wide_data(species=4).assign(a=lambda data: data.a + 0.1 * data.year)
    fits = [jsdm.fit(formula, data) for formula in ("a ~ 1", "a ~ year")]
    table = jsdm.anova(*fits, nsim=199)
    assert table["pvalue"].iloc[1] == pytest.approx(stats.linregress(data.year, data.a).pvalue, abs=0.08)
    assert jsdm.anova(*fits, nsim=9, seed=3).equals(jsdm.anova(*fits, nsim=9, seed=3))


def test_an_added_axis_is_simulated_by_default():
    row = compare("1", "latent(1|obs, unique=False)", SIX).iloc[1]
    assert (row.reference, row.pvalue) == ("99 simulations", 0.01)
