"""Series in time whose correlation is a power of the gap, as a tridiagonal precision."""

from abc import abstractmethod

import numpy as np

from jsdm.arrays import Array
from jsdm.covariance.source import Precision, VaryingSource, selection


class Series(VaryingSource):
    """Independent series of variance 1, in which each value depends on the past through the one before it.

    Parameters
    ----------
    series, time
        The number of each level's series, and its time.
    typical
        A usual gap between times, across which the first guess at the correlation is a half.
    """

    def __init__(self, series: Array, time: Array, typical: float, start: float = 0.0) -> None:
        order = np.lexsort((time, series))
        continues = np.diff(series[order]) == 0
        gaps = np.diff(time[order])
        moves = ~continues | (gaps > 0)
        node = np.empty(len(order), int)
        node[order] = np.append(0, np.cumsum(moves))
        self.typical = typical
        self.gaps = gaps[moves & continues]
        self.earlier = np.flatnonzero(continues[moves])
        nodes = np.arange(moves.sum() + 1)
        entries = np.append(nodes, self.earlier + 1), np.append(nodes, self.earlier)
        super().__init__(selection(node, len(nodes)), entries, (start,))

    @abstractmethod
    def correlations(self, parameter: float) -> tuple[Array, Array]:
        """The correlation across each gap, and its slope."""

    def compute(self, parameters: tuple[float, ...]) -> Precision:
        (parameter,) = parameters
        r, slope = self.correlations(parameter)
        inverse = 1 / ((1 - r) * (1 + r))

        def values(base: float, at_ends: Array, between: Array) -> Array:
            diagonal = np.full(self.nodes, base)
            diagonal[self.earlier] += at_ends
            diagonal[self.earlier + 1] += at_ends
            return np.append(diagonal, between)

        change = values(0.0, 2 * r * slope * inverse**2, -(1 + r**2) * slope * inverse**2)
        slopes = (Precision(change, 2 * (r * slope) @ inverse, np.zeros(self.levels)),)
        return Precision(values(1.0, r**2 * inverse, -r * inverse), np.log(inverse).sum(), np.ones(self.levels), slopes)


class Autoregressive(Series):
    """The correlation across k whole steps is ``phi^k``. The parameter is ``atanh(phi)``."""

    def __init__(self, series: Array, time: Array, typical: float) -> None:
        super().__init__(series, time, typical, np.arctanh(0.5 ** (1 / typical)))

    def correlations(self, parameter: float) -> tuple[Array, Array]:
        phi = np.tanh(parameter)
        return phi**self.gaps, self.gaps * phi ** (self.gaps - 1) * (1 - phi**2)

    def report(self, parameters: Array) -> dict[str, float]:
        return {"phi": float(np.tanh(parameters[0]))}

    def bounds(self, name: str) -> tuple[float, float]:
        return -1.0, 1.0


class OrnsteinUhlenbeck(Series):
    """The correlation across a gap is ``exp(-rate gap)``. The parameter is log rate, give or take a constant."""

    def correlations(self, parameter: float) -> tuple[Array, Array]:
        decay = self._rate(parameter) * self.gaps
        return np.exp(-decay), -decay * np.exp(-decay)

    def report(self, parameters: Array) -> dict[str, float]:
        rate = self._rate(parameters[0])
        return {"rate": float(rate), "half_life": float(np.log(2) / rate)}

    def _rate(self, parameter: float) -> float:
        return np.exp(parameter) * np.log(2) / self.typical
