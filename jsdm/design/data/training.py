"""Choose the cells and traits that a model is fitted to."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.data.grid import take_used
from jsdm.design.data.pairing import OBSERVATION, may_correlate_residuals, observation_numbers, pairing_columns
from jsdm.design.data.reading import (
    CellData,
    RequiredColumns,
    build_sheet,
    cell_values,
    complete_rows,
    constant_within_traits,
    find_needs,
    read_column,
    trait_attributes,
    trait_grid,
)
from jsdm.design.data.responses import Responses, read_responses
from jsdm.design.data.selectors import response_nodes
from jsdm.design.data.unmatched import Unmatched, find_unmatched
from jsdm.design.expressions.evaluator import Evaluator, variables
from jsdm.design.options import Options
from jsdm.design.random.sources import Origin
from jsdm.errors import JsdmError, listing, suggestion, warn
from jsdm.formula.graph import TermGraph
from jsdm.formula.syntax import Node
from jsdm.inputs.frames import as_frame


@dataclass(frozen=True, eq=False)
class Training:
    """The training data, and how they were read.

    Attributes
    ----------
    responses
        The expression for each response column.
    traits
        All traits, with those left out of the fit.
    trait
        Each input cell's position in `traits`.
    constants
        The value of each trait that was left out; NaN for one with no data.
    unmatched
        What ``missing="drop"`` left out because a source or `column_data` lacks it.
    pairing
        The columns that say which cells were measured together: none in wide data, and None if that is not known.
    """

    sheet: CellData
    needs: RequiredColumns
    responses: dict[str, Node]
    traits: pd.Index
    trait: Array
    constants: dict[object, float]
    unmatched: Unmatched
    pairing: list[str] | None


def read_training(
    graph: TermGraph, frame: pd.DataFrame, options: Options, origins: list[Origin], evaluate: Evaluator
) -> Training:
    """Read the data of a fit. `origins` has one for each term."""
    if not len(frame):
        raise JsdmError("The data have no rows. Check the file, and any filter applied to it.")
    name = options.trait if graph.wide or options.trait in frame.columns else None
    if name is None and options.trait != "trait":
        raise JsdmError(
            f"trait={options.trait!r} is not a column of the data. {suggestion(options.trait, frame.columns)}"
        )
    nodes = response_nodes(graph.response, frame, evaluate)
    described = [] if options.column_data is None else list(as_frame(options.column_data, "column_data").columns)
    aliases = [name, "trait"] if name else []
    rows = [".row"] if graph.wide or name is None else []
    positions = [list(origin.positions) for origin in origins]
    needs = find_needs(graph, [*frame.columns, *described, *aliases, *rows], positions, evaluate)
    _refuse_responses_as_predictors(nodes, needs, frame, evaluate)
    for tier in ("unit", "unit_obs", "cluster"):
        if (column := getattr(options, tier)) is not None and not set(column.split(":")) <= {
            *frame.columns,
            *aliases,
            *rows,
        }:
            raise JsdmError(f"{tier}={column!r} is not a column of the data. {suggestion(column, frame.columns)}")
    responses = read_responses(nodes, graph.wide, frame, name, evaluate)

    own = [
        n
        for n in [*needs.names, *(options.unit or "").split(":")]
        if n and n not in aliases and (n in frame.columns or n in rows)
    ]
    columns = {n: read_column(frame, n) for n in own}
    extras = cell_values(graph, frame, options.weights, evaluate)
    used = ~np.isnan(responses.values)
    wanted: Any = used.any(axis=1) if graph.wide else used
    labelled = {} if graph.wide or name is None else {name: np.where(responses.trait < 0, np.nan, 0)}
    complete = complete_rows(frame, columns | dict(extras.values()) | labelled, wanted, options)
    if dropped := int((wanted & ~complete).sum()):
        warn(f"Left out {dropped} of {len(frame)} rows, which lack a covariate or a grouping.")
    unmatched = Unmatched(np.zeros(len(frame), bool), np.zeros(len(responses.traits), bool), [])
    if options.missing == "drop":
        unmatched = find_unmatched(graph, origins, frame, responses.traits, needs, options, wanted & complete)
        complete &= ~unmatched.rows
        used &= ~unmatched.traits[responses.trait]
    counts = complete & (extras["weights"][1] > 0) if "weights" in extras else complete
    used &= counts[:, None] if graph.wide else counts

    constants = _constants(responses, used, unmatched.traits)
    kept = ~responses.traits.isin(list(constants)) if constants else np.ones(len(responses.traits), bool)
    trait = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[responses.trait]
    used &= trait >= 0
    named = [n for n in needs.names if n not in aliases]
    attributes = trait_attributes(options.column_data, responses.traits[kept], frame.columns, named)
    if options.column_data is not None and not attributes:
        warn("column_data has no effect, since the formula uses none of its columns. Add a term such as x:size.")
    for n, column in attributes.items():
        if n in columns:
            raise JsdmError(f"{n!r} is a column of both the data and column_data. Rename or drop one of them.")
        if pd.isna(column).any():
            raise JsdmError(
                f"{n!r} in column_data is missing for {listing(responses.traits[kept][pd.isna(column)])}. Fill it in."
            )
        attributes[n] = take_used(column, np.arange(len(column)))
    if not graph.wide and kept.sum() > 1:
        free = {n: column for n, column in columns.items() if n not in needs.pinned}
        attributes |= constant_within_traits(free, trait, used, int(kept.sum()))
    columns = {n: column for n, column in columns.items() if n not in attributes}
    base = trait_grid(responses.traits[kept], name, attributes)
    values = {k: v for k, (_, v) in extras.items()}
    pairing = None
    if may_correlate_residuals(graph, options, len(base.traits)):
        read = {*columns, *attributes, *aliases, *(part.text for part in graph.response.walk())}
        spare = frame[[options.unit_obs] if options.unit_obs in frame.columns else frame.columns.difference(read)]
        pairing = [] if graph.wide else pairing_columns(columns, [*needs.groupings, *needs.pinned], spare, trait, used)
    if pairing is not None:
        columns[OBSERVATION] = observation_numbers(frame, pairing)
    sheet = build_sheet(base, columns, needs, replace(responses, trait=trait), used, complete, values)
    sheet = replace(sheet, dropped=dropped)
    return Training(sheet, needs, nodes, responses.traits, responses.trait, constants, unmatched, pairing)


def _refuse_responses_as_predictors(
    nodes: dict[str, Node], needs: RequiredColumns, frame: pd.DataFrame, evaluate: Evaluator
) -> None:
    names = set(needs.names)
    for node in nodes.values():
        for column in variables(node, frame.columns, evaluate.scope):
            if column.text in names and (node.kind == "name" or len(nodes) > 1):
                raise column.error(
                    f"{column.text!r} is a response and also a predictor or grouping. Leave it out of one side; "
                    f"traits(..., -{column}) takes it from the responses."
                )


def _constants(responses: Responses, used: Array, unmatched: Array) -> dict[object, float]:
    """The traits that never vary, with their values, after a warning; the `unmatched` ones have had theirs."""
    values = responses.values / responses.size if np.ndim(responses.size) else responses.values
    if used.ndim == 2:
        low = values.min(axis=0, where=used, initial=np.inf)
        high = values.max(axis=0, where=used, initial=-np.inf)
    else:
        low = np.full(len(responses.traits), np.inf)
        high = np.full(len(responses.traits), -np.inf)
        np.minimum.at(low, responses.trait[used], values[used])
        np.maximum.at(high, responses.trait[used], values[used])
    steady = (low == high) & ((low == 0) | (low == 1) | (np.ndim(responses.size) == 0))
    empty = low > high
    if (steady | empty).all():
        problem = "has no values" if empty.all() else "never varies"
        remedy = "Supply more data."
        if len(low) > 1 and (low == 1).all():
            remedy = "If only presences are listed, fill in the absences with jsdm.to_long(..., fill=0)."
        raise JsdmError(f"There is nothing to fit: {listing(responses.traits)} {problem} in the rows given. {remedy}")
    for which, problem in (
        (steady, "never vary, and are predicted as constants"),
        (empty & ~unmatched, "have no values"),
    ):
        if which.any():
            warn(f"Left out {which.sum()} traits that {problem}: {listing(responses.traits[which], 10)}.")
    return {responses.traits[i]: float(low[i]) if steady[i] else np.nan for i in np.flatnonzero(steady | empty)}
