"""The named slices of x, the list of predictors, and the prior."""

from dataclasses import replace

import numpy as np
import pytest

from jsdm.engine import ParameterLayout, PriorScales
from jsdm.engine.prior import make_prior
from tests.support.models import problem_and_point, random_tree, wide_data


def test_the_named_slices_cover_x_once_and_hold_what_they_say():
    tree = random_tree([f"s{i:03}" for i in range(8)], np.random.default_rng(0))
    right = "1 + latent(1|obs, lv=~z) + phylo_indep(1|species, rho=None) + temporal_indep(1|species, time=year)"
    problem, x = problem_and_point(right, wide_data("poisson"), family="poisson", tree=tree)
    layout = ParameterLayout(problem)
    parts = [[at.loadings, at.psi, at.source, at.rho, at.lv] for at in layout.terms]
    assert [[len(x[part]) for part in term] for term in parts] == [[3, 3, 0, 0, 1], [0, 3, 0, 1, 0], [0, 3, 1, 0, 0]]
    in_order = [layout.predictors[0], *(part for term in parts for part in term), *layout.predictors[1:]]
    assert np.concatenate([x[part] for part in in_order]).tolist() == x.tolist()
    latent = layout.terms[0]
    expected = np.column_stack([x[latent.loadings], np.diag(x[latent.psi])])
    assert problem.terms[0].block.factor(x[latent.block]) == pytest.approx(expected)


def test_each_family_parameter_has_a_predictor_of_intercepts():
    family = {"a": "student", "b": "student", "c": "poisson"}
    problem, _ = problem_and_point("x", wide_data("poisson"), family=family, dispersion="trait")
    mean, scale, freedom = problem.take(slice(10)).predictors
    assert mean.parameter is None
    assert scale.design.weights.tolist() == [[1, 0, 0], [0, 1, 0]]
    assert (freedom.parameter.name, freedom.design.weights.tolist()) == ("df", [[1, 1, 0]])
    assert freedom.design.features.tolist() == [[1] * 10]


def test_slopes_loadings_and_psi_each_take_their_own_prior():
    data = wide_data("poisson")
    problem, x = problem_and_point("x + latent(1|obs)", data, family="poisson")
    scales = PriorScales(slopes=np.full(3, 2.0), loadings=np.full(3, 3.0), psi=np.array([5.0, 5.0, np.inf]))
    layout = ParameterLayout(replace(problem, prior_scales=scales))
    (at,) = layout.terms
    slopes = x[layout.fixed][~problem.fixed.is_intercept] * data.x.std(ddof=0)
    standardised = np.concatenate([slopes / 2, x[at.loadings] / 3, x[at.psi][:2] / 5])
    assert make_prior(layout).penalty(x)[0] == pytest.approx(0.5 * standardised @ standardised)
