"""Fit a problem: choose its objective, try several starts and finish the best."""

from dataclasses import dataclass

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.laplace import Laplace
from jsdm.engine.layout import Layout
from jsdm.engine.objective import Objective, Point
from jsdm.engine.problem import Problem
from jsdm.engine.quadrature import Quadrature
from jsdm.engine.search import Search
from jsdm.engine.starts import Starts, least_squares, link_scale
from jsdm.engine.strata import Strata, suits_strata
from jsdm.engine.table import Table
from jsdm.errors import JsdmError
from jsdm.parallel import engine_context

_HEADED = 0.5  # the tolerance at which a start shows where it is going
_SCREENED = 0.02  # the tolerance to which every start is taken
_SAME = 0.25  # screened values closer than this count as one optimum
_FIRST_ROUND, _MOST_STARTS = 5, 24
_FEW_LEVELS = 500
_SCREENING_CELLS = 60_000
RUNAWAY = 40.0
"""A standard deviation on the link scale beyond which loadings have run away."""


@dataclass(frozen=True)
class Control:
    """Settings of the optimiser. The defaults suit all but unusual models.

    Attributes
    ----------
    n_init
        The number of starts. None takes one for models without latent axes or a range, and otherwise 5 to 24,
        adding starts while they disagree.
    seed
        Seeds the random starts.
    tolerance
        Stop once the log-likelihood is expected to rise by less than this.
    max_iterations
        For each start.
    n_jobs
        Workers for bootstraps, cross-validation and other work with many fits; -1 uses every core.
    progress
        Whether such work shows a progress bar once it has run for a few seconds.
    """

    n_init: int | None = None
    seed: int = 0
    tolerance: float = 1e-8
    max_iterations: int = 1000
    n_jobs: int = 1
    progress: bool = True

    def __post_init__(self) -> None:
        for name, least in (("n_init", 1), ("seed", 0), ("max_iterations", 1)):
            value = getattr(self, name)
            if not (name == "n_init" and value is None) and not (
                isinstance(value, int | np.integer) and value >= least
            ):
                raise JsdmError(f"Control({name}={value!r}): use a whole number from {least}.")
        if not self.tolerance > 0:
            raise JsdmError(f"Control(tolerance={self.tolerance!r}): use a positive number.")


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
        if start is not None:
            candidates, values = [Search(objective, start)], [0.0]
        elif objective.problem.nodes:
            candidates, values = _screen(Laplace(objective.table), control)
            interior = [s.point.x for s in candidates if not ran_away(objective, s.point.x)]
            first = Starts(objective.layout, objective.problem, control.seed).first
            candidates = [Search(objective, x) for x in interior or [first]]
        else:
            candidates, values = _screen(objective, control)
        best = min((finish(search, control) for search in candidates), key=_rank)
    point = best.point
    if not np.isfinite(point.value):
        raise JsdmError("The likelihood is not finite at any start. Look for extreme responses, covariates or offsets.")
    loglik = 0.5 * float(objective.layout.penalty @ point.x**2) - point.value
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


def ran_away(objective: Objective, x: Array) -> bool:
    """Whether a non-Gaussian fit has loadings so large that only the approximation's error can favour them."""
    layout = objective.layout
    sizes = [np.abs(x / layout.typical)[at][layout.vanishing[at]].max(initial=0) for at in layout.blocks]
    return not objective.problem.gaussian and max(sizes, default=0) > RUNAWAY


def _rank(search: Search) -> tuple[bool, float]:
    return ran_away(search.objective, search.point.x), search.point.value


def _screen(objective: Objective, control: Control) -> tuple[list[Search], list[float]]:
    """The searches worth finishing, and the value at which each start ended."""
    screening = _subsample(objective)
    starts = Starts(objective.layout, screening.problem, control.seed)
    first, most = _number_of_starts(objective, control)
    leaders: list[Search] = []
    values: list[float] = []
    while len(values) < first or (len(values) < most and _disagree(values)):
        x = starts.random(len(values)) if values else starts.first
        rival = leaders[0].point.value + _SAME if leaders and not _rank(leaders[0])[0] else np.inf
        search, limit = Search(screening, x), min(60, control.max_iterations)
        search.run(_HEADED, limit, rival)
        known = next((s for s in leaders if _joins(search, s)), None)
        if known is not None:
            values.append(known.point.value)
            continue
        values.append(search.run(_SCREENED, limit - search.iterations, rival).point.value)
        leaders = sorted([*leaders, search], key=_rank)[:3]
    if screening is not objective:
        # A subsample can rank optima wrongly, so each distinct one gets a hearing on all the rows.
        distinct = [s for i, s in enumerate(leaders) if not i or s.point.value > leaders[i - 1].point.value + _SAME]
        margin, leaders = distinct[0].point.value + 0.002 * abs(distinct[0].point.value), []
        for search in (s for s in distinct if s.point.value <= margin):
            rival = leaders[0].point.value if leaders else np.inf
            leaders = sorted(
                [*leaders, Search(objective, objective.layout.lifted(search.point.x)).run(_SCREENED, 60, rival)],
                key=_rank,
            )
    return [s for s in leaders if s is leaders[0] or _close_but_apart(s, leaders[0])], values


