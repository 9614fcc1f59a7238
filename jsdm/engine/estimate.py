"""Fit a problem: choose its objective, try several starts and finish the best."""

from dataclasses import dataclass, replace

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.control import Control
from jsdm.engine.drivers import centred
from jsdm.engine.laplace import Laplace
from jsdm.engine.layout import Layout
from jsdm.engine.objective import Objective, Point
from jsdm.engine.problem import Problem
from jsdm.engine.quadrature import Quadrature
from jsdm.engine.screening import ran_away, screen, standing
from jsdm.engine.search import Search
from jsdm.engine.starts import Starts
from jsdm.engine.strata import Strata, suits_strata
from jsdm.engine.table import Table
from jsdm.errors import JsdmError
from jsdm.parallel import engine_context


@dataclass(frozen=True, eq=False)
class Estimate:
    """Where the optimiser ended.

    Attributes
    ----------
    value, gradient
        The negated, penalised log-likelihood and its gradient.
    remaining
        The further rise in the log-likelihood that the optimiser expected.
    start_values
        How far each screened start ended above the best of them, in order.
    """

    x: Array
    loglik: float
    value: float
    gradient: Array
    converged: bool
    remaining: float
    iterations: int
    start_values: tuple[float, ...]


def make_objective(problem: Problem) -> Objective:
    """The fastest exact way to compute this problem's likelihood. Nothing else knows which it is."""
    table = Table(Layout(problem))
    if problem.nodes:
        return Quadrature(table)
    return Strata(table) if suits_strata(table) else Laplace(table)


def estimate(objective: Objective, control: Control, start: Array | None = None) -> tuple[Estimate, Point]:
    """Maximise the likelihood, from the given start alone or from the default ones."""
    with engine_context():
        if other := centred(objective):
            found = estimate(other.objective, control, None if start is None else start + other.shift(start))[0]
            point = objective.evaluate(found.x - other.shift(found.x))
            return replace(found, x=point.x, gradient=point.gradient), point
        if start is not None:
            candidates, values = [Search(objective, start)], [0.0]
        elif objective.problem.nodes:
            candidates, values = screen(Laplace(objective.table), control)
            # Where the approximation has led a search astray, quadrature may not even be finite.
            candidates = [Search(objective, s.point.x) for s in candidates if not ran_away(objective, s.point.x)]
            if all(search.stalled for search in candidates):
                candidates = [Search(objective, Starts(objective.layout, objective.problem, control.seed).first)]
        else:
            candidates, values = screen(objective, control)
        best = min((finish(search, control) for search in candidates), key=standing)
    point = best.point
    if not np.isfinite(point.value):
        raise JsdmError("The likelihood is not finite at any start. Look for extreme responses, covariates or offsets.")
    loglik = objective.layout.prior(point.x)[0] - point.value
    converged = best.remaining < max(1e-4, control.tolerance) and not ran_away(objective, point.x)
    spread = tuple(value - min(values) for value in values)
    return Estimate(
        point.x, loglik, point.value, point.gradient, converged, best.remaining, best.iterations, spread
    ), point


def finish(search: Search, control: Control) -> Search:
    """Run to convergence, and leave any boundary that turns out to be a saddle point."""
    objective, layout = search.objective, search.objective.layout
    search.run(control.tolerance, control.max_iterations)
    for _ in range(3):
        point, group, length = search.point, layout.group + 1, layout.lengths(search.point.x / layout.typical)
        outward = -np.bincount(group, point.x * point.gradient)[group] / (length**2 + 1e-300)
        stuck = layout.vanishing & (length < 0.01) & (outward > 0.05)
        if search.stalled or not stuck.any():
            break
        again = Search(objective, np.where(stuck, layout.lifted(point.x), point.x), point)
        if not again.run(control.tolerance, control.max_iterations).point.value < point.value:
            break
        again.iterations += search.iterations
        search = again
    return search
