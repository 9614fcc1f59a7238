"""Each route to the information against central differences of the gradient."""

import numpy as np
import pytest

from jsdm.engine.inference.information import choose_information, observed_information
from jsdm.engine.likelihood.choose import make_objective
from tests.support import dense
from tests.support.models import TRAITS, problem_and_point, random_tree, wide_data

rng = np.random.default_rng(1)
tree = random_tree([f"s{i:03}" for i in range(10)], rng)
trait_tree = random_tree([*TRAITS, "d"], rng)
INDEPENDENT = [
    "x",
    "x + latent(1|obs, d=2, unique=False)",
    "x + latent(1|obs)",
    "shared(x) + latent(1|obs, lv=~z)",
    "x + indep(1|obs) + (1|obs)",
]
JOINED = [
    "x + dep(1|species) + (1|year)",
    "x + phylo_dep(1|species, tree=tree, rho=None)",
    "1 + shared(x) + phylo_coef(0 + x | trait, tree=trait_tree) + latent(1|obs, unique=False)",
]
# Relative to the diagonal, so that a small block cannot hide behind a large one. Forward differences err by their step.
TOLERANCE = {"closed form": 1e-5, "rows": 1e-4, "differences": 2e-3}


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "nbinom2", "nbinom1", "binomial"])
@pytest.mark.parametrize("right", [*INDEPENDENT, *JOINED])
def test_the_information_is_the_slope_of_the_gradient(right, family, missing):
    problem, x = problem_and_point(
        right,
        wide_data(family, missing=missing),
        family=family,
        integration="laplace",
        **{name: value for name, value in {"tree": tree, "trait_tree": trait_tree}.items() if f"={name}" in right},
    )
    objective = make_objective(problem)
    point = objective.evaluate(x)
    route = choose_information(objective, point)
    if family != "gaussian":
        assert route == ("rows" if right in INDEPENDENT else "differences")
    if route == "closed form":  # it holds where the fixed effects are at their best
        fixed = objective.layout.fixed
        x[fixed] -= np.linalg.solve(objective.fixed_information(point), point.gradient[fixed])
    numeric = dense.numeric_gradient(lambda at: objective.evaluate(at).gradient, x, 1e-4)
    scale = np.sqrt(np.maximum(np.abs(numeric.diagonal()), 1))
    error = (observed_information(objective, objective.evaluate(x)) - numeric) / np.outer(scale, scale)
    assert np.abs(error).max() < TOLERANCE[route]
