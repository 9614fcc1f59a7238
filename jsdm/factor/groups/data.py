"""Groups of variables measured on the same rows, as one table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jsdm.errors import JsdmError, listing, suggestion
from jsdm.factor.tables import Numbers, as_table


def read_groups(groups: Any, like: Mapping[Any, Numbers] | None = None) -> dict[Any, Numbers]:
    """Each group's table, with the rows in one order. With `like`, just its columns; a group left out is all gaps."""
    if isinstance(groups, list | tuple):
        groups = {f"group{number + 1}": table for number, table in enumerate(groups)}
    if not isinstance(groups, Mapping) or not groups:
        raise JsdmError("groups must be a dict with a table for each group, as in {'plants': plants, 'soil': soil}.")
    if like is not None and (unknown := [name for name in groups if name not in like]):
        raise JsdmError(f"The fit has no group {listing(unknown)}. {suggestion(unknown[0], like)}")
    tables = {name: as_table(data, f"group {name!r}", like[name] if like else None) for name, data in groups.items()}
    lead, first = next((item for item in tables.items() if item[1].indexed), next(iter(tables.items())))
    for name, table in tables.items():
        table = table.aligned(first.rows, first.indexed, f"group {name!r}", f"group {lead!r}")
        tables[name] = replace(table, rows=first.rows)
    if like is None:
        return tables
    return {name: tables.get(name) or _empty(layout, first.rows) for name, layout in like.items()}


def joined(tables: Mapping[Any, Numbers]) -> Numbers:
    """The groups side by side, in a new array whose columns are labelled by group and variable."""
    names = [name for name, table in tables.items() for _ in table.columns]
    variables = [column for table in tables.values() for column in table.columns]
    columns = pd.MultiIndex.from_arrays([names, variables], names=["group", "variable"])
    return Numbers(np.hstack([table.values for table in tables.values()]), next(iter(tables.values())).rows, columns)


def _empty(layout: Numbers, rows: pd.Index) -> Numbers:
    return replace(layout, values=np.full((len(rows), len(layout.columns)), np.nan), rows=rows)
