"""Scores and loadings on two axes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing
from jsdm.plots.labels import label_points
from jsdm.plots.points import scatter_by
from jsdm.plots.style import FONT, GREY, PALE, RED, make_axis, set_labels

_INK = "#8F3A00"  # the arrows' colour, darkened for small type


def biplot(
    scores: pd.DataFrame,
    loadings: pd.DataFrame,
    *,
    colour: pd.Series | None = None,
    covariance: Array | None = None,
    alpha: float = 0.05,
    labels: int | Sequence[Any] = 40,
    label_scores: bool = False,
    axis_labels: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw scores as points and loadings as arrows, which are read off the top and right scales.

    Parameters
    ----------
    scores, loadings
        Tables whose first two columns are drawn.
    colour
        A number or a group for each row of `scores`, in their order. Its name heads the key.
    covariance
        Between each row's two scores, shaped (rows, 2, 2), for ellipses of coverage ``1 - alpha``.
    labels
        The loadings that get an arrow and a name: how many of the longest, or which. The others are dots.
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
    if min(scores.shape[1], loadings.shape[1]) < 2:
        raise JsdmError("A biplot needs two axes, and there is only one.")
    points, tips = scores.to_numpy(float)[:, :2], loadings.to_numpy(float)[:, :2]
    named = _named(loadings.index, np.hypot(*tips.T), labels)
    stretch = np.nanmax(np.hypot(*points.T)) / (np.hypot(*tips.T).max() or 1.0) or 1.0
    ax, tips = make_axis(ax, (6.4, 6.4)), tips * stretch

    ax.axhline(0, color=PALE, linewidth=0.6, zorder=0)
    ax.axvline(0, color=PALE, linewidth=0.6, zorder=0)
    if covariance is not None:
        _ellipses(ax, points, covariance, alpha)
    scatter_by(ax, points, colour, loc="upper left", bbox_to_anchor=(1.1, 1), alignment="left")
    _arrows(ax, tips, named)
    for add, side in ((ax.secondary_xaxis, "top"), (ax.secondary_yaxis, "right")):
        scale = add(side, functions=(partial(np.multiply, 1 / stretch), partial(np.multiply, stretch)))  # type: ignore[arg-type]
        scale.tick_params(labelsize=FONT - 1, colors=_INK)
        (scale.set_xlabel if side == "top" else scale.set_ylabel)("Loading", fontsize=FONT, color=_INK)

    spots = np.vstack([tips[named], points[: len(points) * label_scores]])
    names = [*loadings.index[named], *scores.index[: len(points) * label_scores]]
    label_points(ax, spots, names, [_INK] * len(named) + [GREY] * len(points), np.vstack([tips[named], points]))
    ax.margins(0.12)
    ax.set_aspect("equal", adjustable="datalim")
    set_labels(ax, *(scores.columns if axis_labels is None else axis_labels)[:2])
    return ax


def _named(index: pd.Index, lengths: Array, labels: int | Sequence[Any]) -> Array:
    """The positions of the loadings to name, longest first."""
    order = np.argsort(-lengths, kind="stable")
    if isinstance(labels, int | np.integer):
        return order[: max(labels, 0)]
    wanted = [labels] if isinstance(labels, str) else list(labels)
    if unknown := [label for label in wanted if label not in index]:
        raise JsdmError(f"labels= names {listing(unknown)}, but the loadings are {listing(index)}.")
    return order[index[order].isin(wanted)]


def _arrows(ax: Axes, tips: Array, named: Array) -> None:
    ax.scatter(*np.delete(tips, named, axis=0).T, s=7, marker="+", color=RED, linewidths=0.5, alpha=0.7, zorder=3)
    origin = np.zeros(len(named))
    shape = {"units": "inches", "width": 0.008, "headwidth": 6, "headlength": 8, "headaxislength": 7}
    ax.quiver(origin, origin, *tips[named].T, angles="xy", scale_units="xy", scale=1, color=RED, alpha=0.65, **shape)
    ax.update_datalim(tips)


def _ellipses(ax: Axes, points: Array, covariance: Array, alpha: float) -> None:
    variances, directions = np.linalg.eigh(covariance)
    reach = -2 * np.log(alpha)  # the chi-squared quantile on two degrees of freedom
    minor, major = 2 * np.sqrt(reach * variances.clip(min=0)).T
    angles = np.degrees(np.arctan2(directions[:, 1, 1], directions[:, 0, 1]))
    look: dict[str, Any] = {"facecolors": "none", "edgecolors": GREY, "linewidths": 0.4, "alpha": 0.4, "zorder": 1}
    drawn = EllipseCollection(major, minor, angles, units="xy", offsets=points, offset_transform=ax.transData, **look)
    ax.add_collection(drawn, autolim=False)
    half = np.sqrt(reach * covariance.diagonal(axis1=1, axis2=2))
    ax.update_datalim(np.vstack([points - half, points + half]))
