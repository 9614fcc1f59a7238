"""Dense and batched factors against NumPy's own."""

import numpy as np
import pytest

from jsdm.linalg import batched
from jsdm.linalg.dense import Cholesky, correlation, covariance_root, ridged


def positive_definite(size, count):
    roots = np.random.default_rng(size).normal(size=(count, size, size + 2))
    return roots @ roots.swapaxes(1, 2)


def test_cholesky():
    (matrix,) = positive_definite(6, 1)
    factor = Cholesky(matrix)
    assert factor.logdet == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert factor.solve(np.arange(6.0)) == pytest.approx(np.linalg.solve(matrix, np.arange(6.0)))
    assert factor.inverse() == pytest.approx(np.linalg.inv(matrix))


def test_a_singular_matrix_keeps_its_root_and_needs_only_a_tiny_ridge():
    vector = np.array([1.0, -2.0, 0.0])
    matrix = np.outer(vector, vector)
    root = covariance_root(matrix)
    assert root @ root.T == pytest.approx(matrix)
    upper = ridged(matrix[:2, :2]).upper
    assert upper.T @ upper == pytest.approx(matrix[:2, :2], abs=1e-6)
    assert correlation(matrix) == pytest.approx(np.array([[1, -1, 0], [-1, 1, 0], [0, 0, 1]]))


@pytest.mark.parametrize("size", [1, 2, 5, 20])
def test_batched_algebra(size):
    stack = positive_definite(size, 7)
    matrices = np.moveaxis(stack, 0, 2).copy()
    assert np.moveaxis(batched.multiply(matrices, matrices), 2, 0) == pytest.approx(stack @ stack)
    assert pytest.approx((stack @ stack)[:, 0]) == batched.apply(matrices, matrices[0]).T
    assert np.moveaxis(batched.inverse_root(matrices), 2, 0) == pytest.approx(np.linalg.inv(np.linalg.cholesky(stack)))


@pytest.mark.parametrize("count", [2, 9])
def test_weighted_products(count):
    left, right, weights = np.split(np.random.default_rng(0).normal(size=(7 + count, 11)), [3, 7])
    expected = np.einsum("ai,ti,bi->abt", left, weights, right)
    assert batched.weighted_products(left, weights, right) == pytest.approx(expected)
