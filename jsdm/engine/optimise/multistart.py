"""Try several starts, each only as far as is needed to rank it, and say which are worth finishing."""

from collections.abc import Iterator

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.likelihood.objective import Objective
from jsdm.engine.optimise.control import Control
from jsdm.engine.optimise.edges import FEW_LEVELS, RELEVANT, differ_in_kind
from jsdm.engine.optimise.finish import rank_key
from jsdm.engine.optimise.lbfgs import Lbfgs
from jsdm.engine.optimise.log import Descent
from jsdm.engine.optimise.settings import SETTINGS, SearchSettings
from jsdm.engine.optimise.starts import Starts
from jsdm.engine.optimise.subsample import subsample
from jsdm.engine.parameters import ParameterLayout

_SINGULAR = 0.05  # a ratio of standard deviations
_WELL_INSIDE = 0.3  # in typical units
_HIGH_RHO = 0.85
_HIGHER = (0.95, 1.7)  # a rho, and the factor for L that suits it
_LOWER = (0.5, 0.6)
_OTHER_SIGMA = 0.01  # a squared distance between two Sigmas, relative to their squared size
_JOINING = 4  # a descent within this many `headed` tolerances above a known optimum may be bound for it
_OVERTAKING = 10  # a rival may yet gain this many times what it expects
_ABANDONED = 0.05  # the relative error in the gap of a start that was given up early
_PARAMETERS_PER_UNIT = 100  # a subsample cannot rank optima closer than one unit for this many parameters


class Multistart:
    """The screening of a model's starts.

    Attributes
    ----------
    candidates
        The descents that are worth finishing, from the best.
    values
        The value at which each start ended.
    descents, ended
        The log of every descent, and why no more starts were tried.
    """

    def __init__(self, objective: Objective, control: Control, settings: SearchSettings = SETTINGS) -> None:
        self._settings = settings
        self._limit = min(settings.screening_iterations, control.max_iterations)
        self._leaders: list[Lbfgs] = []
        self.values: list[float] = []
        self.descents: list[Descent] = []

        screening = subsample(objective, settings)
        subsampled = screening is not objective
        self._rows = " on a subsample" if subsampled else ""
        self._headed = settings.headed
        if subsampled:
            self._headed = max(settings.headed, objective.layout.size / _PARAMETERS_PER_UNIT)
        starts = Starts(objective.layout, screening.problem, control.seed)
        fewest, most = number_of_starts(objective, control, settings)
        while (reason := self._reason_to_end(fewest, most)) is None:
            self._screen(screening, starts.random(len(self.values)) if self.values else starts.first)
        self.ended = reason

        if control.n_init != 1:
            for x in [*starts.others, *_towards_other_peaks(screening.layout, self._leaders[0].point.x)]:
                self._enter(Lbfgs(screening, x).run(settings.screened, self._limit), "other peak" + self._rows)
        if subsampled:
            self._rehear(objective, screening)
        best, *rivals = self._leaders
        self.candidates = [best, *(rival for rival in rivals if settings.close_rivals and self._is_close(rival, best))]

    def _screen(self, objective: Objective, x: Array) -> None:
        """Follow one start until it joins a known optimum, falls behind, or can be ranked."""
        stage = f"start {len(self.values) + 1}{self._rows}"
        rival = np.inf
        if self._leaders and not rank_key(self._leaders[0])[0]:
            rival = self._leaders[0].point.value + self._settings.same_optimum
        search = Lbfgs(objective, x).run(self._headed, self._limit, rival)
        for known in self._leaders:
            if 0 < search.point.value - known.point.value < _JOINING * self._headed and not _apart(search, known):
                self.values.append(known.point.value)
                self.descents.append(search.record(stage)._replace(stop="joined a known optimum"))
                return
        search.run(self._settings.screened, self._limit - search.iterations, rival)
        self.values.append(search.point.value)
        self._enter(search, stage)

    def _enter(self, search: Lbfgs, stage: str) -> None:
        """Log a descent, and keep it if it is among the best."""
        self.descents.append(search.record(stage))
        self._leaders = sorted([*self._leaders, search], key=rank_key)[: self._settings.leaders]

    def _reason_to_end(self, fewest: int, most: int) -> str | None:
        """Why no more starts are needed; None if another is."""
        count = len(self.values)
        if count < fewest:
            return None
        if not np.isfinite(self.values).any():
            return None if count < self._settings.first_round else "the likelihood was finite at none"
        if fewest == most:
            return "as many were tried as planned"
        if not _disagree(self.values, self._settings):
            return "they agree"
        return None if count < most else "the limit was reached, though they still disagree"

    def _rehear(self, objective: Objective, screening: Objective) -> None:
        """A subsample can rank optima wrongly, so each distinct one near the best is tried on all the rows."""
        settings = self._settings
        heard = self._leaders
        margin = heard[0].point.value + settings.misranking * screening.problem.observed.sum()
        self._leaders = []
        for number, search in enumerate(heard):
            distinct = not number or search.point.value > heard[number - 1].point.value + settings.same_optimum
            if distinct and search.point.value <= margin:
                rival = self._leaders[0].point.value if self._leaders else np.inf
                again = Lbfgs(objective, objective.layout.lifted(search.point.x))
                self._enter(again.run(settings.screened, self._limit, rival), "all rows")

    def _is_close(self, search: Lbfgs, leader: Lbfgs) -> bool:
        """Whether a descent might still overtake the leader at another optimum, or is at a peak that intervals need."""
        gap = search.point.value - leader.point.value
        if gap < RELEVANT and differ_in_kind(search.objective.layout, search.point.x, leader.point.x):
            return True
        return gap < max(self._settings.same_optimum, _OVERTAKING * search.remaining) and _apart(search, leader)


