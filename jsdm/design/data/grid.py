"""Long or wide data, arranged as traits by rows.

A row gathers the cells that share all their covariates and groupings, at most one from each trait. Columns that only
vary between traits are kept by trait. If an expression needs both kinds at once, every cell gets a row of its own.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.formula.syntax import Node
from jsdm.inputs.frames import Column, codes_of, combine, without_unused


@dataclass(frozen=True, eq=False)
class Placement:
    """Where the cells of an input table went.

    Attributes
    ----------
    row, trait
        For long input, one of each per input row. For wide input they broadcast to (input rows, traits). -1 marks a
        cell that has no place.
    unknown
        The cells of the grid, if any, whose fixed effects the data of the fit cannot estimate.
    """

    row: Array
    trait: Array
    unknown: Array | None = None

    @property
    def wide(self) -> bool:
        return self.trait.ndim == 2

    def gather(self, cells: Array) -> Array:
        """A (traits, rows) array in the input's order, flattened; NaN for cells that are unknown or have no place."""
        if self.unknown is not None:
            cells = np.where(self.unknown, np.nan, cells)
        values = cells[self.trait, self.row].astype(float, copy=False)
        if self.row.min(initial=0) < 0 or self.trait.min(initial=0) < 0:
            values[np.broadcast_to((self.row < 0) | (self.trait < 0), values.shape)] = np.nan
        return values.ravel()

    def scatter(self, values: Any, shape: tuple[int, int], fill: Any) -> Array:
        """The reverse of `gather`, for values that broadcast against the input's cells."""
        cells = np.full((shape[0] + 1, shape[1] + 1), fill)
        cells[self.trait, self.row] = values  # cells with no place land in the margin
        return cells[:-1, :-1]


@dataclass(frozen=True, eq=False)
class Grid:
    """The columns that a formula uses, by row and by trait. `trait_name` is None for a single response."""

    size: int
    traits: pd.Index
    trait_name: str | None
    by_row: dict[str, Column]
    by_trait: dict[str, Column]

    def on_traits(self, node: Node) -> bool:
        """Whether an expression depends on the trait alone."""
        names = [part.text for part in node.walk() if part.kind == "name"]
        return self.mentions_traits(node) and all(n in self.by_trait or n not in self.by_row for n in names)

    def mentions_traits(self, node: Node) -> bool:
        return any(part.kind == "name" and part.text in self.by_trait for part in node.walk())

    def is_trait(self, node: Node) -> bool:
        """Whether a node is the trait column, by either of its names."""
        return node.kind == "name" and self.trait_name is not None and node.text in (self.trait_name, "trait")

    def take(self, rows: Array | slice) -> "Grid":
        size = len(np.arange(self.size)[rows])
        return replace(self, size=size, by_row={name: column[rows] for name, column in self.by_row.items()})


def arrange(columns: dict[str, Column], trait: Array, used: Array, placeable: Array) -> tuple[Array, Array]:
    """Group long cells into rows, sorted by their columns.

    Cells that repeat a trait and all columns are replicates, and go to successive rows. Rows are made for the `used`
    cells; the other `placeable` ones join a row if it has room for them.

    Returns
    -------
    row, member
        Each cell's row or -1, and one cell of each row.
    """
    cells = np.concatenate([np.flatnonzero(used), np.flatnonzero(placeable & ~used)])
    key = combine([codes_of(column)[0][cells] for column in columns.values()], len(cells))[0]
    pair, first = combine([key, trait[cells]], len(cells))
    replicate = np.zeros(len(cells), np.int64)
    if len(first) < len(cells):
        order = np.argsort(pair, kind="stable")
        counts = np.bincount(pair)
        replicate[order] = np.arange(len(cells)) - np.repeat(np.cumsum(counts) - counts, counts)
    number, member = combine([key, replicate], len(cells))
    kept = used[cells[member]]
    row = np.full(len(trait), -1)
    row[cells] = np.where(kept, np.cumsum(kept) - 1, -1)[number]
    return row, cells[member[kept]]


def take_used(column: Column, positions: Array) -> Column:
    """Some values of a column, without the categories that no longer occur."""
    return without_unused(column[positions])
