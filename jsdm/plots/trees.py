"""A phylogeny beside its species' effects."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from jsdm.arrays import Array
from jsdm.plots.caterpillars import PANEL_WIDTH, draw_panels
from jsdm.plots.elements.style import INK, AxesLike, make_axes, name_rows, names_width, row_pitch, set_labels


def tree_with_effects(
    parent: Array, length: Array, nodes: pd.Series, table: pd.DataFrame, label: str, alpha: float, ax: AxesLike
) -> list[Axes]:
    """Draw the part of a tree that leads to some nodes, then `caterpillars` in its order.

    `nodes` gives the node of each of the table's rows. Parents come before their children, and the root is node 0.
    """
    branches, order = _lay_out(parent.tolist(), length.tolist(), nodes.tolist())
    rows = nodes.index[order]
    count = table["panel"].nunique()
    pitch = row_pitch(len(rows), ax)
    size = PANEL_WIDTH * (count + 1) + names_width(rows, pitch) + 0.3, pitch * len(rows) + 1
    tree, *panels = axes = make_axes(ax, count + 1, size)
    tree.add_collection(LineCollection(branches, colors=INK, linewidths=min(0.8, 8 * pitch + 0.1)))
    tree.autoscale_view()
    tree.set(ylim=(len(rows) - 0.4, -0.6), xmargin=0.01)
    tree.spines["left"].set_visible(False)
    tree.yaxis.tick_right()
    name_rows(tree, "y", rows, pitch)
    set_labels(tree, "Distance from the root")
    draw_panels(panels, table, rows, pitch, label, alpha)
    return axes


def _lay_out(parent: list[int], length: list[float], nodes: list[int]) -> tuple[list[Any], Array]:
    """Each branch as an elbow from its parent, and the order of the nodes from the top."""
    own = np.bincount(nodes, minlength=len(parent)).tolist()
    below = own.copy()
    for node in range(len(parent) - 1, 0, -1):
        below[parent[node]] += below[node]
    kept = [node for node in range(1, len(parent)) if below[node]]
    depth = [0.0] * len(parent)
    first = [0] * len(parent)
    free = own.copy()
    for node in kept:
        above = parent[node]
        depth[node] = depth[above] + length[node]
        first[node] = free[above]
        free[above] += below[node]
        free[node] += first[node]
    children: dict[int, list[float]] = {}
    height = [0.0] * len(parent)
    for node in [*reversed(kept), 0]:
        height[node] = first[node] if own[node] else (children[node][0] + children[node][-1]) / 2
        children.setdefault(parent[node], []).append(height[node])
    elbows = [
        [(depth[parent[n]], height[parent[n]]), (depth[parent[n]], height[n]), (depth[n], height[n])] for n in kept
    ]
    return elbows, np.argsort([first[node] for node in nodes], kind="stable")
