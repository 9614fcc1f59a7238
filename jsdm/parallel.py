"""How work is spread over cores."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before the controller looks for it
from threadpoolctl import ThreadpoolController

from jsdm.errors import JsdmError, held_messages, warn

Result = TypeVar("Result")

_SHOWN_WARNINGS = 3
_WIDE = 800
_THREADED_CELLS = 20_000
_MOST_THREADS = 4
_cores = ContextVar("cores", default=0)
_blas_lock = Lock()


class _Outcome(NamedTuple):
    result: Any
    messages: list[str]


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _blas_threads(count: int) -> Iterator[int]:
    """Hold BLAS to a number of threads, and give the number that it had.

    The setting may belong to the whole process. A thread that finds it already made must leave it alone, or it would
    put back another thread's limit after that thread had lifted it.
    """
    with ExitStack() as limit:
        with _blas_lock:
            found = [blas.num_threads or 1 for blas in _controller().lib_controllers]
            if any(threads != count for threads in found):
                limit.enter_context(_controller().limit(limits=count))
        try:
            yield min(found, default=1)
        finally:
            with _blas_lock:
                limit.close()


@contextmanager
def engine_context(cores: int | None = None) -> Iterator[None]:
    """Hold BLAS to one thread, since waking its pool costs more than the engine's small products take.

    Large work may still use as many `cores` as BLAS was allowed, through `in_threads` and `wide_blas`. Also silence
    floating-point warnings: trial steps may overflow, and the engine tests for that itself.
    """
    with _blas_threads(1) as allowed, np.errstate(all="ignore"):
        token = _cores.set(cores or _cores.get() or allowed)
        try:
            yield
        finally:
            _cores.reset(token)


def wide_blas(size: int) -> AbstractContextManager[Any]:
    """Give BLAS its threads back for work on dense matrices of this size, if they are large."""
    return _blas_threads(_cores.get()) if size >= _WIDE and _cores.get() > 1 else nullcontext()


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
    from joblib import Parallel, delayed, wrap_non_picklable_objects
    from joblib.parallel import get_active_backend
    from tqdm import tqdm

    if isinstance(n_jobs, bool) or not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise JsdmError(f"n_jobs={n_jobs!r} must be a number of workers, or -1 for every core.")
    counted = partial(tqdm, desc=what, total=len(jobs), leave=False, disable=not progress, delay=3)
    with _blas_threads(1):  # for workers that are threads
        if get_active_backend()[0].supports_return_generator:
            calls = (delayed(_run)(function, job) for job in jobs)
            done = list(counted(Parallel(n_jobs, return_as="generator", max_nbytes=None)(calls)))
        else:
            # The multiprocessing backend cannot pickle closures, and gives its results all at once.
            calls = (delayed(wrap_non_picklable_objects(partial(_run_wrapped, function, job)))() for job in jobs)
            done = Parallel(n_jobs, max_nbytes=None)(counted(calls))
    if counts := Counter(message for outcome in done for message in outcome.messages):
        lines = [f"{sum(bool(outcome.messages) for outcome in done)} of {len(jobs)} {what} gave warnings."]
        lines += [f"  In {count}: {message}" for message, count in counts.most_common(_SHOWN_WARNINGS)]
        lines += [f"  And {len(counts) - _SHOWN_WARNINGS} other warnings."] * (len(counts) > _SHOWN_WARNINGS)
        warn("\n".join(lines))
    return [outcome.result for outcome in done]


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Hold jsdm's warnings back. On leaving, the list has each distinct message once."""
    messages: list[str] = []
    token = held_messages.set(messages)
    try:
        yield messages
    finally:
        held_messages.reset(token)
    messages[:] = dict.fromkeys(messages)


def _run(function: Callable[[Any], Result], job: Any) -> _Outcome:
    with engine_context(cores=1), held_warnings() as messages:
        return _Outcome(function(job), messages)


def _run_wrapped(function: Callable[[Any], Result], job: Any) -> Any:
    """`_run`, with an outcome that plain pickle can carry even if it holds a user's lambda."""
    from joblib import wrap_non_picklable_objects

    return wrap_non_picklable_objects(_run(function, job))
