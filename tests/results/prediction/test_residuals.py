import numpy as np
import pytest
from scipy import stats

import jsdm
from jsdm.results.fit import state_of
from tests.support import dense
from tests.support.models import wide_data

TRAITS = list("abcdef")


@pytest.mark.parametrize("right", ["x + dep(1|obs)", "x + latent(1|obs)", "x + latent(1|species) + (1|year)"])
def test_gaussian_residuals_are_leave_one_out_errors(right):
    fit = jsdm.fit(f"traits(a, b, c) ~ {right}", wide_data(species=20, missing=True))
    problem, (mean, covariance) = state_of(fit).problem, dense.moments(state_of(fit).problem, state_of(fit).x)
    seen, noise = problem.observed.ravel(), np.repeat(state_of(fit).layout.phi(state_of(fit).x)[0] ** 2, problem.rows)
    precision = np.linalg.inv((covariance + np.diag(noise))[np.ix_(seen, seen)])
    expected = precision @ (problem.y.ravel() - mean)[seen] / np.sqrt(precision.diagonal())
    found = fit.residuals().to_numpy().reshape(-1, 3).T.ravel()
    assert found[seen] == pytest.approx(expected, abs=1e-3)
    assert np.isnan(found[~seen]).all()


@pytest.mark.parametrize("family", ["poisson", "nbinom2", "binomial"])
def test_residuals_of_a_right_model_are_standard_normal(family):
    formula, data = "traits(a:f) ~ x + latent(1|obs)", wide_data(family, species=150, traits=TRAITS)
    data[TRAITS] = jsdm.fit(formula, data, family=family).simulate(seed=1).to_numpy().reshape(-1, 6)
    residuals = jsdm.fit(formula, data, family=family).residuals(seed=0)
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert residuals.std() == pytest.approx(1, abs=0.04)


def test_residuals_show_overdispersion():
    data = wide_data("nbinom2", species=150, traits=TRAITS)
    fit = jsdm.fit("traits(a:f) ~ x + latent(1|obs, unique=False)", data, family="poisson")
    assert fit.residuals(seed=0).std() > 1.15
