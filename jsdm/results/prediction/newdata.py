"""Forecasts for a table, in chunks."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.data.grid import Placement
from jsdm.design.data.responses import read_numbers
from jsdm.design.newdata import NewData, is_wide, read_new, row_weights, warn_of_unknown
from jsdm.design.random.meta_v import SAMPLE, with_samples
from jsdm.engine import Forecast, Problem, at_targets, at_training, join, posterior_map
from jsdm.errors import JsdmError
from jsdm.formula.syntax import Node
from jsdm.inputs.frames import TableLike, as_frame
from jsdm.results.state import FitState

_CHUNK_VALUES = 2_500_000


class Piece(NamedTuple):
    """Consecutive rows of a table. The forecasts' rows, side by side, are those that `placement` refers to."""

    forecasts: Iterator[Forecast]
    placement: Placement
    trait: Array


def table_of(fit: FitState, newdata: TableLike | None) -> pd.DataFrame:
    """The new data as a table, or the training data."""
    frame = fit.assembly.frame if newdata is None else as_frame(newdata, "newdata")
    if not len(frame):
        raise JsdmError("newdata has no rows. Leave it out to use the data of the fit.")
    return frame


def hidden_terms(fit: FitState, re_form: str | Sequence[str] | None) -> frozenset[int]:
    """The terms that `re_form` leaves out."""
    tiers = fit.spec.term_names
    if isinstance(re_form, str) and re_form == "all":
        return frozenset()
    levels = [] if re_form is None else [re_form] if isinstance(re_form, str) else re_form
    if not np.iterable(levels) or not all(isinstance(level, str) for level in levels):
        raise JsdmError(f"re_form={re_form!r} must be 'all', None for no random effects, or the levels to keep.")
    return frozenset(tiers.modelled) - {number for level in levels for number in tiers.matching(level)}


def read_rows(
    fit: FitState,
    frame: pd.DataFrame,
    rows: slice = slice(None),
    hidden: frozenset[int] = frozenset(),
    given: Any = None,
) -> NewData:
    """Read some rows of a table. Only in the training data do rows have ``.row`` levels that the fit knows."""
    training = fit.assembly.frame
    own = frame is training or (
        bool({".row", SAMPLE} & {*fit.assembly.training.needs.names} or fit.problem.residual) and frame.equals(training)
    )
    part = (with_samples(fit.spec.terms, frame) if own else frame).iloc[rows]
    if own:
        part = part.assign(**{".row": np.arange(len(frame))[rows]})
    return read_new(fit.assembly, part, hidden, given, own, _sizing_weights(fit, part, own))


def _sizing_weights(fit: FitState, part: pd.DataFrame, own: bool) -> Array | None:
    """The weights of some rows, if the fit takes them for precisions or trials and the table has them."""
    assembly = fit.assembly
    name = fit.assembly.weights
    if not assembly.spec.weighting.where(assembly.spec.traits, "precisions", "proportions", "successes").any():
        return None
    if isinstance(name, str) and name in part.columns:
        return np.nan_to_num(read_numbers(Node("name", name), part, assembly.spec.evaluate))
    weights = row_weights(assembly)
    return weights[part[".row"]] if own and weights is not None else None


def pieces(
    fit: FitState, frame: pd.DataFrame, hidden: frozenset[int] = frozenset(), given: Any = None, whole: bool = False
) -> Iterator[Piece]:
    """Forecast a table. It is read in one piece if `whole`, or if its rows inform each other through `given`."""
    training = fit.assembly.training
    problem = fit.problem
    placement = training.sheet.placement
    placed = ((placement.row >= 0) | (placement.trait < 0)).all()
    if frame is fit.assembly.frame and placed and given is None and not any(problem.terms[i].on_traits for i in hidden):
        warn_of_unknown(fit.assembly, placement)
        yield Piece(at_training(problem, fit.x, hidden), placement, training.trait)
        return
    whole = whole or (given is not None and not (is_wide(fit.assembly, frame) and _unrelated(fit, frame)))
    most = len(frame) if whole else _chunk_rows(problem)
    begin = 0
    cells = 1
    while begin < len(frame):
        new = read_rows(fit, frame, slice(begin, begin := begin + most * cells), hidden, given)
        # Long data may have several cells in each row of the model, and then more of them fit in a piece.
        cells = min(max(len(new.placement.row) // max(new.rows.rows, 1), 1), problem.traits)
        forecasts = [at_targets(join(problem, new.rows, hidden), fit.x)] if new.rows.rows else []
        yield Piece(iter(forecasts), new.placement, new.trait)


def _chunk_rows(problem: Problem) -> int:
    """How many rows to forecast at once. Each holds its cells, and the covariances of its scores."""
    table = posterior_map(problem)
    slots = table.slots.stop - table.slots.start
    border = sum(len(term.design.features) for term in problem.terms if term.on_traits) * problem.traits
    # Each chunk pays for the training rows again, so none is smaller than they are.
    return max(_CHUNK_VALUES // (problem.traits + 5 + slots * (4 * slots + border)), problem.rows)


def _unrelated(fit: FitState, frame: pd.DataFrame) -> bool:
    """Whether no random effect joins two rows of a wide table."""
    for term, labels, _, _ in fit.terms:
        names = list(labels.levels.columns)
        if term.on_traits or term.block.source or (set(names) <= set(frame) and frame.duplicated(names).any()):
            return False
    return True
