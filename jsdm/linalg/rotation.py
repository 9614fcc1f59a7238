"""Rotations of a loading matrix."""

from collections.abc import Callable

import numpy as np

from jsdm.arrays import Array


def axis_signs(loadings: Array) -> Array:
    """The sign for each column that makes its largest loading positive."""
    largest = loadings[np.abs(loadings).argmax(axis=0), np.arange(loadings.shape[1])]
    return np.where(largest < 0, -1.0, 1.0)


def principal_rotation(loadings: Array) -> Array:
    """The orthogonal matrix that turns loadings onto their principal axes, largest first, signs fixed."""
    rotation = np.linalg.eigh(loadings.T @ loadings)[1][:, ::-1]
    return rotation * axis_signs(loadings @ rotation)


def simple_rotation(loadings: Array, method: str | None) -> Array:
    """The matrix T for which ``loadings @ T`` has simple structure, largest factor first, signs fixed.

    The rotated factors have the correlations ``inv(T'T)``. "varimax" is Kaiser-normalised, "promax" follows it with
    power 4, "oblimin" is direct quartimin, and None only orders the columns.
    """
    rotation = np.eye(loadings.shape[1])
    used = np.flatnonzero((loadings**2).sum(axis=0) > 1e-10)  # an empty factor has no direction to turn to
    if method is not None and len(used) > 1:
        with np.errstate(divide="ignore"):  # statsmodels logs the gradient, which can be exactly 0
            rotation[np.ix_(used, used)] = SIMPLE_ROTATIONS[method](loadings[:, used])
    rotation = rotation[:, np.argsort(-factor_variances(loadings, rotation), kind="stable")]
    return rotation * axis_signs(loadings @ rotation)


def factor_variances(loadings: Array, rotation: Array) -> Array:
    """The variance that each rotated factor accounts for; they sum to the total, even if the factors correlate."""
    return np.linalg.solve(rotation, loadings.T @ loadings @ rotation).diagonal()


def _varimax(loadings: Array) -> Array:
    lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
    return _best(loadings / np.maximum(lengths, 1e-12), "varimax", lambda squares: -squares.var(axis=0).sum())


def _promax(loadings: Array) -> Array:
    first = _varimax(loadings)
    turned = loadings @ first
    second = np.linalg.lstsq(turned, turned * np.abs(turned) ** 3)[0]
    return first @ second * np.linalg.norm(np.linalg.inv(second), axis=1)


def _oblimin(loadings: Array) -> Array:
    return _best(loadings, "quartimin", lambda squares: (squares.sum(axis=1) ** 2).sum() - (squares**2).sum())


def _best(loadings: Array, method: str, complexity: Callable[[Array], float]) -> Array:
    """The best rotation from several starts: the criteria have local optima, and symmetric loadings are a saddle."""
    from statsmodels.multivariate.factor_rotation import rotate_factors

    axes = principal_rotation(loadings)
    random = np.random.default_rng(0)
    scaled = loadings / np.linalg.norm(loadings, 2)  # so that one tolerance fits every size of table
    starts = [axes, *(axes @ np.linalg.qr(random.standard_normal((7, *axes.shape)))[0])]
    rough = [rotate_factors(scaled, method, T=start, tol=1e-5, max_tries=200) for start in starts]
    start = min(rough, key=lambda found: complexity(found[0] ** 2))[1]
    # statsmodels returns the matrix that turns the factors; the loadings turn by its inverse transpose.
    return np.linalg.inv(rotate_factors(scaled, method, T=start, tol=1e-8, max_tries=2000)[1]).T


SIMPLE_ROTATIONS = {"varimax": _varimax, "promax": _promax, "oblimin": _oblimin}
