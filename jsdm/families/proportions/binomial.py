"""The binomial distribution, with logit, probit and complementary log-log links."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from jsdm.arrays import Array, Cells
from jsdm.families.algebra import add, times
from jsdm.families.base import Expansion, Family, Phi, is_count
from jsdm.families.scales import HUGE_COUNT
from jsdm.families.special import log_multiset_with_slope


@dataclass(frozen=True)
class Binomial(Family):
    """The number of successes in `size` trials; `bernoulli` marks traits that always have one trial.

    With a `huge` number of trials, `expand` measures the log-density from its peak.
    """

    bernoulli: bool = False
    huge: bool = field(default=False, compare=False, kw_only=True)

    name = "binomial"
    links: ClassVar[tuple[str, ...]] = ("logit", "probit", "cloglog")
    support = "0 or 1, or whole numbers of successes and failures in cbind(successes, failures)"
    has_zeros = True
    has_trials = True

    @property
    def categorical(self) -> bool:
        return self.bernoulli

    def adapt(self, y: Array, size: Cells, observed: Array, shared: bool) -> list[Family]:
        single: Array = np.asarray(np.equal(size, 1).all(axis=1)) if np.ndim(size) else np.ones(len(y), bool)
        huge = bool(np.max(size) > HUGE_COUNT)
        return [replace(self, bernoulli=bool(one), huge=huge and not one) for one in single]

    def valid(self, y: Array, size: Cells) -> Array:
        return is_count(y) & is_count(size - y)

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        found = {"logit": _logit, "probit": _probit, "cloglog": _cloglog}[self.link_name](y, size, eta)
        return found._replace(logp=found.logp - _peak(y, size)) if self.huge else found

    def constant(self, y: Array, size: Cells, phi: Phi) -> tuple[Any, list[Any]]:
        if _single(size):
            return 0.0, []
        ways = log_multiset_with_slope(y, size - y + 1)[0]
        return ways + _peak(y, size) if self.huge else ways, []

    def start(self, y: Array, size: Cells) -> Array:
        return self.link.forward((y + 0.15) / (size + 0.3))

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        count = np.floor(np.clip(y, 0, size - 1))
        inside = special.betainc(size - count, count + 1, 1 - self.link.inverse(eta))
        return np.where(y < 0, 0.0, np.where(y >= size, 1.0, inside))

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        return np.asarray(rng.binomial(np.asarray(size, int), self.link.inverse(eta)), float)

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return self.link.variance


def _single(size: Cells) -> bool:
    return np.ndim(size) == 0 and size == 1


def _peak(y: Array, size: Cells) -> Array:
    """The highest value of ``y log p + (size - y) log(1 - p)``."""
    share = y / np.maximum(size, 1)
    return special.xlogy(y, share) + special.xlog1py(size - y, -share)


def _logit(y: Array, size: Cells, eta: Array) -> Expansion:
    if eta.max(initial=0) > 700:
        bounded = np.minimum(eta, 700)
        near = _logit(y, size, bounded)
        return near._replace(logp=near.logp + (y - size) * (eta - bounded))
    odds = np.exp(eta)
    total = odds + 1
    normaliser = np.log(total)
    failure = 1 / total
    expected = odds * failure
    if not _single(size):
        normaliser = size * normaliser
        expected = size * expected
    curvature = expected * failure
    return Expansion(y * eta - normaliser, y - expected, curvature, lambda: (curvature * (2 * failure - 1), []))


def _probit(y: Array, size: Cells, eta: Array) -> Expansion:
    if _single(size):
        return _normal_tail(2 * y - 1, eta)
    return add(times(y, _normal_tail(1.0, eta)), times(size - y, _normal_tail(-1.0, eta)))


def _normal_tail(sign: Any, eta: Array) -> Expansion:
    """The expansion of ``log Phi(sign eta)``."""
    z = sign * eta
    logp = np.log(special.ndtr(z)) if z.min(initial=0) > -30 else special.log_ndtr(z)
    hazard = np.exp(-0.5 * z * z - logp) / np.sqrt(2 * np.pi)
    curvature = hazard * (z + hazard)
    return Expansion(logp, sign * hazard, curvature, lambda: (sign * (hazard - curvature * (z + 2 * hazard)), []))


def _cloglog(y: Array, size: Cells, eta: Array) -> Expansion:
    rate = np.exp(np.clip(eta, -300, 300))
    probability = -np.expm1(-rate)
    d_logp = rate * np.exp(-rate) / probability
    curvature = d_logp * (rate + d_logp - 1)
    success = Expansion(
        np.log(probability), d_logp, curvature, lambda: (d_logp * rate - curvature * (rate + 2 * d_logp - 1), [])
    )
    return add(times(y, success), times(size - y, Expansion(-rate, -rate, rate, lambda: (rate, []))))
