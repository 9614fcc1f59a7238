"""A criterion against the rank, with the choice marked."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jsdm.plots.style import GREY, add_legend, as_text, make_axis, series_style, set_labels


def rank_curve(
    values: pd.Series | pd.DataFrame,
    errors: pd.Series | pd.DataFrame | None = None,
    *,
    chosen: int | None = None,
    xlabel: str = "Rank",
    ylabel: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a rank or scree curve.

    Parameters
    ----------
    values
        Indexed by rank. A table gives a curve for each column, named in a legend.
    errors
        The half-lengths of error bars, labelled like `values`. Columns that it lacks get none.
    chosen
        The rank to mark.
    xlabel, ylabel
        `ylabel` is a Series' name by default.
    ax
        Where to draw; a new figure by default.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, table = make_axis(ax), pd.DataFrame(values)
    if isinstance(errors, pd.Series):
        errors = errors.to_frame(table.columns[0])
    handles: list[Any] = []
    for number, (name, curve) in enumerate(table.items()):
        colour, marker = series_style(number)
        bars = errors[name].reindex(table.index).to_numpy(float) if errors is not None and name in errors else None
        look: dict[str, Any] = {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1.2, "capsize": 2}
        handles.append(ax.errorbar(np.asarray(table.index), curve.to_numpy(float), bars, **look))
    names = list(map(as_text, table.columns))
    if len(names) == 1:
        ylabel, handles, names = ylabel or getattr(values, "name", names[0]), [], []
    if chosen is not None:
        handles.append(ax.axvline(chosen, color=GREY, linestyle="--", linewidth=0.9, zorder=0))
        names.append(f"chosen: {chosen}")
    if handles:
        add_legend(ax, handles, names)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    set_labels(ax, xlabel, ylabel)
    return ax
