"""Many small matrices at once, stored as (rows, columns, batch) so that every operation runs along the batch."""

import numpy as np

from jsdm.arrays import Array

_LOOP_LIMIT = 6  # beyond this size, one LAPACK or BLAS call per matrix beats looping over entries


def inverse_root(matrices: Array) -> Array:
    """The inverse of each matrix's lower Cholesky factor; NaN where a matrix is not positive definite."""
    size = len(matrices)
    if size > _LOOP_LIMIT:
        try:
            return np.linalg.inv(np.linalg.cholesky(matrices.transpose(2, 0, 1))).transpose(1, 2, 0)
        except np.linalg.LinAlgError:
            pass  # the loop marks just the matrices that fail
    root = np.zeros_like(matrices)
    rest = matrices
    for j in range(size):
        pivot = 1 / np.sqrt(rest[0, 0])
        root[j, j] = pivot
        if j:
            root[j, :j] *= pivot
        if j + 1 < size:
            column = rest[1:, 0] * pivot
            root[j + 1 :, : j + 1] -= column[:, None] * root[j, : j + 1]
            rest = rest[1:, 1:] - column[:, None] * column
    return root


def multiply(left: Array, right: Array) -> Array:
    """Matrix times matrix."""
    if left.shape[0] * left.shape[1] * right.shape[1] > _LOOP_LIMIT**3:
        left, right = (np.ascontiguousarray(side.transpose(2, 0, 1)) for side in (left, right))
        return (left @ right).transpose(1, 2, 0)
    return np.einsum("ijn,jkn->ikn", left, right)


def apply(matrices: Array, vectors: Array) -> Array:
    """Matrix times vector, for vectors stored as (entries, batch) or (entries, batch, several)."""
    if vectors.ndim == 2:
        return np.einsum("ijn,jn->in", matrices, vectors)
    out = np.empty((len(matrices), *vectors.shape[1:]))
    np.matmul(np.ascontiguousarray(matrices.transpose(2, 0, 1)), vectors.swapaxes(0, 1), out=out.swapaxes(0, 1))
    return out


def weighted_products(left: Array, weights: Array, right: Array) -> Array:
    """``left diag(w) right'`` for each row w of `weights`, stacked on the last axis."""
    if len(weights) < len(right):
        return np.stack([(left * row) @ right.T for row in weights], axis=2)
    products = (left[:, None] * right).reshape(-1, weights.shape[1])
    return (products @ weights.T).reshape(len(left), len(right), len(weights))