def number_of_starts(objective: Objective, control: Control, settings: SearchSettings = SETTINGS) -> tuple[int, int]:
    """The fewest and the most starts to try."""
    blocks = [term.block for term in objective.problem.terms]
    if control.n_init and blocks:
        return control.n_init, control.n_init
    if objective.unimodal or not any(block.structure.kind == "latent" or block.has_range for block in blocks):
        return 1, 1
    # On few levels, axes and a range can trade off in several ways, some of which attract few starts.
    rugged = any(block.structure.kind == "latent" and block.has_range and block.levels < FEW_LEVELS for block in blocks)
    return settings.first_round * (2 if rugged else 1), settings.most_starts


def _disagree(values: list[float], settings: SearchSettings) -> bool:
    """Whether optima not yet seen may still attract a fair share of all starts.

    After n starts have found w optima, that share is expected to be ``w (w + 1) / (n (n - 1))`` (Boender and Rinnooy
    Kan 1987). Starts far above the best are abandoned early, so their values count as equal more loosely.
    """
    count = len(values)
    gaps = np.sort(np.nan_to_num(np.subtract(values, min(values)), posinf=1e300))
    optima = 1 + int((np.diff(gaps) > settings.same_optimum + _ABANDONED * gaps[:-1]).sum())
    unseen = optima * (optima + 1) / (count * (count - 1))
    settled = count >= 2 * settings.first_round and (gaps < settings.same_optimum).mean() >= settings.settling_share
    return unseen > settings.unseen_share and not settled


def _apart(one: Lbfgs, other: Lbfgs) -> bool:
    """Whether two descents differ in some Sigma, however their axes are turned."""
    layout = one.objective.layout
    for term, at in zip(layout.problem.terms, layout.terms):
        first = term.block.factor((one.point.x / layout.scale)[at.block])
        second = term.block.factor((other.point.x / layout.scale)[at.block])
        size = np.linalg.norm(first.T @ first) ** 2 + np.linalg.norm(second.T @ second) ** 2
        if size - 2 * np.linalg.norm(first.T @ second) ** 2 > _OTHER_SIGMA * size:
            return True
    return False


def _towards_other_peaks(layout: ParameterLayout, x: Array) -> Iterator[Array]:
    """Starts towards the second peaks that a term on few levels is prone to.

    Its likelihood can have one peak at a moderate rho, and another at a high rho with a larger Sigma. It can have one
    where Sigma is singular, and another inside.
    """
    for term, at in zip(layout.problem.terms, layout.terms):
        block = term.block
        if block.levels >= FEW_LEVELS:
            continue
        singular = False
        if block.structure.kind == "dep" and block.source is not None:
            sizes = np.linalg.svd(block.factor((x / layout.scale)[at.block]))[1]
            singular = sizes[-1] < _SINGULAR * sizes[0]
        if singular:
            yield layout.off_boundaries(x, _WELL_INSIDE)
        if block.rho is None:
            high = block.strength(x[at.block]) > _HIGH_RHO
            moves = [] if high else [_HIGHER]
            if high or singular:
                moves.append(_LOWER)
            for rho, growth in moves:
                other = x.copy()
                other[at.factor] *= growth
                other[at.rho] = np.arcsin(np.sqrt(rho))
                yield other
