"""The array type used throughout, and index arithmetic that NumPy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Cells = Array | float
"""A value for each cell, shaped (traits, rows), or one number for them all."""


def ranges(starts: Array, lengths: Array) -> Array:
    """The concatenation of ``arange(start, start + length)`` over all pairs."""
    ends = np.cumsum(lengths)
    return np.repeat(starts - ends + lengths, lengths) + np.arange(ends[-1] if len(ends) else 0)
