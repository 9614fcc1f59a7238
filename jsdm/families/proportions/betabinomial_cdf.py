"""The distribution function of the beta-binomial, in a time that does not grow with the number of trials."""

import numpy as np
from scipy import special

from jsdm.arrays import Array, Cells
from jsdm.families.special import log_multiset_with_slope

_MOST_TERMS = 100  # a longer sum costs more than the integral, whose integrand is by then all but normal
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(20)


def betabinomial_cdf(y: Array, size: Cells, a: Array, b: Array) -> Array:
    """The probability of at most y successes.

    Parameters
    ----------
    y
        Any real numbers.
    size
        The numbers of trials.
    a, b
        The shapes of the beta distribution of the chance of success.

    Returns
    -------
    numpy.ndarray
        Of the shape to which the arguments broadcast.
    """
    y, size, a, b = np.broadcast_arrays(np.floor(y), size, a, b)
    # Work from the nearer end: over y successes are at most size - y - 1 failures.
    mirrored = 2 * y >= size
    count = np.where(mirrored, size - y - 1, y)
    a, b = np.where(mirrored, (b, a), (a, b))
    tail = np.zeros(count.shape)
    for method, cells in ((_summed, (count >= 0) & (count < _MOST_TERMS)), (_integrated, count >= _MOST_TERMS)):
        if cells.any():
            tail[cells] = method(count[cells], size[cells], a[cells], b[cells])
    return np.clip(np.where(mirrored, 1 - tail, tail), 0, 1)


def _summed(count: Array, size: Array, a: Array, b: Array) -> Array:
    """The sum of the probabilities from 0 to `count`, each found from the one before."""
    logp = log_multiset_with_slope(size, b)[0] - log_multiset_with_slope(size, a + b)[0]
    total = np.exp(logp)
    for successes in range(int(count.max())):
        failures = np.maximum(size - successes, 1)
        logp += np.log(failures * (successes + a) / ((successes + 1) * (failures - 1 + b)))
        total += np.exp(np.where(successes < count, logp, -np.inf))
    return total


def _integrated(count: Array, size: Array, a: Array, b: Array) -> Array:
    """The same probability, as that of one beta variable lying below another.

    A trial succeeds if its uniform draw is below the chance p. So there are at most `count` successes if p is below
    the next draw in order of size, which is beta distributed too.
    """
    chance = np.array([a, b])
    draw = np.array([count + 1, size - count])
    # Averaging over the narrower of the two leaves a smooth integrand.
    over_draw = (1 / draw).sum(axis=0) < (1 / chance).sum(axis=0)
    narrow, wide = np.where(over_draw, (draw, chance), (chance, draw))
    wide_below = _below(wide, narrow)
    return np.where(over_draw, wide_below, 1 - wide_below)


def _below(wide: Array, narrow: Array) -> Array:
    """The probability that one beta variable is below a narrower one, by Gauss-Hermite in the latter's logit."""
    a, b = narrow
    mean = a / (a + b)
    sd = np.sqrt(1 / a + 1 / b)
    total = np.zeros(len(a))
    mass = np.zeros(len(a))
    for node, curvature in zip(_NODES, _WEIGHTS):
        shift = node * sd
        log_density = a * shift - (a + b) * np.log1p(mean * np.expm1(shift))
        share = curvature * np.exp(log_density + 0.5 * node**2)
        total += share * special.betainc(*wide, special.expit(np.log(a / b) + shift))
        mass += share
    return total / mass
