"""Least squares of the responses on the fixed effects, for starting values and for checks of a design."""

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.engine.problem import Problem
from jsdm.linalg.batched import weighted_products
from jsdm.linalg.dense import ridged


def link_scale(problem: Problem) -> Array:
    """The responses on the scale of eta, less the offset."""
    values = np.empty(problem.y.shape)
    for family, traits in problem.families:
        for some in np.array_split(traits, min(len(traits), 1 + problem.y.size // 1_000_000)):
            values[some] = family.start(problem.y[some], problem.size[some] if np.ndim(problem.size) else problem.size)
    values -= problem.offset
    return values


def least_squares(problem: Problem, values: Array) -> tuple[Array, Array]:
    """The fixed effects that best fit some values, and the residuals: zero in missing cells, and overwriting them."""
    design = problem.fixed
    traits = problem.traits
    values *= problem.observed
    if not len(design):
        return np.zeros(0), values
    coefficient, trait, weight = design.entries
    blocks = weighted_products(
        design.features, problem.observed[:1] if problem.observed.all() else problem.observed, design.features
    )
    blocks = np.broadcast_to(blocks, (*blocks.shape[:2], traits))
    moments = design.features @ values.T
    if len(coefficient) == len(design) == moments.size:
        length = np.sqrt(blocks.diagonal().T)
        scaled = (blocks / length / length[:, None]).transpose(2, 0, 1) + 1e-14 * np.eye(len(length))
        solved = np.linalg.solve(scaled, (moments / length).T[..., None])[..., 0].T / length
        beta = solved[design.feature, trait] / weight
    else:
        spread = design.matrix().T
        a, b, t = np.indices(blocks.shape).reshape(3, -1)
        gram = spread @ sp.csr_array((blocks.ravel(), (a * traits + t, b * traits + t))) @ spread.T
        beta = ridged(gram.toarray()).solve(spread @ moments.ravel())
        solved = (beta @ spread).reshape(-1, traits)
    values -= solved.T @ design.features
    values *= problem.observed
    return beta, values
