"""A source: the covariance K = A Q^-1 A' between levels, held as a sparse precision Q over nodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.linalg.sparse import Factor, Pattern, analyse

_KEPT = 8


@dataclass(frozen=True)
class Precision:
    """Q at some value of a source's parameters.

    Attributes
    ----------
    values
        Q at the source's `entries`.
    logdet
        The log-determinant of Q.
    variances
        diag K by level or, where that is costly, a function that gives it.
    slopes
        The derivatives of all three in each parameter.
    """

    values: Array
    logdet: float
    variances: Array | Callable[[], Array]
    slopes: tuple["Precision", ...] = ()

    @cached_property
    def diagonal(self) -> Array:
        """The diagonal of K."""
        return self.variances() if callable(self.variances) else self.variances


class Source(ABC):
    """Relationships between the levels of a grouping.

    Attributes
    ----------
    projection
        A, levels by nodes.
    entries
        The rows and columns of Q's lower triangle, without repeats.
    start
        First guesses at the parameters, on an unconstrained scale where a step of 1 is large; empty for a fixed K.
    """

    def __init__(self, projection: sp.csr_array, entries: tuple[Array, Array], start: tuple[float, ...] = ()) -> None:
        self.projection = projection
        self.entries = entries
        self.start = np.array(start, float)
        self.levels, self.nodes = projection.shape

    @abstractmethod
    def precision(self, parameters: Array) -> Precision:
        """Q, with its derivatives."""

    def report(self, parameters: Array) -> dict[str, float]:
        """The parameters as users know them, by name; the first ones match `start` one to one."""
        return {}

    def bounds(self, name: str) -> tuple[float, float]:
        """The range of one of the values in `report`."""
        return 0.0, np.inf

    def unit(self, parameters: Array) -> float:
        """The K that users know over the K used here, for a source that rescales it to steady the optimiser."""
        return 1.0

    def unscaled(self) -> "Source":
        """The same source with a `unit` of 1."""
        return self

    def matrix(self, values: Array) -> sp.csr_array:
        """The whole symmetric matrix with these values at `entries`."""
        layout = self._layout
        return sp.csr_array((values[layout.data - 1], layout.indices, layout.indptr), shape=layout.shape)

    def factor(self, values: Array, reused: bool = False) -> tuple[Pattern, Factor]:
        """The Cholesky factor of Q, and the layout of its selected inverse."""
        pattern, positions = self._reused if reused else self._analyse(False)
        stored = np.zeros(pattern.storage)
        stored[positions] = values
        return pattern, pattern.factor(stored)

    def covariance(self, parameters: Array, levels: Array | slice = slice(None)) -> Array:
        """K among some levels, dense."""
        half = self.factor(self.precision(parameters).values)[1].forward(self.projection[levels].T.toarray())
        return half.T @ half

    def sample(self, parameters: Array, rng: np.random.Generator, count: int) -> Array:
        """Independent draws from N(0, K), as columns."""
        factor = self.factor(self.precision(parameters).values)[1]
        return self.projection @ factor.backward(rng.standard_normal((self.nodes, count)))

    def _analyse(self, reused: bool) -> tuple[Pattern, Array]:
        pattern = analyse(np.arange(self.nodes), *self.entries, reused=reused)
        return pattern, pattern.locate(*self.entries)

    @cached_property
    def _reused(self) -> tuple[Pattern, Array]:
        return self._analyse(True)

    @cached_property
    def _layout(self) -> sp.csr_array:
        """Both triangles, holding each entry's number from 1."""
        rows, cols = self.entries
        number = np.arange(1, len(rows) + 1)
        off = rows != cols
        both = np.append(rows, cols[off]), np.append(cols, rows[off])
        return sp.csr_array((np.append(number, number[off]), both), shape=(self.nodes, self.nodes))


class FixedSource(Source):
    """A source with no parameters."""

    def __init__(self, projection: sp.csr_array, entries: tuple[Array, Array], fixed: Precision) -> None:
        super().__init__(projection, entries)
        self.fixed = fixed

    def precision(self, parameters: Array) -> Precision:
        return self.fixed


class VaryingSource(Source):
    """A source with parameters. The engine asks for each Q several times, so the last few are kept."""

    def __init__(self, projection: sp.csr_array, entries: tuple[Array, Array], start: tuple[float, ...]) -> None:
        super().__init__(projection, entries, start)
        self._recent: dict[tuple[float, ...], Precision] = {}

    @abstractmethod
    def compute(self, parameters: tuple[float, ...]) -> Precision:
        """Q, with its derivative in each parameter."""

    def precision(self, parameters: Array) -> Precision:
        key = tuple(parameters.tolist())
        if (found := self._recent.get(key)) is None:
            found = self.compute(key)
            self._recent = dict([*self._recent.items()][-_KEPT:]) | {key: found}
        return found


def lower_triangle(matrix: sp.sparray) -> tuple[tuple[Array, Array], Array]:
    """The entries of a symmetric matrix as a source holds them, and their values."""
    lower = sp.tril(matrix, format="csr").tocoo()
    return (lower.row.astype(np.int64), lower.col.astype(np.int64)), lower.data


def selection(nodes: Array, count: int) -> sp.csr_array:
    """The projection that gives each level one node; a level with node -1 has no variance."""
    return sp.csr_array((1.0 * (nodes >= 0), np.maximum(nodes, 0), np.arange(len(nodes) + 1)), (len(nodes), count))
