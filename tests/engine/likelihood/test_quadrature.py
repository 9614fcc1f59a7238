"""Adaptive quadrature against integration on a fixed fine grid."""

import dataclasses

import numpy as np
import pytest
from scipy import special

import jsdm
from jsdm.engine.accuracy.fine_quadrature import accurate_loglik
from jsdm.engine.inference.information import observed_information
from jsdm.engine.likelihood.choose import make_objective
from jsdm.engine.parameters import ParameterLayout
from jsdm.results.fit import state_of
from tests.support import dense
from tests.support.generators import community
from tests.support.models import problem_and_point, wide_data

CASES = [
    ("x + latent(1|obs)", "binomial"),
    ("x + latent(1|obs, d=2)", "binomial"),
    ("x + latent(1|obs, d=2) + (1|obs)", "binomial"),
    ("shared(x) + latent(1|species, d=2, unique=False, lv=~z)", "nbinom2"),
    ("x + (1 + x|species)", "binomial"),
    ("x + latent(1|obs)", "poisson"),
    ("x + indep(1|obs)", "poisson"),
]


def brute_force(problem, x):
    """Each unit's integral over the leading eigenvectors of its covariance, by the trapezoid rule."""
    mean, covariance = dense.moments(problem, x)
    unit, trait = np.tile(problem.terms[0].level, 3), np.repeat(np.arange(3), problem.rows)
    ((family, _),), phi, total = problem.families, ParameterLayout(problem).phi(x), 0.0
    for level in np.unique(unit):
        cells = np.flatnonzero((unit == level) & problem.observed.ravel())
        values, vectors = np.linalg.eigh(covariance[np.ix_(cells, cells)])
        root = (vectors * np.sqrt(values.clip(min=0)))[:, values > 1e-10]
        axis = np.linspace(-6, 6, 49 if root.shape[1] == 3 else 121)
        grid = np.reshape(np.meshgrid(*[axis] * root.shape[1]), (root.shape[1], -1))
        eta, parameters = mean[cells, None] + root @ grid, list(phi[:, trait[cells], None])
        logp = family.logpdf(problem.y.ravel()[cells, None], 1, eta, parameters).sum(axis=0)
        prior = -0.5 * (grid**2).sum(axis=0)
        total += special.logsumexp(logp + prior) - special.logsumexp(prior)
    return total


@pytest.mark.parametrize(("right", "family"), CASES)
def test_values_and_gradients(right, family):
    data = wide_data(family, species=6, replicates=2, missing=True, seed=2)
    problem, x = problem_and_point(right, data, family=family, integration="aghq")
    x[len(problem.fixed) :] *= 0.7
    objective, expected = make_objective(problem), brute_force(problem, x)
    value, gradient, _ = objective.loglik(x, None, 1e-9)
    assert value == pytest.approx(expected, abs=2e-3)
    assert accurate_loglik(problem, x) == pytest.approx(expected, abs=2e-4)
    assert gradient == pytest.approx(
        dense.numeric_gradient(lambda at: objective.loglik(at, None, 1e-9)[0], x), abs=1e-5
    )


def test_the_gradient_is_exact_even_with_few_nodes():
    problem, x = problem_and_point(CASES[2][0], wide_data("binomial"), family="binomial")
    objective = make_objective(dataclasses.replace(problem, quadrature_points=2))
    numeric = dense.numeric_gradient(lambda at: objective.loglik(at, None, 1e-9)[0], x)
    assert objective.loglik(x, None, 1e-9)[1] == pytest.approx(numeric, abs=1e-6)


def test_few_binary_traits_get_quadrature_by_default():
    data = wide_data("binomial", species=50)
    fit = jsdm.fit("traits(a, b, c) ~ x + latent(1|obs)", data, family="binomial")
    assert fit.converged and np.isfinite(fit.bse).all()
    assert fit.llf == pytest.approx(brute_force(state_of(fit).problem, state_of(fit).x), abs=1e-3)


def test_crossed_terms_cannot_take_quadrature():
    with pytest.raises(jsdm.JsdmError, match="independent units"):
        jsdm.fit("a ~ (1|species) + (1|year)", wide_data("poisson"), family="poisson", integration="aghq")


@pytest.mark.parametrize(("family", "unique"), [("poisson", True), ("nbinom2", False), ("binomial", False)])
def test_the_information_of_many_traits_is_the_slope_of_the_gradient(family, unique):
    table = community(np.random.default_rng(2), 40, 16, family, rank=1)
    formula = f"traits(starts_with('y0')) ~ x1 + latent(1 | site, unique={unique})"
    optimum = state_of(jsdm.fit(formula, table, family=family, integration="aghq")).optimum
    objective = optimum.likelihood.objective
    point = optimum.point
    information = observed_information(objective, point)
    for step in 1e-5 * np.random.default_rng(0).normal(size=(3, len(point.x))):
        rise = objective.evaluate(point.x + step).gradient - objective.evaluate(point.x - step).gradient
        assert information @ step == pytest.approx(rise / 2, abs=1e-3 * np.abs(rise).max())


def test_quadrature_takes_over_where_laplace_inflates_psi():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(-3 + 2.5 * rng.normal(size=(400, 3))))
    table, formula = dict(zip("abc", counts.T), site=np.arange(400)), "traits(a, b, c) ~ indep(1 | site)"
    default, laplace = (jsdm.fit(formula, table, family="poisson", integration=way) for way in ("auto", "laplace"))
    sd, inflated = (np.sqrt(np.diag(fit.extract_Sigma(link_residual="none").Sigma)) for fit in (default, laplace))
    assert default.converged
    assert sd == pytest.approx(2.5, abs=0.5)
    assert inflated.mean() > 4
