"""Tables and phrases that the toolkit's printed summaries share."""

import numpy as np
import pandas as pd

_MOST_ROWS = 50
MOST_AXES = 10


def variance_table(variances: pd.Series, shares: pd.Series) -> pd.DataFrame:
    """Each axis's variance, its share, and the running total of those."""
    return pd.DataFrame({"variance": variances, "proportion": shares, "cumulative": shares.cumsum()})


def largest_rows(table: pd.DataFrame, name: str) -> tuple[pd.DataFrame, list[str]]:
    """The rows with the largest entries, in their own order, and a note if any are left out."""
    if len(table) <= _MOST_ROWS:
        return table, []
    kept = np.sort(np.argsort(-table.abs().to_numpy().max(axis=1))[:_MOST_ROWS])
    return table.iloc[kept], [f"The {_MOST_ROWS} largest of {len(table)} variables are shown; .{name} has them all."]


def aligned(table: pd.DataFrame) -> pd.DataFrame:
    """Numbers of about one size, with their decimal points in line."""
    return table.map(lambda value: f"{value:z.3f}")
