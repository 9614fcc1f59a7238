"""Choose the cells and traits that a model is fitted to."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.expressions import Evaluator, variables
from jsdm.design.grid import take_used
from jsdm.design.options import Options
from jsdm.design.reading import (
    Needs,
    Sheet,
    build_sheet,
    cell_values,
    complete_rows,
    constant_within_traits,
    find_needs,
    read_column,
    trait_attributes,
    trait_grid,
)
from jsdm.design.responses import Responses, read_responses
from jsdm.design.selectors import response_nodes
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
    """

    sheet: Sheet
    needs: Needs
    responses: dict[str, Node]
    traits: pd.Index
    trait: Array
    constants: dict[object, float]


def read_training(
    graph: TermGraph, frame: pd.DataFrame, options: Options, positions: list[list[Node]], evaluate: Evaluator
) -> Training:
    """Read the data of a fit. `positions` holds each term's coordinate or time columns."""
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
    counts = complete & (extras["weights"][1] > 0) if "weights" in extras else complete
    used &= counts[:, None] if graph.wide else counts

    constants = _constants(responses, used)
    kept = ~responses.traits.isin(list(constants)) if constants else np.ones(len(responses.traits), bool)
    trait = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[responses.trait]
    used &= trait >= 0
    attributes = trait_attributes(options.column_data, responses.traits[kept], frame.columns)
    attributes = {n: attributes[n] for n in needs.names if n in attributes and n not in aliases}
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
    base, values = trait_grid(responses.traits[kept], name, attributes), {k: v for k, (_, v) in extras.items()}
    sheet = build_sheet(base, columns, needs, replace(responses, trait=trait), used, complete, values)
    return Training(replace(sheet, dropped=dropped), needs, nodes, responses.traits, responses.trait, constants)


def _refuse_responses_as_predictors(
    nodes: dict[str, Node], needs: Needs, frame: pd.DataFrame, evaluate: Evaluator
) -> None:
    names = set(needs.names)
    for node in nodes.values():
        for column in variables(node, frame.columns, evaluate.scope):
            if column.text in names and (node.kind == "name" or len(nodes) > 1):
                raise column.error(
                    f"{column.text!r} is a response and also a predictor or grouping. Leave it out of one side; "
                    f"traits(..., -{column}) takes it from the responses."
                )


def _constants(responses: Responses, used: Array) -> dict[object, float]:
    """The traits that never vary, with their values, after a warning."""
    values = responses.values / responses.size if np.ndim(responses.size) else responses.values
    if used.ndim == 2:
        low, high = values.min(axis=0, where=used, initial=np.inf), values.max(axis=0, where=used, initial=-np.inf)
    else:
        low, high = np.full(len(responses.traits), np.inf), np.full(len(responses.traits), -np.inf)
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
    for which, problem in ((steady, "never vary, and are predicted as constants"), (empty, "have no values")):
        if which.any():
            warn(f"Left out {which.sum()} traits that {problem}: {listing(responses.traits[which], 10)}.")
    return {responses.traits[i]: float(low[i]) if steady[i] else np.nan for i in np.flatnonzero(steady | empty)}
