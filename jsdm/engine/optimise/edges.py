"""Look for a second maximum where a variance is 0, or where rho (the share that follows a source) is 0 or 1.

A search from inside seldom reaches these *edges*. On a small tree the likelihood often has one peak at a moderate rho
and another at 0 or 1. With rho fixed, either the tree's term or the residual may take all of the variance.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.likelihood.objective import TIGHT, Constrained, Objective, Point, Preconditioner
from jsdm.engine.optimise.lbfgs import Lbfgs
from jsdm.engine.parameters import QUARTER_TURN, ParameterLayout

RELEVANT = 4.0
"""A peak this far below the best, in log-likelihood, is outside a 99.5% interval."""
FEW_LEVELS = 500
"""On more levels than this, variances trade off too clearly to give a second peak."""
_SIGHTED = 0.02  # the tolerances at which an edge is judged relevant, and a peak
_SETTLED = 1e-4
_ITERATIONS = 60
_DIP = 1e-3  # in log-likelihood; a shallower valley is the optimiser's error
_ON_THE_WAY = (0.5, 0.2, 0.05)  # where to look for that valley, from a lower peak towards the best
_OTHER_RHO = 0.1
_OTHER_RANGE = 0.5  # on the log scale
_NEAR = 0.1  # distances from an edge, in typical units
_STEP_IN = 0.01


class Edge(NamedTuple):
    """Some positions in x, and the stationary value at which they put a variance to 0 or rho to 0 or 1.

    `term` is the number of the term whose rho that is, or None for a variance.
    """

    positions: Array
    value: float
    term: int | None = None

    def onto(self, x: Array) -> Array:
        """The nearest point on the edge."""
        moved = x.copy()
        moved[self.positions] = self.value
        return moved

    def inside(self, layout: ParameterLayout, x: Array, towards: Array, distance: float) -> Array:
        """A point on the edge, moved a distance off it in the direction of another point."""
        moved = x.copy()
        direction = (towards - self.value)[self.positions]
        length = self.distance(layout, towards)
        moved[self.positions] = self.value + distance * (direction / length if length else layout.scale[self.positions])
        return moved

    def distance(self, layout: ParameterLayout, x: Array) -> float:
        """How far x lies from the edge, in typical units."""
        return float(np.abs((x - self.value) / layout.scale)[self.positions].max())


class _OnEdge(Constrained):
    """An objective that a search cannot take off an edge, as rounding error would wherever the edge is no peak."""

    def __init__(self, free: Objective, edge: Edge) -> None:
        super().__init__(free)
        self.moves = ~np.isin(np.arange(free.layout.size), edge.positions)

    def evaluate(self, x: Array, near: Point | None = None, tolerance: float = TIGHT) -> Point:
        point = self.free.evaluate(x, near, tolerance)
        return point._replace(gradient=point.gradient * self.moves)

    def preconditioner(self, point: Point) -> Preconditioner:
        solve = self.free.preconditioner(point)
        return lambda gradient: solve(gradient) * self.moves


class Peak(NamedTuple):
    """A maximum, and how far its log-likelihood lies below the best."""

    x: Array
    gap: float


def other_peaks(ended: list[Lbfgs]) -> tuple[Peak, ...]:
    """The distinct maxima, among finished searches sorted from the best, that come close to the first."""
    best = ended[0].point
    objective = ended[0].objective
    peaks: list[Peak] = []
    for point in (search.point for search in ended[1:] if search.remaining < _SETTLED):
        gap = point.value - best.value
        known = [best.x, *(peak.x for peak in peaks)]
        if gap >= RELEVANT or gap < 0 or not all(differ_in_kind(objective.layout, point.x, x) for x in known):
            continue
        # Two points on one flat ridge have nothing lower between them.
        between = (objective.evaluate(point.x + share * (best.x - point.x), point) for share in _ON_THE_WAY)
        if any(other.value > point.value + _DIP for other in between):
            peaks.append(Peak(point.x, gap))
    return tuple(peaks)


def differ_in_kind(layout: ParameterLayout, one: Array, other: Array) -> bool:
    """Whether two points differ in some rho or range, or in which edges they lie on."""
    for term, at in zip(layout.problem.terms, layout.terms):
        block = term.block
        other_rho = abs(block.strength(one[at.block]) - block.strength(other[at.block])) > _OTHER_RHO
        if other_rho or (np.abs(one - other)[at.source] > _OTHER_RANGE).any():
            return True
    on = [[edge.distance(layout, x) < _STEP_IN for edge in _edges(layout, x)] for x in (one, other)]
    return on[0] != on[1]


def edge_searches(best: Lbfgs, rival_on: Callable[[Edge], Array | None]) -> Iterator[Lbfgs]:
    """The best fit on each edge that comes close to the best of all, if it is a peak.

    One that is not a peak, but beats the best, starts again from just inside its edge. `rival_on` gives a point from
    a wider search of an edge, if the model can have several optima there.
    """
    objective = best.objective
    layout = best.objective.layout
    x = best.point.x
    limit = best.point.value + RELEVANT
    for edge in _edges(layout, x):
        search = best
        held = _OnEdge(objective, edge)
        if edge.distance(layout, x) >= _STEP_IN:
            search = Lbfgs(held, edge.onto(x), best.point).run(_SIGHTED, _ITERATIONS, limit)
        if not search.point.value < limit:
            continue
        if (rival := rival_on(edge)) is not None:
            search = min(search, Lbfgs(held, rival), key=lambda one: one.point.value + _DIP * (one is not best))
        if search is best:
            continue
        point = search.run(_SETTLED, _ITERATIONS).point
        inside = edge.inside(layout, point.x, x, _STEP_IN)
        if objective.evaluate(inside, point).value > objective.evaluate(point.x, point).value:
            yield Lbfgs(objective, point.x, point)
        elif point.value < best.point.value:
            yield Lbfgs(objective, edge.inside(layout, point.x, x, _NEAR), point)


def _edges(layout: ParameterLayout, x: Array) -> Iterator[Edge]:
    problem = layout.problem
    structured: list[Array] = []
    plain = [layout.families.start + np.unique(problem.first_parameter[problem.with_sigma])]
    for number, (term, at) in enumerate(zip(problem.terms, layout.terms)):
        block = term.block
        if block.rho is None:
            below = x[at.rho.start] // QUARTER_TURN * QUARTER_TURN
            yield Edge(np.array([at.rho.start]), below, number)
            yield Edge(np.array([at.rho.start]), below + QUARTER_TURN, number)
        elif problem.gaussian and not term.on_traits and block.levels == problem.rows < FEW_LEVELS:
            variances = at.factor.start + np.flatnonzero(layout.zero_is_boundary[at.factor])
            (plain if block.source is None else structured).append(variances)
    sides = [np.concatenate(side) for side in (structured, plain) if sum(map(len, side))]
    if len(sides) == 2:
        yield from (Edge(positions, 0.0) for positions in sides)
