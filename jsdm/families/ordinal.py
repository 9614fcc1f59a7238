"""Ordered classes: a latent variable centred on eta falls between two cutpoints.

The first cutpoint is 0. The gap from each to the next is optimised as ``t^2``, which keeps them in order and lets a
class vanish, as it may in a simulated data set.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from jsdm.arrays import Array, Cells
from jsdm.families.base import Derivatives, Expansion, Family, Parameter, Phi, square

_FAR = 1e4  # stands for the infinite cutpoints at the ends


@dataclass(frozen=True)
class Ordinal(Family):
    """One of some `classes`, whose codes matter only by their order; `shared` says whether traits share cutpoints."""

    classes: tuple[float, ...] = ()
    shared: bool = True

    name = "ordinal"
    links = ("probit", "logit")
    support = "the classes that it showed in the fitted data"
    has_zeros = True

    @property
    def categorical(self) -> bool:
        return True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(
            Parameter(f"cut{number}", square, self.shared, limit="an empty class", cumulative=number > 2, tested=True)
            for number in range(2, len(self.classes))
        )

    def adapt(self, y: Array, size: Cells, observed: Array, shared: bool) -> list[Family]:
        if shared is False:
            shown = [np.unique(row[seen]) for row, seen in zip(y, observed)]
            return [replace(self, classes=tuple(classes.tolist()), shared=False) for classes in shown]
        return [replace(self, classes=tuple(np.unique(y[observed]).tolist()))] * len(y)

    def valid(self, y: Array, size: Cells) -> Array:
        return np.isin(y, self.classes) if self.classes else np.isfinite(y)

    def cutpoints(self, phi: Phi) -> list[Any]:
        """The boundaries between the classes."""
        found: list[Any] = [0.0]
        for t in phi:
            found.append(found[-1] + square(t))
        return found

    def expand(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Expansion:
        rank = np.searchsorted(self.classes, y)
        lower, upper = _pick(rank, [-_FAR, *self.cutpoints(phi), _FAR])
        lower = lower - eta
        upper = upper - eta
        # The distributions are symmetric, and a difference in the lower tail keeps its digits.
        logp = _log_between(self.link_name, np.minimum(lower, -upper), np.minimum(upper, -lower))
        below, below_slope, below_bend = _density(self.link_name, lower, logp)
        above, above_slope, above_bend = _density(self.link_name, upper, logp)
        d_logp = below - above
        curve = above_slope - below_slope
        curvature = d_logp * d_logp - curve

        def third_order() -> tuple[Cells, list[Derivatives]]:
            bend = above_bend()
            slope = bend - below_bend() + d_logp * (curve - 2 * curvature)
            in_score = -above_slope - d_logp * above
            upper_alone = above, in_score, 2 * d_logp * in_score - bend + curve * above
            both = -d_logp, curvature, -slope
            found = []
            # A gap lifts the top of its own class, and both ends of each class above.
            for own, t in enumerate(phi, 1):
                at = 2 * t * (rank == own)
                beyond = 2 * t * (rank > own)
                found.append(Derivatives(*(at * one + beyond * two for one, two in zip(upper_alone, both))))
            return slope, found

        return Expansion(logp, d_logp, curvature, third_order)

    def start(self, y: Array, size: Cells) -> Array:
        rank = np.searchsorted(self.classes, y)
        return np.where(rank > 0, 0.5 + self._first_gap * (rank - 1), -1.2) * np.sqrt(self.link.variance)

    def start_parameters(self, spread: Array) -> list[Any]:
        return [np.sqrt(self._first_gap * np.sqrt(self.link.variance))] * len(self.parameters)

    @property
    def _first_gap(self) -> float:
        return min(1.0, 5 / len(self.classes))

    def mean(self, size: Cells, eta: Array, phi: Phi) -> Array:
        steps = zip(np.diff(self.classes), self.cutpoints(phi))
        return np.asarray(self.classes[0] + sum(step * self.link.inverse(eta - cut) for step, cut in steps))

    def cdf(self, y: Array, size: Cells, eta: Array, phi: Phi) -> Array:
        upper, _ = _pick(np.searchsorted(self.classes, y, "right"), [-np.inf, *self.cutpoints(phi), np.inf, np.inf])
        return self.link.inverse(upper - eta)

    def sample(self, rng: np.random.Generator, size: Cells, eta: Array, phi: Phi) -> Array:
        latent = rng.normal(eta) if self.link_name == "probit" else rng.logistic(eta)
        return np.take(self.classes, sum(latent > cut for cut in self.cutpoints(phi)))

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return self.link.variance


def _pick(rank: Array, ends: list[Any]) -> tuple[Array, Array]:
    """For each cell, the entry of `ends` at its rank and the next one."""
    table = np.stack(np.broadcast_arrays(*ends), axis=-1)
    at = rank + len(ends) * np.arange(table.size // len(ends)).reshape(table.shape[:-1])
    return table.take(at), table.take(at + 1)


def _log_between(link: str, lower: Array, upper: Array) -> Array:
    """The log-probability of an interval."""
    cdf, log_cdf = (special.ndtr, special.log_ndtr) if link == "probit" else (special.expit, special.log_expit)
    if upper.min(initial=0) > -30:
        return np.log(cdf(upper) - cdf(lower))
    top = log_cdf(upper)
    return top + np.log(-np.expm1(log_cdf(lower) - top))


def _density(link: str, z: Array, logp: Array) -> tuple[Array, Array, Any]:
    """The latent density over the class's probability, its slope, and a function for its second derivative."""
    if link == "probit":
        value = np.exp(np.maximum(-0.5 * z * z - logp, -200)) / np.sqrt(2 * np.pi)
        return value, -z * value, lambda: (z * z - 1) * value
    tilt = np.tanh(-0.5 * z)
    value = np.exp(np.maximum(-np.abs(z) - logp, -200)) * (0.5 + 0.5 * np.abs(tilt)) ** 2
    return value, tilt * value, lambda: (1.5 * tilt * tilt - 0.5) * value
