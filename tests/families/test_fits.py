"""Fits of every family: their likelihood against brute force, and all that a result offers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jsdm
from jsdm.engine.accuracy.importance import laplace_correction
from jsdm.engine.inference.information import observed_information
from jsdm.engine.likelihood.choose import make_objective
from jsdm.engine.optimise.starts import Starts
from jsdm.results.fit import state_of
from tests.families.cases import CASES
from tests.support import shared
from tests.support.models import TRAITS, random_tree

NAMES = [name for name in CASES if name not in ("gaussian", "student near normal") and "tweedie," not in name]
LATENT = "x + latent(1|obs, unique=False)"
Z = np.linspace(-8, 8, 321)


def simulated(names, rows=30, seed=0, own=0.0, missing=0.05):
    """Traits a, b and c from the named cases, with one latent axis."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"obs": [f"s{i:03}" for i in range(rows)], "x": rng.normal(size=rows)})
    scores = rng.normal(size=rows)
    for number, (trait, name) in enumerate(zip(TRAITS, names)):
        eta = 0.5 + 0.4 * data.x.to_numpy() + (0.4 + 0.1 * number) * scores + own * rng.normal(size=rows)
        data[trait] = np.where(rng.random(rows) < missing, np.nan, CASES[name].draw(eta, seed + number + 1))
    return data.assign(w=rng.integers(1, 3, rows))


def model(names, data, right=LATENT, **options):
    cases = dict(zip(TRAITS, (CASES[name] for name in names)))
    left = ", ".join(f"{t}=cbind({t}, {case.size} - {t})" if case.size > 1 else t for t, case in cases.items())
    family, link = ({t: getattr(case.family, key) for t, case in cases.items()} for key in ("name", "link_name"))
    return jsdm.Model.from_formula(f"traits({left}) ~ {right}", data, family=family, link=link, **options)


def joint(objective, x, scores):
    """Each row's log-density of its cells and its score, for scores shaped (..., rows)."""
    problem, layout = objective.problem, objective.layout
    term = problem.terms[0]
    base = problem.fixed.spread(x[layout.fixed]).T @ problem.fixed.features
    eta = base + term.block.factor(x[layout.terms[0].block])[:, :1] * scores[..., None, :]
    total = stats.norm.logpdf(scores)
    for family, traits, size, phi in problem.by_family(layout.phi(x)):
        cells = family.logpdf(problem.y[traits], size, eta[..., traits, :], phi)
        total = total + (cells * (problem.weights * problem.observed)[traits]).sum(axis=-2)
    return total


def on_grid(objective, x):
    return joint(objective, x, np.repeat(Z[:, None], objective.problem.rows, axis=1))


def integral(objective, x):
    return (special.logsumexp(on_grid(objective, x), axis=0) + np.log(Z[1] - Z[0])).sum()


def laplace(objective, x):
    """The Laplace approximation from the density alone, by finite differences."""
    mode, step = Z[on_grid(objective, x).argmax(axis=0)], 1e-3
    for _ in range(5):
        low, middle, high = joint(objective, x, mode + step * np.array([[-1], [0], [1]]))
        curvature = (2 * middle - low - high) / step**2
        mode = mode + (high - low) / (2 * step * curvature)
    return (middle + 0.5 * np.log(2 * np.pi / curvature)).sum()


def slope(function, x, direction, step=1e-4):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


def directions(x):
    return np.random.default_rng(0).normal(size=(2, len(x))) / np.sqrt(len(x))


@pytest.mark.parametrize("name", NAMES)
def test_likelihood_and_gradient_equal_brute_force(name):
    fit = model([name] * 3, simulated([name] * 3, 60), integration="aghq", control=jsdm.Control(n_init=1)).fit()
    by_quadrature, by_laplace = (
        state_of(fit).optimum.likelihood.objective,
        make_objective(replace(state_of(fit).problem, quadrature_points=0)),
    )
    assert fit.converged
    assert fit.llf == pytest.approx(integral(by_quadrature, state_of(fit).x), abs=2e-3)
    x = state_of(fit).x + 0.2 * directions(state_of(fit).x)[0]
    for objective, reference in ((by_quadrature, integral), (by_laplace, laplace)):
        value, gradient, _ = objective.loglik(x, None, 1e-9)
        assert value == pytest.approx(reference(objective, x), abs=2e-3)
        direction = directions(x)[1]
        expected = slope(lambda at: reference(objective, at), x, direction, 1e-3)  # noqa: B023
        assert gradient @ direction == pytest.approx(expected, abs=5e-3)


