"""Draws from a model."""

from collections.abc import Iterator

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.predict.forecast import linear_predictor
from jsdm.engine.problem import Problem, Term

_BATCH = 1_000_000  # cells drawn at once


def draw_predictors(
    problem: Problem, coefficient_map: CoefficientMap, x: Array, rng: np.random.Generator, count: int
) -> Iterator[Array]:
    """Batches of eta, shaped (draws, traits, rows), with every term drawn afresh."""
    base = linear_predictor(problem, coefficient_map, x)
    size = max(_BATCH // problem.y.size, 1)
    for begin in range(0, count, size):
        eta = np.repeat(base[None], min(size, count - begin), axis=0)
        for term, at in zip(problem.terms, coefficient_map.layout.terms):
            if term.sampling or term.residual:
                continue
            _add_effects(eta, term, x[at.block], rng)
        yield eta


def draw_responses(problem: Problem, eta: Array, layout: ParameterLayout, x: Array, rng: np.random.Generator) -> Array:
    """A response for each eta of a batch, with the terms that are its errors drawn afresh."""
    eta = eta.copy()
    if np.ndim(problem.variance):
        eta += np.sqrt(problem.variance) * rng.standard_normal(eta.shape)
    for number in sorted(problem.errors):
        _add_effects(eta, problem.terms[number], x[layout.terms[number].block], rng)
    y = np.empty(eta.shape)
    for family, traits, size, parameters in problem.by_family(layout.phi(x)):
        y[:, traits] = family.sample(rng, size, eta[:, traits], parameters)
    return y


def _add_effects(eta: Array, term: Term, parameters: Array, rng: np.random.Generator) -> None:
    """Add a new draw of a term's effects to each eta of a batch."""
    scores = term.block.sample(parameters, rng, len(eta))[..., term.level]
    for loadings, feature in zip(term.design.spread(term.block.factor(parameters)), term.design.features):
        effect = np.einsum("tc,nct->nt", loadings, scores)[..., None] if term.on_traits else loadings @ scores
        eta += effect * feature
