import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import jsdm


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    mean = np.exp(rng.normal(size=(100, 1)) * [0.8, 0.5, 0.6, -0.5])
    values = pd.DataFrame(rng.gamma(4, mean / 4), columns=list("abcd"))
    return values.assign(site=range(100), plot=np.arange(100) // 4, w=rng.integers(1, 4, 100))


@pytest.mark.parametrize("family", ["gamma", "student", "tweedie"])
def test_weights_that_let_an_axis_absorb_a_trait_are_refused(table, family):
    with pytest.raises(jsdm.JsdmError, match=r"no maximum.*'a'.*repeat its rows"):
        jsdm.fit("traits(a:d) ~ latent(1 | site)", table, family=family, weights="w")


def test_weights_that_would_be_ignored_are_refused(table):
    with pytest.raises(jsdm.JsdmError, match=r"no effect on 'a'.*meta_V"):
        jsdm.fit("traits(a:d) ~ dep(1 | site)", table, weights="w")


@pytest.mark.parametrize(("group", "dispersion"), [("site", "shared"), ("plot", "trait")])
def test_other_weights_count_as_repeated_rows(table, group, dispersion):
    formula, options = f"traits(a:d) ~ latent(1 | {group}, unique=False)", {"family": "gamma", "dispersion": dispersion}
    repeated = jsdm.fit(formula, table.loc[table.index.repeat(table.w)].reset_index(drop=True), **options)
    assert jsdm.fit(formula, table, weights="w", **options).llf == pytest.approx(repeated.llf, abs=1e-5)


@pytest.fixture
def measured():
    """Responses whose variances are known up to a factor."""
    rng = np.random.default_rng(1)
    x, precision, group = rng.normal(size=60), rng.uniform(20, 200, 60), np.arange(60) // 5
    y = 1 + 0.3 * x + rng.normal(0, 0.5, 12)[group] + rng.normal(0, 4 / np.sqrt(precision))
    return pd.DataFrame({"y": y, "x": x, "w": precision, "group": group})


@pytest.mark.parametrize("factor", [1, 1e-4, 1e3])
def test_fractional_gaussian_weights_are_precisions_as_in_weighted_least_squares(measured, factor):
    fit = jsdm.fit("y ~ x", measured, weights=factor * measured.w, reml=True)
    expected = smf.wls("y ~ x", measured, weights=factor * measured.w).fit()
    assert fit.bse_fe.to_numpy() == pytest.approx(expected.bse.to_numpy(), rel=1e-4)
    assert fit.params["sigma"] ** 2 == pytest.approx(expected.scale, rel=1e-4)
    assert jsdm.fit("y ~ x", measured, weights=factor * measured.w).llf == pytest.approx(expected.llf)
    assert fit.residuals().to_numpy() == pytest.approx(expected.wresid.to_numpy() / np.sqrt(expected.scale), abs=1e-3)
    assert "read as precisions" in str(fit.summary())


def test_precisions_reach_mixed_models_their_simulations_and_their_new_observations(measured):
    fit = jsdm.fit("y ~ x + (1 | group)", measured, weights="w")
    intercept, slope, between, sigma = fit.params
    covariance = between * np.equal.outer(*[measured.group.to_numpy()] * 2) + np.diag(sigma**2 / measured.w)
    assert fit.llf == pytest.approx(
        stats.multivariate_normal.logpdf(measured.y, intercept + slope * measured.x, covariance)
    )
    assert fit.simulate(4000, seed=0).var(axis=1).to_numpy() == pytest.approx(covariance.diagonal(), rel=0.1)
    new = fit.predict({"x": [0, 0], "group": [0, 0], "w": [10.0, 1000.0]}, se_fit=True)
    assert ((new.obs_upper - new.est) / 1.959964).tolist() == pytest.approx(np.sqrt(new.se**2 + sigma**2 / new.w), 1e-4)


def test_a_fold_reads_weights_as_the_whole_fit_did(measured):
    """Without its first row every weight is a whole number."""
    table = measured.assign(w=[0.5, *measured.w[1:].round()], half=np.arange(60) < 30)
    found = jsdm.cross_validate(jsdm.fit("y ~ x", table, weights="w"), folds="half").predictions
    rest, held = table[~table.half], table[table.half]
    expected = smf.wls("y ~ x", rest, weights=rest.w).fit()
    density = stats.norm.logpdf(held.y, expected.predict(held), np.sqrt(expected.ssr / 30 / held.w))
    assert found.marginal_log_score[:30].to_numpy() == pytest.approx(density, rel=1e-4)
    assert (found.weight == 1).all()


@pytest.mark.parametrize("family", ["binomial", "betabinomial"])
@pytest.mark.parametrize("response", ["share", "successes"])
def test_binomial_weights_are_trials(family, response):
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"n": rng.integers(5, 30, 60), "x": rng.normal(size=60), "group": np.arange(60) // 6})
    table["successes"] = rng.binomial(table.n, rng.beta(3 + table.x.abs(), 4))
    table["share"] = (table.successes / table.n).round(2)
    fit = jsdm.fit(f"{response} ~ x + (1 | group)", table, family=family, weights="n")
    same = jsdm.fit("cbind(successes, n - successes) ~ x + (1 | group)", table, family=family)
    assert (fit.llf, fit.bic, fit.nobs) == pytest.approx((same.llf, same.bic, 60))
    draws = fit.simulate(seed=0).sim_1 * (table.n if response == "share" else 1)
    assert draws.to_numpy() == pytest.approx(same.simulate(seed=0).sim_1.to_numpy())
    scores = [jsdm.cross_validate(one, 3).overall[["rmse", "log_score"]].to_numpy() for one in (fit, same)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


def test_a_proportion_that_its_trials_cannot_give_is_refused():
    with pytest.raises(jsdm.JsdmError, match=r"0\.3, which no count out of its weight of 4"):
        jsdm.fit("p ~ 1", {"p": [0.5, 0.3, 0.25], "n": [4, 4, 4]}, family="binomial", weights="n")


def test_poisson_weights_multiply_the_likelihood(measured):
    table = measured.assign(y=np.arange(60) % 4, w=measured.w / 100)
    expected = smf.glm("y ~ x", table, family=sm.families.Poisson(), var_weights=table.w).fit()
    fit = jsdm.fit("y ~ x", table, family="poisson", weights="w")
    assert fit.bse.to_numpy() == pytest.approx(expected.bse.to_numpy(), rel=1e-4)
    assert fit.n_units == 60


@pytest.mark.parametrize(("family", "remedy"), [("gamma", "offset"), ("lognormal", "logarithm"), ("student", "meta_V")])
def test_other_fractional_weights_are_refused(table, family, remedy):
    with pytest.raises(jsdm.JsdmError, match=f"not whole numbers.*{remedy}"):
        jsdm.fit("a ~ 1", table, family=family, weights=table.w / table.w.mean())


def test_a_table_of_frequencies_gives_the_answers_of_its_observations():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(8), 250)
    rows = pd.DataFrame({"y": rng.poisson(np.exp(1 + rng.normal(0, 0.3, 8)[group])), "group": group})
    counted = rows.value_counts().reset_index()
    for formula in ("y ~ 1", "y ~ 1 + (1 | group)"):
        fit, expanded = (
            jsdm.fit(formula, counted, family="poisson", weights="count"),
            jsdm.fit(formula, rows, family="poisson"),
        )
        assert (fit.bic, fit.nobs) == pytest.approx((expanded.bic, 2000))
    residuals = fit.residuals(seed=0)
    assert residuals.index.value_counts().sort_index().tolist() == counted["count"].tolist()
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert fit.extract_repeatability().estimate[0] == pytest.approx(expanded.extract_repeatability().estimate[0], 1e-4)
    assert len(fit.plot_residuals()) == 3


def test_frequencies_are_refused_where_copies_would_need_their_own_effects(table):
    counts = table.assign(a=table.a.round(), b=table.b.round(), c=table.c.round())
    with pytest.raises(jsdm.JsdmError, match=r"share the effects of a term on \.row"):
        jsdm.fit("traits(a:c) ~ latent(1 | .row)", counts, family="poisson", weights="w")
    fits = [jsdm.fit(f"traits(a:c) ~ 1{term}", counts, family="poisson", weights="w") for term in ("", "+ (1 | plot)")]
    with pytest.raises(jsdm.JsdmError, match="cannot be drawn"):
        jsdm.anova(*fits, nsim=9)
    assert "weights" in set(jsdm.fit("a ~ (1 | site)", counts, family="poisson", weights="w").check().table.topic)
    with pytest.raises(jsdm.JsdmError, match="its error from meta_V"):
        jsdm.fit("a ~ 1 + meta_V(b)", table, weights="w")
    with pytest.raises(jsdm.JsdmError, match="every observation of a value"):
        jsdm.cross_validate(fits[0])
