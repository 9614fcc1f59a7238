"""The parametric bootstrap: refit a model to data drawn from it."""

from functools import partial

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.likelihood.choose import make_objective
from jsdm.engine.optimise.control import Control, loosened
from jsdm.engine.optimise.finish import finish, loadings_diverged
from jsdm.engine.optimise.lbfgs import Lbfgs
from jsdm.engine.optimise.lv_centring import centred
from jsdm.engine.predict.simulate import draw_predictors, draw_responses
from jsdm.engine.problem import Problem
from jsdm.parallel import run_many

_BATCH = 20  # replicates that share a seed and a job, however many workers there are
_TOLERANCE = 0.01  # with the step ahead, a refit ends about 0.05 standard errors off: inside a percentile's own error


def bootstrap(problem: Problem, x: Array, control: Control, count: int, seed: int) -> Array:
    """The estimates from `count` data sets drawn at x, as rows. A refit that fails leaves a row of NaN."""
    sizes = np.diff([*range(0, count, _BATCH), count])
    jobs = list(zip(np.random.SeedSequence(seed).spawn(len(sizes)), sizes))
    refit = partial(_refit_batch, problem, x, loosened(control, _TOLERANCE))
    return np.vstack(run_many(refit, jobs, control.n_jobs, control.progress, "bootstrap batches"))


def _refit_batch(problem: Problem, x: Array, control: Control, job: tuple[np.random.SeedSequence, int]) -> Array:
    rng = np.random.default_rng(job[0])
    model = make_objective(problem)
    if other := centred(model):
        refits = _refit_batch(other.objective.problem, x + other.shift(x), control, job)
        return refits - [other.shift(refit) for refit in refits]
    start = model.layout.off_boundaries(x, 0.2)
    # Only a Gaussian model's information is much the same whatever the responses.
    preconditioner = model.preconditioner(model.evaluate(start)) if problem.gaussian else None
    found = []
    for eta in draw_predictors(problem, model.coefficient_map, x, rng, job[1]):
        for y in draw_responses(problem, eta, model.layout, x, rng):
            search = Lbfgs(model.with_responses(y), start)
            if preconditioner is not None:
                search.borrow(preconditioner)
            search = finish(search, control)
            converged = search.remaining < control.tolerance and not loadings_diverged(model.layout, search.point.x)
            found.append(search.ahead() if converged else np.nan * x)
    return np.array(found)
