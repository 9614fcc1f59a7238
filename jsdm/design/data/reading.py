"""Read a table into a grid, for fitting or for prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.data.grid import Grid, Placement, arrange, take_used
from jsdm.design.data.responses import Responses, read_numbers
from jsdm.design.expressions.evaluator import Evaluator, variables
from jsdm.design.options import Options
from jsdm.errors import JsdmError, suggestion
from jsdm.formula.graph import TermGraph
from jsdm.formula.syntax import Node
from jsdm.inputs.frames import Column, as_column, as_frame, labelled
from jsdm.inputs.labels import match_labels

MAX_CELLS = 200_000_000


@dataclass(frozen=True, eq=False)
class RequiredColumns:
    """The columns that a formula reads.

    Attributes
    ----------
    groupings, covariates
        A column can be both. Covariates include coordinates and times.
    joint
        Sets of columns that one expression or grouping reads together.
    pinned
        Columns that belong to rows even if they happen to be constant within traits.
    """

    groupings: list[str]
    covariates: list[str]
    joint: list[set[str]]
    pinned: set[str]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.groupings + self.covariates))


@dataclass(frozen=True, eq=False)
class CellData:
    """A table as a grid. The arrays are those of `Problem`; `dropped` counts input rows left out."""

    grid: Grid
    placement: Placement
    y: Array
    observed: Array
    size: Any = 1
    weights: Any = 1
    offset: Any = 0
    variance: Any = 0
    dropped: int = 0


def find_needs(
    graph: TermGraph, available: list[str], positions: list[list[Node]], evaluate: Evaluator
) -> RequiredColumns:
    """What the right side reads. `positions` holds each term's coordinate or time columns."""
    factors = [*graph.fixed.factors]
    groupings = []
    joint = []
    pinned: set[str] = set()

    def read(nodes: Any) -> list[str]:
        return [name.text for node in nodes for name in variables(node, available, evaluate.scope)]

    for term, columns in zip(graph.terms, positions):
        factors += [*term.design.factors, *(term.lv_covariates.factors if term.lv_covariates else ()), *columns]
        names = read(node for node in term.grouping if not (columns and node.text == "coords"))
        groupings += names
        joint.append({*names, *read(columns)})
        pinned.update(joint[-1] if columns else ())
    joint += [set(read([node])) for node in factors]
    return RequiredColumns(list(dict.fromkeys(groupings)), list(dict.fromkeys(read(factors))), joint, pinned)


def attribute_table(column_data: Any, taken: pd.Index) -> pd.DataFrame:
    """`column_data`, indexed by trait. Its labels stay a column too, unless their name is `taken`."""
    table = as_frame(column_data, "column_data")
    if not labelled(table) and len(table.columns):
        return table.set_index(table.columns[0], drop=table.columns[0] in taken)
    return table


def trait_attributes(column_data: Any, traits: pd.Index, taken: pd.Index, wanted: list[str]) -> dict[str, Column]:
    """The `wanted` columns that `column_data` has, in the order of the traits."""
    if column_data is None:
        return {}
    table = attribute_table(column_data, taken)
    table = table.iloc[match_labels(traits, table.index, "the traits", "column_data")]
    return {name: as_column(table[name]) for name in wanted if name in table.columns}


def read_column(frame: pd.DataFrame, name: str) -> Column:
    """A column of the data; ``.row`` numbers its rows."""
    return np.arange(len(frame)) if name == ".row" else as_column(frame[name])


def cell_values(
    graph: TermGraph, frame: pd.DataFrame, weights: Any, evaluate: Evaluator
) -> dict[str, tuple[str, Array]]:
    """Offsets, weights and known variances for each input row, each with what to call it in an error."""
    found: dict[str, tuple[str, Array]] = {}
    if graph.offsets:
        total = np.sum([read_numbers(node, frame, evaluate) for node in graph.offsets], axis=0)
        found["offset"] = " + ".join(f"offset({node})" for node in graph.offsets), total
    if isinstance(weights, str):
        if weights not in frame.columns:
            raise JsdmError(f"weights={weights!r} is not a column of the data. {suggestion(weights, frame.columns)}")
        found["weights"] = weights, read_numbers(Node("name", weights), frame, evaluate)
    elif weights is not None:
        if isinstance(weights, pd.Series) and not weights.index.equals(frame.index):
            weights = weights.iloc[match_labels(frame.index, weights.index, "the data's index", "the weights' index")]
        if np.shape(weights) != (len(frame),):
            raise JsdmError(f"weights must name a column or hold one number for each of the {len(frame)} rows.")
        table = pd.DataFrame({"weights": np.asarray(weights)}, frame.index)
        found["weights"] = "weights", read_numbers(Node("name", "weights"), table, evaluate)
    if (known := graph.known_variance) is not None:
        # A matrix is a term of its own (see `sampling`), and leaves the cells no other known variance.
        matrix = known.kind == "name" and known.text not in frame.columns and known.text in evaluate.scope.used
        found["variance"] = known.label, np.zeros(len(frame)) if matrix else read_numbers(known, frame, evaluate)
    for kind, (name, values) in found.items():
        if kind != "offset" and (values < 0).any():
            raise JsdmError(f"{name!r} is negative in row {frame.index[(values < 0).argmax()]}. Use values from 0.")
    return found


