"""Triangles in the plane: lay them over some points, and find the one that holds each point."""

import numpy as np
import scipy.sparse as sp
from scipy.spatial import Delaunay, KDTree

from jsdm.arrays import Array
from jsdm.errors import JsdmError

MAX_KNOTS = 20_000
DEFAULT_KNOTS = 1_000
_SMALLEST_ANGLE = np.radians(21)
# These four are in units of the radius of the data.
_RING = 1.6
_COARSEST = 1 / 8
_FINEST = 1e-5
_DEFAULT_FINEST = 1 / 500
_RING_VERTICES = 20
_ON_EDGE = 1e-7  # a barycentric weight this close to 0 is 0


def triangulate(points: Array, cutoff: float | None, knots: int | None) -> tuple[Array, Array]:
    """The vertices and triangles of a mesh that starts from well spread points among these, and reaches beyond them."""
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    radius = np.linalg.norm(points - centre, axis=1).max()
    # Rounding and sorting break ties alike in any units, from any origin and in any order of rows.
    scaled, first = np.unique(np.round((points - centre) / radius * 2**24) / 2**24, axis=0, return_index=True)
    search = KDTree(scaled)
    if cutoff is None and knots is None:
        spacing = max(0.5 * np.median(search.query(scaled, 2)[0][:, 1]), _DEFAULT_FINEST)
        knots = DEFAULT_KNOTS
    else:
        spacing = max((cutoff or 0) / radius * (1 - 1e-6), _FINEST)
    chosen, gap = _spread(search, spacing, knots or MAX_KNOTS + 1)
    if len(chosen) > MAX_KNOTS:
        raise JsdmError(f"cutoff={cutoff} leaves more than {MAX_KNOTS:,} knots, which is the limit. Use a larger one.")
    vertices, triangles = _refine(scaled[chosen], max(_COARSEST, gap, spacing))
    vertices = centre + radius * vertices
    vertices[: len(chosen)] = points[first[chosen]]
    return vertices, triangles


def _spread(search: KDTree, spacing: float, most: int) -> tuple[Array, float]:
    """Keep taking the point farthest from those taken; also give the distance of the farthest one left."""
    points = search.data
    chosen = [0]
    distance = np.linalg.norm(points - points[0], axis=1)
    while (gap := distance[farthest := int(distance.argmax())]) >= spacing and len(chosen) < most:
        chosen.append(farthest)
        near = np.array(search.query_ball_point(points[farthest], gap))
        distance[near] = np.minimum(distance[near], np.linalg.norm(points[near] - points[farthest], axis=1))
    return np.sort(chosen), float(gap)


def _refine(knots: Array, coarsest: float) -> tuple[Array, Array]:
    """Ring the knots, then add the circumcentres of triangles that are thin, or large for lying near a knot."""
    turn = 2 * np.pi * (np.arange(_RING_VERTICES) + 0.3) / _RING_VERTICES
    vertices = np.vstack([knots, _RING * np.column_stack([np.cos(turn), np.sin(turn)])])
    search = KDTree(knots)
    while True:
        triangles = Delaunay(vertices).simplices
        corners = vertices[triangles]
        sides = corners[:, 1:] - corners[:, :1]
        offset = np.linalg.solve(2 * sides, (sides**2).sum(axis=2, keepdims=True))[..., 0]
        centres = corners[:, 0] + offset
        radius = np.linalg.norm(offset, axis=1)
        shortest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).min(axis=1)
        bad = shortest < 2 * radius * np.sin(_SMALLEST_ANGLE)
        bad |= radius > coarsest + 0.5 * search.query(corners.mean(axis=1))[0]
        bad &= np.linalg.norm(centres, axis=1) < 0.9 * _RING
        if not bad.any():
            return vertices, triangles
        vertices = np.vstack([vertices, _apart(centres[bad], radius[bad])])


def _apart(centres: Array, radius: Array) -> Array:
    """From the largest circle down, the centres that no circle already taken holds."""
    search = KDTree(centres)
    free = np.ones(len(centres), bool)
    taken = []
    for circle in np.argsort(-radius, kind="stable").tolist():
        if free[circle]:
            taken.append(circle)
            free[search.query_ball_point(centres[circle], radius[circle])] = False
    return centres[taken]


class Locator:
    """Finds points in any triangulation, by trying ever more of the triangles with the nearest centroids."""

    def __init__(self, vertices: Array, triangles: Array) -> None:
        corners = vertices[triangles]
        self.vertices = len(vertices)
        self.triangles = triangles
        self.search = KDTree(corners.mean(axis=1))
        self.origins = corners[:, 0]
        self.inverses = np.linalg.inv(corners[:, 1:] - corners[:, :1])

    def projection(self, points: Array) -> tuple[sp.csr_array, int | None]:
        """Each point's weights on the vertices, and the first point found outside, which ends the search."""
        triangle = np.zeros(len(points), int)
        weights = np.zeros((len(points), 3))
        pending = [(np.flatnonzero(~np.isnan(points).any(axis=1)), 1)]
        outside = None
        while pending and outside is None:
            rows, tries = pending.pop()
            if len(rows) > (most := max(1, 200_000 // tries)):
                pending += [(rows[most:], tries), (rows[:most], tries)]
                continue
            near = self.search.query(points[rows], tries)[1].reshape(len(rows), tries)
            shift = points[rows, None] - self.origins[near]
            inverses = self.inverses[near]
            along = shift[..., :1] * inverses[..., 0, :] + shift[..., 1:] * inverses[..., 1, :]
            rest = 1 - along[..., 0] - along[..., 1]
            depth = np.minimum(rest, np.minimum(along[..., 0], along[..., 1]))
            best = np.arange(len(rows)), depth.argmax(axis=1)
            triangle[rows] = near[best]
            weights[rows] = np.column_stack([rest[best], along[best]])
            if len(lost := rows[depth[best] < -_ON_EDGE]):
                outside = int(lost[0]) if tries == len(self.triangles) else None
                pending.append((lost, min(4 * tries, len(self.triangles))))
        weights[weights < _ON_EDGE] = 0
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 0.5)
        layout = self.triangles[triangle].ravel(), 3 * np.arange(len(points) + 1)
        projection = sp.csr_array((weights.ravel(), *layout), (len(points), self.vertices))
        projection.eliminate_zeros()
        return projection, outside
