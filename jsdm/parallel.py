"""How work is spread over cores."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before the controller looks for it
from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def engine_context() -> Iterator[None]:
    """Hold BLAS to one thread, since waking its pool costs more than the engine's small products take.

    Also silence floating-point warnings: trial steps may overflow, and the engine tests for that itself.
    """
    with _controller().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield


Result = TypeVar("Result")


def run_many(
    function: Callable[[Any], Result], jobs: Sequence[Any], n_jobs: int = 1, progress: bool = True, what: str = "fits"
) -> list[Result]:
    """Apply a function to each job through joblib, in order. A job that draws random numbers must bring its seed."""
    from joblib import Parallel, delayed
    from tqdm import tqdm

    results = Parallel(n_jobs, return_as="generator")(delayed(_run)(function, job) for job in jobs)
    return list(tqdm(results, what, len(jobs), leave=False, disable=not progress, delay=3))


def _run(function: Callable[[Any], Result], job: Any) -> Result:
    with engine_context():
        return function(job)
