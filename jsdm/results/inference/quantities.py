"""Functions of the parameters, and their covariance by the delta method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.results.state import FitState

_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Quantity:
    """Some labelled numbers that depend on x.

    Attributes
    ----------
    depends
        The positions in x that matter.
    lower, upper
        The range of the values: one number each, or one for each value.
    elementwise
        Whether each value depends on its own one of `depends` alone.
    """

    index: pd.Index
    value: Callable[[Array], Array]
    depends: Array
    lower: Any = -np.inf
    upper: Any = np.inf
    elementwise: bool = False

    def slopes(self, x: Array, typical: Array) -> Array:
        """The derivatives by central differences: (depends, values), or just the diagonal if `elementwise`."""

        def difference(positions: Any) -> Array:
            step = np.zeros(len(x))
            step[positions] = _STEP * typical[positions]
            return (self.value(x + step) - self.value(x - step)) / (2 * step[positions])

        if self.elementwise:
            return difference(self.depends)
        return np.reshape([difference(j) for j in self.depends], (len(self.depends), len(self.index)))

    def carry(self, slopes: Array, matrix: Array) -> Array:
        """The Jacobian times a matrix whose rows run over `depends`."""
        return slopes[:, None] * matrix if self.elementwise else slopes.T @ matrix

    def variances(self, x: Array, typical: Array, covariance: Array) -> Array:
        """The variance of each value, given the covariance of x."""
        slopes = self.slopes(x, typical)
        at = self.depends
        if self.elementwise:
            return slopes**2 * covariance.diagonal()[at]
        return np.einsum("jv,jv->v", covariance[np.ix_(at, at)] @ slopes, slopes)

    def narrowed(self, x: Array, typical: Array) -> "Quantity":
        """The same values, with `depends` cut to what moves them at a point near x where nothing is zero by chance."""
        slopes = self.slopes(x + 0.01 * typical * np.cos(1 + np.arange(len(x))), typical)
        return self if self.elementwise else replace(self, depends=self.depends[(slopes != 0).any(axis=1)])

    def pick(self, chosen: Any) -> "Quantity":
        """Some of the values."""
        lower, upper = (np.broadcast_to(bound, len(self.index))[chosen] for bound in (self.lower, self.upper))
        depends = self.depends[chosen] if self.elementwise else self.depends
        return Quantity(self.index[chosen], lambda x: self.value(x)[chosen], depends, lower, upper, self.elementwise)


@dataclass(frozen=True, eq=False, kw_only=True)
class Products(Quantity):
    """Values that equal the inner products of pairs of short vectors, as a latent term's correlations do.

    A thousand traits have half a million pairs. Their variances follow from the covariance of the vectors, with no
    need for the Jacobian of the pairs.

    Attributes
    ----------
    vectors
        Gives the vectors at x, as rows.
    pairs
        The two rows behind each value.
    """

    vectors: Callable[[Array], Array]
    pairs: tuple[Array, Array]

    def variances(self, x: Array, typical: Array, covariance: Array) -> Array:
        vectors = self.vectors(x)
        entries = Quantity(pd.RangeIndex(vectors.size), lambda x: self.vectors(x).ravel(), self.depends)
        joint = _joint([entries], x, typical, covariance).reshape(vectors.shape * 2)
        own = np.einsum("iaib,ja,jb->ij", joint, vectors, vectors)
        return (own + own.T + 2 * np.einsum("iajb,ja,ib->ij", joint, vectors, vectors))[self.pairs]


def positions(at: slice) -> Array:
    """A slice of x as `Quantity.depends`."""
    return np.arange(at.start, at.stop)


def standard_errors(fit: FitState, quantity: Quantity) -> Array:
    """The standard error of each value."""
    return np.sqrt(np.maximum(quantity.variances(fit.x, fit.layout.scale, fit.covariance.matrix), 0))


def joint_covariance(fit: FitState, quantities: Sequence[Quantity]) -> Array:
    """The covariance of all the values of several quantities."""
    return _joint(quantities, fit.x, fit.layout.scale, fit.covariance.matrix)


def _joint(quantities: Sequence[Quantity], x: Array, typical: Array, matrix: Array) -> Array:
    slopes = [quantity.slopes(x, typical) for quantity in quantities]
    for _ in range(2):
        matrix = np.vstack([q.carry(slope, matrix[q.depends]) for q, slope in zip(quantities, slopes)]).T
    return matrix
