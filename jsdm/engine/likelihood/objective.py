"""The function that the optimiser minimises: the interface that every way of computing the likelihood offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.preconditioner import damped, solver
from jsdm.engine.prior import Prior, make_prior

TIGHT = 1e-7
"""A tolerance for the mode of the random effects that leaves no visible error in a gradient."""
_BOLD_CHANGE = 3.0  # in typical residuals; the root mean square change in a trait's eta that a step may make

WarmStart: TypeAlias = Any
"""Whatever one evaluation leaves to speed up the next, such as modes. Only the objective that made it can read it."""
Preconditioner = Callable[[Array], Array]
"""A function that divides a gradient by an approximation to the information."""


class Point(NamedTuple):
    """The negated, penalised log-likelihood at x, and its gradient."""

    x: Array
    value: float
    gradient: Array
    state: WarmStart = None


class Objective(ABC):
    """A function to minimise. It keeps no state between evaluations, so any number of searches can share it.

    Attributes
    ----------
    noise
        How far changes in the value may stray from what the gradient says.
    unimodal
        Whether the likelihood is known to have one maximum, although it has latent axes.
    can_subsample
        Whether an evaluation costs less on fewer rows.
    """

    noise = 1e-6
    unimodal = False
    can_subsample = True

    def __init__(self, coefficient_map: CoefficientMap, prior: Prior | None = None) -> None:
        self.coefficient_map = coefficient_map
        self.layout = coefficient_map.layout
        self.problem = coefficient_map.layout.problem
        self.prior = prior or make_prior(self.layout)

    @abstractmethod
    def loglik(self, x: Array, state: WarmStart, tolerance: float) -> tuple[float, Array, WarmStart]:
        """The log-likelihood, its gradient and the new state."""

    @abstractmethod
    def approximate_information(self, point: Point) -> Array | sp.csr_array:
        """A cheap positive semi-definite stand-in for the information."""

    def fixed_information(self, point: Point) -> Array | None:
        """The fixed effects' block of the information, where it is known exactly."""
        return None

    def evaluate(self, x: Array, near: Point | None = None, tolerance: float = TIGHT) -> Point:
        """The objective at x; infinite where the likelihood cannot be computed."""
        loglik, gradient, state = self.loglik(x, near.state if near else None, tolerance)
        penalty, penalty_gradient = self.prior.penalty(x)
        value = penalty - loglik
        return Point(x, value if np.isfinite(value + gradient.sum()) else np.inf, penalty_gradient - gradient, state)

    def damped_information(self, point: Point) -> Array | sp.csr_array:
        """The `approximate_information`, made positive definite."""
        return damped(self.approximate_information(point), self.layout, self.prior, point.x, point.gradient)

    def preconditioner(self, point: Point) -> Preconditioner:
        """The inverse of the `damped_information`."""
        return solver(self.damped_information(point))

    def reach(self, x: Array, step: Array) -> float:
        """How bold a step is; one that goes beyond 1 is unlikely to succeed and slow to evaluate."""
        fixed = self.layout.fixed
        reach = (np.abs(step) / (self.layout.scale + 0.5 * np.abs(x)))[fixed.stop :].max(initial=0)
        if self.problem.gaussian or not fixed.stop:
            return float(reach)
        coefficient, trait, weight = self.problem.fixed.entries
        at = self.problem.fixed.feature[coefficient] * self.problem.traits + trait
        change: Array = np.bincount(at, weight * step[coefficient], len(self._gram) * self.problem.traits)
        change = change.reshape(len(self._gram), -1) / self.problem.residual_scale
        in_eta = np.sqrt((change * (self._gram @ change)).sum(axis=0).max())
        return float(max(reach, in_eta / _BOLD_CHANGE))

    def with_responses(self, y: Array) -> "Objective":
        """The objective for other responses in the same cells, sharing all that does not depend on them."""
        coefficient_map = copy(self.coefficient_map)
        coefficient_map.layout = copy(self.layout)
        coefficient_map.layout.problem = replace(self.problem, y=np.where(self.problem.observed, y, self.problem.y))
        return self._rebuilt(coefficient_map)

    def _rebuilt(self, coefficient_map: CoefficientMap) -> "Objective":
        return type(self)(coefficient_map, self.prior)

    @cached_property
    def _gram(self) -> Array:
        return self.problem.fixed.features @ self.problem.fixed.features.T / self.problem.rows


class Constrained(Objective):
    """Another objective under some constraint, which a subclass adds in `evaluate` and `preconditioner`."""

    def __init__(self, free: Objective) -> None:
        super().__init__(free.coefficient_map, free.prior)
        self.free = free

    def loglik(self, x: Array, state: WarmStart, tolerance: float) -> tuple[float, Array, WarmStart]:
        return self.free.loglik(x, state, tolerance)

    def approximate_information(self, point: Point) -> Array | sp.csr_array:
        return self.free.approximate_information(point)
