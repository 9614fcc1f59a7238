"""The error of the Laplace approximation, by importance sampling from the normal distribution that it assumes.

The exact likelihood over Laplace's is the mean of ``exp(r)``, where r sums, over cells, what the log-density has beyond
its quadratic expansion at the mode. Groups of rows that share no effect are averaged separately, which keeps the
weights even however many there are. Draws come in opposite pairs, and cells' own effects go by quadrature.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp

from jsdm.arrays import Array
from jsdm.covariance.groups import related_groups
from jsdm.engine.likelihood.inflation import InflatedObservations
from jsdm.engine.likelihood.laplace.elimination import PrecisionFactor
from jsdm.engine.likelihood.observations import Density, Observations
from jsdm.engine.predict.posterior import Posterior, posterior_map
from jsdm.engine.problem import Problem
from jsdm.parallel import engine_context

_WORK = 3e7
_FEWEST_PAIRS = 50
_MOST_PAIRS = 1000
_MOST_CELLS = 200_000
_OWN_NODES = 9
_EFFECTIVE = 20  # fewer effective draws than this say little about their own error


class Correction(NamedTuple):
    """The exact log-likelihood less an approximation to it, with its Monte Carlo standard error.

    `reliable` is False when a few draws carry all the weight; neither figure then means much.
    """

    value: float
    error: float
    reliable: bool


def laplace_correction(problem: Problem, x: Array, seed: int = 0) -> Correction:
    """Estimate what the Laplace approximation leaves out. The draws depend on the seed alone, not on x."""
    rng = np.random.default_rng(seed)
    coefficient_map = posterior_map(problem)
    share = 1.0
    if problem.y.size > _MOST_CELLS and coefficient_map.independent_rows:
        count = min(max(_MOST_CELLS // problem.traits, 200), problem.rows)
        share = count / problem.rows
        problem = problem.take(np.sort(rng.choice(problem.rows, count, replace=False)))
        coefficient_map = posterior_map(problem)
    with engine_context():
        posterior = Posterior(coefficient_map, x)
        group = _groups(problem)
        phi = posterior.random_design.phi
        remainder, cost = _remainder(posterior.plan.cells, posterior.mode.density, phi)
        pairs = []
        for _ in range(int(np.clip(_WORK / (2 * cost * problem.y.size), _FEWEST_PAIRS, _MOST_PAIRS))):
            move = posterior.random_design.apply(_draw(posterior.precision, rng))
            pairs.append(np.logaddexp(*(np.bincount(group, remainder(side).sum(axis=0)) for side in (move, -move))))
        mean = logsumexp(pairs, axis=0) - np.log(len(pairs))
        variance = np.exp(pairs - mean).var(axis=0, ddof=1)
    # The log of a mean is biased low by half its variance, which would add up over groups.
    each = mean - np.log(2) + 0.5 * variance / len(pairs)
    error = np.sqrt(variance.sum() / len(pairs) + (1 - share) * len(each) * each.var())
    even = len(pairs) / (1 + variance) >= _EFFECTIVE
    return Correction(float(each.sum() / share), float(error / share), bool(even.mean() >= 0.9 and np.isfinite(error)))


def _groups(problem: Problem) -> Array:
    """A number for each row, such that no effect joins rows with different numbers."""
    if any(term.on_traits for term in problem.terms):
        return np.zeros(problem.rows, int)
    rows = np.arange(problem.rows)
    links = [sp.csr_array((np.ones(len(rows)), (rows, related_groups(t.block)[t.level]))) for t in problem.terms]
    member = sp.hstack([sp.eye_array(len(rows)), *links])
    return connected_components(sp.block_array([[None, member], [member.T, None]]))[1][: len(rows)]


def _draw(precision: PrecisionFactor, rng: np.random.Generator) -> Array:
    """A draw of all the effects from N(0, H^-1)."""
    effects = precision.draw(rng)
    plan = precision.plan
    if plan.trait_tier and plan.trait_tier.size:
        pull = np.zeros(len(effects))
        pull[plan.in_trait_tier] = precision.random.upper.T @ rng.standard_normal(plan.trait_tier.size)
        effects += precision.solve(pull)
    return effects


def _remainder(cells: Observations, density: Density, phi: Array) -> tuple[Callable[[Array], Array], int]:
    """Each cell's r as a function of the move in its predictor, and how many densities that takes."""
    if isinstance(cells, InflatedObservations) and density.counts:
        of_counts, cost = _remainder(cells.counts, density.counts, phi)
        return lambda move: cells.remainder(density, phi, move, of_counts(move)), cost
    centre = density.eta + density.cell_effect
    at_mode = cells.expand(centre, phi)

    def plain(move: Array) -> Array:
        found = (
            cells.expand(centre + move, phi).logp
            - at_mode.logp
            - move * (at_mode.d_logp - at_mode.curvature * move / 2)
        )
        return np.where(np.isnan(found), -np.inf, found)

    if not np.any(density.cell_variance):
        return plain, 1
    keep = 1 / np.maximum(1 + density.cell_variance * at_mode.curvature, 1e-3)
    nodes, weights = np.polynomial.hermite_e.hermegauss(_OWN_NODES)
    sd = np.sqrt(density.cell_variance * keep)
    weights = weights / weights.sum()

    def integrated(move: Array) -> Array:
        return np.log(sum(weight * np.exp(plain(keep * move + node * sd)) for node, weight in zip(nodes, weights)))

    return integrated, _OWN_NODES
