"""Every source with every mode, against covariances that are built here from their definitions."""

import pickle
from itertools import cycle, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jsdm
from jsdm.engine.likelihood.choose import make_objective
from jsdm.engine.parameters import ParameterLayout
from jsdm.families import FAMILIES
from jsdm.results.fit import state_of
from jsdm.results.prediction.newdata import pieces
from tests.support import dense
from tests.support.models import TRAITS, as_family, near_start, problem_and_point, to_long
from tests.support.sources import EXAMPLES, LABELS, located_data

MODES = {"indep": "", "dep": "", "latent": ", d=1, unique=True"}
DATA = {missing: located_data(missing=missing) for missing in (False, True)}
CELLS = product(EXAMPLES, [*MODES, "slopes"], [1, 0.3, None], [False, True])
GRID = [(*cell, family) for cell, family in zip(CELLS, cycle(name for name in FAMILIES if name != "gaussian"))]


def effects_covariance(example, block, parameters, data, slope=False):
    """The covariance of the cells' effects, by row and then by trait, from what users are told of the parameters."""
    K, rho = example.covariance(**block.source.report(parameters[block.source_slice])), block.strength(parameters)
    level = pd.Index(LABELS).get_indexer(data.species)
    K = (rho * K + (1 - rho) * np.diag(K.diagonal()))[np.ix_(level, level)]
    factor = block.uncentred(block.factor(parameters)) / np.sqrt(block.unit(parameters))
    loaded = np.tile(factor[:3], (len(data), 1)) + (np.kron(data[["x"]], factor[3:]) if slope else 0)
    return np.kron(K, np.ones((3, 3))) * (loaded @ loaded.T)


def check_gradient(objective, x, tolerance):
    """Along each of the last parameters, which are the source's and rho, and along a random direction."""
    at = objective.layout.terms[0].block
    directions = [*np.eye(len(x))[at.stop - 2 : at.stop], np.random.default_rng(0).normal(size=len(x))]
    with np.errstate(all="ignore"):
        value, gradient, state = objective.loglik(x, None, 1e-7)
        for direction in np.array(directions) * objective.layout.scale:
            high, low = (objective.loglik(x + step * direction, state, 1e-7)[0] for step in (1e-4, -1e-4))
            assert gradient @ direction == pytest.approx((high - low) / 2e-4, rel=1e-4, abs=tolerance)
    return value


def tolerance(source):
    """A singular K is held as a precision with entries of 1e8, so its likelihood has eight fewer digits."""
    return 1e-5 if source == "singular" else 1e-6


@pytest.mark.parametrize(("source", "mode", "rho", "missing", "family"), GRID)
def test_the_grid_equals_the_dense_likelihood(source, mode, rho, missing, family):
    """Each cell is checked for the Gaussian and for one other family, so that every family meets every source."""
    example, data = EXAMPLES[source], DATA[missing]
    term = example.term(*(("latent", "1 + x") if mode == "slopes" else (mode, "1")), f"{MODES.get(mode, '')}, {rho=}")
    problem, x = problem_and_point(f"1 + {term}", data, **example.options)
    layout, y = ParameterLayout(problem), data[TRAITS].to_numpy()
    covariance = effects_covariance(example, problem.terms[0].block, x[layout.terms[0].block], data, mode == "slopes")
    covariance += np.diag(np.tile(layout.phi(x)[0] ** 2 + problem.floor, len(data)))
    seen = ~np.isnan(y.ravel())
    expected = stats.multivariate_normal.logpdf((y - x[layout.fixed]).ravel()[seen], cov=covariance[np.ix_(seen, seen)])
    value = check_gradient(make_objective(problem), x, 300 * tolerance(source))
    assert value == pytest.approx(expected, abs=tolerance(source))

    responses = "cbind(value, 6 - value)" if family == "betabinomial" else "value"
    long = to_long(data).assign(value=lambda table: as_family(table.value, family))
    model = jsdm.Model.from_formula(f"{responses} ~ 0 + trait + {term}", long, family=family, **example.options)
    problem = model.assembly.problem
    x = near_start(problem)
    value = check_gradient(make_objective(problem), x, 300 * tolerance(source))
    assert value == pytest.approx(dense.laplace_loglik(problem, x), abs=1e-5)


@pytest.fixture(scope="module", params=[(source, rho) for source in EXAMPLES for rho in (1, 0.6)], ids=str)
def fitted(request):
    """A fit without the last three levels, and the covariance of the effects at all levels."""
    (source, rho), data = request.param, DATA[True]
    example, known = EXAMPLES[source], np.repeat(data.species < LABELS[-3], 3).to_numpy()
    formula = f"traits(a, b, c) ~ 1 + {example.term('latent', '1', f', {rho=}')}"
    fit = pickle.loads(pickle.dumps(jsdm.fit(formula, data[known[::3]], dispersion="shared", **example.options)))
    K = example.covariance(**fit.source_strength().parameters)
    K = np.kron(rho * K + (1 - rho) * np.diag(K.diagonal()), np.ones((2, 2)))
    return fit, data, known, np.kron(K, fit.extract_Sigma(link_residual="none").Sigma)


def test_predictions_at_new_levels_are_the_conditional_normal(fitted):
    fit, data, known, effects = fitted
    y, mean = data[TRAITS].to_numpy().ravel(), np.tile(fit.fe_params, len(data))
    seen = known & ~np.isnan(y)
    total = effects[np.ix_(seen, seen)] + fit.params["sigma"] ** 2 * np.eye(seen.sum())
    expected = mean + effects[:, seen] @ np.linalg.solve(total, (y - mean)[seen])
    assert fit.predict(data.drop(columns=TRAITS)).est.to_numpy() == pytest.approx(expected, abs=1e-5)
    assert fit.predict(data[~known[::3]][::-1]).est.sort_index().to_numpy() == pytest.approx(expected[~known], abs=1e-5)


def test_variances_at_new_levels_are_the_conditional_normal(fitted):
    fit, data, known, effects = fitted
    seen = known & data[TRAITS].notna().to_numpy().ravel()
    total = effects[np.ix_(seen, seen)] + fit.params["sigma"] ** 2 * np.eye(seen.sum())
    expected = (effects - effects[:, seen] @ np.linalg.solve(total, effects[seen])).diagonal()
    (piece,) = pieces(state_of(fit), data.drop(columns=TRAITS))
    assert piece.placement.gather(next(piece.forecasts).variance) == pytest.approx(expected, abs=1e-5)
    assert (fit.predict(data.drop(columns=TRAITS), se_fit=True).se ** 2 > expected).all()


def test_simulations_have_the_covariance_of_the_model(fitted):
    fit, data, _, effects = fitted
    draws = np.asarray(fit.simulate(nsim=1500, seed=1, newdata=data.drop(columns=TRAITS)))
    expected = effects + fit.params["sigma"] ** 2 * np.eye(len(effects))
    error = np.sqrt((np.outer(expected.diagonal(), expected.diagonal()) + expected**2) / draws.shape[1])
    assert np.abs((np.cov(draws) - expected) / error).max() < 5
