"""Scores and loadings on two axes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import EllipseCollection
from scipy import special

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing
from jsdm.plots.elements.labels import label_points
from jsdm.plots.elements.points import check_colours, scatter_by
from jsdm.plots.elements.style import BLUE, FONT, GREY, INK, PALE, make_axis, set_labels


def biplot(
    scores: pd.DataFrame,
    loadings: pd.DataFrame,
    *,
    colour: pd.Series | None = None,
    covariance: Array | None = None,
    alpha: float = 0.05,
    labels: int | Sequence[Any] = 25,
    label_scores: bool = False,
    axis_labels: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw scores as points and loadings as arrows, which are read off the top and right scales.

    Parameters
    ----------
    scores, loadings
        Tables whose first two columns are drawn. With one column, the rows are stacked in order.
    colour
        A number or a group for each row of `scores`, in their order. Its name heads the key.
    covariance
        Between each row's two scores, shaped (rows, 2, 2), for ellipses of coverage ``1 - alpha``.
    labels
        The loadings that get an arrow and a name: how many of the longest, or which. The others are crosses.
    label_scores
        Whether to name the points too, where there is room.
    axis_labels
        The columns' names by default.
    ax
        Where to draw; a new figure by default.

    Returns
    -------
    matplotlib.axes.Axes
    """
    points = scores.to_numpy(float)[:, :2]
    tips = loadings.to_numpy(float)[:, :2]
    lengths = np.linalg.norm(tips, axis=1)
    flat = points.shape[1] == 1
    named = _named(loadings.index, lengths, labels)
    check_colours(colour)
    stretch = np.nanmax(np.linalg.norm(points, axis=1)) / (lengths.max() or 1.0) or 1.0
    new = ax is None
    ax = make_axis(ax, (7.0, 6.0))
    tips = tips * stretch
    if flat:
        points = _stacked(points[:, 0], -1.0)
        tips = _stacked(tips[:, 0], 0.05)

    ax.axvline(0, color=PALE, linewidth=0.6, zorder=0)
    if covariance is not None:
        (_bars if flat else _ellipses)(ax, points, covariance, alpha)
    scatter_by(ax, points, colour, loc="upper left", bbox_to_anchor=(1.1, 1), alignment="left")
    _arrows(ax, tips * [0, flat], tips, named)
    spots = np.vstack([tips[named], points[: len(points) * label_scores]])
    names = [*loadings.index[named], *scores.index[: len(points) * label_scores]]
    label_points(ax, spots, names, [INK] * len(named) + [BLUE] * len(points), np.vstack([tips[named], points]))

    scale: Any = partial(np.multiply, 1 / stretch), partial(np.multiply, stretch)
    _name_scale(ax.secondary_xaxis("top", functions=scale).xaxis)
    if flat:
        ax.margins(0.15, 0.03)
        ax.set_yticks([-0.5, 0.55], ["Scores, in order", "Loadings, in order"], rotation=90, va="center")
        ax.tick_params(axis="y", length=0)
    else:
        _name_scale(ax.secondary_yaxis("right", functions=scale).yaxis)
        ax.axhline(0, color=PALE, linewidth=0.6, zorder=0)
        ax.margins(0.08)
        ax.set_aspect("equal", adjustable="datalim")
    set_labels(ax, *(scores.columns if axis_labels is None else axis_labels)[:2])
    if new:
        # Equal scales change the limits, and so the width of the ticks, after the layout has made room for them.
        ax.figure.figure.draw_without_rendering()
    return ax


def _stacked(values: Array, bottom: float) -> Array:
    """Points for the values of a lone axis, one above the other in their order."""
    return np.column_stack([values, bottom + values.argsort().argsort() / len(values)])


def _name_scale(axis: Axis) -> None:
    axis.set_tick_params(labelsize=FONT - 1)
    axis.set_label_text("Loading", fontsize=FONT)


def _named(index: pd.Index, lengths: Array, labels: int | Sequence[Any]) -> Array:
    """The positions of the loadings to name, longest first."""
    order = np.argsort(-lengths, kind="stable")
    if isinstance(labels, int | np.integer):
        return order[: max(labels, 0)]
    wanted = [labels] if isinstance(labels, str) else list(labels)
    if unknown := [label for label in wanted if label not in index]:
        raise JsdmError(f"labels= names {listing(unknown)}, but the loadings are {listing(index)}.")
    return order[index[order].isin(wanted)]


def _arrows(ax: Axes, tails: Array, tips: Array, named: Array) -> None:
    x, y = np.delete(tips, named, axis=0).T
    ax.scatter(x, y, s=7, marker="+", color=INK, linewidths=0.5, alpha=0.7, zorder=3)
    arrows = *tails[named].T, *(tips - tails)[named].T
    shape: dict[str, Any] = {"units": "inches", "width": 0.008, "headwidth": 6, "headlength": 8, "headaxislength": 7}
    ax.quiver(*arrows, angles="xy", scale_units="xy", scale=1, color=INK, alpha=0.45, **shape)
    ax.update_datalim(tips)


def _bars(ax: Axes, points: Array, covariance: Array, alpha: float) -> None:
    half = special.ndtri(1 - alpha / 2) * np.sqrt(covariance[:, 0, 0])
    ax.hlines(points[:, 1], points[:, 0] - half, points[:, 0] + half, color=GREY, linewidth=0.5, zorder=1)


def _ellipses(ax: Axes, points: Array, covariance: Array, alpha: float) -> None:
    variances, directions = np.linalg.eigh(covariance)
    reach = -2 * np.log(alpha)  # the chi-squared quantile on two degrees of freedom
    minor, major = 2 * np.sqrt(reach * variances.clip(min=0)).T
    angles = np.degrees(np.arctan2(directions[:, 1, 1], directions[:, 0, 1]))
    look: dict[str, Any] = {"facecolors": "none", "edgecolors": GREY, "linewidths": 0.4, "alpha": 0.55, "zorder": 1}
    drawn = EllipseCollection(major, minor, angles, units="xy", offsets=points, offset_transform=ax.transData, **look)
    ax.add_collection(drawn, autolim=False)
    half = np.sqrt(reach * covariance.diagonal(axis1=1, axis2=2))
    ax.update_datalim(np.vstack([points - half, points + half]))
