"""Append the rows to be predicted to the data that inform them, which gives the problem that `forecast` solves."""

from dataclasses import replace

import numpy as np

from jsdm.arrays import Array, Cells
from jsdm.engine.predict.forecast import AugmentedRows
from jsdm.engine.problem import CELL_FIELDS, Design, Problem
from jsdm.errors import JsdmError


def join(training: Problem, rows: Problem, hidden: frozenset[int] = frozenset()) -> AugmentedRows:
    """The augmented problem for some rows, whose terms extend the training terms' levels.

    Observed cells of `rows` are conditioned on. They replace the training row with their levels, if there is only one.
    """
    hidden = hidden | rows.errors | {i for i, term in enumerate(rows.terms) if (term.level < 0).any()}
    both = stack(training, _without(rows, hidden))
    given = training.rows + np.flatnonzero(rows.observed.any(axis=0))
    key = _keys(both)
    # A row has a residual of its own, even if it stands in for a training row.
    levels = _keys(both, both.residual) if both.residual else key
    old = levels[: training.rows]
    kept = ~(np.isin(old, levels[given]) & (np.bincount(old)[old] == 1))
    if all(not t.on_traits and t.block.source is None and np.bincount(t.level).max() == 1 for t in training.terms):
        # Rows are independent, so only those that share a level with a target can matter.
        kept &= np.any([np.isin(t.level, r.level) for t, r in zip(training.terms, rows.terms)], axis=0)
    with_data = np.concatenate([np.flatnonzero(kept), given])

    place = np.full(key.max() + 1, -1)
    place[key[with_data[::-1]]] = np.arange(len(with_data))[::-1]
    wanted, first = np.unique(key[training.rows :], return_index=True)
    first = first[place[wanted] < 0]
    wanted = wanted[place[wanted] < 0]
    place[wanted] = len(with_data) + np.arange(len(wanted))
    augmented = both.take(np.concatenate([with_data, training.rows + first]))
    new = np.zeros((len(rows.terms), augmented.rows), bool)
    for flags, term, fitted in zip(new, augmented.terms, training.terms):
        if not term.on_traits:
            flags[:] = ~np.isin(term.level, fitted.level[kept])
    return AugmentedRows(augmented, len(with_data), rows, place[key[training.rows :]], new, hidden)


def _without(rows: Problem, hidden: frozenset[int]) -> Problem:
    """The rows with no share in hidden terms on the traits, or in terms that they have no level of."""
    terms = list(rows.terms)
    for i in hidden:
        term = terms[i]
        if term.on_traits or (term.level < 0).any():
            if rows.observed.any():
                raise JsdmError(
                    "given= needs the columns of every term, and no term on the traits left out by re_form."
                )
            design = replace(term.design, features=np.zeros(term.design.features.shape))
            terms[i] = replace(term, design=design, level=np.maximum(term.level, 0))
    return replace(rows, terms=tuple(terms))


def _keys(problem: Problem, ignored: frozenset[int] = frozenset()) -> Array:
    """A number for each row, the same for rows that have the same random part in all but the `ignored` terms."""
    key = np.zeros(problem.rows, np.int64)
    for term in (term for i, term in enumerate(problem.terms) if i not in ignored):
        parts = [feature for feature in term.design.features if np.ptp(feature)] + [term.level] * (not term.on_traits)
        for part in parts:
            values, codes = np.unique(part, return_inverse=True)
            key = np.unique(key * len(values) + codes, return_inverse=True)[1]
    return key


def stack(first: Problem, second: Problem) -> Problem:
    """The rows of both, with the second's blocks."""

    def cells(a: Cells, b: Cells) -> Cells:
        if np.ndim(a) == np.ndim(b) == 0:
            return a
        return np.hstack([np.broadcast_to(a, first.y.shape), np.broadcast_to(b, second.y.shape)])

    def design(a: Design, b: Design) -> Design:
        return replace(b, features=np.hstack([a.features, b.features]))

    terms = tuple(
        replace(
            b,
            design=design(a.design, b.design),
            level=b.level if b.on_traits else np.append(a.level, b.level),
            lv_covariates=np.hstack([a.lv_covariates, b.lv_covariates]),
        )
        for a, b in zip(first.terms, second.terms)
    )
    arrays = {name: cells(getattr(first, name), getattr(second, name)) for name in CELL_FIELDS}
    return second.with_rows(design(first.fixed, second.fixed), terms, **arrays)
