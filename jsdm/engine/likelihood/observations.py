"""The log-density of the responses as a function of eta, with case weights applied and cell effects integrated out.

A *cell effect* is a random effect that belongs to one cell alone, such as Psi gives. With variance s, and
``k = 1 / (1 + s w)`` at its mode, the cell acts as one of another family whose curvature is ``k w``. The Laplace
approximation adds ``log(k) / 2``, which counts in the likelihood but not in finding the mode of the other effects.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jsdm.arrays import Array, Cells
from jsdm.engine.problem import Problem, Rows
from jsdm.families import Family, Gaussian
from jsdm.families.base import Derivatives, Expansion


class ThirdOrder(NamedTuple):
    """What the gradient needs at the mode.

    `correction` is the summed ``log(k) / 2`` and `shift` its derivative in eta. `slope` is the curvature's derivative
    in eta. `parameters` has an entry for the sd of the cell effect, if any, and for each family parameter.
    """

    correction: float
    shift: Cells
    slope: Cells
    parameters: list[Derivatives]

    def gradient(self, d_logp: Array, curvature: Array, variance: Array, adjoint: Cells) -> tuple[Array, list[Array]]:
        """Each cell's total derivative in eta and in each parameter, given v and Z a (see `laplace.gradient`)."""
        half = 0.5 * variance
        in_eta = d_logp + self.shift - half * self.slope - curvature * adjoint
        return in_eta, [d.logp - half * d.curvature + adjoint * d.d_logp for d in self.parameters]


class Density(NamedTuple):
    """The expansion of every cell.

    `cell_effect` is the mode of each cell's own effect, whose prior variance is `cell_variance`.
    `counts` is the density before zeros were added to it; see `inflation`.
    """

    eta: Array
    logp: Array
    d_logp: Array
    curvature: Array
    third_order: Callable[[], ThirdOrder]
    cell_effect: Any = 0.0
    cell_variance: Any = 0.0
    counts: "Density | None" = None


