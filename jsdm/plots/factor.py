"""The scree, biplot and loadings of principal components and factors."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.quiver import Quiver

from jsdm.errors import JsdmError
from jsdm.plots.biplot import biplot
from jsdm.plots.curves import rank_curve
from jsdm.plots.elements.labels import label_points
from jsdm.plots.elements.points import scatter_by
from jsdm.plots.elements.style import BLUE, GREY, PALE, add_colourbar, add_legend, make_axis, set_labels, set_ticks

_MOST_NAMES = 60


def scree_plot(eigenvalues: pd.Series, mean: float, ax: Axes | None) -> Axes:
    """Draw eigenvalues in order, with a line at the variables' mean variance."""
    values = eigenvalues.set_axis(range(1, len(eigenvalues) + 1))
    ax = rank_curve(values, xlabel="Component", ylabel="Eigenvalue", ax=ax)
    add_legend(ax, [ax.axhline(mean, color=GREY, linestyle=":", linewidth=0.9)], ["mean variance"])
    ax.set_ylim(bottom=0)
    return ax


def component_biplot(
    scores: pd.DataFrame, arrows: pd.DataFrame, shares: pd.Series, axes: tuple[int, int], ax: Axes | None
) -> Axes:
    """Draw a biplot whose arrows are coloured by their share of the variance in the plane."""
    names, titles = _chosen(shares, axes)
    squares = (arrows[names] ** 2).sum(axis=1).sort_values(ascending=False, kind="stable")
    named = len(scores) <= _MOST_NAMES
    ax = biplot(scores[names], arrows.loc[squares.index, names], label_scores=named, axis_labels=titles, ax=ax)
    drawn = [one for one in ax.collections if isinstance(one, Quiver)][-1]
    percent = 100 * squares.to_numpy()[: drawn.N] / squares.sum()
    drawn.set(array=percent, cmap="copper_r", alpha=1)
    drawn.width = 0.016
    add_colourbar(ax, drawn, "Contribution to the plane (%)", location="bottom", shrink=0.5)
    return ax


def loading_plot(loadings: pd.DataFrame, shares: pd.Series, axes: tuple[int, int], ax: Axes | None) -> Axes:
    """Draw the variables at their loadings on two factors, or as bars on a lone one."""
    names, titles = _chosen(shares, axes)
    points = loadings[names].to_numpy()
    named = np.argsort(-np.linalg.norm(points, axis=1), kind="stable")[:_MOST_NAMES]
    if len(names) == 1:
        named = named[np.argsort(points[named, 0], kind="stable")]
        ax = make_axis(ax, (5.0, 1 + 0.2 * len(named)))
        ax.barh(range(len(named)), points[named, 0], color=BLUE)
        set_ticks(ax, "y", loadings.index[named])
    else:
        ax = make_axis(ax, (5.0, 5.0))
        scatter_by(ax, points, None)
        label_points(ax, points[named], loadings.index[named], ["black"] * len(named), points)
        ax.axhline(0, color=PALE, linewidth=0.6, zorder=0)
        ax.margins(0.12)
        ax.set_aspect("equal", adjustable="datalim")
    ax.axvline(0, color=PALE, linewidth=0.6, zorder=0)
    set_labels(ax, *titles)
    return ax


def _chosen(shares: pd.Series, axes: tuple[int, int]) -> tuple[list[str], list[str]]:
    """The names of the axes to draw, and their titles."""
    known = range(1, max(len(shares), 2) + 1)
    if np.shape(axes) != (2,) or axes[0] == axes[1] or not all(axis in known for axis in axes):
        raise JsdmError(f"axes={axes!r} must be two different numbers from 1 to {len(shares)}.")
    names = [shares.index[int(axis) - 1] for axis in axes if axis <= len(shares)]
    return names, [f"{name} ({shares[name]:.1%})" for name in names]
