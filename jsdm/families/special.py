"""Combinations of log-gamma functions that keep their digits as their arguments grow.

``lgamma(1e9)`` is 2e10, so a log-density of a few units that is a difference of such terms is mostly rounding error.
Here the large parts cancel on paper. Derivatives are in the logarithm of the argument.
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
_LOG_FACTORIALS = special.gammaln(1 + np.arange(_EXACT + 1))
_LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


def log_multiset(count: Array, r: Array) -> Array:
    """``lgamma(count + r) - lgamma(r) - lgamma(count + 1)``, the sum of ``log((r + j) / (1 + j))`` over ``j < count``.

    Returns
    -------
    numpy.ndarray
        The value and its first three derivatives in ``log r``, stacked on a new first axis.
    """
    count, r = np.broadcast_arrays(count, np.maximum(r, 1e-40))
    shape = r.shape
    count = count.ravel()
    r = r.ravel()
    # Each factor is r (1 + j / r) / (1 + j). The parts 1 + j / r matter only for counts above 1.
    factors = np.minimum(count, _EXACT)
    out = np.zeros((4, r.size))
    some = np.flatnonzero(count > 1)
    terms = _powers(1.0, 1 / r[some], _EXACT)
    terms *= _PRODUCTS.take(factors[some].astype(np.intp), axis=1)
    for row, head in zip(out, _logarithm(_MOMENTS @ terms)):
        row[some] = head
    out[0] += factors * np.log(r) - _LOG_FACTORIALS.take(factors.astype(np.intp))
    out[1] += factors
    many = np.flatnonzero(count > _EXACT)
    if len(many):
        for row, tail in zip(out, _tail(count[many], r[many])):
            row[many] += tail
    return out.reshape(4, *shape)


def log_multiset_with_slope(count: Array, r: Array) -> tuple[Array, Array]:
    """`log_multiset` and its first derivative alone, which is several times quicker on short arrays."""
    top = count + r
    larger = np.maximum(count + 1, r)
    smaller = np.minimum(count + 1, r)
    ratio = special.gammaln(top) - special.gammaln(larger)
    slope = r * (special.digamma(top) - special.digamma(r))
    if (larger > _LARGE).any():
        gap = smaller - 1
        series = (top - 0.5) * np.log1p(gap / larger) + gap * (np.log(larger) - 1 - 1 / (12 * top * larger))
        ratio = np.where(larger > _LARGE, series, ratio)
        share = count / top
        series = r * np.log1p(count / r) + share * (0.5 + (2 - share) / (12 * r))
        slope = np.where(r > _LARGE, series, slope)
    return ratio - special.gammaln(smaller), slope


def log_gamma_rest(x: Array) -> Array:
    """``lgamma(x) - x log x + x``, by Stirling's series at ``x + 8``; for x from 1e-40 to 1e40.

    Returns
    -------
    numpy.ndarray
        The value and its first three derivatives in ``log x``, stacked on a new first axis.
    """
    shape = x.shape
    x = x.ravel()
    # x (x + 1) ... (x + 7) is the polynomial of `_PRODUCTS` read backwards.
    out = _logarithm((_MOMENTS[:, ::-1] * _PRODUCTS[::-1, -1]) @ _powers(1.0, x, _EXACT))
    inverse = 1 / (x + _EXACT)
    growth = np.log1p(_EXACT / x)
    value, first, second, third = _STIRLING @ _powers(inverse, inverse * inverse, len(_ODD))
    share = x * inverse
    first = share * (first - 0.5) + x * growth
    second = share * (share * (second + 0.5) - _EXACT)
    third = share * (share * share * (third - 1) + _EXACT * (1 + share))
    value += (x + _EXACT - 0.5) * growth + (_EXACT - 1.5) * np.log(x) + (_LOG_ROOT_2PI - _EXACT)
    out[0] = value - out[0]
    out[1] = first - out[1] - _EXACT
    out[2] = first + second - out[2]
    out[3] = first + 3 * second + third - out[3]
    return out.reshape(4, *shape)


def log_gamma_rest_with_slope(x: Array) -> tuple[Array, Array]:
    """`log_gamma_rest` and its first derivative alone, which is several times quicker on short arrays."""
    log = np.log(x)
    value = special.gammaln(x) - x * (log - 1)
    slope = x * (special.digamma(x) - log)
    if (large := x > _LARGE).any():
        value = np.where(large, _LOG_ROOT_2PI - 0.5 * log + 1 / (12 * x), value)
        slope = np.where(large, -0.5 - 1 / (12 * x), slope)
    return value, slope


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


def _stirling_value(x: Array) -> Array:
    """Stirling's series without its derivatives."""
    inverse = 1 / x
    return _STIRLING[0] @ _powers(inverse, inverse * inverse, len(_ODD))


def _tail(count: Array, r: Array) -> tuple[Array, ...]:
    """The terms of `log_multiset` from `_EXACT` on, by Stirling's series at both ends."""
    extra = count - _EXACT
    top = r + count
    bottom = r + _EXACT
    growth = np.log1p(extra / bottom)
    inverse = 1 / np.concatenate([top, bottom])
    series = (_STIRLING @ _powers(inverse, inverse * inverse, len(_ODD))).reshape(4, 2, -1)
    share = r * inverse.reshape(2, -1)
    gap = r * share[1] * extra / top
    # r^k times the k-th derivative of lgamma, differenced between the ends
    series += np.array([0, -0.5, 0.5, -1])[:, None, None]
    for order in (1, 2, 3):
        series[order:] *= share
    value, first, second, third = series[:, 0] - series[:, 1]
    # The same for lgamma(count + 1), whose leading terms are paired with those above so that none is large.
    value += (count + 0.5) * np.log1p((r - 1) / (count + 1)) + (r - 1) * growth - (_EXACT + 0.5) * np.log(bottom)
    value += _LOG_FACTORIALS[-1] + (_EXACT + 1 - _LOG_ROOT_2PI) - _stirling_value(count + 1)
    first += r * growth
    second -= gap
    third += gap * (share[0] + share[1])
    return value, first, first + second, first + 3 * second + third
