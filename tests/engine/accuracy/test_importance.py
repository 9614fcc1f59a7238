"""Importance sampling finds the Laplace error that quadrature or plain integration does."""

import numpy as np
import pytest
from scipy import special, stats

import jsdm
from jsdm.engine.accuracy.fine_quadrature import accurate_loglik
from jsdm.engine.accuracy.importance import laplace_correction
from jsdm.engine.likelihood.choose import make_objective
from jsdm.results.fit import state_of
from tests.support import dense
from tests.support.models import problem_and_point, random_tree, wide_data


@pytest.mark.parametrize(
    ("right", "family"),
    [("latent(1|obs)", "binomial"), ("latent(1|species, unique=False)", "binomial"), ("latent(1|obs)", "poisson")],
)
def test_it_agrees_with_quadrature(right, family):
    data = wide_data(family, species=30, missing=True)
    fit = jsdm.fit(f"traits(a, b, c) ~ x + {right}", data, family=family, integration="laplace")
    found = laplace_correction(state_of(fit).problem, state_of(fit).x)
    assert found.reliable
    assert found.value == pytest.approx(
        accurate_loglik(state_of(fit).problem, state_of(fit).x) - fit.llf, abs=4 * found.error + 0.01
    )


@pytest.mark.parametrize("right", ["phylo_latent(species, tree=tree) + (1|year)", "(1|species) + (0 + x|trait)"])
def test_it_agrees_with_sampling_from_the_prior(right):
    rng = np.random.default_rng(0)
    objects = {"tree": random_tree([f"s{i:03}" for i in range(4)], rng)} if "tree" in right else {}
    problem, x = problem_and_point(f"0 + {right}", wide_data("binomial", 4, 1), family="binomial", **objects)
    x = 3 * x
    mean, covariance = dense.moments(problem, x)
    eta = stats.multivariate_normal(mean.ravel(), covariance, allow_singular=True).rvs(200_000, rng)
    exact = np.log(special.expit(eta * (2 * problem.y.ravel() - 1)).prod(axis=1).mean())
    laplace = make_objective(problem).loglik(x, None, 1e-9)[0]
    assert abs(exact - laplace) > 0.05
    found = np.mean([laplace_correction(problem, x, seed).value for seed in range(6)])
    assert found == pytest.approx(exact - laplace, abs=0.025)
