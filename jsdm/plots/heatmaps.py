"""Correlation and fourth-corner matrices."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from jsdm.arrays import Array
from jsdm.errors import JsdmError
from jsdm.plots.caterpillars import excludes_zero
from jsdm.plots.elements.style import (
    DIVERGING,
    FONT,
    GREY,
    INK,
    add_colourbar,
    coverage_text,
    make_axis,
    name_groups,
    name_rows,
    names_width,
    row_pitch,
    set_labels,
    set_ticks,
)

_MOST_NUMBERED = 12  # a larger matrix has no room for its values


def correlation_heatmap(pairs: pd.DataFrame, label: str, alpha: float | None, cluster: bool, ax: Axes | None) -> Axes:
    """Draw a table of `trait_1`, `trait_2` and `estimate`. With `alpha`, only pairs whose interval excludes 0."""
    if pairs.empty:
        raise JsdmError("Correlations need at least two traits.")
    codes, names = pd.factorize(np.concatenate([pairs["trait_1"], pairs["trait_2"]]))
    first, second = codes.reshape(2, -1)
    count = len(names)
    matrix = np.eye(count)
    shown = np.zeros((count, count), bool)
    matrix[first, second] = matrix[second, first] = pairs["estimate"]
    shown[first, second] = shown[second, first] = True if alpha is None else excludes_zero(pairs)
    order = _clustered(matrix) if cluster else np.arange(count)
    values = np.ma.masked_invalid(np.where(shown, matrix, np.nan)[np.ix_(order, order)])
    names = names[order]

    pitch = min(row_pitch(count, ax), row_pitch(count, ax, "x"))
    side = max(count * (0.45 if count <= _MOST_NUMBERED else min(pitch, max(0.16, 4 / count))), 2.2)
    pitch = side / count if ax is None else pitch
    margin = names_width(names, pitch)
    ax = make_axis(ax, (side * 1.06 + margin + 0.9, side * 1.03 + margin + 0.5))
    drawn = ax.imshow(values, cmap=DIVERGING, vmin=-1, vmax=1, interpolation="none")
    ax.plot([-0.5, count - 0.5], [-0.5, count - 0.5], color=GREY, linewidth=0.5, scalex=False, scaley=False)
    if count <= _MOST_NUMBERED:
        for row, column in np.argwhere(~np.ma.getmaskarray(values)):
            _number(ax, row, column, f"{values[row, column]:.2f}", values[row, column])
    for which in "xy":
        name_rows(ax, which, names, pitch)
    ax.spines[:].set(visible=True, color=GREY, linewidth=0.5)
    add_colourbar(ax, drawn, label, shrink=min(0.8, 3.5 / side), ticks=np.linspace(-1, 1, 5))
    if alpha is not None:
        set_labels(ax, title=f"Blank where the {coverage_text(alpha)} includes 0")
    return ax


def fourth_corner_heatmap(table: pd.DataFrame, alpha: float, ax: Axes | None) -> Axes:
    """Draw `estimate` by `attribute` and `covariate`, coloured by `estimate / se`, which has no units."""
    rows, attributes = pd.factorize(table["attribute"])
    columns, covariates = pd.factorize(table["covariate"])
    z = np.full((len(attributes), len(covariates)), np.nan)
    z[rows, columns] = table["estimate"] / table["se"]
    reach = np.max(np.abs(z), where=np.isfinite(z), initial=4.0)
    width = 0.7 * len(covariates) + names_width(attributes, 1) + 1.6
    ax = make_axis(ax, (width, max(0.36 * len(attributes), 1.5) + 0.6 * names_width(covariates, 1) + 0.8))
    drawn = ax.imshow(z, cmap=DIVERGING, vmin=-reach, vmax=reach, aspect="auto", interpolation="none")
    for row, column, estimate, clear in zip(rows, columns, table["estimate"], excludes_zero(table)):
        _number(ax, row, column, f"{estimate:#.2g}".rstrip(".") + "*" * int(clear), z[row, column] / reach)
    name_groups(ax, covariates)
    set_ticks(ax, "y", attributes)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    add_colourbar(ax, drawn, "Estimate / standard error", shrink=0.9)
    set_labels(ax, title=f"* {coverage_text(alpha)} excludes 0")
    return ax


def _clustered(matrix: Array) -> Array:
    """An order that puts positively correlated traits side by side."""
    distances = squareform(1 - np.nan_to_num(matrix), checks=False).clip(min=0)
    return hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=len(matrix) <= 500))


def _number(ax: Axes, row: int, column: int, text: str, depth: float) -> None:
    """Write in a cell whose colour is at `depth` between -1 and 1."""
    colour = "white" if abs(depth) > 0.6 else INK
    ax.text(column, row, text.replace("-", "\N{MINUS SIGN}"), ha="center", va="center", fontsize=FONT - 2, color=colour)