class Observations:
    """The responses of a problem, by family."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.scale = problem.residual_scale[:, None]
        complete = problem.observed.all()
        self.mask = None if complete else np.ascontiguousarray(problem.observed)
        self.weights = None if complete and np.ndim(problem.weights) == 0 else problem.weights * problem.observed
        self.groups: list[tuple[Family, Rows, Array, Cells]] = []
        for family, traits in problem.families:
            if isinstance(family, Gaussian):
                family = replace(family, floor=problem.floor[traits, None])
            part = slice(None) if len(problem.families) == 1 else traits
            size = problem.size[part] if np.ndim(problem.size) else problem.size
            self.groups.append((family, part, np.ascontiguousarray(problem.y[part]), size))
        self._settled = 0.0
        self._distinct = []
        for (family, part, y, size), (_, traits) in zip(self.groups, problem.families):
            weights = 1.0 if self.weights is None else self.weights[part]
            if not family.parameters:
                self._settled += float(np.sum(family.constant(y, size, [])[0] * weights))
            elif type(family).constant is not Family.constant:
                self._distinct.append((family, part, *_distinct(traits, y, size, weights)))

    def constant(self, phi: Array) -> tuple[float, Array]:
        """The part of the log-likelihood that is free of eta, and its gradient in the families' parameters."""
        total = self._settled
        gradient = np.zeros(phi.shape)
        for family, _, trait, y, size, count, _ in self._distinct:
            value, slopes = family.constant(y, size, list(phi[: len(family.parameters), trait]))
            total += float((value * count).sum())
            for position, slope in enumerate(slopes):
                gradient[position] += np.bincount(trait, slope * count, phi.shape[1])
        return total, gradient

    def constant_slopes(self, phi: Array) -> Array:
        """Each cell's share of the gradient of `constant`, (parameters, traits, rows)."""
        found = np.zeros((*phi.shape, self.problem.rows))
        for family, part, trait, y, size, _, place in self._distinct:
            for cells, slope in zip(found, family.constant(y, size, list(phi[: len(family.parameters), trait]))[1]):
                cells[part] = np.broadcast_to(slope, y.shape)[place]
        return found if self.weights is None else found * self.weights

    def density(self, eta: Array, cell_sd: Array, phi: Array, near: Density | None, tolerance: float) -> Density:
        """Expand about eta; `cell_sd` has one row or none, and `near` guides the search for cells' own effects."""
        if not len(cell_sd) and np.ndim(self.problem.variance) == 0:
            plain = self.expand(eta, phi)
            return Density(eta, *plain[:3], lambda: ThirdOrder(0.0, 0.0, *plain.third_order()))
        variance = (cell_sd**2).sum(axis=0)[:, None] + self.problem.variance
        limit = np.inf if self.problem.gaussian else 1.5 * self.scale
        cell_effect: Any = 0.0
        if self.problem.gaussian:
            share = variance / (variance + self.problem.normal_variance(phi))
            cell_effect = (self.problem.y - eta) * (share if self.mask is None else share * self.mask)
        elif near is not None:
            # Stay close to the last total predictor, which the data pin down better than they pin eta.
            pinned = near.curvature / np.maximum(1 - near.cell_variance * near.curvature, 0.05)
            cell_effect = (
                variance
                * (near.d_logp + pinned * (near.eta + near.cell_effect - eta))
                / (1 + variance * np.abs(pinned))
            )
        for _ in range(60):
            plain = self.expand(eta + cell_effect, phi)
            shrinkage = 1 / np.maximum(1 + variance * plain.curvature, 1e-3)
            step = shrinkage * (variance * plain.d_logp - cell_effect)
            if not (np.abs(step) / self.scale).max() > 0.01 * tolerance:
                break
            cell_effect = cell_effect + np.clip(step, -limit, limit)
        curvature = shrinkage * plain.curvature
        d_logp = shrinkage * plain.d_logp + curvature * cell_effect
        logp = plain.logp + step * (plain.d_logp - 0.5 * plain.curvature * step) - 0.5 * variance * d_logp**2

        def third_order() -> ThirdOrder:
            slope, parameters = plain.third_order()
            pull = -0.5 * variance * shrinkage
            squared = shrinkage * shrinkage
            found = []
            for sd in cell_sd[:, :, None]:
                moved = slope * shrinkage * d_logp
                in_variance = (
                    0.5 * (d_logp**2 - curvature) + pull * moved,
                    -curvature * d_logp,
                    squared * moved - curvature**2,
                )
                found.append(Derivatives(*(2 * sd * part for part in in_variance)))
            for d in parameters:
                moved = d.curvature + slope * variance * shrinkage * d.d_logp
                found.append(Derivatives(d.logp + pull * moved, shrinkage * d.d_logp, squared * moved))
            return ThirdOrder(
                0.5 * float(np.log(shrinkage).sum()), pull * slope * shrinkage, slope * squared * shrinkage, found
            )

        return Density(eta, logp, d_logp, curvature, third_order, cell_effect + step, variance)

    def expand(self, eta: Array, phi: Array) -> Expansion:
        """The families' own expansions, weighted."""
        if self.mask is not None:
            eta = eta * self.mask  # nothing holds eta in range where there is no response
        parts = [
            family.expand(y, size, eta[part], list(phi[: len(family.parameters), part, None]))
            for family, part, y, size in self.groups
        ]

        def third_order() -> tuple[Cells, list[Derivatives]]:
            slopes, found = zip(*(part.third_order() for part in parts))
            absent = Derivatives(0.0, 0.0, 0.0)
            padded = zip(*([*some, *[absent] * (len(phi) - len(some))] for some in found))
            return self._join(slopes), [Derivatives(*map(self._join, zip(*position))) for position in padded]

        logp, d_logp, curvature = (self._join([part[i] for part in parts]) for i in range(3))
        return Expansion(logp, d_logp, curvature, third_order)

    def _join(self, parts: Any) -> Any:
        joined = parts[0]
        if len(parts) > 1:
            joined = np.empty(self.problem.y.shape)
            for (_, traits, _, _), part in zip(self.groups, parts):
                joined[traits] = part
        return joined if self.weights is None else joined * self.weights


def _distinct(traits: Array, y: Array, size: Cells, weights: Cells) -> tuple[Array, Array, Any, Array, Array]:
    """Each distinct trait, response and number of trials, its total weight, and each cell's place among them."""
    trials = np.broadcast_to(size, y.shape)
    weights = np.broadcast_to(weights, y.shape)
    order = np.lexsort((trials, y)) if np.ndim(size) else np.argsort(y)
    y, trials, weights = (np.take_along_axis(part, order, 1) for part in (y, trials, weights))
    opens = np.ones(y.shape, bool)
    opens[:, 1:] = (y[:, 1:] != y[:, :-1]) | (trials[:, 1:] != trials[:, :-1])
    counts = np.add.reduceat(weights.ravel(), np.flatnonzero(opens))
    place = np.empty(y.shape, np.int32)
    np.put_along_axis(place, order, np.cumsum(opens).reshape(y.shape) - 1, 1)
    return traits[np.nonzero(opens)[0]], y[opens], trials[opens] if np.ndim(size) else size, counts, place