def complete_rows(frame: pd.DataFrame, columns: dict[str, Any], wanted: Array, options: Options | None) -> Array:
    """Which rows have every column. A gap in a `wanted` row is an error unless the options drop such rows."""
    complete = np.ones(len(frame), bool)
    for name, column in columns.items():
        gaps = pd.isna(column)
        if (gaps & wanted).any() and not (options and options.missing == "drop"):
            remedy = "or pass missing='drop' to leave those rows out" if options else "or leave those rows out"
            raise JsdmError(
                f"{name!r} is missing in {(gaps & wanted).sum()} rows, first in row "
                f"{frame.index[(gaps & wanted).argmax()]}. Fill it in, {remedy}."
            )
        complete &= ~gaps
    return complete


def constant_within_traits(columns: dict[str, Column], trait: Array, used: Array, count: int) -> dict[str, Column]:
    """The columns of long data that describe the trait, such as a species' body size, by trait."""
    cells = np.flatnonzero(used)
    first = np.zeros(count, int)
    first[trait[cells]] = cells
    found = {}
    for name, column in columns.items():
        values = column.codes if isinstance(column, pd.Categorical) else column
        if np.ptp(values[first]) > 0 and (values[cells] == values[first][trait[cells]]).all():
            found[name] = take_used(column, first)
    return found


def build_sheet(
    base: Grid,
    columns: dict[str, Column],
    needs: RequiredColumns,
    responses: Responses,
    used: Array,
    complete: Array,
    extras: dict[str, Array],
) -> CellData:
    """Arrange the cells.

    Parameters
    ----------
    base
        The traits and their columns.
    columns, extras
        The other columns and the cell values, for each input row.
    responses
        With `trait` numbered as in `base`.
    used, complete
        The cells that need a place, and the input rows that may have one.
    """
    trait = responses.trait
    wide = responses.trait.ndim == 2
    count = len(base.traits)
    mixed = [
        names for names in needs.joint if names & set(base.by_trait) and (names & set(columns) or names & needs.pinned)
    ]
    carried = {name for names in mixed for name in names if name in base.by_trait}
    if wide and not carried:
        member = np.flatnonzero(used.any(axis=1))
        row: Array = np.full(len(used), -1)
        row[member] = np.arange(len(member))
        row = row[:, None]
        by_row = {name: take_used(column, member) for name, column in columns.items()}
    else:
        source = np.repeat(np.arange(len(used)), used.shape[1]) if wide else slice(None)
        flat = np.broadcast_to(trait, used.shape).ravel()
        keys = {name: column[source] for name, column in columns.items()}
        keys |= {name: base.by_trait[name][flat] for name in sorted(carried)}
        row, member = arrange(keys, flat, used.ravel(), complete[source] & (flat >= 0))
        row = row.reshape(used.shape)
        by_row = {name: take_used(column, member) for name, column in keys.items()}
    if count * len(member) > MAX_CELLS:
        raise JsdmError(
            f"The data make a grid of {len(member):,} rows by {count:,} traits, over the limit of {MAX_CELLS:,} cells. "
            "A covariate or grouping that differs between the traits of one unit multiplies the rows; leave it out."
        )
    placement = Placement(row, trait)
    shape = (count, len(member))

    def place(values: Any, fill: float) -> Any:
        return placement.scatter(values[:, None] if wide and values.ndim == 1 else values, shape, fill)

    y = place(responses.values, np.nan)
    observed = ~np.isnan(y) & placement.scatter(used, shape, False)
    cells = {name: np.nan_to_num(place(values, 0.0), copy=False) for name, values in extras.items()}
    if np.ndim(responses.size):
        cells["size"] = place(responses.size, 1.0)
    return CellData(
        Grid(len(member), base.traits, base.trait_name, by_row, base.by_trait), placement, y, observed, **cells
    )


def trait_grid(traits: pd.Index, name: str | None, attributes: dict[str, Column]) -> Grid:
    """A grid with traits and no rows yet."""
    labels = pd.Categorical.from_codes(np.arange(len(traits)), dtype=pd.CategoricalDtype(traits), validate=False)
    return Grid(0, traits, name, {}, attributes | ({name: labels, "trait": labels} if name else {}))
