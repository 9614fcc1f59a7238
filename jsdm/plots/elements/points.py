"""Points: coloured by a column, or spread so that they show."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jsdm.arrays import Array
from jsdm.errors import JsdmError
from jsdm.plots.elements.style import BLUE, PALE, SEQUENTIAL, add_colourbar, add_legend, series_style

_MOST_GROUPS = 30


def jittered(values: Array) -> Array:
    """Values spread a little if they take few distinct ones, so that their points do not pile up."""
    distinct = np.unique(values)
    if len(distinct) > min(_MOST_GROUPS, len(values) / 3):
        return values
    step = np.diff(distinct).min() if len(distinct) > 1 else 1.0
    return values + step * np.random.default_rng(0).uniform(-0.25, 0.25, len(values))


def check_colours(colour: pd.Series | None) -> None:
    """Refuse more groups than a reader could tell apart."""
    if colour is not None and colour.dtype.kind not in "iuf" and colour.nunique() > _MOST_GROUPS:
        raise JsdmError(
            f"{colour.name!r} has {colour.nunique()} groups, and colours can tell at most {_MOST_GROUPS} apart. "
            "Colour by a coarser column."
        )


def scatter_by(ax: Axes, points: Array, colour: pd.Series | None, **key: Any) -> None:
    """Scatter points, with a colour bar for numbers or a legend for groups. `key` places the legend."""
    look: dict[str, Any] = {
        "s": np.clip(2500 / len(points), 5, 24),
        "alpha": float(np.clip(18 / np.sqrt(len(points)), 0.3, 1)),
        "linewidths": 0.3,
        "edgecolors": "white",
        "zorder": 2,
    }
    if colour is None:
        ax.scatter(*points.T, color=BLUE, **look)
        return
    known = colour.notna().to_numpy()
    blank = [] if known.all() else [ax.scatter(*points[~known].T, color=PALE, **look)]
    if colour.dtype.kind in "iuf":
        drawn = ax.scatter(points[known, 0], points[known, 1], c=colour[known].to_numpy(float), cmap=SEQUENTIAL, **look)
        add_colourbar(ax, drawn, colour.name, location="bottom", shrink=0.5)
        return
    groups = pd.Categorical(colour).remove_unused_categories()
    styles = map(series_style, range(len(groups.categories)))
    handles = [
        ax.scatter(*points[groups.codes == code].T, color=shade, marker=marker, **look)
        for code, (shade, marker) in enumerate(styles)
    ]
    names = [*groups.categories, *["missing"] * len(blank)]
    add_legend(ax, handles + blank, names, colour.name, **key)
