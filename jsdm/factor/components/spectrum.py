"""The largest eigenvalues of a symmetric matrix or of a table's covariance, and their vectors."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from jsdm.arrays import Array

SPARE = 4
"""Vectors that `iterate` carries beyond those wanted, to speed their convergence."""


def leading(matrix: Array, count: int) -> tuple[Array, Array]:
    """By LAPACK, largest first."""
    size = len(matrix)
    if size > 50 and 0 < count < size / 5:
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(size - count, size - 1), check_finite=False)
        if len(values) == count:  # LAPACK can return too few when many are equal
            return values[::-1], vectors[:, ::-1]
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def iterate(times: Callable[[Array], Array], start: Array, tolerance: float, steps: int) -> tuple[Array, Array] | None:
    """By subspace iteration on the product with a positive semi-definite matrix, from some vectors.

    Returns
    -------
    values, vectors
        All but the `SPARE` last have relative residuals within the tolerance. None as soon as it is plain that
        this would take more steps.
    """
    image = start
    wanted = start.shape[1] - SPARE
    for step in range(steps):
        basis = scipy.linalg.qr(image, mode="economic", check_finite=False)[0]
        image = times(basis)
        values, turn = leading(basis.T @ image, start.shape[1])
        vectors = basis @ turn
        image = image @ turn
        if not values[wanted - 1] > 1e-9 * values[0]:
            break
        error = (np.linalg.norm(image - vectors * values, axis=0)[:wanted] / values[:wanted]).max()
        if error < tolerance:
            return values, vectors
        if step and error * (values[-1] / values[wanted - 1]) ** (steps - step) > tolerance:
            break
    return None


def scatter_of(values: Array, mean: Array) -> Array:
    """The sums of products about the mean, without a centred copy."""
    scatter = values.T @ values
    scatter -= np.outer(len(values) * mean, mean)
    return scatter


def principal_axes(
    values: Array, mean: Array, scatter: Array | None, weights: Array, count: int
) -> tuple[Array, Array]:
    """The leading variances and axes of ``(values - mean) * weights``, by the cheapest way that is exact."""
    rows, size = values.shape

    def times(basis: Array) -> Array:
        basis = weights[:, None] * basis
        return weights[:, None] * ((basis.T @ values.T - (mean @ basis)[:, None]) @ values).T

    # A product with a thin matrix runs at a fraction of the speed of the full cross-product.
    steps = min(rows, size) // (4 * (count + SPARE))
    found = None
    if steps >= 12 and scatter is None:
        found = iterate(times, np.random.default_rng(0).standard_normal((size, count + SPARE)), 1e-9, steps)
    if found is not None:
        squares = found[0][:count]
        axes = found[1][:, :count]
    elif rows >= size:
        scatter = scatter_of(values, mean) if scatter is None else scatter
        squares, axes = leading(scatter * np.outer(weights, weights), count)
    else:
        standard = (values - mean) * weights
        squares, scores = leading(standard @ standard.T, count)
        axes = standard.T @ (scores / np.sqrt(np.maximum(squares, 1e-300)))
    if squares[-1] < 1e-8 * squares[0]:
        # Squaring the data has cost the smallest components their digits.
        _, lengths, turn = np.linalg.svd((values - mean) * weights, full_matrices=False)
        count = min(count, (lengths > 1e-12 * lengths[0]).sum())
        squares = lengths[:count] ** 2
        axes = turn[:count].T
    return squares / (rows - 1), axes