def _joins(search: Search, known: Search) -> bool:
    """Whether an unfinished search is plainly on its way to an optimum that another has reached."""
    return 0 < search.point.value - known.point.value < 4 * _HEADED and not _apart(search, known)


def _close_but_apart(search: Search, leader: Search) -> bool:
    """Whether a search might still overtake the leader, by ending at another optimum."""
    return search.point.value - leader.point.value < max(_SAME, 10 * search.remaining) and _apart(search, leader)


def _apart(one: Search, other: Search) -> bool:
    """Whether two searches differ in some Sigma, however their axes are turned."""
    layout = one.objective.layout
    for term, at in zip(layout.problem.terms, layout.blocks):
        first, second = (term.block.factor((s.point.x / layout.typical)[at]) for s in (one, other))
        sizes = [np.linalg.norm(a.T @ b) ** 2 for a, b in ((first, first), (second, second), (first, second))]
        if sizes[0] + sizes[1] - 2 * sizes[2] > 0.01 * (sizes[0] + sizes[1]):
            return True
    return False


def _disagree(values: list[float]) -> bool:
    """Whether optima not yet seen may still attract a tenth of all starts.

    After n starts have found w optima, that share is expected to be ``w (w + 1) / (n (n - 1))`` (Boender and Rinnooy
    Kan 1987). Starts far above the best are abandoned early, so their values count as equal more loosely,
    and a best optimum that attracts many starts settles the matter.
    """
    gaps = np.sort(np.nan_to_num(np.subtract(values, min(values)), posinf=1e300))
    found = 1 + int((np.diff(gaps) > _SAME + 0.05 * gaps[:-1]).sum())
    settled = len(values) >= 2 * _FIRST_ROUND and (gaps < _SAME).mean() >= 0.4
    return 10 * found * (found + 1) > len(values) * (len(values) - 1) and not settled


def _number_of_starts(objective: Objective, control: Control) -> tuple[int, int]:
    """The fewest and the most starts to try."""
    blocks = [term.block for term in objective.problem.terms]
    latent, ranged = [b.mode.kind == "latent" for b in blocks], [bool(b.source and len(b.source.start)) for b in blocks]
    if isinstance(objective, Strata) and objective.separable and len(blocks) == 1:
        mode = blocks[0].mode
        if mode.rotates and not mode.unique and objective.problem.dispersion.max() == 0:
            return 1, 1  # probabilistic PCA, whose only maximum is at the leading axes
    if not any(latent + ranged):
        return 1, 1
    if control.n_init:
        return control.n_init, control.n_init
    # On few levels, axes and a range can trade off in several ways, some of which attract few starts.
    rugged = any(a and b and block.levels < _FEW_LEVELS for a, b, block in zip(latent, ranged, blocks))
    return _FIRST_ROUND * (1 + rugged), _MOST_STARTS


def _subsample(objective: Objective) -> Objective:
    """The objective on a few hundred rows from the poorest to the richest, unless that would lose levels or relatives."""
    problem = objective.problem
    count = max(_SCREENING_CELLS // problem.traits // 4, 400)
    shared = [(c.related, problem.terms[c.term].block.levels) for c in objective.table.components if c.tier == "node"]
    joined = any(related or levels > count / 3 for related, levels in shared)
    if isinstance(objective, Strata) or problem.rows < 2 * count or joined:
        return objective
    totals = np.einsum(
        "ti,ti,t->i", problem.y, problem.observed, (1 + 1e-3 * np.sin(problem.label_rank)) / problem.scale
    )
    order = np.argsort(totals, kind="stable")
    sample = problem.take(order[np.linspace(0, problem.rows - 1, count).astype(int)])
    layout = Layout(sample)
    # Rare traits may be absent from the sample; a weak pull keeps their parameters in range.
    weak = (not problem.gaussian) * 0.02 / layout.typical**2 * (layout.vanishing | (layout.group < 0))
    layout.penalty = np.maximum(objective.layout.penalty, weak)
    layout.centre[layout.fixed] = least_squares(sample, link_scale(sample))[0] * (objective.layout.penalty == 0)[layout.fixed]
    return Laplace(Table(layout))
