"""Predictions along a gradient."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jsdm.plots.elements.points import jittered
from jsdm.plots.elements.style import BLUE, FONT, GREY, AxesLike, make_axes, name_groups, set_labels


def response_curves(
    table: pd.DataFrame, data: pd.DataFrame | None, labels: tuple[str, str], note: str | None, ax: AxesLike
) -> list[Axes]:
    """Draw `est`, `lower` and `upper` against `x` for each `panel`, over the `y` of the data.

    A Categorical `x` gets points with error bars. `labels` name the two axes, and `note` heads a new figure.
    """
    count = table["panel"].nunique()
    columns = count if count <= 3 else 3 if count in (5, 6, 9) else 4 if count <= 20 else 6
    size = (4.2, 3.2) if count == 1 else (2.1 * columns + 0.3, 1.75 * -(-count // columns) + 0.5)
    axes = make_axes(ax, count, size, columns)
    groups = table["x"].cat.categories if isinstance(table["x"].dtype, pd.CategoricalDtype) else None
    for number, (one, (name, curve)) in enumerate(zip(axes, table.groupby("panel", sort=False, observed=True))):
        if groups is None:
            one.fill_between(curve["x"], curve["lower"], curve["upper"], color=BLUE, alpha=0.2, linewidth=0)
            one.plot(curve["x"], curve["est"], color=BLUE, linewidth=1.4)
        else:
            one.vlines(curve["x"].cat.codes, curve["lower"], curve["upper"], color=BLUE, linewidth=1.4)
            one.plot(curve["x"].cat.codes, curve["est"], "o", color=BLUE, markersize=5)
            name_groups(one, groups)
            one.set_xlim(-0.5, len(groups) - 0.5)
        if data is not None:
            _observations(one, data[data["panel"] == name], groups, curve["est"].median())
        below = ax is not None or number + columns >= count
        beside = ax is not None or number % columns == 0
        set_labels(one, labels[0] if below else None, labels[1] if beside else None, name)
    if ax is None and note:
        axes[0].figure.suptitle(note, fontsize=FONT)
    return axes


def _observations(ax: Axes, data: pd.DataFrame, groups: pd.Index | None, typical: float) -> None:
    x = jittered(data["x"].to_numpy(float) if groups is None else groups.get_indexer(pd.Index(data["x"])))
    faint = float(np.clip(6 / np.sqrt(len(x) + 1), 0.1, 0.6))
    ax.scatter(x, data["y"], s=6, color=GREY, alpha=faint, linewidths=0, rasterized=len(x) > 2000, zorder=1)
    # On a log link a band can soar at the end of a gradient, which would flatten everything else.
    low = min(typical, data["y"].min())
    high = max(typical, data["y"].max())
    if (span := high - low) > 0 and ax.get_ylim()[1] > high + span:
        ax.set_ylim(min(low, ax.dataLim.y0) - 0.05 * span, high + 0.6 * span)
