"""Variance partitioning as stacked bars."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from jsdm.plots.elements.style import (
    PALE,
    PALETTE,
    add_legend,
    make_axis,
    name_rows,
    names_width,
    row_pitch,
    set_labels,
)

_HATCHES = ("", "////", "....", "xxxx")  # for components beyond the palette


def stacked_proportions(table: pd.DataFrame, sort: bool, ax: Axes | None) -> Axes:
    """Draw a table of `trait`, `component` and `proportion`, optionally sorted by the first component."""
    shares = table.pivot(index="trait", columns="component", values="proportion")
    shares = shares.loc[table["trait"].unique(), table["component"].unique()]
    if sort:
        shares = shares.sort_values(shares.columns[0], ascending=False, kind="stable")
    pitch = row_pitch(len(shares), ax)
    width = 5 + names_width(shares.index, pitch) + names_width(shares.columns, 1)
    ax = make_axis(ax, (width, max(pitch * len(shares), 0.2 * shares.shape[1]) + 0.8))
    left = np.zeros(len(shares))
    bars = []
    for number, (name, share) in enumerate(shares.fillna(0).items()):
        turn, shade = divmod(number, len(PALETTE) - 1)
        colour, hatch = (PALE, "") if name == "residual" else (PALETTE[shade], _HATCHES[turn % len(_HATCHES)])
        bars.append(ax.barh(range(len(shares)), share, 0.85, left, color=colour, hatch=hatch, edgecolor="white", lw=0))
        left = left + share.to_numpy()
    names = [f"{name} ({mean:.0%})" for name, mean in shares.mean().items()]
    add_legend(ax, bars, names, "Component (mean)", loc="upper left", bbox_to_anchor=(1, 1), alignment="left")
    ax.set(xlim=(0, 1), ylim=(len(shares) - 0.4, -0.6))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.spines["left"].set_visible(False)
    name_rows(ax, "y", shares.index, pitch)
    set_labels(ax, "Share of variance on the link scale")
    return ax