MIXTURES = [
    ("zi_poisson", "zi_nbinom2", "gaussian"),
    ("zi_poisson", "zi_poisson", "zi_poisson"),
    ("ordinal probit", "ordered_beta", "betabinomial"),
    ("student", "tweedie", "lognormal"),
    ("delta_gamma", "delta_lognormal", "truncated_nbinom2"),
    ("beta", "gamma", "ordinal logit"),
]
mixtures = pytest.mark.parametrize("names", MIXTURES, ids="+".join)


@mixtures
@pytest.mark.parametrize("right", ["x + latent(1|obs, unique=True)", "x + phylo_dep(1|obs, tree=tree, rho=0.7)"])
def test_mixed_families_have_exact_gradients_and_information(names, right):
    data = simulated(names)
    extra = {"tree": random_tree(data.obs, np.random.default_rng(0))} if "tree" in right else {}
    problem = model(names, data, right, weights="w", **extra).assembly.problem
    objective = make_objective(problem)
    x = Starts(objective.layout, problem, 0).first
    x[objective.layout.terms[0].block] *= 0.5
    point = objective.evaluate(x)
    for direction in directions(x):
        expected = slope(lambda at: objective.evaluate(at).value, x, direction)
        assert point.gradient @ direction == pytest.approx(expected, rel=1e-5, abs=1e-5)
        if not extra:
            expected = slope(lambda at: objective.evaluate(at).gradient, x, direction)
            assert observed_information(objective, point) @ direction == pytest.approx(expected, rel=1e-3, abs=1e-3)


@mixtures
def test_a_fit_recovers_its_slopes_and_predicts_simulates_and_checks_itself(names):
    data = simulated(names, 300)
    fit = model(names, data).fit()
    slopes = fit.fe_params.index.str.contains("x")
    assert fit.converged
    assert (abs(fit.fe_params - 0.4) < 3.5 * fit.bse_fe)[slopes].all()
    assert all(CASES[name].family.name in str(fit.summary()) for name in names)
    assert stats.kstest(fit.residuals(seed=0).dropna(), "norm").pvalue > 0.01
    assert np.isfinite(fit.extract_Sigma().R).all().all()
    seen = data.dropna()
    expected = fit.predict(seen, re_form=None).groupby("trait", observed=True).est.mean()
    draws = fit.simulate(200, seed=0, newdata=seen).mean(axis=1).groupby("trait", observed=True).mean()
    assert (draws / [CASES[name].size for name in names]).to_numpy() == pytest.approx(expected.to_numpy(), abs=0.04)


@pytest.mark.parametrize("name", [name for name in NAMES if "," not in name])
def test_a_weight_counts_its_row_that_many_times(name):
    data = simulated([name] * 3, 80)
    weighted = model([name] * 3, data, "x", weights="w", penalty=None).fit()
    repeated = model([name] * 3, data.loc[data.index.repeat(data.w)], "x", penalty=None).fit()
    assert weighted.llf == pytest.approx(repeated.llf, abs=1e-5)


def test_added_zeros_beside_a_large_own_variance_match_their_integral():
    names = ["zi_poisson"] * 3
    fit = model(names, simulated(names, 150, own=1.5, missing=0), "1 + indep(1|obs)").fit()
    y, sd = state_of(fit).problem.y, np.sqrt(np.diag(fit.extract_Sigma(link_residual="none").Sigma))
    zi, z = fit.params.filter(like="zi[").to_numpy()[:, None], np.linspace(-8, 8, 1601)
    rates = np.exp(fit.fe_params.to_numpy()[:, None] + sd[:, None] * z)
    counts = stats.poisson.pmf(y[..., None], rates[:, None]) @ stats.norm.pdf(z) * (z[1] - z[0])
    exact = np.log(zi * (y == 0) + (1 - zi) * counts).sum()
    assert fit.converged
    assert not state_of(fit).problem.quadrature_points
    assert fit.llf == pytest.approx(exact, abs=0.005 * y.size)
    assert fit.llf + laplace_correction(state_of(fit).problem, state_of(fit).x).value == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize("unique", [True, False])
