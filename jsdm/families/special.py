"""Ratios of gamma functions that stay accurate as their argument grows without bound."""

import numpy as np

from jsdm.arrays import Array

_EXACT = 8  # factors multiplied out; Stirling's series is good to 1e-11 from there on
_STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])
_POWERS = np.arange(1, 10, 2)
_SERIES = np.array([_STIRLING, -_STIRLING * _POWERS, _STIRLING * _POWERS * (_POWERS + 1)])
_SERIES = np.vstack([_SERIES, -_SERIES[2] * (_POWERS + 2)])


def log_rising(count: Array, r: Array) -> Array:
    """The sum of ``log(1 + j / r)`` over ``j < count``, and its first three derivatives in ``log r``.

    The sum equals ``lgamma(count + r) - lgamma(r) - count log r``, which loses every digit for large r if computed so.
    The four results are stacked on a new first axis.
    """
    count, r = np.broadcast_arrays(count, r)
    out = np.zeros((4, count.size))
    some = np.flatnonzero(count > 1)
    shape, count, r = count.shape, count.ravel()[some], r.ravel()[some]
    j = np.arange(1.0, _EXACT)[:, None]
    ratio = j * (j < count) / r
    share = ratio / (1 + ratio)
    spread = share - share * share
    head = np.array([np.log1p(ratio), -share, spread, spread * (2 * share - 1)]).sum(axis=1)
    many = np.flatnonzero(count > _EXACT)
    if len(many):
        head[:, many] += _tail(count[many], r[many])
    out[:, some] = head
    return out.reshape(4, *shape)


def _tail(count: Array, r: Array) -> Array:
    """The terms of `log_rising` from `_EXACT` on, by Stirling's series at both ends."""
    extra = count - _EXACT
    ends = np.array([r + count, r + _EXACT])
    growth = np.log1p(extra / ends[1])
    inverse = 1 / ends
    powers = np.cumprod([inverse, *[inverse * inverse] * 4], axis=0)
    series = (_SERIES @ powers.reshape(5, -1)).reshape(4, *ends.shape)
    share = r * inverse
    gap = share[1] * extra * inverse[0]
    # r^k times the k-th derivative of lgamma, differenced between the ends
    value, first, second, third = series[0], share * (series[1] - 0.5), series[2] + 0.5, series[3] - 1
    value, first, second, third = (a - b for a, b in (value, first, share**2 * second, share**3 * third))
    value += (ends[0] - 0.5) * growth + extra * (np.log1p(_EXACT / r) - 1)
    first += r * growth
    second -= r * gap
    third += r * gap * (share[0] + share[1])
    return np.array([value, first - extra, first + second, first + 3 * second + third])
