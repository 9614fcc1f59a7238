"""How work is spread over cores."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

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
