"""Fits over a sample of trees, and Rubin's rules."""

import pickle

import numpy as np
import pytest
from scipy import stats

import jsdm
from jsdm.results.fit import state_of
from tests.support.models import random_tree, wide_data

data = wide_data(species=25, replicates=2)
trees = [random_tree(sorted(set(data.species)), np.random.default_rng(seed)) for seed in range(4)]
FORMULA = "traits(a, b, c) ~ z + phylo_dep(1|species)"


@pytest.fixture(scope="module")
def fits():
    return jsdm.fit_trees(FORMULA, data, trees, dispersion="shared")


def test_each_tree_gets_the_fit_that_it_would_alone(fits, tmp_path):
    alone = [jsdm.fit(FORMULA, data, tree=tree, dispersion="shared").llf for tree in trees]
    assert [fit.llf for fit in fits] == pytest.approx(alone)
    assert len({fit.llf for fit in fits}) == 4
    (path := tmp_path / "sample.nwk").write_text("\n".join(trees[:2]))
    named = jsdm.fit_trees("traits(a, b, c) ~ z + phylo_dep(1|species, tree=phy)", data, path, dispersion="shared")
    assert [fit.llf for fit in named] == [fit.llf for fit in fits[:2]]


def test_only_the_tree_that_is_not_passed_varies():
    formula = "traits(a, b, c) ~ shared(x) + phylo_coef(0+x|trait, tree=own) + phylo_indep(1|species, tree=host)"
    own = "((a:1,b:1):1,c:2);"
    found = jsdm.fit_trees(formula, data, trees[:2], own=own)
    assert found[1].llf == pytest.approx(jsdm.fit(formula, data, own=own, host=trees[1]).llf)
    with pytest.raises(jsdm.JsdmError, match="Pass all but one"):
        jsdm.fit_trees(formula, data, trees)


def test_estimates_and_covariance_follow_rubins_rules(fits):
    pooled = pickle.loads(pickle.dumps(jsdm.pool(fits)))
    params = sum(fit.params for fit in fits).to_numpy() / 4
    between = (1 + 1 / 4) * sum(np.outer(fit.params - params, fit.params - params) for fit in fits) / 3
    covariance = sum(fit.cov_params() for fit in fits).to_numpy() / 4 + between
    share = between.diagonal() / covariance.diagonal()
    assert pooled.params.index.equals(fits[0].params.index)
    assert pooled.params.to_numpy() == pytest.approx(params)
    assert pooled.cov_params().to_numpy() == pytest.approx(covariance)
    assert pooled.bse.to_numpy() == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-3)
    assert pooled.table.between.to_numpy() == pytest.approx(share, rel=1e-3)


def test_intervals_use_rubins_degrees_of_freedom(fits):
    pooled, name = jsdm.pool(fits), "trait[a]:z"
    values, within = np.array([fit.params[name] for fit in fits]), np.mean([fit.bse[name] ** 2 for fit in fits])
    between = 1.25 * values.var(ddof=1)
    t = stats.t(3 * (1 + within / between) ** 2, values.mean(), np.sqrt(within + between))
    assert pooled.conf_int(0.1).loc[name].tolist() == pytest.approx(t.interval(0.9), rel=1e-4)
    assert pooled.pvalues[name] == pytest.approx(2 * min(t.cdf(0), t.sf(0)), rel=1e-3)
    assert pooled.table.lower["phy.Sigma[a,a]"] > 0
    assert np.isnan(pooled.pvalues["sigma"])
    assert name in pooled.summary().as_text()


def test_copies_of_one_fit_pool_to_that_fit():
    fit = jsdm.fit("traits(a, b, c) ~ z + phylo_dep(1|species, rho=None)", data, tree=trees[0])
    pooled, columns = jsdm.pool([fit] * 3), ["estimate", "lower", "upper"]
    assert pooled.conf_int().to_numpy() == pytest.approx(fit.conf_int().to_numpy())
    for method in ("extract_correlations", "extract_phylo_signal"):
        assert getattr(pooled, method)()[columns].to_numpy() == pytest.approx(
            getattr(fit, method)()[columns].to_numpy()
        )


@pytest.mark.parametrize("constraint", [None, np.full((3, 1), np.nan)])
def test_an_axis_that_flips_between_fits_does_not_cancel(constraint):
    """Two traits load equally and oppositely, so a slight change of scale decides the axis's sign."""
    opposed = data.assign(b=-data.a + 0.5 * np.random.default_rng(0).normal(size=len(data)), c=data.c / 5)
    formula = "traits(a, b, c) ~ 1 + latent(1|obs, lv=~z, unique=False)"
    options = {"lambda_constraint": constraint, "dispersion": "shared"}
    fits = [jsdm.fit(formula, opposed.assign(a=opposed.a * k), **options) for k in (0.8, 1.25)]
    loading, effect = "obs.Lambda[a,LV1]", "obs.lv[z,LV1]"
    if fits[0].params[loading] * fits[1].params[loading] > 0:
        assert constraint is not None
        x, layout = state_of(fits[1]).x.copy(), state_of(fits[1]).layout
        x[layout.terms[0].block.start : layout.terms[0].lv.stop] *= -1
        fits[1] = jsdm.Fit(state_of(fits[1]).with_estimate(x=x))
    for name in (loading, effect):
        assert jsdm.pool(fits).params[name] == pytest.approx((fits[0].params[name] - fits[1].params[name]) / 2)


def test_fits_that_did_not_converge_are_left_out(fits):
    failed = jsdm.Fit(state_of(fits[0]).with_estimate(converged=False))
    with pytest.warns(jsdm.JsdmWarning, match="1 of 5"):
        assert jsdm.pool([failed, *fits]).params.equals(jsdm.pool(fits).params)
    with pytest.raises(jsdm.JsdmError, match="did not converge"):
        jsdm.pool([failed, fits[0]])


def test_bad_input_is_named(fits):
    for call, message in [
        (lambda: jsdm.pool(fits[0]), "at least two fits"),
        (lambda: jsdm.pool([fits[0], jsdm.fit("traits(a, b, c) ~ z", data)]), r"fits\[1\] differ in 'phy.Sigma"),
        (lambda: jsdm.fit_trees("a ~ x", data, trees), "needs a term"),
        (lambda: jsdm.fit_trees(FORMULA, data, []), "takes a list of trees"),
        (lambda: jsdm.fit_trees(FORMULA, data, [trees[0], trees[1].replace("s003", "t3")]), r"trees\[1\].*'s003'"),
    ]:
        with pytest.raises(jsdm.JsdmError, match=message):
            call()
