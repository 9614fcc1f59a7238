"""A triangular mesh over the sampled region, with its finite-element matrices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy import special

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing, suggestion
from jsdm.inputs.frames import as_column, as_frame, as_numbers
from jsdm.inputs.space.geography import choose_crs, to_plane
from jsdm.inputs.space.triangulation import MAX_KNOTS, Locator, triangulate


@dataclass(frozen=True, eq=False, repr=False)
class Mesh:
    """Triangles on which a spatial field is piecewise linear. `make_mesh` builds one.

    Attributes
    ----------
    vertices
        Their two coordinates, in the units of `crs` if there is one.
    triangles
        The three vertices of each, counted from 0.
    columns
        The names of the coordinates in the data.
    crs
        The system that longitude and latitude are projected to, or None.
    projection
        A, the rows of the data by the vertices. A row without coordinates is empty.
    """

    vertices: Array
    triangles: Array
    columns: tuple[str, ...]
    crs: str | None
    projection: sp.csr_array

    def __repr__(self) -> str:
        system = f", projected to {self.crs}" if self.crs else ""
        return f"<Mesh of {len(self.vertices)} vertices and {len(self.triangles)} triangles on {self.columns}{system}>"

    def points(self, data: Any) -> Array:
        """The coordinates of a table's rows, in the units of the vertices."""
        return to_plane(_coordinates(data, self.columns), self.columns, self.crs)

    def project(self, data: Any) -> sp.csr_array:
        """The weights of a table's rows on the vertices. Points outside the mesh are refused."""
        return _project(self._locator, self.points(data), self.vertices, self.columns)

    def plot(self, ax: Any = None) -> Any:
        """Draw the triangles and the data's locations on `ax`, or else on a new figure, and return the axis."""
        from jsdm.plots.maps import mesh_map

        return mesh_map(self, ax)

    def smoothed_share(self, data: Any, kappa: float) -> float:
        """The mean share of a Matern field's variance at a table's points that interpolating between vertices loses."""
        weights = self.project(data)
        edges = self.g1.tocoo()
        apart = np.maximum(kappa * np.linalg.norm(self.vertices[edges.row] - self.vertices[edges.col], axis=1), 1e-9)
        correlation = sp.csr_array((apart * special.k1(apart), (edges.row, edges.col)), shape=edges.shape)
        return float(1 - (weights @ correlation * weights).sum() / weights.sum())

    @cached_property
    def c0(self) -> sp.csr_array:
        """C, the lumped mass matrix: a third of the area around each vertex, on the diagonal."""
        areas = np.repeat(_areas(self.vertices, self.triangles) / 3, 3)
        return sp.diags_array(np.bincount(self.triangles.ravel(), areas), format="csr")

    @cached_property
    def g1(self) -> sp.csr_array:
        """G1, the stiffness matrix, with an entry for every edge even where it is 0."""
        corners = self.vertices[self.triangles]
        opposite = np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)
        local = opposite @ opposite.transpose(0, 2, 1) / (4 * _areas(self.vertices, self.triangles))[:, None, None]
        at = np.repeat(self.triangles, 3, axis=1).ravel(), np.tile(self.triangles, 3).ravel()
        return sp.csr_array((local.ravel(), at), shape=self.c0.shape)

    @cached_property
    def g2(self) -> sp.csr_array:
        """G2, which is ``G1 C^-1 G1``."""
        return self.g1 @ sp.diags_array(1 / self.c0.diagonal()) @ self.g1

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self.vertices, self.triangles)


