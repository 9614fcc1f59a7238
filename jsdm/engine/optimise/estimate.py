"""The whole search for the maximum: screen the starts, finish the best, then look along the edges of the range."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.likelihood.choose import make_objective
from jsdm.engine.likelihood.objective import Objective, Point
from jsdm.engine.optimise.control import Control
from jsdm.engine.optimise.edges import Edge, Peak, edge_searches, other_peaks
from jsdm.engine.optimise.finish import finish, loadings_diverged, rank_key
from jsdm.engine.optimise.lbfgs import Lbfgs
from jsdm.engine.optimise.log import SearchLog
from jsdm.engine.optimise.lv_centring import centred
from jsdm.engine.optimise.multistart import Multistart, number_of_starts
from jsdm.engine.optimise.settings import SETTINGS, SearchSettings
from jsdm.engine.optimise.starts import Starts
from jsdm.errors import JsdmError


@dataclass(frozen=True, eq=False)
class Estimate:
    """Where the optimiser ended.

    Attributes
    ----------
    loglik
        The log-likelihood, without the prior.
    value, gradient
        The negated, penalised log-likelihood and its gradient.
    remaining
        The further rise in the log-likelihood that the optimiser expected.
    diverged
        Whether the loadings grew without bound.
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
    diverged: bool
    iterations: int
    start_gaps: tuple[float, ...]
    other_peaks: tuple[Peak, ...]
    log: SearchLog


def estimate(
    objective: Objective, control: Control, start: Array | None = None, settings: SearchSettings = SETTINGS
) -> tuple[Estimate, Point]:
    """Maximise the likelihood, from the given start alone or from the default ones, and on the edges of its range."""
    if other := centred(objective):
        found = estimate(other.objective, control, None if start is None else start + other.shift(start), settings)[0]
        point = objective.evaluate(found.x - other.shift(found.x))
        peaks = tuple(peak._replace(x=peak.x - other.shift(peak.x)) for peak in found.other_peaks)
        return replace(found, x=point.x, gradient=point.gradient, other_peaks=peaks), point

    if start is None:
        screened, candidates = _screen(objective, control, settings)
        values = screened.values
        descents = screened.descents
        starts_ended = screened.ended
    else:
        candidates = [Lbfgs(objective, start)]
        values = [0.0]
        descents = []
        starts_ended = "one was given"
    ended = sorted((finish(search, control, settings) for search in candidates), key=rank_key)
    if not np.isfinite(ended[0].point.value):
        raise JsdmError("The likelihood is not finite at any start. Look for extreme responses, covariates or offsets.")

    rival_on = partial(_best_with_rho_held, objective, control, settings, start is None)
    on_edges = [finish(search, control, settings) for search in edge_searches(ended[0], rival_on)]
    descents += [search.record("finish") for search in ended]
    descents += [search.record("edge") for search in on_edges]
    ended = sorted([*ended, *on_edges], key=rank_key)

    best = ended[0]
    point = best.point
    diverged = loadings_diverged(objective.layout, point.x)
    found = Estimate(
        x=point.x,
        loglik=objective.prior.penalty(point.x)[0] - point.value,
        value=point.value,
        gradient=point.gradient,
        converged=best.remaining < max(settings.converged, control.tolerance) and not diverged,
        remaining=best.remaining,
        diverged=diverged,
        iterations=best.iterations,
        start_gaps=tuple(value - min(values) for value in values),
        other_peaks=other_peaks(ended),
        log=SearchLog(tuple(descents), starts_ended, best.stop),
    )
    return found, point


def _screen(objective: Objective, control: Control, settings: SearchSettings) -> tuple[Multistart, list[Lbfgs]]:
    """The screening of the default starts, which is by the Laplace approximation, and the descents to finish."""
    problem = objective.problem
    if not problem.quadrature_points:
        screened = Multistart(objective, control, settings)
        return screened, screened.candidates
    screened = Multistart(make_objective(replace(problem, quadrature_points=0)), control, settings)
    ends = [search.point.x for search in screened.candidates]
    # Where the approximation has led a search astray, quadrature may not even be finite.
    candidates = [Lbfgs(objective, x) for x in ends if not loadings_diverged(objective.layout, x)]
    if all(search.stalled for search in candidates):
        candidates = [Lbfgs(objective, Starts(objective.layout, problem, control.seed).first)]
    return screened, candidates


def _best_with_rho_held(
    objective: Objective, control: Control, settings: SearchSettings, wanted: bool, edge: Edge
) -> Array | None:
    """Where the default starts lead when rho is held at an edge; None if one start is all that the model needs."""
    if not wanted or edge.term is None or number_of_starts(objective, control, settings)[1] == 1:
        return None
    held = make_objective(objective.problem.with_rho(edge.term, round(np.sin(edge.value) ** 2)))
    best = Multistart(held, control, settings).candidates[0]
    return np.insert(best.point.x, edge.positions[0], edge.value)


def refine(objective: Objective, starts: list[Array], control: Control) -> Point:
    """The nearest maximum to the best of some starts, with no look at any other."""
    if other := centred(objective):
        point = refine(other.objective, [x + other.shift(x) for x in starts], control)
        return point._replace(x=point.x - other.shift(point.x), state=None)
    return finish(min((Lbfgs(objective, x) for x in starts), key=rank_key), control).point
