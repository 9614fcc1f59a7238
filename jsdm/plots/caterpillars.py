"""Estimates with their intervals, a row for each trait or level.

The tables have the columns `row`, `panel`, `estimate`, `lower` and `upper`.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jsdm.arrays import Array
from jsdm.plots.elements.style import (
    BLUE,
    GREY,
    RED,
    AxesLike,
    coverage_text,
    make_axes,
    name_rows,
    names_width,
    row_pitch,
    set_labels,
)

PANEL_WIDTH = 1.7


def caterpillars(table: pd.DataFrame, label: str, alpha: float, sort: bool, ax: AxesLike) -> list[Axes]:
    """Draw panels side by side, with their rows in one order: the table's, or that of the first panel's estimates."""
    rows = pd.Index(table["row"].unique())
    count = table["panel"].nunique()
    if sort:
        first = table[table["panel"] == table["panel"].iloc[0]].set_index("row")["estimate"]
        rows = first.reindex(rows).sort_values(ascending=False, kind="stable").index
    pitch = row_pitch(len(rows), ax)
    size = max(PANEL_WIDTH * count, 3) + names_width(rows, pitch) + 0.3, pitch * len(rows) + 1
    axes = make_axes(ax, count, size)
    draw_panels(axes, table, rows, pitch, label, alpha)
    name_rows(axes[0], "y", rows, pitch)
    return axes


def draw_panels(axes: list[Axes], table: pd.DataFrame, rows: pd.Index, pitch: float, label: str, alpha: float) -> None:
    """Draw a panel on each axis, with the first of `rows` on top. Points are filled if their interval excludes 0."""
    for ax, (name, part) in zip(axes, table.groupby("panel", sort=False, observed=True)):
        position = rows.get_indexer(pd.Index(part["row"]))
        clear = excludes_zero(part)
        colours = np.where(clear, np.where(part["estimate"] > 0, RED, BLUE), GREY)
        width = min(1.0, 10 * pitch + 0.1)
        ax.axvline(0, color="black", linewidth=0.6, zorder=1)
        ax.hlines(position, part["lower"], part["upper"], colors=list(colours), linewidths=width, zorder=2)
        look: dict[str, Any] = {"s": np.clip(45 * pitch, 1, 4.5) ** 2, "linewidths": 0.7 * width, "zorder": 3}
        ax.scatter(part["estimate"], position, c=np.where(clear, colours, "#FFFFFF"), edgecolors=list(colours), **look)
        if len(rows) > 10 and pitch > 0.05:
            # Stripes lead the eye from a name across the panels.
            ax.barh(range(0, len(rows), 2), 1, 1, color="#F3F3F3", transform=ax.get_yaxis_transform(), zorder=0)
        ax.set(ylim=(len(rows) - 0.4, -0.6), yticks=[])
        ax.spines["left"].set_visible(False)
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.tick_params(labeltop=pitch * len(rows) > 9)
        set_labels(ax, f"{label}\n({coverage_text(alpha)})", title=name)


def excludes_zero(table: pd.DataFrame) -> Array:
    """Whether each row's interval lies to one side of 0; an unknown interval does not."""
    return ((table["lower"] > 0) | (table["upper"] < 0)).to_numpy()