def test_zero_inflated_spiders_converge(unique):
    counts = shared.table("spider/abundance.csv")
    fit = jsdm.fit(f"traits(-site) ~ 1 + latent(1|site, d=2, unique={unique})", counts, family="zi_poisson")
    assert fit.converged
    assert np.isfinite(fit.bse_fe).all()


def test_heavy_tails_converge_whatever_the_units():
    rng = np.random.default_rng(3)
    values = rng.normal(size=(60, 1)) * [1.5, -1, 2, 1] + 0.4 * rng.standard_t(2, (60, 4))
    fits = [
        jsdm.fit("traits(a:d) ~ 1 + latent(1|.row)", pd.DataFrame(values * unit, columns=[*"abcd"]), family="student")
        for unit in (1, 1e4)
    ]
    assert all(fit.converged for fit in fits)
    assert fits[1].llf + values.size * np.log(1e4) == pytest.approx(fits[0].llf, abs=1e-4)
    assert 1 < fits[0].params["df"] < 4


def test_aravo_as_ordinal_cover_with_a_fourth_corner():
    data, species = shared.survey("aravo")
    formula = "traits(all_of(species)) ~ 1 + shared(scale(Snow)) + scale(Snow):scale(SLA) + latent(1|site, d=2)"
    fit = jsdm.fit(formula, data, family="ordinal", column_data=shared.table("aravo/traits.csv"), species=species)
    assert fit.converged
    assert (np.isfinite(fit.bse) & (fit.bse > 0)).all()
    gaps = sum(data[name].nunique() - 2 for name in species)
    assert len(fit.params.filter(like="cut")) == gaps
    assert fit.tvalues.filter(like="SLA").item() > 2


def test_a_gaussian_a_count_and_a_binary_trait_on_a_tree():
    rng, tips = np.random.default_rng(0), [f"s{i:03}" for i in range(128)]
    clades, history = tips, np.zeros((128, 3))
    while len(clades) > 1:
        history += rng.normal(size=(len(clades), 3)).repeat(128 // len(clades), axis=0) / np.sqrt(7)
        clades = [f"({a}:1,{b}:1)" for a, b in zip(clades[::2], clades[1::2])]
    eta = history @ np.array([[1, 0.6, 1.2], [0, 0.4, 0], [0, 0, 0.6]])
    data = {"species": tips, "mass": rng.normal(eta[:, 0], 0.3), "eggs": rng.poisson(np.exp(1.5 + eta[:, 1]))}
    data["flies"] = rng.random(128) < special.expit(eta[:, 2])
    family = {"mass": "gaussian", "eggs": "poisson", "flies": "binomial"}
    fit = jsdm.fit("traits(mass, eggs, flies) ~ 1 + phylo_dep(1|species)", data, family=family, tree=clades[0] + ";")
    assert fit.converged
    assert (np.isfinite(fit.bse) & (fit.bse > 0)).all()
    assert fit.extract_Sigma(link_residual="none").R.loc["mass", "eggs"] == pytest.approx(0.6 / np.sqrt(0.52), abs=0.15)


@pytest.mark.parametrize("right", ["dep(1|obs)", "phylo_dep(1|obs, tree=tree, rho=None)", "indep(1|obs) + (1|obs)"])
def test_lognormal_traits_are_gaussian_logarithms_even_where_sigma_is_dropped(right):
    data = simulated(["lognormal"] * 3, 60)
    extra = {"tree": random_tree(data.obs, np.random.default_rng(0))} if "tree" in right else {}
    logs = data.assign(**np.log(data[TRAITS]))
    fit, twin = (
        model([name] * 3, table, f"x + {right}", **extra).fit()
        for name, table in (("lognormal", data), ("gaussian", logs))
    )
    assert fit.converged
    assert fit.llf == pytest.approx(twin.llf - logs[TRAITS].sum().sum(), abs=1e-4)
    pd.testing.assert_series_equal(fit.params, twin.params, atol=1e-3)
    pd.testing.assert_series_equal(fit.bse, twin.bse, atol=1e-3)
    pd.testing.assert_series_equal(fit.residuals(), twin.residuals(), atol=1e-3)
