"""Functions of the parameters, and their covariance by the delta method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.results.fitted import Fitted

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


def positions(at: slice) -> Array:
    """A slice of x as `Quantity.depends`."""
    return np.arange(at.start, at.stop)


def standard_errors(fit: Fitted, quantity: Quantity) -> Array:
    """The standard error of each value."""
    slopes, at, matrix = quantity.slopes(fit.x, fit.layout.typical), quantity.depends, fit.covariance.matrix
    if quantity.elementwise:
        return np.abs(slopes) * np.sqrt(np.maximum(matrix.diagonal()[at], 0))
    return np.sqrt(np.maximum(np.einsum("jv,jv->v", matrix[np.ix_(at, at)] @ slopes, slopes), 0))


def joint_covariance(fit: Fitted, quantities: Sequence[Quantity]) -> Array:
    """The covariance of all the values of several quantities."""
    slopes = [quantity.slopes(fit.x, fit.layout.typical) for quantity in quantities]
    matrix = fit.covariance.matrix
    for _ in range(2):
        matrix = np.vstack([q.carry(slope, matrix[q.depends]) for q, slope in zip(quantities, slopes)]).T
    return matrix
