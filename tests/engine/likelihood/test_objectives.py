"""Every way of computing the likelihood against the dense one, and every gradient against finite differences."""

import numpy as np
import pytest

import jsdm
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood import marginal, shards
from jsdm.engine.likelihood.choose import make_objective
from jsdm.engine.likelihood.gaussian import GaussianSufficient
from jsdm.engine.likelihood.marginal import MarginalLikelihood
from jsdm.engine.parameters import ParameterLayout
from tests.support import dense
from tests.support.models import TRAITS, problem_and_point, random_tree, wide_data

rng = np.random.default_rng(1)
tree = random_tree([f"s{i:03}" for i in range(10)], rng)
uneven = random_tree([f"s{i:03}" for i in range(10)], rng, ultrametric=False)
trait_tree = random_tree([*TRAITS, "d"], rng)
MODELS = [
    "x",
    "x + latent(1|obs, d=2, unique=False)",
    "x + latent(1|obs)",
    "shared(x) + latent(1|obs, lv=~z)",
    "x + indep(1|obs) + (1|obs)",
    "x + dep(1|species) + (1|year)",
    "1 + latent(1|species) + latent(1|obs, unique=False)",
    "x + dep(1 + x || species)",
    "x + (1 + x | species/year)",
    "x + offset(z) + phylo_dep(1|species, tree=tree)",
    "x + phylo_dep(1|species, tree=tree, rho=None)",
    "1 + phylo_dep(1|species, tree=tree, rho=0)",
    "1 + phylo_indep(1|species, tree=uneven, rho=None) + latent(1|obs)",
    "1 + phylo_latent(species, tree=tree, unique=True, rho=0.6)",
    "1 + phylo_latent(1 + x | species, tree=uneven, d=2, rho=None)",
    "1 + phylo_dep(1|species, tree=tree) + dep(1|species)",
    "1 + shared(x) + phylo_coef(0 + x | trait, tree=trait_tree) + latent(1|obs, unique=False)",
    "shared(1 + x) + (1 + x | trait) + (1|year) + latent(1|obs)",
]
UNREPLICATED = [
    "x + dep(1|species)",
    "x + phylo_dep(1|species, tree=tree, rho=None)",
    "x + phylo_dep(1|species, tree=uneven, rho=None)",
    "1 + phylo_latent(species, tree=tree) + indep(1|species)",
]


def build(right, data, **options):
    return problem_and_point(
        right, data, **options, **{n: globals()[n] for n in ("tree", "uneven", "trait_tree") if f"={n}" in right}
    )


def paths(problem):
    return {
        type(o): o for o in (make_objective(problem), MarginalLikelihood(CoefficientMap(ParameterLayout(problem))))
    }.values()


def check(objective, x, expected, tolerance=1e-6):
    with np.errstate(all="ignore"):
        value, gradient, _ = objective.loglik(x, None, 1e-9)
        numeric = dense.numeric_gradient(lambda at: objective.loglik(at, None, 1e-9)[0], x, 1e-4)
    assert value == pytest.approx(expected, abs=tolerance)
    assert gradient == pytest.approx(numeric, rel=1e-4, abs=100 * tolerance)


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("right", MODELS)
def test_gaussian_paths_equal_the_dense_likelihood(right, missing, reml):
    problem, x = build(right, wide_data(missing=missing), reml=reml)
    for objective in paths(problem):
        check(objective, x, dense.gaussian_loglik(problem, x))


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("right", UNREPLICATED)
def test_a_dropped_sigma_is_exact(right, missing):
    problem, x = build(right, wide_data(species=10, replicates=1, missing=missing))
    assert (problem.phi_index < 0).all()
    for objective in paths(problem):
        check(objective, x, dense.gaussian_loglik(problem, x), 1e-5)


@pytest.mark.parametrize("missing", [False, True])
def test_a_heywood_case_is_exact(missing):
    problem, x = build("x + latent(1|obs)", wide_data(missing=missing))
    x[-1] = 0
    for objective in paths(problem):
        check(objective, x, dense.gaussian_loglik(problem, x), 1e-5)


@pytest.mark.parametrize("replicates", [1, 3])
@pytest.mark.parametrize("angle", [0, np.pi / 2])
def test_an_estimated_rho_is_exact_at_its_boundaries(angle, replicates):
    problem, x = build("x + phylo_dep(1|species, tree=tree, rho=None)", wide_data(replicates=replicates))
    x[ParameterLayout(problem).terms[0].rho.start] = angle
    for objective in paths(problem):
        check(objective, x, dense.gaussian_loglik(problem, x), 1e-5)


def test_complete_gaussian_data_take_the_rotated_path():
    assert isinstance(make_objective(build(MODELS[10], wide_data())[0]), GaussianSufficient)


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("family", ["poisson", "nbinom2", "nbinom1", "logit", "probit", "cloglog"])
@pytest.mark.parametrize("right", MODELS)
def test_laplace_equals_the_dense_approximation(right, family, missing):
    options = (
        {"family": family} if family in ("poisson", "nbinom2", "nbinom1") else {"family": "binomial", "link": family}
    )
    data = wide_data(options["family"], missing=missing)
    problem, x = build(right, data, integration="laplace", **options)
    check(make_objective(problem), x, dense.laplace_loglik(problem, x), 1e-5)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_sparse_factor_gives_the_dense_likelihood(family):
    big = random_tree([f"s{i:03}" for i in range(70)], np.random.default_rng(2))
    data = wide_data(family, species=70, replicates=2, missing=True)
    problem, x = problem_and_point("x + phylo_dep(1|species, rho=None) + (1|year)", data, tree=big, family=family)
    reference = dense.gaussian_loglik if family == "gaussian" else dense.laplace_loglik
    check(make_objective(problem), x, reference(problem, x), 1e-5)


def test_shards_of_rows_add_up(monkeypatch):
    problem, x = build("x + latent(1|obs, d=2)", wide_data("poisson", species=90, missing=True), family="poisson")
    whole = make_objective(problem).evaluate(x)
    monkeypatch.setattr(shards, "_SHARD_CELLS", 100)
    monkeypatch.setattr(marginal, "_KEPT_CELLS", 100)
    sharded = make_objective(problem)
    assert len(sharded.shards) > 1
    assert sharded.evaluate(x).value == pytest.approx(whole.value, abs=1e-8)
    assert sharded.evaluate(x).gradient == pytest.approx(whole.gradient, abs=1e-6)


def test_reml_keeps_its_digits_with_raw_powers_of_the_year():
    rng = np.random.default_rng(0)
    year, group, w = rng.integers(1990, 2021, 200), rng.integers(0, 20, 200), rng.normal(size=200)
    y = 0.01 * (year - 2005) ** 2 + rng.normal(size=20)[group] + rng.normal(size=200)
    raw, centred = (
        jsdm.fit("y ~ t + I(t^2) + (1 + w | group)", {"y": y, "t": t, "w": w, "group": group}, reml=True)
        for t in (year, year - 2005)
    )
    assert raw.llf == pytest.approx(centred.llf, abs=1e-7)