def make_mesh(
    data: Any,
    xy_cols: Sequence[str],
    cutoff: float | None = None,
    n_knots: int | None = None,
    vertices: Any = None,
    triangles: Any = None,
    crs: Any = None,
) -> Mesh:
    """Build the mesh of a spatial term.

    Well spread locations become knots. Further vertices keep the triangles' angles above 21 degrees, and carry the
    mesh out to a circle 1.6 times as wide as the data. By default there are at most 1,000 knots.

    Parameters
    ----------
    data
        A table, long or wide. Repeated locations count once.
    xy_cols
        The names of its two coordinates. With `crs`, names such as ``site_lat`` or ``Y`` show which is the latitude;
        under other names, longitude comes first.
    cutoff
        The least distance between knots, in the units of the coordinates or of `crs`.
    n_knots
        The most knots, up to 20,000.
    vertices, triangles
        A mesh made elsewhere: two coordinates for each vertex, and three vertices for each triangle, counted from 0
        or from 1.
    crs
        For longitude and latitude. ``"EPSG:4326"`` projects them to kilometres about their centre; a projected system,
        such as ``"EPSG:32633"``, projects them to that. False takes columns named like degrees as distances.

    Returns
    -------
    Mesh
    """
    columns = tuple(map(str, xy_cols)) if np.iterable(xy_cols) and not isinstance(xy_cols, str) else ()
    if len(columns) != 2 or columns[0] == columns[1] or isinstance(xy_cols, set | frozenset):
        raise JsdmError("A mesh needs the names of two coordinate columns in order, as in ['x', 'y'].")
    if cutoff is not None and (
        isinstance(cutoff, bool) or not (isinstance(cutoff, Real) and 0 <= float(cutoff) < np.inf)
    ):
        raise JsdmError(f"cutoff must be a distance from 0, not {cutoff!r}.")
    if n_knots is not None and not (isinstance(n_knots, Integral) and 3 <= int(n_knots) <= MAX_KNOTS):
        raise JsdmError(f"n_knots must be a whole number from 3 to {MAX_KNOTS:,}, not {n_knots!r}.")
    points = _coordinates(data, columns)
    located = ~np.isnan(points).any(axis=1)
    if not located.any() or not np.ptp(points[located], axis=0).any():
        raise JsdmError(f"{listing(columns)} hold fewer than two distinct points, so there is no space to model.")
    system = choose_crs(crs, points[located], columns)
    points = to_plane(points, columns, system)
    if vertices is None and triangles is None:
        vertices, triangles = triangulate(points[located], cutoff, n_knots)
    elif vertices is None or triangles is None or cutoff is not None or n_knots is not None:
        raise JsdmError("Give vertices and triangles together, and without cutoff or n_knots.")
    vertices, triangles = _checked(vertices, triangles)
    projection = _project(Locator(vertices, triangles), points, vertices, columns)
    return Mesh(vertices, triangles, columns, system, projection)


def _coordinates(data: Any, columns: tuple[str, ...]) -> Array:
    frame = as_frame(data)
    for name in (name for name in columns if name not in frame.columns):
        raise JsdmError(f"The data have no coordinate column {name!r}. {suggestion(name, frame.columns)}")
    points = np.column_stack([as_numbers(as_column(frame[name]), name, text_dates=False) for name in columns])
    if np.isinf(points).any():
        raise JsdmError(f"{listing(columns)} are infinite in row {frame.index[np.isinf(points).any(axis=1)][0]}.")
    return points


def _project(locator: Locator, points: Array, vertices: Array, columns: tuple[str, ...]) -> sp.csr_array:
    projection, outside = locator.projection(points)
    if outside is not None:
        spans = (f"{name} from {side.min():.7g} to {side.max():.7g}" for name, side in zip(columns, vertices.T))
        raise JsdmError(
            f"The point ({points[outside, 0]:.7g}, {points[outside, 1]:.7g}) is outside the mesh, which spans "
            f"{' and '.join(spans)}. Check its units, or build the mesh on a table that holds every point."
        )
    return projection


def _areas(vertices: Array, triangles: Array) -> Array:
    return np.abs(np.linalg.det(vertices[triangles[:, 1:]] - vertices[triangles[:, :1]])) / 2


def _checked(vertices: Any, triangles: Any) -> tuple[Array, Array]:
    """A mesh as arrays, with its vertices counted from 0."""
    try:
        vertices = np.array(vertices, float)
        triangles = np.array(triangles, float)
    except (TypeError, ValueError) as error:
        raise JsdmError("vertices and triangles must be tables of numbers.") from error
    if vertices.shape[1:] == (3,) and not vertices[:, 2].any():  # as fmesher holds a flat mesh
        vertices = vertices[:, :2]
    if vertices.shape[1:] != (2,) or triangles.shape[1:] != (3,) or not np.isfinite(vertices).all():
        raise JsdmError("vertices needs two finite coordinates in each row, and triangles three vertices in each row.")
    used = np.unique(triangles)
    if not len(used) or used[0] not in (0, 1) or not np.array_equal(used - used[0], np.arange(len(vertices))):
        raise JsdmError(f"triangles must use each of the {len(vertices)} vertices and no other, counted from 0 or 1.")
    triangles = (triangles - used[0]).astype(np.int64)
    flat = _areas(vertices, triangles) <= 1e-10 * np.ptp(vertices[triangles], axis=1).max(axis=1) ** 2
    if flat.any():
        raise JsdmError(f"Row {flat.argmax()} of triangles, counted from 0, has no area. Leave it out.")
    if len(np.unique(np.sort(triangles), axis=0)) < len(triangles):
        raise JsdmError("triangles lists a triangle twice. Leave the repeat out.")
    return vertices, triangles
