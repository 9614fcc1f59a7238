"""Try several starts, each only as far as is needed to rank it."""

from collections.abc import Iterator

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.gaussian import GaussianSufficient
from jsdm.engine.likelihood.objective import Objective
from jsdm.engine.likelihood.shards import Laplace
from jsdm.engine.optimise.control import Control
from jsdm.engine.optimise.edges import FEW_LEVELS, RELEVANT, differ_in_kind
from jsdm.engine.optimise.lbfgs import Lbfgs
from jsdm.engine.optimise.starts import Starts, least_squares, link_scale
from jsdm.engine.parameters import ParameterLayout, off_boundaries

_HEADED = 0.5  # the tolerance at which a start shows where it is going
_SCREENED = 0.02  # the tolerance to which every start is taken
_SAME = 0.25  # screened values closer than this count as one optimum
_FIRST_ROUND = 5
_MOST_STARTS = 24
_SCREENING_CELLS = 60_000
_CELLS_PER_COEFFICIENT = 5
_SINGULAR = 0.05  # a ratio of standard deviations, and a distance from zero in typical units
_WELL_INSIDE = 0.3
_HIGH_RHO = 0.85  # the last two: a rho, and the factor for L that suits it
_HIGHER = (0.95, 1.7)
_LOWER = (0.5, 0.6)
_MISRANKED = 0.001  # for each of its cells, a subsample may put a better optimum this far behind
RUNAWAY = 40.0
"""A standard deviation on the link scale beyond which loadings have run away."""


def loadings_diverged(objective: Objective, x: Array) -> bool:
    """Whether a non-Gaussian fit has loadings so large that only the approximation's error can favour them."""
    layout = objective.layout
    blocks = [at for term, at in zip(objective.problem.terms, layout.blocks) if not term.on_traits]
    sizes = [np.abs(x / layout.scale)[at][layout.zero_is_boundary[at]].max(initial=0) for at in blocks]
    return not objective.problem.gaussian and max(sizes, default=0) > RUNAWAY


def rank_key(search: Lbfgs) -> tuple[bool, float]:
    """A key that sorts searches from the best."""
    return loadings_diverged(search.objective, search.point.x), search.point.value


def multistart(objective: Objective, control: Control) -> tuple[list[Lbfgs], list[float]]:
    """The searches worth finishing, and the value at which each start ended."""
    screening = _subsample(objective)
    starts = Starts(objective.layout, screening.problem, control.seed)
    first, most = number_of_starts(objective, control)
    # A subsample cannot rank optima that differ by a little for each parameter, so it need not tell them apart.
    headed = _HEADED if screening is objective else max(_HEADED, objective.layout.size / 100)
    leaders: list[Lbfgs] = []
    values: list[float] = []
    while len(values) < first or (len(values) < most and _disagree(values)) or _all_failed(values):
        x = starts.random(len(values)) if values else starts.first
        rival = leaders[0].point.value + _SAME if leaders and not rank_key(leaders[0])[0] else np.inf
        search = Lbfgs(screening, x)
        limit = min(60, control.max_iterations)
        search.run(headed, limit, rival)
        known = next((other for other in leaders if _joins(search, other, headed)), None)
        if known is not None:
            values.append(known.point.value)
            continue
        values.append(search.run(_SCREENED, limit - search.iterations, rival).point.value)
        leaders = sorted([*leaders, search], key=rank_key)[:3]
    if control.n_init != 1:
        for x in [*starts.others, *_other_peaks(screening.layout, leaders[0].point.x)]:
            search = Lbfgs(screening, x).run(_SCREENED, min(60, control.max_iterations))
            leaders = sorted([*leaders, search], key=rank_key)[:3]
    if screening is not objective:
        # A subsample can rank optima wrongly, so each distinct one gets a hearing on all the rows.
        distinct = [
            other for i, other in enumerate(leaders) if not i or other.point.value > leaders[i - 1].point.value + _SAME
        ]
        margin = distinct[0].point.value + _MISRANKED * screening.problem.observed.sum()
        leaders = []
        for search in (other for other in distinct if other.point.value <= margin):
            rival = leaders[0].point.value if leaders else np.inf
            leaders = sorted(
                [*leaders, Lbfgs(objective, objective.layout.lifted(search.point.x)).run(_SCREENED, 60, rival)],
                key=rank_key,
            )
    return [other for other in leaders if other is leaders[0] or _close_but_apart(other, leaders[0])], values


