"""Sparse Cholesky factors: analyse a pattern once, then factor, solve and invert on it many times.

Values travel in one flat storage array. `Pattern.locate` says where an entry of the matrix lives in it, and the
selected inverse comes back in the same layout.
"""

from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array, ranges
from jsdm.errors import JsdmError
from jsdm.linalg.dense import Cholesky

_PANEL_WIDTH = 32
MAX_ENTRIES = 400_000_000


class Factor(Protocol):
    """H = L L', up to a permutation hidden in L. `logdet` is NaN when H is not positive definite."""

    logdet: float

    def forward(self, rhs: Array) -> Array:
        """Solve L y = rhs."""

    def backward(self, rhs: Array) -> Array:
        """Solve L' x = rhs."""

    def selected_inverse(self) -> Array:
        """The inverse at every stored entry."""


class Pattern(Protocol):
    """The layout of a symmetric matrix's lower triangle, fill included."""

    storage: int

    def locate(self, rows: Array, cols: Array) -> Array:
        """The storage position of each entry, given in either triangle."""

    def factor(self, values: Array) -> Factor:
        """Factor the matrix with these stored values, which it may overwrite."""


def analyse(groups: Array, rows: Array, cols: Array, reused: bool = True, seldom: bool = False) -> Pattern:
    """Choose a layout for a symmetric matrix.

    Parameters
    ----------
    groups
        For each variable, its group, numbered from 0. A group's variables are eliminated together as a dense block.
    rows, cols
        The non-zero entries; repeats and either triangle are fine.
    reused
        False for a matrix that is factored once, where LAPACK on a fairly large matrix beats loading compiled code.
    seldom
        Whether a whole fit factors it so few times that the same holds for a small matrix with much fill.
    """
    size = len(groups)
    if size <= (150 if reused else 2000):
        return DensePattern(size)
    count = int(groups.max()) + 1
    first = groups[rows]
    second = groups[cols]
    apart = first != second
    ends = np.minimum(first, second)[apart], np.maximum(first, second)[apart]
    graph = sp.csc_array((np.ones(len(ends[0])), ends), shape=(count, count))
    density = 2 * graph.nnz / count**2
    if (density > 0.3 or (seldom and size <= 600 and density > 0.08)) and size**2 <= MAX_ENTRIES:
        return DensePattern(size)
    return SupernodalPattern(groups, graph)


class DensePattern:
    """Every entry is stored."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.storage = size * size

    def locate(self, rows: Array, cols: Array) -> Array:
        return np.maximum(rows, cols) * self.size + np.minimum(rows, cols)

    def factor(self, values: Array) -> Factor:
        return Cholesky(values.reshape(self.size, self.size))


class Panels(NamedTuple):
    """Supernode s owns columns ``first[s]:first[s+1]``, dense on ``rows[start[s]:start[s+1]]``, from ``offset[s]``."""

    first: Array
    start: Array
    rows: Array
    offset: Array
    owner: Array


class SupernodalPattern:
    """Groups in approximate minimum degree order, merged into panels of columns that share their rows."""

    def __init__(self, groups: Array, graph: sp.csc_array) -> None:
        order, pointers, below = _eliminate(graph)
        position = np.empty_like(order)
        position[order] = np.arange(len(order))
        self.order = np.argsort(position[groups], kind="stable")
        self.rank = np.empty_like(self.order)
        self.rank[self.order] = np.arange(len(groups))
        widths = np.bincount(groups)[order]
        begins = np.concatenate([[0], np.cumsum(widths)])

        counts = np.diff(pointers)
        parent = np.append(below, -1)[np.minimum(pointers[:-1] + 1, len(below))]
        continues = (counts[:-1] == counts[1:] + 1) & (parent[:-1] == np.arange(1, len(order)))
        opens = np.concatenate([[True], ~continues])
        run_start = np.maximum.accumulate(np.where(opens, begins[:-1], 0))
        opens[1:] |= np.diff((begins[:-1] - run_start) // _PANEL_WIDTH) > 0
        heads = np.flatnonzero(opens)

        members = below[ranges(pointers[heads], counts[heads])]
        start = np.concatenate([[0], np.cumsum(widths[members])])[np.concatenate([[0], np.cumsum(counts[heads])])]
        first = np.append(begins[heads], len(groups))
        offset = np.concatenate([[0], np.cumsum(np.diff(first) * np.diff(start))])
        self.storage = int(offset[-1])
        if self.storage > MAX_ENTRIES:
            raise JsdmError(
                f"The random effects need a factor of {8e-9 * self.storage:.0f} GB. Use latent(d=...) in place of dep "
                "or unique=True on the structured terms, a coarser mesh, or fewer crossed terms."
            )
        owner = np.repeat(np.arange(len(heads)), np.diff(first))
        self.panels = Panels(first, start, ranges(begins[members], widths[members]), offset, owner)
        self._keys = np.repeat(np.arange(len(heads)), np.diff(start)) * len(groups) + self.panels.rows

    def locate(self, rows: Array, cols: Array) -> Array:
        rows = self.rank[rows]
        cols = self.rank[cols]
        rows, cols = np.maximum(rows, cols), np.minimum(rows, cols)
        first, start, _, offset, owner = self.panels
        panel = owner[cols]
        within = np.searchsorted(self._keys, panel * len(owner) + rows) - start[panel]
        return offset[panel] + (cols - first[panel]) * np.diff(start)[panel] + within

    def factor(self, values: Array) -> Factor:
        return SupernodalFactor(self, values)


class SupernodalFactor:
    """A factor held in panels."""

    def __init__(self, pattern: SupernodalPattern, values: Array) -> None:
        from jsdm.linalg import panels

        self.pattern = pattern
        self.values = values
        self.logdet = panels.load().factor(values, *pattern.panels)

    def forward(self, rhs: Array) -> Array:
        from jsdm.linalg import panels

        out = np.take(rhs, self.pattern.order, axis=0)
        panels.load().forward(self.values, *self.pattern.panels, out.reshape(len(out), -1))
        return out

    def backward(self, rhs: Array) -> Array:
        from jsdm.linalg import panels

        out = np.array(rhs, order="C")
        panels.load().backward(self.values, *self.pattern.panels, out.reshape(len(out), -1))
        return np.take(out, self.pattern.rank, axis=0)

    def selected_inverse(self) -> Array:
        from jsdm.linalg import panels

        return panels.load().invert(self.values, *self.pattern.panels)


def _eliminate(graph: sp.csc_array) -> tuple[Array, Array, Array]:
    """The elimination order of a graph, and the factor's pattern by columns, diagonal included."""
    import qdldl

    identity = sp.eye_array(graph.shape[0], format="csc")
    edges = sp.csc_array((-np.ones(graph.nnz), graph.indices, graph.indptr), shape=graph.shape)
    degree = np.diff(edges.indptr) + np.bincount(edges.indices, minlength=graph.shape[0])
    lower, _, order = qdldl.Solver(sp.csc_matrix(edges + sp.diags_array(degree + 1.0)), upper=True).factors()
    filled = sp.csc_array((np.ones(len(lower.indices)), lower.indices, lower.indptr), shape=graph.shape) + identity
    filled.sort_indices()
    return np.asarray(order, np.int64), filled.indptr.astype(np.int64), filled.indices.astype(np.int64)
