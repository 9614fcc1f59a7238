"""Which cells were measured together, and so may have correlated residuals.

In wide data those are the cells of a row. In long data with several rows for each species, a formula such as
``value ~ 0 + trait + phylo_dep(0 + trait | species)`` does not say which values come from one individual. Some column
must, since the order of the rows is no part of the data.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.options import Options
from jsdm.errors import JsdmError
from jsdm.families import get_family
from jsdm.formula.graph import TermGraph
from jsdm.inputs.frames import Column, as_column, codes_of, combine

OBSERVATION = ".observation"
"""The column, added to the data, whose value is the same for cells that were measured together."""


def may_correlate_residuals(graph: TermGraph, options: Options, traits: int) -> bool:
    """Whether it can matter which cells were measured together."""
    asked = dict(options.family).values() if isinstance(options.family, Mapping | pd.Series) else [options.family]
    normal = any(get_family(family).normal for family in asked)
    return normal and traits > 1 and bool(graph.terms) and options.dispersion == "auto"


def pairing_columns(
    columns: dict[str, Column], groupings: list[str], spare: pd.DataFrame, trait: Array, used: Array
) -> list[str] | None:
    """The columns of long data that gather the used cells into the fewest sets of distinct traits, if any do.

    The formula's own `columns` are tried first, and only then its `groupings` with one of the `spare` columns.
    """
    codes = {name: codes_of(column)[0][used] for name, column in columns.items()}
    groupings = [name for name in groupings if name in codes]

    def count_sets(names: list[str]) -> float:
        """Infinite unless no set holds a trait twice, and most hold several."""
        sets, members = combine([codes[name] for name in names], int(used.sum()))
        distinct = len(combine([sets, trait[used]], len(sets))[1]) == len(sets)
        return len(members) if distinct and np.median(np.bincount(sets)[sets]) > 1 else np.inf

    def with_spare() -> Iterator[list[str]]:
        for name in sorted(spare.columns):
            try:
                codes[name] = codes_of(as_column(spare[name]))[0][used]
            except JsdmError:  # a column that holds neither numbers nor labels
                continue
            if (codes[name] >= 0).all():
                yield [*groupings, name]

    own = [groupings, list(columns), *([*groupings, name] for name in columns if name not in groupings)]
    for candidates in (own, with_spare()):
        count, names = min(((count_sets(names), names) for names in candidates), default=(np.inf, []))
        if np.isfinite(count):
            return names
    return None


def observation_numbers(frame: pd.DataFrame, pairing: list[str]) -> Array:
    """A number for each row of a table, the same for those that agree in the `pairing` columns; else its own."""
    if not pairing or not set(pairing) <= set(frame.columns):
        return np.arange(len(frame))
    return combine([codes_of(as_column(frame[name]))[0] for name in pairing], len(frame))[0]
