"""A criterion against the rank, and a likelihood against rho."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import special

from jsdm.plots.elements.style import (
    BLUE,
    GREY,
    RED,
    add_legend,
    as_text,
    coverage_text,
    make_axis,
    series_style,
    set_labels,
)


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
    ax = make_axis(ax)
    table = pd.DataFrame(values)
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
        ylabel = ylabel or getattr(values, "name", names[0])
        handles = []
        names = []
    if chosen is not None:
        handles.append(ax.axvline(chosen, color=GREY, linestyle="--", linewidth=0.9, zorder=0))
        names.append(f"chosen: {chosen}")
    if handles:
        add_legend(ax, handles, names)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    set_labels(ax, xlabel, ylabel)
    return ax


def profile_curve(
    profile: pd.DataFrame, estimate: float, interval: tuple[float, float], alpha: float, ax: Axes | None
) -> Axes:
    """Draw a table of `rho` and `loglik`, with the cut that gives the interval."""
    ax = make_axis(ax)
    lower, upper = interval
    ax.plot(profile["rho"], profile["loglik"] - profile["loglik"].max(), color=BLUE, linewidth=1.4)
    ax.axhline(-special.chdtri(1, alpha) / 2, color=GREY, linestyle=":", linewidth=0.9)
    band = ax.axvspan(lower, upper, color=BLUE, alpha=0.12, linewidth=0)
    (peak,) = ax.plot(estimate, 0, "o", color=RED, markersize=5, clip_on=False, zorder=3)
    names = [f"estimate: {estimate:.2f}", f"{coverage_text(alpha)}: {lower:.2f} to {upper:.2f}"]
    add_legend(ax, [peak, band], names, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    # The likelihood can plunge at an end of the range, which would flatten the part that matters.
    floor = max(ax.get_ylim()[0], -3 * special.chdtri(1, alpha))
    ax.set(xlim=(0, 1), ylim=(floor, -0.05 * floor))
    set_labels(ax, "Source strength, \N{GREEK SMALL LETTER RHO}", "Profile log-likelihood, less its maximum")
    return ax
