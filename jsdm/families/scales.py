"""The scale on which the optimiser moves a dispersion.

A dispersion here is an excess variance, whose limit of zero a fit may reach. For ordinary data it is ``t^2``, so that
the limit is the ordinary point t = 0. The engine takes a change of 1 in t as large, and one of 0.001 as nothing. That
fails at extreme magnitudes: proportions of 1e-9 scatter widely with an excess of that size, and `nbinom1` needs one of
1e9 for counts of that size. There the scale is stretched near zero, and becomes logarithmic further out.
"""

from dataclasses import dataclass, replace

import numpy as np

from jsdm.arrays import Array

HUGE_COUNT = 1e5
"""Above this, a log-density is worth the time that it takes to keep its terms small.

The terms of a count of 1e9 are 2e10. If the engine summed those that depend on eta apart from those that do not,
rounding would hide the last steps of the search.
"""


@dataclass(frozen=True)
class Scale:
    """The excess variance ``unit (s^2 + floor)``, where ``s = sinh(bend t) / bend``, or t if `bend` is 0."""

    floor: float = 1e-10
    unit: float = 1.0
    bend: float = 0.0

    def stretched(self, unit: float) -> "Scale":
        """The scale for data in which the excess matters from a smaller size; a `unit` from 1 up changes nothing."""
        unit = min(float(unit), 1.0)
        return replace(self, unit=unit, bend=float(np.sqrt(1 - unit)))

    def excess(self, t: Array) -> Array:
        """The excess variance at t."""
        root = np.sinh(self.bend * t) / self.bend if self.bend else t
        return self.unit * (root * root + self.floor)

    def precision(self, t: Array) -> Array:
        """The inverse of the excess."""
        return 1 / self.excess(t)

    def slope(self, t: Array) -> Array:
        """The derivative of the excess in t."""
        return self.unit * (np.sinh(2 * self.bend * t) / self.bend if self.bend else 2 * t)

    def position(self, excess: Array) -> Array:
        """The t that gives an excess far above the floor."""
        root = np.sqrt(excess / self.unit)
        return np.arcsinh(self.bend * root) / self.bend if self.bend else root


def trait_means(values: Array, used: Array) -> Array:
    """The mean of the used cells in each row; 1, which counts as ordinary, if there are none."""
    count = used.sum(axis=1)
    return np.where(count > 0, np.sum(values, axis=1, where=used) / np.maximum(count, 1), 1.0)
