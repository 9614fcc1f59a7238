"""Meshes, and fields over them. A mesh is anything with the attributes of `jsdm.Mesh`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from matplotlib.tri import Triangulation

from jsdm.arrays import Array
from jsdm.plots.elements.style import (
    BLUE,
    DIVERGING,
    GREY,
    INK,
    AxesLike,
    add_colourbar,
    as_text,
    make_axes,
    make_axis,
    set_labels,
)


def mesh_map(mesh: Any, ax: Axes | None) -> Axes:
    """Draw a mesh's triangles, and the data's locations on them."""
    width, height = _panel_size(mesh.vertices, 5.0)
    ax = make_axis(ax, (width + 0.8, height + 0.7))
    ax.triplot(_triangles(mesh), color=GREY, linewidth=0.4)
    points = (mesh.projection @ mesh.vertices)[np.diff(mesh.projection.indptr) > 0]
    _locations(ax, np.unique(points, axis=0), BLUE, 14)
    _frame(ax, mesh, f"{len(mesh.vertices):,} vertices")
    return ax


def field_maps(mesh: Any, points: Array, fields: pd.DataFrame, label: str, triangles: bool, ax: AxesLike) -> list[Axes]:
    """Draw each column of `fields`, given at the vertices and linear between them, around the data's locations."""
    margin = 0.04 * np.ptp(points, axis=0).max()
    count = fields.shape[1]
    corners = np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])
    width, height = _panel_size(corners, 3.2 if count > 2 else 4.2)
    rows = -(-count // max(int(11.5 // (width + 1.3)), 1))
    columns = -(-count // rows)
    axes = make_axes(ax, count, ((width + 1.3) * columns, (height + 0.8) * rows), columns)
    grid = _triangles(mesh)
    for one, (name, values) in zip(axes, fields.items()):
        if reach := float(values.abs().max()):
            levels = MaxNLocator(20, symmetric=True).tick_values(-reach, reach)
            drawn = one.tricontourf(grid, values.to_numpy(), levels=levels, cmap=DIVERGING)
            add_colourbar(one, drawn, label, ticks=MaxNLocator(6, steps=[1, 2, 5, 10], symmetric=True))
        if triangles:
            one.triplot(grid, color=INK, linewidth=0.25, alpha=0.4)
        _locations(one, points, INK, 7)
        one.set(xlim=corners[:, 0], ylim=corners[:, 1])
        _frame(one, mesh, name if reach else f"{as_text(name)}: no spatial pattern")
    return axes


def _triangles(mesh: Any) -> Triangulation:
    return Triangulation(mesh.vertices[:, 0], mesh.vertices[:, 1], mesh.triangles)


def _panel_size(points: Array, longest: float) -> Array:
    extent = np.ptp(points, axis=0)
    return np.maximum(longest * extent / extent.max(), 1.0)


def _locations(ax: Axes, points: Array, colour: str, largest: float) -> None:
    size = np.clip(1500 / len(points), 0.5, largest)
    ax.scatter(points[:, 0], points[:, 1], s=size, color=colour, edgecolors="white", linewidths=size / 25, zorder=3)


def _frame(ax: Axes, mesh: Any, title: object) -> None:
    ax.set_aspect("equal")
    ax.spines[:].set_visible(True)
    ax.ticklabel_format(useOffset=False, style="plain")
    x, y = ("Easting", "Northing") if mesh.crs else mesh.columns
    set_labels(ax, x, y, title)
