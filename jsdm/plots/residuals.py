"""Checks of residuals that should be standard normal."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from jsdm.arrays import Array
from jsdm.plots.elements.labels import label_points
from jsdm.plots.elements.points import jittered
from jsdm.plots.elements.style import BLUE, GREY, INK, PALE, RED, AxesLike, make_axes, name_groups, set_labels

_MOST_POINTS = 20_000
_NAMED = 6


def residual_checks(table: pd.DataFrame, against: Any, ax: AxesLike) -> list[Axes]:
    """Draw the quantiles of `residual`, its trend in `x`, which is named `against`, and its moments by `trait`."""
    axes = make_axes(ax, 3, (9.0, 3.1))
    placed = table.dropna()
    _quantiles(axes[0], np.sort(table["residual"]))
    _trend(axes[1], placed["residual"].to_numpy(), placed["x"].rename(against))
    _by_trait(axes[2], table.groupby("trait", observed=True)["residual"].agg(["mean", "std"]).dropna())
    return axes


def _quantiles(ax: Axes, ordered: Array) -> None:
    count = len(ordered)
    expected = special.ndtri((np.arange(count) + 0.5) / count)
    # Points closer than the eye can tell are left out, which spares every one in the tails.
    ranks = np.union1d(np.unique(expected.round(2), return_index=True)[1], count - 1)
    low, high = (special.ndtri(special.betaincinv(ranks + 1, count - ranks, tail)) for tail in (0.025, 0.975))
    ax.fill_between(expected[ranks], low, high, color=PALE, linewidth=0)
    ax.axline((0, 0), slope=1, color=INK, linewidth=0.6)
    ax.scatter(expected[ranks], ordered[ranks], s=5, color=BLUE, linewidths=0, zorder=3)
    set_labels(ax, "Normal quantile", "Quantile residual", "Distribution, with a pointwise 95% band")


def _trend(ax: Axes, residuals: Array, against: pd.Series) -> None:
    rng = np.random.default_rng(0)
    count = len(residuals)
    if numeric := against.dtype.kind in "iuf":
        position = against.to_numpy(float)
        bins = (against.rank().to_numpy() - 1) * np.clip(count // 60, 1, 15) // count
    else:
        groups = pd.Categorical(against).remove_unused_categories()
        position = groups.codes.astype(float)
        bins = position
        name_groups(ax, groups.categories)
    # The largest residuals always show; the rest are sampled.
    shown = np.union1d(rng.permutation(count)[:_MOST_POINTS], np.argsort(np.abs(residuals))[-10:])
    spread = jittered(position)
    faint = float(np.clip(25 / np.sqrt(len(shown)), 0.15, 0.8))
    ax.scatter(spread[shown], residuals[shown], s=5, color=BLUE, alpha=faint, linewidths=0, rasterized=count > 5000)
    binned = pd.DataFrame({"x": position, "y": residuals}).groupby(bins)
    for share in (0.25, 0.5, 0.75):
        ax.axhline(special.ndtri(share), color=INK, linewidth=0.6, linestyle="--")
        look: dict[str, Any] = (
            {"linewidth": 1.3} if numeric and binned.ngroups > 1 else {"ls": "", "marker": "_", "ms": 14}
        )
        ax.plot(binned["x"].median(), binned["y"].quantile(share), color=RED, **look)
    set_labels(ax, against.name, "Quantile residual", "Quartiles, found and expected (dashed)")


def _by_trait(ax: Axes, moments: pd.DataFrame) -> None:
    points = moments.to_numpy()
    ax.axvline(0, color=GREY, linewidth=0.6, linestyle="--")
    ax.axhline(1, color=GREY, linewidth=0.6, linestyle="--")
    ax.scatter(points[:, 0], points[:, 1], s=14, color=BLUE, linewidths=0, zorder=3)
    worst = np.argsort(-np.hypot(*(points - [0, 1]).T))[:_NAMED]
    label_points(ax, points[worst], moments.index[worst], [INK] * _NAMED, points)
    ax.update_datalim([(-0.3, 0.7), (0.3, 1.3)])  # so that small departures look small
    ax.margins(0.12)
    set_labels(ax, "Mean residual", "Standard deviation", "By trait")