def _other_peaks(layout: ParameterLayout, x: Array) -> Iterator[Array]:
    """Starts towards the second peaks that a term on few levels is prone to.

    Its likelihood can have one peak at a moderate rho, and another at a high rho with a larger Sigma. It can have one
    where Sigma is singular, and another inside.
    """
    for term, at in zip(layout.problem.terms, layout.blocks):
        block = term.block
        if block.levels >= FEW_LEVELS:
            continue
        singular = False
        if block.structure.kind == "dep" and block.source is not None:
            sizes = np.linalg.svd(block.factor((x / layout.scale)[at]))[1]
            singular = sizes[-1] < _SINGULAR * sizes[0]
        if singular:
            yield off_boundaries(layout, x, _WELL_INSIDE)
        if block.rho is None:
            high = block.strength(x[at]) > _HIGH_RHO
            for rho, growth in [_HIGHER] * (not high) + [_LOWER] * bool(high or singular):
                other = x.copy()
                other[at][: block.structure.size] *= growth
                other[at.stop - 1] = np.arcsin(np.sqrt(rho))
                yield other


def _joins(search: Lbfgs, known: Lbfgs, headed: float) -> bool:
    """Whether an unfinished search is plainly on its way to an optimum that another has reached."""
    return 0 < search.point.value - known.point.value < 4 * headed and not _apart(search, known)


def _close_but_apart(search: Lbfgs, leader: Lbfgs) -> bool:
    """Whether a search might still overtake the leader at another optimum, or is at a peak that intervals need."""
    gap = search.point.value - leader.point.value
    if gap < RELEVANT and differ_in_kind(search.objective.layout, search.point.x, leader.point.x):
        return True
    return gap < max(_SAME, 10 * search.remaining) and _apart(search, leader)


def _apart(one: Lbfgs, other: Lbfgs) -> bool:
    """Whether two searches differ in some Sigma, however their axes are turned."""
    layout = one.objective.layout
    for term, at in zip(layout.problem.terms, layout.blocks):
        first, second = (term.block.factor((each.point.x / layout.scale)[at]) for each in (one, other))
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


def _all_failed(values: list[float]) -> bool:
    """Whether the likelihood could be computed at no start so far, and another is worth a try."""
    return len(values) < _FIRST_ROUND and not np.isfinite(values).any()


def number_of_starts(objective: Objective, control: Control) -> tuple[int, int]:
    """The fewest and the most starts to try."""
    blocks = [term.block for term in objective.problem.terms]
    if control.n_init and blocks:
        return control.n_init, control.n_init
    latent = [b.structure.kind == "latent" for b in blocks]
    ranged = [b.has_range for b in blocks]
    if isinstance(objective, GaussianSufficient) and objective.separable and len(blocks) == 1:
        structure = blocks[0].structure
        if structure.rotates and not structure.unique and objective.problem.dispersion.max() == 0:
            return 1, 1  # probabilistic PCA, whose only maximum is at the leading axes
    if not any(latent + ranged):
        return 1, 1
    # On few levels, axes and a range can trade off in several ways, some of which attract few starts.
    rugged = any(a and b and block.levels < FEW_LEVELS for a, b, block in zip(latent, ranged, blocks))
    return _FIRST_ROUND * (1 + rugged), _MOST_STARTS


def _subsample(objective: Objective) -> Objective:
    """The objective on a few hundred rows, from the poorest to the richest, if every level can spare rows."""
    problem = objective.problem
    count = max(_SCREENING_CELLS // problem.traits // 4, 400)
    shared = [
        (c.related, problem.terms[c.term].block.levels)
        for c in objective.coefficient_map.components
        if c.tier == "node"
    ]
    joined = any(related or levels > count / 3 for related, levels in shared)
    if isinstance(objective, GaussianSufficient) or problem.rows < 2 * count or joined:
        return objective
    totals = np.einsum(
        "ti,ti,t->i", problem.y, problem.observed, (1 + 1e-3 * np.sin(problem.label_rank)) / problem.scale
    )
    order = np.argsort(totals, kind="stable")
    sample = problem.take(order[np.linspace(0, problem.rows - 1, count).astype(int)])
    if (
        sample.observed.sum(axis=1).min() < _CELLS_PER_COEFFICIENT * objective.coefficient_map.shape[0]
        and not problem.observed.all()
    ):
        return objective  # some trait is observed in too few of the rows to spare any
    layout = ParameterLayout(sample)
    # Rare traits may be absent from the sample; a weak pull keeps their parameters in range.
    weak = (not problem.gaussian) * 0.02 / layout.scale**2 * (layout.zero_is_boundary | (layout.group < 0))
    layout.penalty = np.maximum(objective.layout.penalty, weak)
    layout.joint = objective.layout.joint
    layout.centre[layout.fixed] = (
        least_squares(sample, link_scale(sample))[0] * (objective.layout.penalty == 0)[layout.fixed]
    )
    return Laplace(CoefficientMap(layout))
