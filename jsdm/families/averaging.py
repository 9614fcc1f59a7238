"""Averages over a normal distribution of the linear predictor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jsdm.arrays import Array, Cells

_MOST_NODES = 400


def normal_average(function: Callable[[Array], Array], mean: Array, variance: Cells, sharpness: Any = 1.0) -> Array:
    """The average of a bounded function that changes over distances of about ``1 / sharpness``.

    Gauss-Hermite needs few nodes for a narrow distribution; for a wide one the trapezoid rule needs fewer.
    """
    sd = np.sqrt(variance)
    widest = float(np.nanmax(sd * sharpness, initial=0))
    if widest < 1:
        nodes, weights = np.polynomial.hermite_e.hermegauss(3 + int(10 * widest))
    else:
        nodes = np.linspace(-5.5, 5.5, min(int(8 + 10 * widest), _MOST_NODES))
        weights = np.exp(-0.5 * nodes**2)
    return np.asarray(sum(weight * function(mean + node * sd) for node, weight in zip(nodes, weights / weights.sum())))
