"""The log-density of zero-inflated responses that also have a cell effect; see `observations`.

A zero is either added or a count, so its own effect may have two modes, and the Laplace approximation is infinite
where they meet. The effect concerns only the count, which has one mode. So it is integrated out of the count first,
and the zeros are added afterwards. With a case weight m in that integral I, a zero has ``(zi + (1 - zi) I^(1/m))^m``.
"""

from dataclasses import replace

import numpy as np

from jsdm.arrays import Array, Cells
from jsdm.engine.likelihood.observations import Density, Observations, ThirdOrder
from jsdm.engine.problem import Problem
from jsdm.families import ZeroInflatedPoisson
from jsdm.families.algebra import times
from jsdm.families.base import Derivatives, Expansion


def make_observations(problem: Problem) -> Observations:
    """The cells of any problem."""
    inflated = any(isinstance(family, ZeroInflatedPoisson) for family, _ in problem.families)
    return InflatedObservations(problem) if inflated else Observations(problem)


class InflatedObservations(Observations):
    """The cells of a problem in which some traits are zero-inflated."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        plain = tuple((f.base if isinstance(f, ZeroInflatedPoisson) else f, traits) for f, traits in problem.families)
        self.counts = Observations(replace(problem, families=plain))
        self.zero = problem.y == 0
        self.position = np.full(problem.traits, -1)  # of the zero probability among a trait's parameters
        for family, traits in problem.families:
            if isinstance(family, ZeroInflatedPoisson):
                self.position[traits] = len(family.parameters) - 1

    def density(self, eta: Array, cell_sd: Array, phi: Array, near: Density | None, tolerance: float) -> Density:
        if not len(cell_sd) and np.ndim(self.problem.variance) == 0:
            return super().density(eta, cell_sd, phi, near, tolerance)
        counts = self.counts.density(eta, cell_sd, phi, near.counts if near else None, tolerance)
        logp = counts.logp
        d_logp = counts.d_logp
        curvature = counts.curvature
        variance = counts.cell_variance

        def third_order() -> ThirdOrder:
            # The correction stays out of the search for the mode, so the zeros are added with it and without it.
            whole = counts.third_order()
            correction = _correction(counts)
            direct = [sd * d_logp**2 for sd in cell_sd[:, :, None]]
            direct += [d.logp for d in self.counts.expand(eta + counts.cell_effect, phi).third_order()[1]]
            parameters = [d._replace(logp=part) for d, part in zip(whole.parameters, direct)]
            bare = self._inflate(Expansion(logp, d_logp, curvature, lambda: (whole.slope, parameters)), phi)
            corrected = self._inflate(
                Expansion(logp + correction, d_logp + whole.shift, curvature, lambda: whole[2:]), phi
            )
            slope, found = bare.third_order()
            found = [d._replace(logp=other.logp) for d, other in zip(found, corrected.third_order()[1])]
            total = whole.correction + float((corrected.logp - bare.logp - correction).sum())
            return ThirdOrder(total, corrected.d_logp - bare.d_logp, slope, found)

        mixed = self._inflate(_bare(logp, counts), phi)
        return Density(eta, *mixed[:3], third_order, variance * mixed.d_logp, variance, counts)

    def remainder(self, density: Density, phi: Array, move: Array, of_counts: Array) -> Array:
        """What each cell's expansion leaves out of its log-density after a move in eta, given that of its count."""
        counts = density.counts
        assert counts is not None
        before = counts.logp + _correction(counts)
        after = before + move * (counts.d_logp - 0.5 * counts.curvature * move) + of_counts
        start, end = (self._inflate(_bare(logp, counts), phi).logp for logp in (before, after))
        return np.nan_to_num(end - start - move * (density.d_logp - 0.5 * density.curvature * move), nan=-np.inf)

    def _inflate(self, counts: Expansion, phi: Array) -> Expansion:
        """Add the zeros to the traits that have them, and leave the other traits as they are."""
        position = self.position[:, None]
        weights = self.weights
        angle = np.take_along_axis(phi.T, position, 1)
        single = counts if weights is None else times(1 / np.where(weights > 0, weights, 1), counts)
        mixed = ZeroInflatedPoisson.inflate(single, self.zero & (position >= 0), angle)
        mixed = mixed if weights is None else times(weights, mixed)

        def choose(inflated: Cells, plain: Cells) -> Array:
            return np.asarray(inflated) if position.min() >= 0 else np.where(position >= 0, inflated, plain)

        def third_order() -> tuple[Cells, list[Derivatives]]:
            slope, (*found, in_angle) = mixed.third_order()
            plain_slope, plain = counts.third_order()
            found = [Derivatives(*map(choose, *pair)) for pair in zip(found, plain)]
            for at in np.unique(position[position >= 0]):
                pairs = zip(in_angle, found[at - len(phi)])
                found[at - len(phi)] = Derivatives(*(np.where(position == at, *pair) for pair in pairs))
            return choose(slope, plain_slope), found

        logp, d_logp, curvature = map(choose, mixed[:3], counts[:3])
        return Expansion(logp, d_logp, curvature, third_order)


def _bare(logp: Array, counts: Density) -> Expansion:
    """An expansion whose higher derivatives are not needed."""
    return Expansion(logp, counts.d_logp, counts.curvature, lambda: (0.0, []))


def _correction(counts: Density) -> Array:
    """Each cell's ``log(k) / 2``; see `observations`."""
    return 0.5 * np.log1p(-np.minimum(counts.cell_variance * counts.curvature, 1 - 1e-15))
