"""Fit a problem: choose its objective, try several starts and finish the best."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.gaussian import GaussianSufficient, has_sufficient_statistics
from jsdm.engine.likelihood.objective import Objective, Point
from jsdm.engine.likelihood.quadrature.applicability import Quadrature
from jsdm.engine.likelihood.shards import Laplace
from jsdm.engine.optimise.control import Control
from jsdm.engine.optimise.edges import Edge, Peak, edge_searches, other_peaks
from jsdm.engine.optimise.lbfgs import Lbfgs
from jsdm.engine.optimise.lv_centring import centred
from jsdm.engine.optimise.multistart import loadings_diverged, multistart, number_of_starts, rank_key
from jsdm.engine.optimise.starts import Starts
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.problem import Problem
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
    other_peaks
        Lower maxima that are close enough to matter, and differ from this one in rho, a range or a whole variance.
    """

    x: Array
    loglik: float
    value: float
    gradient: Array
    converged: bool
    remaining: float
    iterations: int
    start_values: tuple[float, ...]
    other_peaks: tuple[Peak, ...]


def make_objective(problem: Problem) -> Objective:
    """The fastest exact way to compute this problem's likelihood. Nothing else knows which it is."""
    coefficient_map = CoefficientMap(ParameterLayout(problem))
    if problem.quadrature_points:
        return Quadrature(coefficient_map)
    return (
        GaussianSufficient(coefficient_map) if has_sufficient_statistics(coefficient_map) else Laplace(coefficient_map)
    )


def estimate(objective: Objective, control: Control, start: Array | None = None) -> tuple[Estimate, Point]:
    """Maximise the likelihood, from the given start alone or from the default ones, and on the edges of its range."""
    with engine_context():
        if other := centred(objective):
            found = estimate(other.objective, control, None if start is None else start + other.shift(start))[0]
            point = objective.evaluate(found.x - other.shift(found.x))
            peaks = tuple(peak._replace(x=peak.x - other.shift(peak.x)) for peak in found.other_peaks)
            return replace(found, x=point.x, gradient=point.gradient, other_peaks=peaks), point
        if start is not None:
            candidates = [Lbfgs(objective, start)]
            values = [0.0]
        elif objective.problem.quadrature_points:
            candidates, values = multistart(Laplace(objective.coefficient_map), control)
            # Where the approximation has led a search astray, quadrature may not even be finite.
            candidates = [
                Lbfgs(objective, search.point.x)
                for search in candidates
                if not loadings_diverged(objective, search.point.x)
            ]
            if all(search.stalled for search in candidates):
                candidates = [Lbfgs(objective, Starts(objective.layout, objective.problem, control.seed).first)]
        else:
            candidates, values = multistart(objective, control)
        ended = sorted((finish(search, control) for search in candidates), key=rank_key)
        if not np.isfinite(ended[0].point.value):
            raise JsdmError(
                "The likelihood is not finite at any start. Look for extreme responses, covariates or offsets."
            )
        on_edges = edge_searches(ended[0], partial(_best_with_rho_held, objective, control, start is None))
        ended = sorted([*ended, *(finish(search, control) for search in on_edges)], key=rank_key)
    best = ended[0]
    point = ended[0].point
    found = Estimate(
        x=point.x,
        loglik=objective.layout.prior(point.x)[0] - point.value,
        value=point.value,
        gradient=point.gradient,
        converged=best.remaining < max(1e-4, control.tolerance) and not loadings_diverged(objective, point.x),
        remaining=best.remaining,
        iterations=best.iterations,
        start_values=tuple(value - min(values) for value in values),
        other_peaks=other_peaks(ended),
    )
    return found, point


def _best_with_rho_held(objective: Objective, control: Control, wanted: bool, edge: Edge) -> Array | None:
    """Where the default starts lead when rho is held at an edge; None if one start is all that the model needs."""
    if not wanted or edge.term is None or number_of_starts(objective, control)[1] == 1:
        return None
    held = make_objective(objective.problem.with_rho(edge.term, round(np.sin(edge.value) ** 2)))
    return np.insert(multistart(held, control)[0][0].point.x, edge.positions[0], edge.value)


def refine(objective: Objective, starts: list[Array], control: Control) -> Point:
    """The nearest maximum to the best of some starts."""
    if other := centred(objective):
        point = refine(other.objective, [x + other.shift(x) for x in starts], control)
        return point._replace(x=point.x - other.shift(point.x), state=None)
    return finish(min((Lbfgs(objective, x) for x in starts), key=rank_key), control).point


def finish(search: Lbfgs, control: Control) -> Lbfgs:
    """Run to convergence, and leave any boundary that turns out to be a saddle point."""
    objective = search.objective
    layout = search.objective.layout
    search.run(control.tolerance, control.max_iterations)
    for _ in range(3):
        point = search.point
        group = layout.group + 1
        length = layout.lengths(search.point.x / layout.scale)
        outward = -np.bincount(group, point.x * point.gradient)[group] / (length**2 + 1e-300)
        stuck = layout.zero_is_boundary & (length < 0.01) & (outward > 0.05)
        if search.stalled or not stuck.any():
            break
        again = Lbfgs(objective, np.where(stuck, layout.lifted(point.x), point.x), point)
        if not again.run(control.tolerance, control.max_iterations).point.value < point.value:
            break
        again.iterations += search.iterations
        search = again
    return search
