"""How work is spread over cores."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before the controller looks for it
from threadpoolctl import ThreadpoolController

from jsdm.errors import JsdmError, JsdmWarning, warn

Result = TypeVar("Result")

_SHOWN_WARNINGS = 3
_WIDE, _THREADED_CELLS, _MOST_THREADS = 800, 20_000, 4
_cores = ContextVar("cores", default=0)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def engine_context(cores: int | None = None) -> Iterator[None]:
    """Hold BLAS to one thread, since waking its pool costs more than the engine's small products take.

    Large work may still use as many `cores` as BLAS was allowed, through `in_threads` and `wide_blas`. Also silence
    floating-point warnings: trial steps may overflow, and the engine tests for that itself.
    """
    cores = cores or _cores.get() or min((blas.num_threads or 1 for blas in _controller().lib_controllers), default=1)
    with _controller().limit(limits=1), np.errstate(all="ignore"):
        token = _cores.set(cores)
        try:
            yield
        finally:
            _cores.reset(token)


def wide_blas(size: int) -> AbstractContextManager[Any]:
    """Give BLAS its threads back for work on dense matrices of this size, if they are large."""
    return _controller().limit(limits=_cores.get() or 1) if size >= _WIDE else nullcontext()


def in_threads(function: Callable[[Any], Result], jobs: Sequence[Any], cells: int) -> list[Result]:
    """Apply a function to each job, in order; on several cores if its arrays are large enough to free the GIL."""
    threads = min(_cores.get(), _MOST_THREADS, len(jobs)) if cells >= _THREADED_CELLS else 1
    if threads < 2:
        return [function(job) for job in jobs]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(np.errstate(all="ignore")(function), jobs))


def run_many(
    function: Callable[[Any], Result], jobs: Sequence[Any], n_jobs: int = 1, progress: bool = True, what: str = "fits"
) -> list[Result]:
    """Apply a function to each job through joblib, in order. A job that draws random numbers must bring its seed.

    The jobs' warnings come back as one, which counts them. `what` names the jobs there and in the progress bar.
    """
    from joblib import Parallel, delayed
    from tqdm import tqdm

    if isinstance(n_jobs, bool) or not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise JsdmError(f"n_jobs={n_jobs!r} must be a number of workers, or -1 for every core.")
    # Workers that are threads share the warnings' filters, and may put them back out of order.
    with warnings.catch_warnings():
        running = Parallel(n_jobs, return_as="generator", max_nbytes=None)(delayed(_run)(function, job) for job in jobs)
        done = list(tqdm(running, what, len(jobs), leave=False, disable=not progress, delay=3))
    if counts := Counter(message for _, messages in done for message in messages):
        lines = [f"{sum(bool(messages) for _, messages in done)} of {len(jobs)} {what} gave warnings."]
        lines += [f"  In {count}: {message}" for message, count in counts.most_common(_SHOWN_WARNINGS)]
        lines += [f"  And {len(counts) - _SHOWN_WARNINGS} other warnings."] * (len(counts) > _SHOWN_WARNINGS)
        warn("\n".join(lines))
    return [result for result, _ in done]


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Hold warnings back. On leaving, the list has each distinct message once."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", JsdmWarning)
        yield messages
    messages += dict.fromkeys(str(warning.message) for warning in caught)


def _run(function: Callable[[Any], Result], job: Any) -> tuple[Result, list[str]]:
    with engine_context(cores=1), held_warnings() as messages:
        return function(job), messages
