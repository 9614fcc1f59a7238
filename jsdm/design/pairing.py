"""Which cells of long data were measured together, where a formula's columns leave that open.

With several rows for each species, ``value ~ 0 + trait + phylo_dep(0 + trait | species)`` does not say which values
come from one individual. Only a correlated residual needs to know, and the order of the rows must not be what tells it.
"""

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.grid import Grid
from jsdm.errors import JsdmError
from jsdm.inputs.frames import Column, as_column, codes_of, combine


def has_replicates(grid: Grid) -> bool:
    """Whether some rows of the grid agree in every column."""
    codes = [codes_of(column)[0] for column in grid.by_row.values()]
    return len(combine(codes, grid.size)[1]) < grid.size


def pairing_column(spare: pd.DataFrame, columns: dict[str, Column], trait: Array, used: Array) -> str | None:
    """The spare column that, with the formula's, gathers the used cells into the fewest sets of distinct traits."""
    cells = int(used.sum())
    known = combine([codes_of(column)[0][used] for column in columns.values()], cells)[0]
    sizes = {}
    for name in spare.columns:
        try:
            codes = codes_of(as_column(spare[name]))[0][used]
        except JsdmError:  # a column that holds neither numbers nor labels
            continue
        sets, members = combine([known, codes], cells)
        distinct_traits = len(combine([sets, trait[used]], cells)[1]) == cells
        if distinct_traits and (codes >= 0).all() and np.median(np.bincount(sets)[sets]) > 1:
            sizes[name] = len(members)
    return min(sizes, key=lambda name: (sizes[name], name), default=None)
