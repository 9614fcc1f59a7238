"""The figures of group factor analysis."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from jsdm.errors import JsdmError
from jsdm.plots.elements.style import (
    BLUE,
    FONT,
    GREY,
    PLAIN,
    RED,
    add_legend,
    as_text,
    make_axis,
    series_style,
    set_labels,
    set_ticks,
)

_MOST_NAMES = 60
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


def elbo_plot(elbo: pd.Series, ranks: pd.Series, ax: Axes | None) -> Axes:
    """Draw the bound after each sweep, with a mark wherever the number of factors changed."""
    ax = make_axis(ax)
    changed = ranks.diff().fillna(0) != 0
    ax.plot(elbo.index, elbo, color=BLUE, linewidth=1.4)
    (marks,) = ax.plot(elbo.index[changed], elbo[changed], "o", color=RED, markersize=4)
    if changed.any():
        add_legend(
            ax, [marks], [f"removal or addition ({ranks.iloc[0]} to {ranks.iloc[-1]} factors)"], loc="lower right"
        )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    set_labels(ax, "Sweep", "Evidence lower bound")
    return ax


def hinton_plot(loadings: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw loadings, indexed by group and variable, as squares; or as bars, if the variables are too many to name."""
    if loadings.empty:
        raise JsdmError("The fit kept no factors, so there are no loadings to draw.")
    values = loadings.to_numpy()
    count, factors = loadings.shape
    named = len(loadings) <= _MOST_NAMES
    ax = make_axis(ax, (2.2 + 0.24 * factors, 1.2 + 0.24 * count if count < 32 else 8.5))
    share = (np.abs(values) / np.abs(values).max()).reshape(-1, 1, 1)
    sides = 0.92 * np.sqrt(share) if named else np.concatenate([0.92 * share, np.ones_like(share)], axis=2)
    centres = np.indices(values.shape)[::-1].reshape(2, -1).T
    colours = np.where(values.ravel() < 0, BLUE, RED).tolist()
    ax.add_collection(PolyCollection(list(centres[:, None] + sides * _CORNERS), facecolors=colours, linewidths=0))
    codes, groups = pd.factorize(loadings.index.get_level_values(0))
    for name, size, end in zip(groups, np.bincount(codes), np.bincount(codes).cumsum() - 0.5):
        ax.axhline(end, color=GREY, linewidth=0.6)
        place: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "va": "center", "rotation": 270}
        ax.text(1.02, end - size / 2, as_text(name), fontsize=FONT, **place, **PLAIN)
    set_ticks(ax, "x", loadings.columns, FONT - 2, rotation=90 * (factors > 9))
    set_ticks(ax, "y", loadings.index.get_level_values(1) if named else [], FONT - 2)
    ax.set(xlim=(-0.5, factors - 0.5), ylim=(count - 0.5, -0.5), aspect="equal" if named else "auto")
    ax.tick_params(length=0)
    keys = [Patch(color=RED), Patch(color=BLUE)]
    add_legend(ax, keys, ["positive", "negative"], loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def subset_plot(table: pd.DataFrame, label: str, ax: Axes | None) -> Axes:
    """Draw a bar for each subset of groups in each column of a table."""
    count, series = table.shape
    ax = make_axis(ax, (5.5, 1 + count * min(0.2 + 0.07 * series, 0.7)))
    height = 0.8 / series
    rows = np.arange(count) + height / 2 - 0.4
    bars = [ax.barh(rows + k * height, table.iloc[:, k], height, color=series_style(k)[0]) for k in range(series)]
    if series > 1:
        add_legend(ax, bars, table.columns, "Group", loc="upper left", bbox_to_anchor=(1, 1))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=table.to_numpy().dtype.kind == "i", steps=[1, 2, 5, 10]))
    set_ticks(ax, "y", table.index)
    ax.set_ylim(count - 0.4, -0.6)
    set_labels(ax, label, "Groups involved")
    return ax
