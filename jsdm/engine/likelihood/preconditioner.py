"""Turn an approximate information matrix into a preconditioner for the optimiser's steps.

The approximation may be singular, knows nothing of some parameters, and may ignore how traits depend on each other.
`damped` mends the first two, and `with_joint_moves` the last.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.prior import Prior
from jsdm.linalg.dense import ridged

# Curvatures, for a change of one typical unit
_LEAST_CURVATURE = 0.01
_FIXED_RIDGE = 1e-10  # the approximation is good for the fixed effects, which may be nearly collinear
_FREE_RHO_CURVATURE = 0.1
_SHORTEST_SQUARED = 0.05  # keeps the guess for a vanishing variance on the traits finite


def damped(
    information: Array | sp.csr_array, layout: ParameterLayout, prior: Prior, x: Array, gradient: Array
) -> Array | sp.csr_array:
    """An approximate information, with the prior and with a diagonal for what it misses.

    It vanishes with a column of loadings, where the true curvature is the gradient over the column's length.
    It knows nothing of the sources' parameters or of terms on the traits, which get a guess from the number of levels.
    """
    slope = layout.lengths(gradient * layout.scale)
    length = layout.lengths(x / layout.scale)
    extra = np.where(layout.zero_is_boundary, slope / np.maximum(length, 1e-100), slope) + _LEAST_CURVATURE
    for term, at in zip(layout.problem.terms, layout.terms):
        levels = term.block.levels
        extra[at.source] += np.sqrt(levels)
        if term.on_traits:
            extra[at.rho] += np.sqrt(levels)
            extra[at.factor] += levels / (length[at.factor] ** 2 + _SHORTEST_SQUARED)
        elif term.block.rho is None:
            extra[at.source.start : at.rho.stop] += _FREE_RHO_CURVATURE
    extra[layout.fixed] = _FIXED_RIDGE
    diagonal = extra / layout.scale**2
    if isinstance(information, np.ndarray):
        return prior.add_to(information + np.diag(diagonal))
    matrix = information + sp.diags_array(diagonal + prior.precision + 1e-12 * information.diagonal())
    return matrix if prior.joint is None else matrix + prior.joint_precision


def solver(matrix: Array | sp.csr_array) -> Callable[[Array], Array]:
    """The function that solves with a positive definite matrix."""
    if isinstance(matrix, np.ndarray):
        return ridged(matrix).solve
    import qdldl

    return qdldl.Solver(sp.csc_matrix(sp.triu(matrix)), upper=True).solve


def with_joint_moves(
    by_trait: Callable[[Array], Array], coefficient_map: CoefficientMap, prior: Prior, x: Array, gram: Array
) -> Callable[[Array], Array]:
    """Add to a trait-by-trait preconditioner the moves of all traits together that a shift of the scores undoes.

    Moving every trait's coefficient of a feature in proportion to its loadings changes nothing but the scores, so only
    their prior resists it. `gram` holds the sums of products of the linear features and the row tier's scores.
    """
    row_tier = slice(coefficient_map.slots.start, coefficient_map.slots.start + coefficient_map.row_slots)
    free = np.flatnonzero((coefficient_map.direct[: row_tier.stop] >= 0).all(axis=1))
    if not len(free):
        return by_trait
    at = coefficient_map.direct[free]
    loadings = coefficient_map(x)[row_tier]
    axes = len(loadings)
    matrix: Array = np.kron(gram[np.ix_(free, free)], np.eye(axes)).reshape(len(free), axes, len(free), axes)
    each = np.arange(len(free))
    matrix[each, :, each, :] += (loadings * prior.precision[at][:, None]) @ loadings.T
    is_loading = np.repeat(free >= row_tier.start, axes)
    factor = ridged(matrix.reshape(len(free) * axes, -1) + np.diag(is_loading))

    def solve(gradient: Array) -> Array:
        step = by_trait(gradient)
        step[at] += factor.solve((gradient[at] @ loadings.T).ravel()).reshape(len(free), -1) @ loadings
        return step

    return solve
