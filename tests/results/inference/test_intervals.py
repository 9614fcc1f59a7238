"""Intervals against closed forms and dense likelihoods."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import jsdm
from jsdm.engine import Profile
from jsdm.engine.inference import bootstrap
from jsdm.results.fit import state_of
from tests.support import dense, designs
from tests.support.models import wide_data

Z = stats.norm.ppf(0.975)
PAGEL = "y ~ x + phylo_indep(1 | species, rho=None)"


def roots(deviance, low, best, high):
    """Where a deviance rises by the chi-squared quantile on each side of its minimum, or the limits."""

    def excess(value):
        return deviance(value) - deviance(best) - Z**2

    return [limit if excess(limit) < 0 else optimize.brentq(excess, best, limit) for limit in (low, high)]


def pagel(rho, seed):
    """A fit of Pagel's lambda on the article's tree, and its dense deviance with all else profiled out."""
    tree, species, K = designs.article_tree()
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(80), rng.normal(size=80)])
    y = X @ [1, 0.5] + np.linalg.cholesky(rho * K + (1 - rho) * np.eye(80)) @ rng.normal(size=80)

    def deviance(rho, reml):
        V = rho * K + (1 - rho) * np.eye(80)
        W, n = np.linalg.inv(V), 80 - 2 * reml
        residual = y - X @ np.linalg.solve(X.T @ W @ X, X.T @ W @ y)
        logdet = np.linalg.slogdet(V)[1] + reml * np.linalg.slogdet(X.T @ W @ X)[1]
        return n * (1 + np.log(2 * np.pi * residual @ W @ residual / n)) + logdet

    return jsdm.fit(PAGEL, pd.DataFrame({"y": y, "x": X[:, 1], "species": species}), tree=tree), deviance


@pytest.fixture(scope="module")
def normal():
    """Three correlated traits with one row for each unit, for which the textbook formulas hold."""
    data = wide_data(species=60, replicates=1)
    return jsdm.fit("traits(a, b, c) ~ 1 + dep(1 | obs)", data), data[["a", "b", "c"]]


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize(("rho", "seed"), [(0.0, 0), (0.6, 1), (0.97, 2), (1.0, 3)])
def test_profile_of_rho_matches_a_dense_one_even_at_the_bounds(rho, seed, reml):
    fit, deviance = pagel(rho, seed)
    grid = np.sin(np.linspace(0, np.pi / 2, 200)) ** 2
    best = grid[np.argmin([deviance(value, reml) for value in grid])]
    expected = roots(lambda value: deviance(value, reml), 0, best, 1)
    found = fit.source_strength().conf_int(reml=reml)
    assert found == pytest.approx(expected, abs=2e-3)
    assert (found[0] == 0, found[1] == 1) == (rho == 0, rho == 1)


def test_profile_table_is_the_curve_behind_the_default_interval():
    fit, deviance = pagel(0.6, 1)
    strength, grid = fit.source_strength(), [0, 0.3, 0.9]
    assert strength.profile(grid).loglik.tolist() == pytest.approx([-deviance(r, True) / 2 for r in grid], abs=1e-4)
    plain = strength.profile(grid, reml=False).loglik
    assert plain.tolist() == pytest.approx([-deviance(r, False) / 2 for r in grid], abs=1e-4)
    drops = strength.profile().loglik.max() - strength.profile(strength.conf_int()).loglik
    assert drops.tolist() == pytest.approx([Z**2 / 2] * 2, abs=0.01)


def test_fixed_effects_keep_their_standard_errors_in_structured_models():
    fit = pagel(0.6, 1)[0]
    expected = fit.fe_params.to_numpy()[:, None] + Z * np.outer(fit.bse_fe, [-1, 1])
    assert fit.conf_int().iloc[:2].to_numpy() == pytest.approx(expected)


def test_default_interval_covers_a_rho_that_the_plain_likelihood_misses():
    covered = []
    for seed in range(30):
        case = designs.phylogeny(np.random.default_rng(seed), 0.3)
        strength = jsdm.fit(case.formula, case.data, **case.options).source_strength()
        covered.append([low <= 0.3 <= high for low, high in (strength.conf_int(), strength.conf_int(reml=False))])
    default, plain = np.sum(covered, axis=0)
    assert default >= 26 > plain


def test_range_is_unbounded_when_its_profile_levels_off():
    # The seed picks one of the few data sets that cannot rule out an infinite range.
    case = designs.space(np.random.default_rng([99, 7]), 0.6, 40)
    strength = jsdm.fit(case.formula, case.data, **case.options).source_strength()
    kappa, reach = strength.conf_int(parm="kappa"), strength.conf_int(parm="range")
    assert (kappa[0], reach[1]) == (0, np.inf)
    assert reach[0] == pytest.approx(8**0.5 / kappa[1], rel=0.01)


def test_wald_intervals_are_fishers_z_and_the_log_variance(normal):
    fit, values = normal
    z = np.arctanh(values.corr().to_numpy()[np.triu_indices(3, 1)])[:, None] + np.array([-Z, Z]) / np.sqrt(60)
    assert fit.extract_correlations()[["lower", "upper"]].to_numpy() == pytest.approx(np.tanh(z), abs=1e-4)
    variance = values.a.var(ddof=0) * np.exp(np.array([0, -Z, Z]) * np.sqrt(2 / 60))
    assert fit.extract_covariances().iloc[0, 2:].tolist() == pytest.approx(variance, rel=1e-4)


def test_partial_correlations_are_those_of_regression_residuals(normal):
    fit, values = normal
    left = [values[t] - np.polyval(np.polyfit(values.c, values[t], 1), values.c) for t in "ab"]
    expected = np.tanh(np.arctanh(np.corrcoef(left)[0, 1]) + np.array([0, -Z, Z]) / np.sqrt(60))
    found = fit.extract_correlations(partial=True, traits=["a", "b"])
    assert found.iloc[0, 2:].tolist() == pytest.approx(expected, abs=1e-4)


def test_profiles_of_a_mean_a_variance_and_a_correlation_match_closed_forms(normal):
    fit, values = normal
    r, mean, variance = values.a.corr(values.b), values.a.mean(), values.a.var(ddof=0)
    expected = roots(lambda rho: 120 * np.log((1 - rho * r) / np.sqrt(1 - rho**2)), -0.999, r, 0.999)
    assert fit.extract_correlations(method="profile").iloc[0, 3:].tolist() == pytest.approx(expected, abs=5e-4)
    expected = roots(lambda v: 60 * (np.log(v) + variance / v), 0.01, variance, 100)
    assert fit.extract_covariances(method="profile", traits="a").iloc[0, 3:].tolist() == pytest.approx(expected, 1e-3)
    half = np.sqrt(variance * np.expm1(Z**2 / 60))
    found = fit.conf_int(method="profile", parm="trait[a]").iloc[0]
    assert found.tolist() == pytest.approx([mean - half, mean + half], abs=5e-4)


def test_profiles_agree_with_lme4_and_glmmtmb():
    data = jsdm.datasets.phylo_traits().wide
    # lme4 2.0.6: confint(lmer(t1 ~ t2 + (1 | species), REML=FALSE)), which gives the term's sd
    expected = [[0.03525189, 0.2935572], [0.16100573, 0.4082643], np.square([0.35311833, 0.5980642])]
    found = jsdm.fit("t1 ~ t2 + (1 | species)", data).conf_int(method="profile").to_numpy()
    assert found == pytest.approx(np.array([*expected, [0.53649488, 0.6702904]]), abs=2e-4)
    # glmmTMB 1.1.14: confint(glmmTMB(n ~ t2 + (1 | species), family=poisson), method="uniroot"), with its log sd
    expected = [[0.2266837, 0.5133352], [0.1975371, 0.4971353], np.exp([-1.3027997, -0.6178114]) ** 2]
    fit = jsdm.fit("n ~ t2 + (1 | species)", data.assign(n=np.exp(data.t1).round()), family="poisson")
    assert fit.conf_int(method="profile").to_numpy() == pytest.approx(np.array(expected), abs=2e-4)


def test_bootstrap_recovers_the_sampling_distribution_of_a_variance(normal):
    fit, values = normal
    table = fit.extract_covariances(method="bootstrap", nsim=400, alpha=0.2)
    expected = values.a.var(ddof=0) * stats.chi2.ppf([0.1, 0.9], 59) / 60
    assert table.iloc[0, 3:].tolist() == pytest.approx(expected, rel=0.05)  # three Monte Carlo errors
    assert (table.attrs["nsim"], table.attrs["failed"]) == (400, 0)


def test_failed_refits_are_counted_and_reported(normal, monkeypatch):
    calls, finish = iter(range(20)), bootstrap.finish

    def every_fourth_fails(search, control):
        return finish(search, control) if next(calls) % 4 else search.run(control.tolerance, 1)

    monkeypatch.setattr(bootstrap, "finish", every_fourth_fails)
    with pytest.warns(jsdm.JsdmWarning, match="5 of 20 bootstrap refits failed"):
        table = normal[0].conf_int(method="bootstrap", nsim=20)
    assert table.attrs["failed"] == 5
    assert np.isfinite(table.to_numpy()).all()


@pytest.mark.parametrize(
    ("family", "term"),
    [("gaussian", "dep(1 | species)"), ("poisson", "latent(1 | species)"), ("binomial", "(1 | species)")],
)
def test_a_refit_sees_only_its_new_responses(family, term):
    first, second = (wide_data(family, seed=seed) for seed in (0, 1))
    second = first.assign(**second[["a", "b", "c"]])
    fits = [jsdm.fit(f"traits(a, b, c) ~ x + {term}", data, family=family) for data in (first, second)]
    reused = state_of(fits[0]).optimum.likelihood.objective.with_responses(state_of(fits[1]).problem.y)
    assert reused.evaluate(state_of(fits[1]).x).value == pytest.approx(state_of(fits[1]).estimate.value, abs=1e-4)


def test_workers_change_no_number():
    found = []
    for n_jobs in (1, 2):
        options = {"family": "poisson", "control": jsdm.Control(n_jobs=n_jobs)}
        fit = jsdm.fit("traits(a, b, c) ~ x + latent(1 | obs, unique=False)", wide_data("poisson"), **options)
        found.append(pd.concat(fit.extract_communality(method=method, nsim=25) for method in ("profile", "bootstrap")))
    pd.testing.assert_frame_equal(*found, check_exact=True)


def test_derived_values_get_the_interval_of_the_quantity_they_spell(normal):
    fit, name = normal[0], normal[0].params.index[3].split(".")[0]

    def correlation(p):
        return p[f"{name}.Sigma[b,a]"] / np.sqrt(p[f"{name}.Sigma[a,a]"] * p[f"{name}.Sigma[b,b]"])

    for method in ("wald", "profile"):
        expected = fit.extract_correlations(method=method, traits=["a", "b"]).iloc[0, 2:].tolist()
        assert fit.derive(correlation, (-1, 1), method).iloc[0].tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("partial", [False, True])
def test_low_rank_shortcut_matches_the_plain_delta_method(partial):
    case = designs.community(np.random.default_rng(0), "gaussian", species=6)
    fit = jsdm.fit(case.formula, case.data)
    params = fit.params

    def z(values):
        loadings = values[params.index.str.contains("Lambda")].reshape(6, 2)
        matrix = loadings @ loadings.T + np.diag(values[params.index.str.contains("Psi")])
        matrix = np.linalg.inv(matrix) if partial else matrix
        sd = np.sqrt(matrix.diagonal())
        return np.arctanh((matrix / np.outer(sd, sd))[np.triu_indices(6, 1)]) * (-1) ** partial

    slopes = dense.numeric_gradient(z, params.to_numpy())
    half = Z * np.sqrt(np.einsum("iv,ij,jv->v", slopes, fit.cov_params(), slopes))
    expected = np.tanh(z(params.to_numpy())[:, None] + np.outer(half, [0, -1, 1]))
    moderate = half < 0.5  # wider ones that come near 1 change scale
    assert moderate.sum() > 10
    found = fit.extract_correlations(partial=partial).iloc[:, 2:].to_numpy()
    assert found[moderate] == pytest.approx(expected[moderate], abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "profil"}, "Did you mean 'profile'"),
        ({"alpha": 95}, "between 0 and 1"),
        ({"parm": "trait[z]"}, "not in params"),
        ({"method": "bootstrap", "nsim": 1}, "nsim"),
        ({"reml": "yes"}, "reml"),
    ],
)
def test_bad_options_are_named(normal, options, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        normal[0].conf_int(**options)


def test_a_profile_whose_fits_fail_says_so(normal, monkeypatch):
    monkeypatch.setattr(Profile, "fit", lambda self, *_: self.centre._replace(rise=np.nan))
    with pytest.warns(jsdm.JsdmWarning, match="could not be followed"):
        ends = normal[0].conf_int(method="profile", parm=normal[0].params.index[0])
    assert ends.isna().all(axis=None)


@pytest.mark.parametrize(("species", "integration"), [(12, "aghq"), (13, "laplace")])
def test_few_binary_traits_get_quadrature_by_default(species, integration):
    case = designs.community(np.random.default_rng(0), "binomial", sites=60, species=species, rank=1)
    default, named = (
        jsdm.fit(case.formula, case.data, family="binomial", integration=i) for i in ("auto", integration)
    )
    assert default.llf == named.llf
