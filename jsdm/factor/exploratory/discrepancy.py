"""How far a factor model lies from a correlation matrix, as a function of the uniquenesses alone.

Given the uniquenesses, the best loadings are the leading eigenvectors of an adjusted matrix, and the discrepancy is a
sum over its other eigenvalues. That leaves a small smooth problem whose only constraint is a floor.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from jsdm.arrays import Array
from jsdm.factor.components.spectrum import SPARE, iterate, leading
from jsdm.linalg.dense import Cholesky

_NOTHING = 1e-10  # a variance this small is rounding error
_RIDGE = 0.2  # the least eigenvalue given to a singular matrix, whose inverse serves only for starts


class Correlations:
    """A correlation matrix with its rank, and a root of that rank.

    One that is `indefinite` counts as singular. Its rank is the number of its positive eigenvalues, and it has no root.
    """

    def __init__(self, matrix: Array, indefinite: bool = False) -> None:
        self.matrix = matrix
        self.size = len(matrix)
        factor, pivots, self.rank, _ = lapack.dpstrf(matrix, tol=_NOTHING, lower=True)
        self.singular = self.rank < self.size
        self.logdet = np.nan if self.singular else 2 * float(np.log(factor.diagonal()).sum())
        self.root: Array | None = None
        self._ridge = _RIDGE
        if indefinite:
            values = np.linalg.eigvalsh(matrix)
            self.rank = int((values > _NOTHING).sum())
            self._ridge -= values[0]
        elif self.singular:
            self.root = np.tril(factor[:, : self.rank])[np.argsort(pivots)]

    @cached_property
    def inverse(self) -> Array:
        """The inverse, after a ridge if the matrix is singular."""
        return Cholesky(self.matrix + self._ridge * np.eye(self.size) if self.singular else self.matrix).inverse()


class ProfiledDiscrepancy(NamedTuple):
    """The discrepancy, its gradient, and the loadings that attain it; of one point or of a stack of them."""

    value: Array
    gradient: Array
    loadings: Array


class Discrepancy(ABC):
    """A discrepancy as a function of coordinates x that stand for the uniquenesses."""

    def __init__(self, correlations: Correlations, factors: int) -> None:
        self.correlations = correlations
        self.matrix = correlations.matrix
        self.factors = factors

    def at(self, x: Array, tolerance: float) -> ProfiledDiscrepancy:
        """The profile at one point, from the leading eigenvectors alone."""
        return self._profile(x, *self._leading(x, tolerance))

    def with_hessian(self, x: Array) -> tuple[ProfiledDiscrepancy, Array]:
        """The profile and the Hessian at each row of x."""
        values, vectors = np.linalg.eigh(self._adjusted(x))
        values = values[:, ::-1]
        vectors = np.ascontiguousarray(vectors[:, :, ::-1])
        count = self.factors
        rest = (np.arange(x.shape[1]) >= count) | (values < self.threshold)
        own, crossed = self._curvatures(values[:, None], values[:, :count, None])
        crossed = crossed / np.minimum(values[:, None] - values[:, :count, None], -1e-9)
        weights = np.concatenate([own, np.ones_like(own), crossed * ~rest[:, :count, None]], axis=1) * rest[:, None]
        sums = (vectors[:, None] * weights[:, :, None]) @ vectors[:, None].swapaxes(2, 3)
        first = vectors[:, :, :count].swapaxes(1, 2)
        hessian = sums[:, 0] * sums[:, 1] + (sums[:, 2:] * first[..., None] * first[:, :, None]).sum(axis=1)
        return self._profile(x, values[:, :count], vectors[:, :, :count]), hessian

    def _leading(self, x: Array, tolerance: float) -> tuple[Array, Array]:
        return leading(self._adjusted(x), self.factors)

    threshold: float
    """An eigenvalue below this gives an empty factor."""

    @abstractmethod
    def coordinates(self, uniquenesses: Array) -> Array:
        """The x of some uniquenesses."""

    @abstractmethod
    def uniquenesses(self, x: Array, loadings: Array) -> Array:
        """The uniquenesses to report."""

    @abstractmethod
    def _adjusted(self, x: Array) -> Array: ...

    @abstractmethod
    def _profile(self, x: Array, values: Array, vectors: Array) -> ProfiledDiscrepancy: ...

    @abstractmethod
    def _curvatures(self, other: Array, first: Array) -> tuple[Array, Array]:
        """The Hessian's weights on unused eigenvectors, and on their pairs with used ones times the eigenvalue gap."""


class Likelihood(Discrepancy):
    """``log det(S) + tr(inv(S) R) - p`` for the model's matrix S, in the logarithms of the uniquenesses."""

    threshold = 1.0
    _vectors: Array | None = None

    def coordinates(self, uniquenesses: Array) -> Array:
        return np.log(uniquenesses)

    def uniquenesses(self, x: Array, loadings: Array) -> Array:
        return np.exp(x)

    def _adjusted(self, x: Array) -> Array:
        weights = np.exp(-x / 2)
        return self.matrix * weights[..., None] * weights[..., None, :]

    def _leading(self, x: Array, tolerance: float) -> tuple[Array, Array]:
        weights = np.exp(-x / 2)[:, None]
        root = self.correlations.root
        count = self.factors
        if root is not None:
            root = root * weights
            values, vectors = leading(root.T @ root, count)
            return values, root @ vectors / np.sqrt(values)
        if len(x) < 10 * (count + SPARE):
            return super()._leading(x, tolerance)
        # Successive points are close, so the last one's vectors need only a few products.
        start = np.random.default_rng(0).standard_normal((len(x), count + SPARE))
        start = start if self._vectors is None else self._vectors * weights
        found = iterate(lambda basis: weights * (self.matrix @ (weights * basis)), start, tolerance, 12)
        values, vectors = found or leading(self._adjusted(x), count + SPARE)
        self._vectors = vectors / weights
        return values[:count], vectors[:, :count]

    def _profile(self, x: Array, values: Array, vectors: Array) -> ProfiledDiscrepancy:
        excess = np.maximum(values - 1, 0)
        precision = np.exp(-x)
        scaled = vectors * np.sqrt(excess)[..., None, :]
        value = (x + precision - 1).sum(axis=-1) + (np.log1p(excess) - excess).sum(axis=-1)
        return ProfiledDiscrepancy(value, 1 - precision + (scaled**2).sum(axis=-1), scaled * np.exp(x / 2)[..., None])

    def _curvatures(self, other: Array, first: Array) -> tuple[Array, Array]:
        return other, (other - 1) * (other + first)


class Residuals(Discrepancy):
    """Half the sum of squared residual correlations, in the uniquenesses themselves."""

    threshold = 0.0

    def coordinates(self, uniquenesses: Array) -> Array:
        return uniquenesses

    def uniquenesses(self, x: Array, loadings: Array) -> Array:
        return np.maximum(x, 1 - (loadings**2).sum(axis=1))

    def _adjusted(self, x: Array) -> Array:
        return self.matrix - x[..., None] * np.eye(x.shape[-1])

    def _profile(self, x: Array, values: Array, vectors: Array) -> ProfiledDiscrepancy:
        used = np.maximum(values, 0)
        loadings = vectors * np.sqrt(used)[..., None, :]
        value = (np.vdot(self.matrix, self.matrix) + (x * (x - 2)).sum(axis=-1) - (used**2).sum(axis=-1)) / 2
        return ProfiledDiscrepancy(value, x - 1 + (loadings**2).sum(axis=-1), loadings)

    def _curvatures(self, other: Array, first: Array) -> tuple[Array, Array]:
        return np.ones_like(other), 2 * other
