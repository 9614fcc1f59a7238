"""Limited-memory BFGS on top of an objective's own preconditioner."""

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.likelihood.objective import TIGHT, Objective, Point, Preconditioner
from jsdm.engine.optimise.log import Descent, Stop

_MEMORY = 30  # pairs of steps and changes in the gradient
_MOVED = 0.25  # while the search stays within this reach of where its preconditioner was made...
_PATIENCE = 5  # ...that is kept for this many more iterations
_FAR = 0.1  # an expected gain beyond which the quadratic model is not yet trusted
_LOOSE = 1.0  # the tolerance of the mode while the optimum is far
_MODE_SHARE = 0.1  # closer in, it is this share of the distance that remains, in standard errors
_SLACK = 30  # a mode is found again only if it is this many times rougher than that
_OPTIMISM = 30  # a descent is given up if this many of its last or expected gains would not reach the rival
_BACKTRACKS = 12
_ARMIJO = 1e-4


class Lbfgs:
    """One descent, which can be paused and resumed.

    Attributes
    ----------
    remaining
        The fall in the objective that the quadratic model still expects. It has no units, so one tolerance fits all.
    stalled
        Whether no step lowers the objective any more.
    stop
        Why the last `run` ended.
    """

    def __init__(self, objective: Objective, x: Array, near: Point | None = None) -> None:
        self.objective = objective
        self.iterations = 0
        self.remaining = np.inf
        self.evaluations = 0
        self.stop: Stop = "iteration limit"
        self.point = self._evaluate(x, near, _LOOSE)
        self.stalled = not np.isfinite(self.point.value)
        self._refresh_at = 0
        self._accuracy = _LOOSE
        self._travelled = np.inf
        self._forget()

    def run(self, tolerance: float, iterations: int, rival: float = np.inf) -> "Lbfgs":
        """Descend until `remaining` is under the tolerance, or until the value plainly cannot get down to `rival`."""
        objective = self.objective
        fall = np.inf
        self.stop = "iteration limit"
        for _ in range(iterations):
            if self.stalled:
                break
            if self.iterations >= self._refresh_at + _PATIENCE * (self._travelled < _MOVED):
                self._preconditioner = objective.preconditioner(self.point)
                self._travelled = 0.0
                # Far from the optimum, old pairs describe another place and would spoil the fresh preconditioner.
                far = self.remaining > _FAR
                self._refresh_at = self.iterations + min(1 + self.iterations // 2, 5 if far else 10)
                if far:
                    self._forget()
            direction = -self._solve(self.point.gradient)
            slope = float(direction @ self.point.gradient)
            self.remaining = -0.5 * slope
            needed = float(np.clip(_MODE_SHARE * np.sqrt(abs(self.remaining)), 10 * TIGHT, _LOOSE))
            if self.remaining < tolerance and self._accuracy <= _SLACK * max(needed, _MODE_SHARE * np.sqrt(tolerance)):
                self.stop = "converged"
                break
            if self.point.value - _OPTIMISM * max(self.remaining, fall) > rival:
                self.stop = "outpaced"
                break
            if self._accuracy > _SLACK * needed:
                self._polish(needed)
                continue
            trial = self._line_search(direction, slope, needed) if slope < 0 else None
            self.iterations += 1
            if trial is None:
                self.stalled = not self._count and self._accuracy <= needed
                self._forget()
                self._polish(min(needed, self._accuracy))
                self._refresh_at = 0
                self._travelled = np.inf
                continue
            self._remember(trial.x - self.point.x, trial.gradient - self.point.gradient)
            fall = self.point.value - trial.value
            self.point = trial
            self._accuracy = needed
        if self.stalled:
            self.stop = "no step helps" if np.isfinite(self.point.value) else "not finite"
        return self

    def record(self, stage: str) -> Descent:
        """The descent so far, for the log."""
        return Descent(stage, float(self.point.value), self.iterations, self.evaluations, self.stop)

    def borrow(self, preconditioner: Preconditioner) -> None:
        """Take the first few steps with the preconditioner of a similar problem."""
        self._preconditioner = preconditioner
        self._refresh_at = 3
        self._travelled = 0.0

    def ahead(self) -> Array:
        """Where the next step would lead. After a run that converged, it is nearer the optimum at no cost."""
        return self.point.x - self._solve(self.point.gradient)

    def _evaluate(self, x: Array, near: Point | None, accuracy: float) -> Point:
        self.evaluations += 1
        return self.objective.evaluate(x, near, accuracy)

    def _polish(self, accuracy: float) -> None:
        """Evaluate the current point again, with the mode found more exactly."""
        if not self.objective.problem.gaussian:
            again = self._evaluate(self.point.x, self.point, accuracy)
            self.point = again if np.isfinite(again.value) else self.point
        self._accuracy = accuracy

    def _line_search(self, direction: Array, slope: float, accuracy: float) -> Point | None:
        start = self.point
        reach = self.objective.reach(start.x, direction)
        length = 1 / max(1.0, reach)
        noise = self.objective.noise + 1e-9 * abs(start.value)
        for _ in range(_BACKTRACKS):
            trial = self._evaluate(start.x + length * direction, start, accuracy)
            rise = trial.value - start.value
            # Close to the optimum rounding hides the fall in value, but the slope still shows it.
            flatter = rise < noise and 0.9 * slope < direction @ trial.gradient < -0.8 * slope
            if rise <= _ARMIJO * length * slope or flatter:
                self._travelled += reach * length
                return trial
            length *= np.clip(-0.5 * slope * length / (rise - slope * length), 0.1, 0.5)
        return None

    def _forget(self) -> None:
        size = len(self.point.x)
        self._steps = np.empty((_MEMORY, size))
        self._changes = np.empty((_MEMORY, size))
        self._count = 0
        self._inverse = np.zeros((_MEMORY, _MEMORY))

    def _remember(self, step: Array, change: Array) -> None:
        """Add a pair, and extend the inverse of the upper triangle of ``steps changes'``."""
        curvature = float(step @ change)
        if not curvature > 1e-8 * abs(float(step @ self.point.gradient)):
            return
        if self._count == _MEMORY:
            self._steps[:-1] = self._steps[1:]
            self._changes[:-1] = self._changes[1:]
            self._inverse[:-1, :-1] = self._inverse[1:, 1:]
            self._count -= 1
        k = self._count
        self._inverse[:k, k] = self._inverse[:k, :k] @ (self._steps[:k] @ change) / -curvature
        self._inverse[k, k] = 1 / curvature
        self._steps[k] = step
        self._changes[k] = change
        self._count = k + 1

    def _solve(self, gradient: Array) -> Array:
        """The two-loop recursion, as matrix products."""
        k = self._count
        steps = self._steps[:k]
        changes = self._changes[:k]
        inverse = self._inverse[:k, :k]
        weights = inverse @ (steps @ gradient)
        direction = self._preconditioner(gradient - weights @ changes)
        return direction + (weights / inverse.diagonal() - changes @ direction) @ inverse @ steps
