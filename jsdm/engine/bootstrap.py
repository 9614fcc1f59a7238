"""The parametric bootstrap: refit a model to data drawn from it."""

from dataclasses import replace
from functools import partial

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.estimate import Control, estimate, make_objective, ran_away
from jsdm.engine.layout import Layout
from jsdm.engine.problem import Problem
from jsdm.engine.profile import off_boundaries
from jsdm.engine.simulation import draw_predictors, draw_responses
from jsdm.engine.table import Table
from jsdm.errors import JsdmError
from jsdm.parallel import run_many

_BATCH = 20  # replicates that share a seed and a job, however many workers there are
_TOLERANCE = 1e-3  # leaves a refit within 0.05 standard errors of its optimum, far inside a percentile's own error


def bootstrap(problem: Problem, x: Array, control: Control, count: int, seed: int) -> Array:
    """The estimates from `count` data sets drawn at x, as rows. A refit that fails leaves a row of NaN."""
    sizes = np.diff([*range(0, count, _BATCH), count])
    jobs = list(zip(np.random.SeedSequence(seed).spawn(len(sizes)), sizes))
    refit = partial(_refit_batch, problem, x, replace(control, tolerance=max(control.tolerance, _TOLERANCE)))
    return np.vstack(run_many(refit, jobs, control.n_jobs, control.progress, "bootstrap batches"))


def _refit_batch(problem: Problem, x: Array, control: Control, job: tuple[np.random.SeedSequence, int]) -> Array:
    rng, table = np.random.default_rng(job[0]), Table(Layout(problem))
    start, phi = off_boundaries(table.layout, x, 0.2), table.layout.phi(x)
    found = []
    for eta in draw_predictors(problem, table, x, rng, job[1]):
        for y in draw_responses(problem, eta, phi, rng):
            found.append(_refit(replace(problem, y=np.where(problem.observed, y, problem.y)), start, control))
    return np.array(found)


def _refit(problem: Problem, start: Array, control: Control) -> Array:
    objective = make_objective(problem)
    try:
        found = estimate(objective, control, start)[0]
    except JsdmError:
        return np.nan * start
    return found.x if found.remaining < control.tolerance and not ran_away(objective, found.x) else np.nan * start
