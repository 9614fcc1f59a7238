"""Draws from a model."""

from collections.abc import Iterator

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.forecast import linear_predictor
from jsdm.engine.problem import Problem
from jsdm.engine.table import Table

_BATCH = 1_000_000  # cells drawn at once


def draw_predictors(problem: Problem, table: Table, x: Array, rng: np.random.Generator, count: int) -> Iterator[Array]:
    """Batches of eta, shaped (draws, traits, rows), with every term drawn afresh."""
    base, size = linear_predictor(problem, table, x), max(_BATCH // problem.y.size, 1)
    for begin in range(0, count, size):
        eta = np.repeat(base[None], min(size, count - begin), axis=0)
        for term, at in zip(problem.terms, table.layout.blocks):
            if term.sampling:
                continue
            scores = term.block.sample(x[at], rng, len(eta))[..., term.level]
            for loadings, feature in zip(term.design.spread(term.block.factor(x[at])), term.design.features):
                effect = np.einsum("tc,nct->nt", loadings, scores)[..., None] if term.on_traits else loadings @ scores
                eta += effect * feature
        yield eta


def draw_responses(problem: Problem, eta: Array, phi: Array, rng: np.random.Generator) -> Array:
    """A response for each eta, shaped (..., traits, rows)."""
    if np.ndim(problem.variance):
        eta = eta + np.sqrt(problem.variance) * rng.standard_normal(eta.shape)
    for term in (problem.terms[i] for i in problem.sampling):
        errors = term.block.sample(np.empty(0), rng, eta.size // problem.y.size)[..., term.level] * term.design.features
        eta = eta + errors.reshape(*eta.shape[:-2], 1, -1)
    y = np.empty(eta.shape)
    for family, traits, size, parameters in problem.by_family(phi):
        y[..., traits, :] = family.sample(rng, size, eta[..., traits, :], parameters)
    return y
