"""Sparse factors against NumPy's dense algebra, in both layouts."""

import numpy as np
import pytest

from jsdm.linalg.sparse import DensePattern, SupernodalPattern, analyse


def example(groups, width, seed):
    """A positive definite matrix whose groups of variables form a random tree with a few more links."""
    rng = np.random.default_rng(seed)
    linked = np.eye(groups, dtype=bool)
    linked[np.arange(1, groups), rng.integers(np.arange(1, groups))] = True
    linked[tuple(rng.integers(groups, size=(2, groups // 4)))] = True
    group = rng.permutation(np.repeat(np.arange(groups), width))
    matrix = rng.normal(size=(len(group),) * 2) * linked[np.ix_(group, group)]
    matrix += matrix.T
    return group, matrix + np.diag(np.abs(matrix).sum(axis=1) + 0.1)


def factored(group, matrix):
    rows, columns = np.nonzero(np.tril(matrix))
    pattern = analyse(group, rows, columns)
    stored = np.zeros(pattern.storage)
    stored[pattern.locate(rows, columns)] = matrix[rows, columns]
    return pattern, pattern.factor(stored)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("groups", "width", "layout"), [(20, 2, DensePattern), (200, 1, SupernodalPattern), (90, 3, SupernodalPattern)]
)
def test_determinant_solves_and_selected_inverse(groups, width, layout, seed):
    group, matrix = example(groups, width, seed)
    pattern, factor = factored(group, matrix)
    assert isinstance(pattern, layout)
    assert factor.logdet == pytest.approx(np.linalg.slogdet(matrix)[1])
    for rhs in (matrix[0] + 1, np.cos(matrix[:, :4])):
        assert factor.backward(factor.forward(rhs)) == pytest.approx(np.linalg.solve(matrix, rhs))
    rows, columns = np.nonzero(matrix)
    inverse = factor.selected_inverse()[pattern.locate(rows, columns)]
    assert inverse == pytest.approx(np.linalg.inv(matrix)[rows, columns])


@pytest.mark.parametrize("groups", [20, 200])
def test_an_indefinite_matrix_has_no_determinant(groups):
    group, matrix = example(groups, 1, 0)
    matrix[5, 5] = -1
    assert np.isnan(factored(group, matrix)[1].logdet)
