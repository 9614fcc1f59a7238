"""Which columns of a table label its sites, and the join of two tables by those labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jsdm.errors import JsdmError, listing, suggestion
from jsdm.inputs.frames import ROW_NUMBERS, as_column, as_frame, has_row_numbers, holds_responses, labelled
from jsdm.inputs.labels import fold_labels, is_identifier, label_text, match_labels


def join(table: pd.DataFrame, sites: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A table with the columns of `sites` added, row by row, where the labels in its `keys` match."""
    table, keys = with_labels(table, sites, keys, "data")
    sites = with_row_numbers(sites, table[keys])
    shared = [key for key in keys if key in sites.columns or key in sites.index.names]
    sites, own = with_labels(sites, table[keys], shared, "environment")
    if len(own) != len(shared or keys):
        raise JsdmError(f"The environment has none of the columns {listing(keys)}. Name its labels alike.")
    if both := [name for name in sites.columns if name in table.columns and name not in own]:
        raise JsdmError(f"Both tables have the columns {listing(both)}. Drop or rename them, or name them in site=.")
    codes, labels = site_labels(table, shared or keys, "data")
    known, available = site_labels(sites, own, "environment")
    rows = match_labels(labels, [available[code] for code in known], "the sites", "the environment")[codes]
    added = sites.drop(columns=own).iloc[rows].set_axis(table.index)
    return pd.concat([table, added], axis=1)


def with_labels(
    table: pd.DataFrame, other: pd.DataFrame | None, keys: list[str], what: str, skip: Sequence[str] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """The table with its sites' labels in columns, and those columns."""
    theirs = [] if other is None else [*other.columns, *filter(None, other.index.names)]
    in_index = [name for name in table.index.names if isinstance(name, str) and name not in table.columns]
    names = [name for name in [*in_index, *table.columns] if name not in skip]
    common = set(fold_labels(theirs)) if theirs else set()
    keys = keys or [name for name, key in zip(names, fold_labels(names)) if key in common] or in_index
    if len(keys) == 1 and keys[0] not in names and labelled(table) and not in_index:
        return with_column(table, keys[0], table.index), keys
    for key in keys:
        if key not in names:
            raise JsdmError(f"The {what} has no column {key!r} to label its sites. {suggestion(key, names)}")
    if keys:
        return (table.reset_index(in_index) if in_index else table), keys
    if labelled(table):
        if other is not None and _counts_rows(table) and _counts_rows(other) and len(table) != len(other):
            raise JsdmError(
                f"The two tables only number their rows, and have {len(table)} and {len(other)} of them, so it is "
                "unclear which rows belong together. Give both a column that labels the sites."
            )
        return with_labels(table, None, ["site"], what)
    if names and (not holds_responses(table[names[0]]) or is_identifier(names[0])):
        return table, names[:1]
    if len(found := [name for name in names if is_identifier(name)]) == 1:
        return table, found
    raise JsdmError(
        f"It is not clear which column of the {what} labels its sites. Name it with site=. If the row numbers are "
        "the labels, give their column a heading, or name the index with rename_axis('site')."
    )


def with_row_numbers(sites: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """The environment with its numeric row names as a column, if they are what the other table's `labels` refer to."""
    if not has_row_numbers(sites) or labels.shape[1] != 1 or labels.dtypes.iloc[0].kind not in "iuf":
        return sites
    key = labels.columns[0]
    if fold_labels([key])[0] in fold_labels(sites.columns) or any(map(is_identifier, sites.columns)):
        return sites
    for name, column in sites.select_dtypes("integer").items():
        if _counts_rows(sites) and column.is_unique and labels[key].isin(column).all():
            raise JsdmError(
                f"The sites may be the environment's row numbers or its column {name!r}. "
                f"Call the one that labels them {key!r}."
            )
    return with_column(sites, key, sites.index)


def _counts_rows(table: pd.DataFrame) -> bool:
    """Whether the row names only count the rows, from 1 as R does or from 0 as pandas does."""
    if not has_row_numbers(table) or table.empty:
        return False
    return table.index[0] in (0, 1) and bool((np.diff(table.index) == 1).all())


def with_column(table: pd.DataFrame, name: str, labels: pd.Index) -> pd.DataFrame:
    """A table with labels as its first column."""
    if labels.dtype == ROW_NUMBERS:
        labels = labels.astype(np.int64)
    return as_frame(pd.concat([pd.DataFrame({name: labels}), table.reset_index(drop=True)], axis=1))


def site_labels(table: pd.DataFrame, keys: list[str], what: str) -> tuple[Any, list[str]]:
    """Each row's site as a code, and the sites' labels."""
    for key in keys:
        if (gaps := pd.isna(as_column(table[key]))).any():
            raise JsdmError(f"{key!r} is missing in row {table.index[gaps.argmax()]} of the {what}. Fill it in.")
    codes, found = pd.MultiIndex.from_frame(table[keys]).factorize() if keys[1:] else pd.factorize(table[keys[0]])
    return codes, [" / ".join(map(label_text, site)) if keys[1:] else label_text(site) for site in found]
