"""The least discrepancy, from several starts."""

from typing import NamedTuple

import numpy as np

from jsdm.arrays import Array
from jsdm.factor.exploratory.discrepancy import Discrepancy

LEAST_UNIQUENESS = 1e-4
_SMALL = 40  # up to this many variables, Newton's method takes all the starts at once
_SAME = 1e-6  # values closer than this are one optimum
_FLAT = 1e-8  # the gradient at which Newton's method stops


class Extraction(NamedTuple):
    """Unrotated loadings and uniquenesses, with the discrepancy at which each start ended."""

    loadings: Array
    uniquenesses: Array
    values: Array
    converged: bool

    @property
    def agreeing(self) -> int:
        """How many starts found the best optimum."""
        return int((self.values < self.values.min() + _SAME).sum())


def most_factors(variables: int) -> int:
    """The most factors that leave the model no more parameters than there are correlations."""
    return int((2 * variables + 1 - np.sqrt(8 * variables + 1)) / 2 + 1e-9)


def degrees_of_freedom(variables: int, factors: int) -> int:
    """The variances and covariances, less the factor model's parameters."""
    return ((variables - factors) ** 2 - variables - factors) // 2


def extract(discrepancy: Discrepancy, order: Array, floor: float, n_init: int | None, seed: int) -> Extraction:
    """Minimise a discrepancy. Starts are keyed on `order`, each variable's rank, so that shuffling changes nothing."""
    size = len(order)
    random = np.random.default_rng(seed)
    low, high = discrepancy.coordinates(np.array([floor, 1.0]))
    descend, rounds = (_newton, [12, 48]) if size <= _SMALL else (_one_by_one, [4, 16])
    ceiling = 1 / discrepancy.correlations.inverse.diagonal()  # no uniqueness exceeds what regression leaves
    x = np.empty((0, size))
    values = np.empty(0)
    for count in [n_init] if n_init else rounds:
        shares = random.uniform(0.1, 1, (count, size))
        # Local optima differ in which variables a factor takes over, so every other start favours a few.
        shares[1::2] *= np.where(random.random(shares[1::2].shape) < discrepancy.factors / (2 * size), 0.03, 1)
        if not len(values):
            shares[0] = 1 - discrepancy.factors / (2 * size)
        starts = discrepancy.coordinates(np.clip(shares[:, order] * ceiling, floor, 1))
        x, values = (np.concatenate(both) for both in zip((x, values), descend(discrepancy, starts, low, high)))
        if np.ptp(values) < _SAME:
            break
    best = x[values.argmin()]
    profile = discrepancy.at(best, 1e-9)
    converged = np.abs(_free(best, profile.gradient, low) * profile.gradient).max() < 1e-4
    return Extraction(profile.loadings, discrepancy.uniquenesses(best, profile.loadings), values, bool(converged))


def _free(x: Array, gradient: Array, low: float) -> Array:
    """Which coordinates are not pressed against the floor."""
    return (x > low + 1e-9) | (gradient < 0)


def _newton(discrepancy: Discrepancy, x: Array, low: float, high: float) -> tuple[Array, Array]:
    """Projected Newton steps within a trust region, for each row of x."""
    (value, gradient, _), hessian = discrepancy.with_hessian(x)
    x, radius = x.copy(), np.full(len(x), (high - low) / 6)
    for _ in range(300):
        free = _free(x, gradient, low)
        slope = gradient * free
        going = np.flatnonzero((np.abs(slope).max(axis=1) > _FLAT) & (radius > 1e-7))
        if not len(going):
            break
        free = free[going]
        slope = slope[going]
        curvatures, axes = np.linalg.eigh(hessian[going] * free[:, None] * free[:, :, None])
        along = np.einsum("sij,si->sj", axes, slope)
        # Along an axis that is flat or curves the wrong way, go downhill as far as the region allows.
        along /= np.maximum(curvatures, np.abs(along) / radius[going, None] + 1e-9)
        trial = np.clip(x[going] - np.einsum("sij,sj->si", axes, along) * free, low, high)
        (reached, slopes, _), hessians = discrepancy.with_hessian(trial)
        rise = reached - value[going]
        length = np.abs(along).max(axis=1)
        # Close to the optimum rounding hides the fall in value, but the gradient still shows it.
        flatter = np.abs(slopes * free).max(axis=1) < np.abs(slope).max(axis=1) / 2
        better = (rise < 0) | ((rise < 1e-9) & flatter)
        radius[going] = np.where(better, np.minimum(2 * radius[going], (high - low) / 4), length / 4)
        moved = going[better]
        x[moved] = trial[better]
        value[moved] = reached[better]
        gradient[moved] = slopes[better]
        hessian[moved] = hessians[better]
    return x, value


def _one_by_one(discrepancy: Discrepancy, starts: Array, low: float, high: float) -> tuple[Array, Array]:
    """Descend from each start, giving up on one as soon as it nears an optimum that is already known."""
    found: list[tuple[Array, float]] = []
    for x in starts:
        found.append(_descend(discrepancy, x, low, high, found))
    return np.array([x for x, _ in found]), np.array([value for _, value in found])


def _descend(
    discrepancy: Discrepancy, x: Array, low: float, high: float, known: list[tuple[Array, float]]
) -> tuple[Array, float]:
    # With many variables to a factor, setting the uniquenesses to what the loadings leave gains a digit or two a step.
    floor = discrepancy.uniquenesses(np.array([low]), np.ones((1, 1)))
    size = np.inf
    while True:
        value, gradient, loadings = discrepancy.at(x, float(np.clip(1e-3 * size, 1e-9, 1e-2)))
        before = size
        size = np.abs(gradient * _free(x, gradient, low)).max()
        if size < 1e-7:
            return x, float(value)
        x = discrepancy.coordinates(np.maximum(1 - (loadings**2).sum(axis=1), floor))
        for optimum in known:
            if np.abs(x - optimum[0]).max() < 1e-3 * (high - low):
                return optimum
        if not size < 0.5 * before:
            break
    from scipy.optimize import Bounds, minimize

    options = {"ftol": 1e-14, "gtol": 1e-6, "maxiter": 2000, "maxcor": 20}
    found = minimize(
        lambda x: discrepancy.at(x, 1e-8)[:2], x, method="L-BFGS-B", jac=True, bounds=Bounds(low, high), options=options
    )
    return found.x, float(found.fun)
