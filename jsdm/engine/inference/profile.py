"""The profile of the objective along any smooth function of the parameters.

The function is not held exactly but tied to a target by a spring. Wherever such a fit ends, it is the best fit with
that value of the function, so it lies on the profile, and the spring's pull is the profile's slope there.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.likelihood.objective import TIGHT, Constrained, Objective, Point, Preconditioner
from jsdm.engine.optimise.control import Control, loosened
from jsdm.engine.optimise.finish import finish
from jsdm.engine.optimise.lbfgs import Lbfgs

_STIFFNESS = 10.0  # of the spring, relative to the profile's own curvature
_TOLERANCE = 1e-5  # of each fit, in log-likelihood
_CLOSE = 0.02  # in standard errors; a last Newton step covers the rest
_EDGE = 0.003  # this close to a limit counts as on it


class Measure(NamedTuple):
    """A function of x with its gradient, on a scale where it lies between two limits, which may be infinite.

    The limits are not `attainable` if x would have to be infinite there, as for a range.
    """

    value: Callable[[Array], float]
    gradient: Callable[[Array], Array]
    limits: tuple[float, float]
    attainable: bool = True


class Knot(NamedTuple):
    """A point on a profile: the measure, how far the objective has risen, and its slope in the measure."""

    position: float
    rise: float
    slope: float
    point: Point


class PenalisedConstraint(Constrained):
    """An objective plus ``stiffness (measure - target)^2 / 2``."""

    def __init__(self, free: Objective, measure: Measure, target: float, stiffness: float) -> None:
        super().__init__(free)
        self.measure = measure
        self.target = target
        self.stiffness = stiffness

    def evaluate(self, x: Array, near: Point | None = None, tolerance: float = TIGHT) -> Point:
        point = self.free.evaluate(x, near, tolerance)
        gap = self.measure.value(x) - self.target
        gradient = point.gradient + self.stiffness * gap * self.measure.gradient(x)
        value = point.value + 0.5 * self.stiffness * gap**2
        return Point(x, value if np.isfinite(value + gradient.sum()) else np.inf, gradient, point.state)

    def preconditioner(self, point: Point) -> Preconditioner:
        """The free objective's preconditioner, with the spring added by the Sherman-Morrison formula."""
        normal = self.measure.gradient(point.x)
        pull = self.stiffness * (self.measure.value(point.x) - self.target)
        solve = self.free.preconditioner(point._replace(gradient=point.gradient - pull * normal))
        along = solve(normal)
        weight = 1 / (1 / self.stiffness + normal @ along)
        return lambda gradient: solve(gradient) - weight * (along @ gradient) * along


class Profile:
    """The least value of an objective at each value of a measure.

    Attributes
    ----------
    centre
        The optimum that rises are measured from. It moves if the profile comes upon a better one.
    """

    def __init__(self, objective: Objective, optimum: Point, measure: Measure, control: Control) -> None:
        self.objective = objective
        self.measure = measure
        self.control = loosened(control, _TOLERANCE)
        self._centre_on(optimum)

    def interval(self, height: float) -> list[float]:
        """Both ends; see `end`."""
        for _ in range(3):
            ends = [self.end(side, height) for side in (-1, 1)]
            if self.lowest.rise > -0.01:
                break
            better = finish(Lbfgs(self.objective, self.lowest.point.x, self.lowest.point), self.control).point
            if not np.isfinite(better.value):  # where the random effects have two modes, a point may not be found twice
                return [np.nan, np.nan]
            self._centre_on(better)
        return ends

    def _centre_on(self, optimum: Point) -> None:
        self.centre = Knot(self.measure.value(optimum.x), 0.0, 0.0, optimum)
        self.lowest = self.centre
        normal = self.measure.gradient(self.objective.layout.off_boundaries(optimum.x, 0.03))
        self.spread = float(np.sqrt(normal @ self.objective.preconditioner(optimum)(normal)))

    def fit(self, target: float, stiffness: float, near: Knot) -> Knot:
        """The point of the profile at which a spring from `target` comes to rest."""
        tethered = PenalisedConstraint(self.objective, self.measure, target, stiffness)
        start = self.objective.layout.off_boundaries(near.point.x, 0.03)
        point = finish(Lbfgs(tethered, start, near.point), self.control).point
        position = self.measure.value(point.x)
        rise = point.value - 0.5 * stiffness * (position - target) ** 2 - self.centre.point.value
        knot = Knot(position, rise, stiffness * (target - position), point)
        self.lowest = knot if rise < self.lowest.rise else self.lowest
        return knot

    def end(self, side: int, height: float) -> float:
        """Where ``sqrt(2 rise)`` reaches `height`, below (-1) or above (1) the estimate; the limit if it never does.

        That root is nearly linear in the distance from the estimate, so Newton's method on it needs two or three fits.
        The result is NaN if the fits fail, or stop advancing with no limit in sight.
        """
        origin = self.centre.position
        limit = self.measure.limits[side > 0]
        room = side * (limit - origin)
        if not self.spread > 0:
            return origin
        near = self.centre
        inner = 0.0
        outer = np.inf
        stiffness = 0.0
        stalls = 0
        aim = height * self.spread
        rate = 1 / self.spread
        for _ in range(40):
            if inner > room - _EDGE:
                return limit
            if not self.measure.attainable:
                aim = min(aim, inner + 0.5 * (room - inner))
            if aim < room:
                # The spring must be stretched to hold the fit at `aim`, but its far end must stay within the limit.
                stiffness = max(_STIFFNESS * max(rate, height / aim) ** 2, height * rate / (room - aim))
                target = aim + height * rate / stiffness
            else:
                target = room
                stiffness = _STIFFNESS * max(stiffness, (height / room) ** 2)
            knot = self.fit(origin + side * target, stiffness, near)
            if not np.isfinite(knot.rise):
                return np.nan
            reached = side * (knot.position - origin)
            root = np.sqrt(2 * max(knot.rise, 1e-12))
            rate = max(side * knot.slope / root, 1e-12 / self.spread)
            aim = reached + (height - root) / rate
            if abs(height - root) < _CLOSE and abs(aim - reached) < _CLOSE * reached:
                return origin + side * min(aim, room)
            if root < height:
                # A profile that has levelled off is not followed on to where rounding error would decide.
                level = knot.rise + 3 * abs(knot.slope) * (room - reached) < height**2 / 2
                if level and not self.measure.attainable and reached > 0.65 * room and np.isinf(outer):
                    return limit
                if (stalls := stalls + (reached < 1.001 * inner)) > 3:
                    return origin + side * min(outer, room) if np.isfinite(min(outer, room)) else np.nan
                near = knot
                inner = max(inner, reached)
            else:
                near = knot if root < 1.5 * height else near
                outer = min(outer, reached)
            if outer - inner < 1e-3 * inner:
                break
            if not inner < aim < min(outer, 4 * max(inner, target)):
                aim = 0.5 * (inner + outer) if np.isfinite(outer) else 4 * max(inner, target)
                rate = height / aim
        return origin + side * min(outer, room)
