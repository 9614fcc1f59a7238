"""The log-gamma function, and ratios of gamma functions that stay accurate as their argument grows without bound.

Derivatives are in the logarithm of the argument. `log_rising` and `log_gamma` stack the value and the first three.
"""

import numpy as np
from scipy import special

from jsdm.arrays import Array

_EXACT = 8  # factors multiplied out; Stirling's series is good to 1e-11 from there on
_LARGE = 1e3  # from here on, one term of that series is better than a difference of log-gamma functions
_ODD = np.arange(1.0, 10, 2)
# Row k turns the odd powers of 1 / x into x^k times the k-th derivative of Stirling's series.
_STIRLING = np.cumprod([[1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188], -_ODD, -_ODD - 1, -_ODD - 2], axis=0)
# Column n holds the coefficients of the product of 1 + j q over j < n, as a polynomial in q.
_PRODUCTS = np.array([np.poly(-np.arange(_EXACT) * (np.arange(_EXACT) < n))[:-1] for n in range(_EXACT + 1)]).T.copy()
_MOMENTS = (-np.arange(_EXACT, dtype=float)) ** np.arange(4)[:, None]


def log_rising(count: Array, r: Array) -> Array:
    """The sum of ``log(1 + j / r)`` over ``j < count``.

    The sum equals ``lgamma(count + r) - lgamma(r) - count log r``, which loses every digit for large r if computed so.
    """
    count, r = np.broadcast_arrays(count, r)
    out = np.zeros((4, r.size))
    some = np.flatnonzero(count > 1)
    shape, count, r = r.shape, count.take(some), np.maximum(r.take(some), 1e-40)
    terms = _powers(1.0, 1 / r, _EXACT)
    terms *= _PRODUCTS.take(count.astype(np.intp), axis=1, mode="clip")
    head = _logarithm(_MOMENTS @ terms)
    many = np.flatnonzero(count > _EXACT)
    if len(many):
        for row, tail in zip(head, _tail(count[many], r[many])):
            row[many] += tail
    for row, values in zip(out, head):
        row[some] = values
    return out.reshape(4, *shape)


def log_rising_with_slope(count: Array, r: Array) -> tuple[Array, Array]:
    """`log_rising` and its first derivative alone, which is several times quicker on short arrays."""
    top = count + r
    value = special.gammaln(top) - special.gammaln(r) - count * np.log(r)
    slope = r * (special.digamma(top) - special.digamma(r)) - count
    if (large := r > _LARGE).any():
        growth, share = np.log1p(count / r), count / top
        value = np.where(large, (top - 0.5) * growth - count - share / (12 * r), value)
        slope = np.where(large, r * growth - count + share * (0.5 + (2 - share) / (12 * r)), slope)
    return value, slope


def log_gamma(x: Array) -> Array:
    """The logarithm of the gamma function, by Stirling's series at ``x + 8``; for x from 1e-40 to 1e40."""
    shape, x = x.shape, x.ravel()
    # x (x + 1) ... (x + 7) is the polynomial of `_PRODUCTS` read backwards.
    out = _logarithm((_MOMENTS[:, ::-1] * _PRODUCTS[::-1, -1]) @ _powers(1.0, x, _EXACT))
    end = x + _EXACT
    inverse, log = 1 / end, np.log(end)
    value, first, second, third = _STIRLING @ _powers(inverse, inverse * inverse, len(_ODD))
    share = x * inverse
    first = share * (first - 0.5) + x * log
    second = share * share * (second + 0.5 + end)
    third = share * share * share * (third - 1 - end)
    out[0] = value + (end - 0.5) * log - end + 0.5 * np.log(2 * np.pi) - out[0] - np.log(x)
    out[1] = first - out[1] - _EXACT
    out[2] = first + second - out[2]
    out[3] = first + 3 * second + third - out[3]
    return out.reshape(4, *shape)


def _powers(first: Array | float, ratio: Array, count: int) -> Array:
    """A geometric sequence, on a new first axis."""
    out = np.empty((count, len(ratio)))
    out[0] = first
    for previous, row in zip(out, out[1:]):  # noqa: RUF007
        np.multiply(previous, ratio, out=row)
    return out


def _logarithm(found: Array) -> Array:
    """Turn a function and its three derivatives into those of its logarithm, in place."""
    found[1:] /= found[0]
    value, first, second, third = found
    np.log(value, out=value)
    third -= first * second
    second -= first * first
    third -= 2 * first * second
    return found


def _tail(count: Array, r: Array) -> tuple[Array, ...]:
    """The terms of `log_rising` from `_EXACT` on, by Stirling's series at both ends."""
    extra, top, bottom = count - _EXACT, r + count, r + _EXACT
    growth, inverse = np.log1p(extra / bottom), 1 / np.concatenate([top, bottom])
    series = (_STIRLING @ _powers(inverse, inverse * inverse, len(_ODD))).reshape(4, 2, -1)
    share = r * inverse.reshape(2, -1)
    gap = r * share[1] * extra / top
    # r^k times the k-th derivative of lgamma, differenced between the ends
    series += np.array([0, -0.5, 0.5, -1])[:, None, None]
    for order in (1, 2, 3):
        series[order:] *= share
    value, first, second, third = series[:, 0] - series[:, 1]
    value += (top - 0.5) * growth + extra * (np.log1p(_EXACT / r) - 1)
    first += r * growth
    second -= gap
    third += gap * (share[0] + share[1])
    return value, first - extra, first + second, first + 3 * second + third
