"""Compiled loops over the panels of a supernodal factor (see `sparse.Panels`).

A panel of height h stores its column j at ``offset + j * h``. Every compiled function lives in this file, because
numba's cache does not notice edits to callees elsewhere.
"""

import sys
from functools import cache, partial
from types import ModuleType

import numpy as np
from numba import uint64

from jsdm.arrays import Array
from jsdm.linalg.compiling import announce_compiling, compiled

_BLAS_FROM = 1500  # multiplications at which a BLAS call pays for itself
_compiled = partial(compiled, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})


@cache
def load() -> ModuleType:
    """The module itself, set to announce a compilation if one turns out to be needed."""
    announce_compiling(__name__, "its sparse solver")
    return sys.modules[__name__]


@_compiled
def _axpy(target: Array, to: int, source: Array, at: int, count: int, multiple: float) -> None:
    # Unsigned indices skip the check for negative ones, which would stop vectorisation.
    for i in range(count):
        target[uint64(to + i)] += multiple * source[uint64(at + i)]


@_compiled
def _dot(left: Array, left_at: int, right: Array, right_at: int, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[uint64(left_at + i)] * right[uint64(right_at + i)]
    return total


@_compiled
def _tail(values: Array, at: int, width: int, height: int, buffer: Array) -> Array:
    """The rows of a panel below its own columns, as a contiguous (width, rows) matrix in the buffer."""
    below = height - width
    for j in range(width):
        for i in range(below):
            buffer[uint64(j * below + i)] = values[uint64(at + j * height + width + i)]
    return buffer[: width * below].reshape(width, below)


@_compiled
def _align(rows: Array, at: int, begin: int, end: int, low: int, high: int, place: Array) -> None:
    """Find each of ``rows[at + begin : at + end]`` within ``rows[low:high]``, counted from low."""
    cursor = low
    for i in range(begin, end):
        row = rows[at + i]
        top = high - 1
        while rows[cursor] != row:
            middle = (cursor + 1 + top) // 2
            if rows[middle] <= row:
                cursor = middle
            else:
                top = middle - 1
        place[i] = cursor - low
        cursor += 1


@_compiled
def _extent(first: Array, start: Array) -> tuple[int, int]:
    """The greatest width of a panel and the most rows below one."""
    width = 0
    below = 0
    for s in range(len(first) - 1):
        width = max(width, first[s + 1] - first[s])
        below = max(below, start[s + 1] - start[s] - first[s + 1] + first[s])
    return width, below


@_compiled
def factor(values: Array, first: Array, start: Array, rows: Array, offset: Array, owner: Array) -> float:
    """Overwrite the values by their Cholesky factor and return the log-determinant."""
    widest, tallest = _extent(first, start)
    update = np.empty(tallest**2)
    buffer = np.empty(widest * tallest)
    place = np.empty(tallest, np.uint64)
    logdet = 0.0
    for s in range(len(first) - 1):
        at = offset[s]
        width = first[s + 1] - first[s]
        height = start[s + 1] - start[s]
        below = height - width
        tail = start[s] + width
        for j in range(width):
            head = at + j * height + j
            for k in range(j):
                _axpy(values, head, values, at + k * height + j, height - j, -values[at + k * height + j])
            if not values[head] > 0:
                return np.nan
            logdet += np.log(values[head])
            scale = 1 / np.sqrt(values[head])
            for i in range(height - j):
                values[uint64(head + i)] *= scale
        if width * below * below >= _BLAS_FROM:
            block = _tail(values, at, width, height, buffer)
            np.dot(block.T, block, update[: below * below].reshape(below, below))
        else:
            for j in range(below):
                for i in range(j, below):
                    total = 0.0
                    for k in range(at + width, at + width * height, height):
                        total += values[uint64(k + i)] * values[uint64(k + j)]
                    update[uint64(j * below + i)] = total
        target = -1
        for j in range(below):
            if owner[rows[tail + j]] != target:
                target = owner[rows[tail + j]]
                _align(rows, tail, j, below, start[target], start[target + 1], place)
            column = uint64(offset[target] + (rows[tail + j] - first[target]) * (start[target + 1] - start[target]))
            for i in range(j, below):
                values[column + place[uint64(i)]] -= update[uint64(j * below + i)]
    return logdet


@_compiled
def forward(values: Array, first: Array, start: Array, rows: Array, offset: Array, owner: Array, rhs: Array) -> None:
    """Overwrite the columns of rhs by the solutions of L y = rhs."""
    count = rhs.shape[1]
    flat = rhs.reshape(-1)
    for s in range(len(first) - 1):
        height = start[s + 1] - start[s]
        for j in range(first[s + 1] - first[s]):
            at = offset[s] + j * height
            own = (first[s] + j) * count
            for k in range(count):
                flat[uint64(own + k)] /= values[at + j]
            if count == 1:
                known = flat[own]
                for i in range(j + 1, height):
                    flat[uint64(rows[uint64(start[s] + i)])] -= known * values[uint64(at + i)]
            else:
                for i in range(j + 1, height):
                    _axpy(flat, rows[start[s] + i] * count, flat, own, count, -values[at + i])


@_compiled
def backward(values: Array, first: Array, start: Array, rows: Array, offset: Array, owner: Array, rhs: Array) -> None:
    """Overwrite the columns of rhs by the solutions of L' x = rhs."""
    count = rhs.shape[1]
    flat = rhs.reshape(-1)
    for s in range(len(first) - 2, -1, -1):
        height = start[s + 1] - start[s]
        for j in range(first[s + 1] - first[s] - 1, -1, -1):
            at = offset[s] + j * height
            own = (first[s] + j) * count
            if count == 1:
                total = 0.0
                for i in range(j + 1, height):
                    total += flat[uint64(rows[uint64(start[s] + i)])] * values[uint64(at + i)]
                flat[own] -= total
            else:
                for i in range(j + 1, height):
                    _axpy(flat, own, flat, rows[start[s] + i] * count, count, -values[at + i])
            for k in range(count):
                flat[uint64(own + k)] /= values[at + j]


@_compiled
def invert(values: Array, first: Array, start: Array, rows: Array, offset: Array, owner: Array) -> Array:
    """The inverse at the factor's entries, by Takahashi's recursion from the last panel to the first."""
    widest, tallest = _extent(first, start)
    known = np.empty(tallest**2)
    place = np.empty(tallest, np.uint64)
    buffer = np.empty(widest * tallest)
    product = np.empty(widest * tallest)
    inverse = np.zeros(len(values))
    for s in range(len(first) - 2, -1, -1):
        at = offset[s]
        width = first[s + 1] - first[s]
        height = start[s + 1] - start[s]
        below = height - width
        tail = start[s] + width
        target = -1
        for j in range(below):
            if owner[rows[tail + j]] != target:
                target = owner[rows[tail + j]]
                _align(rows, tail, j, below, start[target], start[target + 1], place)
            column = uint64(offset[target] + (rows[tail + j] - first[target]) * (start[target + 1] - start[target]))
            for i in range(j, below):
                known[uint64(j * below + i)] = known[uint64(i * below + j)] = inverse[column + place[uint64(i)]]
        if width * below * below >= _BLAS_FROM:
            square = known[: below * below].reshape(below, below)
            np.dot(_tail(values, at, width, height, buffer), square, product[: width * below].reshape(width, below))
        else:
            for j in range(width):
                for i in range(below):
                    total = 0.0
                    for k in range(below):
                        total += values[uint64(at + j * height + width + k)] * known[uint64(i * below + k)]
                    product[uint64(j * below + i)] = total
        for j in range(width - 1, -1, -1):
            own = at + j * height
            scale = 1 / values[own + j]
            _axpy(inverse, own + width, product, j * below, below, -scale)
            for k in range(j + 1, width):
                _axpy(inverse, own + width, inverse, at + k * height + width, below, -scale * values[own + k])
            for k in range(width - 1, j - 1, -1):
                total = _dot(values, own + j + 1, inverse, at + k * height + j + 1, height - j - 1)
                inverse[own + k] = inverse[at + k * height + j] = scale * ((scale if k == j else 0.0) - total)
    return inverse
