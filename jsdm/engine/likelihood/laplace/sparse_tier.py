"""The middle tier of the elimination: effects that rows share, on trees, pedigrees, meshes and plain groupings.

The rows' scores are ``B u`` for a constant sparse B, so the nodes' information is ``Q + B' G B`` with one small block
of G for each row. One sparse map takes those blocks to the factor's storage; its transpose takes the selected inverse
back to the covariance of each row's scores.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from jsdm.arrays import Array
from jsdm.covariance.source import Precision, Source
from jsdm.covariance.sources.independent import Independent
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.problem import Problem
from jsdm.linalg.sparse import Factor, analyse


class Field(NamedTuple):
    """One component's effects: `width` values at each node of a source, at `span` among all nodes."""

    source: Source
    width: int
    span: slice
    parameters: slice


class FieldPrecisions(NamedTuple):
    """Each field's precision at some x."""

    precisions: list[Precision]
    matrices: list[sp.csr_array]
    logdet: float


class SparseTier:
    """The structure of the sparse tier, analysed once."""

    def __init__(self, problem: Problem, coefficient_map: CoefficientMap, reused: bool = True) -> None:
        loads = coefficient_map.pattern[coefficient_map.slots].astype(float)
        local = loads[: coefficient_map.row_slots]
        shared = loads[coefficient_map.row_slots :]
        through_rows = (shared @ local.T).any(axis=1)
        coupled = (shared @ shared.T > 0) | np.outer(through_rows, through_rows)
        self.slots = len(shared)
        self.rows = problem.rows
        self.size = 0
        self.exact = problem.gaussian
        self.fields: list[Field] = []
        groups = []
        slot = []
        index = []
        value = []
        for component in (c for c in coefficient_map.components if c.tier == "sparse"):
            term = problem.terms[component.term]
            width = len(component.columns)
            source = term.block.source if component.related else Independent(term.block)
            assert source is not None
            first = coefficient_map.layout.terms[component.term].source.start
            span = slice(self.size, self.size + source.nodes * width)
            self.fields.append(Field(source, width, span, slice(first, first + len(source.start))))
            slots = np.arange(component.slots.start, component.slots.stop) - coefficient_map.row_slots
            member = component.column == np.arange(width)[:, None]
            count, kind = connected_components(member @ coupled[np.ix_(slots, slots)] @ member.T)
            groups.append((span.start + np.arange(source.nodes)[:, None] * count + kind).ravel())
            for node, weight in _taps(source.projection, term.level):
                slot.append(slots)
                index.append(span.start + node * width + component.column[:, None])
                value.append(weight * term.design.features[component.feature])
            self.size = span.stop
        taps = np.concatenate(slot), np.concatenate(index), np.concatenate(value)
        self._assemble(np.concatenate(groups), *taps, coupled, reused)
        self._fixed_prior: FieldPrecisions | None = None

    def _assemble(self, groups: Array, slot: Array, index: Array, value: Array, coupled: Array, reused: bool) -> None:
        rows = self.rows
        across = np.arange(self.rows)
        scores = (slot[:, None] * rows + across).ravel()
        self.to_scores = sp.csr_array((value.ravel(), (scores, index.ravel())), shape=(self.slots * rows, self.size))
        self.from_scores = self.to_scores.T
        a, b = np.nonzero(np.tril(coupled[np.ix_(slot, slot)]))
        self.pairs = np.nonzero(np.tril(coupled))
        number = np.zeros(coupled.shape, int)
        number[self.pairs] = number[self.pairs[::-1]] = np.arange(len(self.pairs[0]))
        first = index[a]
        second = index[b]
        weight = value[a] * value[b] * (1 + ((a != b)[:, None] & (first == second)))
        entries = [
            [field.span.start + end[:, None] * field.width + np.arange(field.width) for end in field.source.entries]
            for field in self.fields
        ]
        low, high = (np.concatenate([part.ravel() for part in side]) for side in zip((first, second), *entries))
        self.pattern = analyse(np.unique(groups, return_inverse=True)[1], low, high, reused, self.exact)
        self.prior_positions = [self.pattern.locate(*pair) for pair in entries]
        at = (number[slot[a], slot[b]][:, None] * rows + across).ravel(), self.pattern.locate(first, second).ravel()
        self.gather = sp.csr_array((weight.ravel(), at), shape=(len(self.pairs[0]) * rows, self.pattern.storage))
        self.scatter = self.gather.T
        self.diagonal = self.pattern.locate(np.arange(self.size), np.arange(self.size))

    def prior(self, x: Array) -> FieldPrecisions:
        """The precision of every field."""
        if self._fixed_prior is not None:
            return self._fixed_prior
        precisions = [field.source.precision(x[field.parameters]) for field in self.fields]
        matrices = [field.source.matrix(q.values) for field, q in zip(self.fields, precisions)]
        prior = FieldPrecisions(precisions, matrices, sum(f.width * q.logdet for f, q in zip(self.fields, precisions)))
        if not any(q.slopes for q in precisions):
            self._fixed_prior = prior
        return prior

    def times_prior(self, prior: FieldPrecisions, effects: Array) -> Array:
        """Q u."""
        parts = [q @ effects[field.span].reshape(-1, field.width) for field, q in zip(self.fields, prior.matrices)]
        return np.concatenate([part.ravel() for part in parts])

    def scores(self, effects: Array) -> Array:
        """B u, shaped (slots, rows, ...)."""
        return (self.to_scores @ effects).reshape(self.slots, self.rows, *effects.shape[1:])

    def collect(self, scores: Array) -> Array:
        """The transpose of `scores`."""
        return self.from_scores @ scores.reshape(self.slots * self.rows, *scores.shape[2:])

    def factor(self, prior: FieldPrecisions, information: Array) -> Factor:
        """Factor ``Q + B' G B``."""
        stored = self.scatter @ information[self.pairs].ravel()
        for positions, precision in zip(self.prior_positions, prior.precisions):
            stored[positions] += precision.values[:, None]
        return self.pattern.factor(stored)

    def covariance(self, inverse: Array) -> Array:
        """The covariance of each row's scores, from the selected inverse; zero for slots that share no trait."""
        inverse = inverse.copy()
        inverse[self.diagonal] *= 0.5
        values = (self.gather @ inverse).reshape(-1, self.rows)
        values[self.pairs[0] == self.pairs[1]] *= 2
        covariance = np.zeros((self.slots, self.slots, self.rows))
        covariance[self.pairs] = covariance[self.pairs[::-1]] = values
        return covariance

    def add_gradient(
        self, gradient: Array, prior: FieldPrecisions, inverse: Array, root: Array, u: Array, a: Array
    ) -> None:
        """Add the derivatives in the sources' parameters; the effects' covariance is ``inverse + root root'``."""
        for field, precision, positions in zip(self.fields, prior.precisions, self.prior_positions):
            for number, slope in enumerate(precision.slopes, field.parameters.start):
                change = field.source.matrix(slope.values)
                rows, cols = field.source.entries
                mode, adjoint, extra = (v[field.span].reshape(field.source.nodes, -1) for v in (u, a, root))
                trace = (slope.values * (2 - (rows == cols))) @ inverse[positions].sum(axis=1)
                trace += (extra * (change @ extra)).sum()
                quadratic = ((mode + 2 * adjoint) * (change @ mode)).sum()
                gradient[number] += 0.5 * (field.width * slope.logdet - trace - quadratic)


def _taps(projection: sp.csr_array, level: Array) -> list[tuple[Array, Array]]:
    """Each row's first, second, ... node and its weight."""
    begin = projection.indptr[level]
    count = np.diff(projection.indptr)[level]
    spots = [(begin + np.minimum(k, count - 1), k < count) for k in range(count.max())]
    return [(projection.indices[at].astype(np.int64), projection.data[at] * present) for at, present in spots]
