"""Covariates far from zero, such as years, as random slopes and as drivers of latent scores."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jsdm


@pytest.fixture(scope="module")
def plots():
    rng = np.random.default_rng(1)
    g, x = np.repeat(np.arange(20), 6), rng.normal(size=120)
    score = rng.normal(size=20)[g] + rng.normal(0.5, 0.8, 20)[g] * x
    eta = np.outer(score, [1.0, -0.8, 0.6, 0.9]) + rng.normal(0, 0.5, (120, 4))
    return pd.DataFrame(eta, columns=list("abcd")).assign(g=g, x=x, seen=rng.binomial(1, special.expit(2 * score)))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("a ~ x + (1 + x | g)", "gaussian"),
        ("seen ~ x + (1 + x | g)", "binomial"),
        ("traits(a, b) ~ x + dep(1 + x | g)", "gaussian"),
        ("seen ~ x + latent(1 + x | g, unique=False)", "binomial"),
        ("traits(a, b, c, d) ~ 1 + latent(1 | .row, lv=~x)", "gaussian"),
    ],
)
def test_years_fit_as_well_as_centred_values(plots, formula, family):
    near, far = (jsdm.fit(formula, plots.assign(x=plots.x + zero), family=family) for zero in (0, 2000))
    assert far.converged
    assert far.llf == pytest.approx(near.llf, abs=1e-4)
    slopes = [name for name in near.params.index if name.endswith(("x", "[x,x]", "lv[x,LV1]"))]
    np.testing.assert_allclose(far.bse[slopes], near.bse[slopes], rtol=1e-2)
    new = plots.iloc[:8].assign(x=1.5)
    found, expected = far.predict(new.assign(x=2001.5), se_fit=True), near.predict(new, se_fit=True)
    np.testing.assert_allclose(found[["est", "se"]], expected[["est", "se"]], atol=1e-3)


def test_random_intercepts_are_reported_at_the_covariates_zero(plots):
    data = plots.assign(x=plots.x + 5)
    fit = jsdm.fit("a ~ x + (1 + x | g)", data)
    design, sigma = np.c_[np.ones(len(data)), data.x], fit.extract_Sigma().Sigma.to_numpy()
    covariance = design @ sigma @ design.T * np.equal.outer(*[data.g.to_numpy()] * 2)
    noise = fit.params["sigma"] ** 2 * np.eye(len(data))
    assert fit.llf == pytest.approx(
        stats.multivariate_normal(design @ fit.fe_params, covariance + noise).logpdf(data.a)
    )
    effects = fit.random_effects["g"].loc[data.g].to_numpy() + fit.fe_params.to_numpy()
    np.testing.assert_allclose((design * effects).sum(axis=1), fit.fittedvalues, atol=1e-6)
    assert fit.extract_correlations().estimate[0] == pytest.approx(sigma[0, 1] / np.sqrt(sigma[0, 0] * sigma[1, 1]))
    between = covariance.diagonal().mean()
    assert fit.extract_repeatability().estimate[0] == pytest.approx(between / (between + noise[0, 0]))


def test_an_intercept_far_from_its_driver_is_not_taken_for_separation(plots):
    counts = np.random.default_rng(0).poisson(np.exp(plots[list("abcd")] / 2))
    data = pd.DataFrame(counts, columns=list("abcd")).assign(year=2000 + plots.x)
    fit = jsdm.fit("traits(a:d) ~ 1 + latent(1 | .row, unique=False, lv=~year)", data, family="poisson")
    assert fit.bse_fe.max() > 100
    assert "separate" not in str(fit.check())


def test_loadings_of_slopes_are_the_principal_axes_of_the_reported_sigma(plots):
    fit = jsdm.fit("traits(a, b, c) ~ x + latent(1 + x | g, d=2, unique=False)", plots.assign(x=plots.x + 5))
    axes, sigma = fit.extract_ordination(), fit.extract_Sigma().Sigma
    np.testing.assert_allclose(axes.loadings.T @ axes.loadings, np.diag(np.linalg.eigvalsh(sigma)[:-3:-1]), atol=1e-8)
    np.testing.assert_allclose(axes.scores @ axes.loadings.T, fit.random_effects["g"], atol=1e-8)
    np.testing.assert_allclose(fit.params.filter(like="Lambda"), axes.loadings.to_numpy().ravel(), atol=1e-8)
