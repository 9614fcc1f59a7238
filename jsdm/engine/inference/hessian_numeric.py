"""The Hessian of any objective, by differencing its analytic gradient."""

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.likelihood.objective import TIGHT, Objective, Point
from jsdm.linalg.dense import ridged
from jsdm.parallel import in_threads

_STEP = 2e-4  # in approximate standard errors


def differenced_information(objective: Objective, point: Point) -> Array:
    """The information, from forward differences along directions of about unit curvature.

    The fixed effects need no steps where their block is known exactly.
    """
    approximate = objective.damped_information(point)
    approximate = approximate if isinstance(approximate, np.ndarray) else approximate.toarray()
    size = len(approximate)
    known = objective.fixed_information(point)
    first = 0 if known is None else len(known)
    approximate[:first, first:] = 0
    approximate[first:, :first] = 0
    factor = ridged(approximate)
    directions = factor.backward(np.eye(size)[:, first:])
    base = objective.evaluate(point.x, point)

    def change(direction: Array) -> Array:
        return objective.evaluate(point.x + _STEP * direction, base, 10 * TIGHT).gradient - base.gradient

    changes = in_threads(change, list(directions.T), objective.problem.y.size)
    whitened = np.zeros((size, size))
    whitened[:, first:] = factor.forward(np.reshape(changes, (-1, size)).T / _STEP)
    whitened[first:, :first] = whitened[:first, first:].T
    information = factor.upper.T @ (0.5 * (whitened + whitened.T)) @ factor.upper
    if known is not None:
        information[:first, :first] = objective.prior.add_to(known.copy())
    return information
