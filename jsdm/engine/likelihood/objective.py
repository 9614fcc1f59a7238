"""What every way of computing the likelihood offers the optimiser."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.linalg.dense import ridged
from jsdm.parallel import in_threads

TIGHT = 1e-7
"""A tolerance for the mode that leaves no visible error in a gradient."""


class Point(NamedTuple):
    """The negated, penalised log-likelihood at x, its gradient, and whatever speeds up an evaluation nearby."""

    x: Array
    value: float
    gradient: Array
    state: Any = None


class Objective(ABC):
    """A function to minimise. It keeps no state between evaluations, so any number of searches can share it."""

    noise = 1e-6
    """How far changes in the value may stray from what the gradient says."""

    def __init__(self, coefficient_map: CoefficientMap) -> None:
        self.coefficient_map = coefficient_map
        self.layout = coefficient_map.layout
        self.problem = coefficient_map.layout.problem

    @abstractmethod
    def loglik(self, x: Array, state: Any, tolerance: float) -> tuple[float, Array, Any]:
        """The log-likelihood, its gradient and the new state."""

    @abstractmethod
    def approximate_information(self, point: Point) -> Array | sp.csr_array:
        """A cheap positive semi-definite stand-in for the information."""

    def with_responses(self, y: Array) -> "Objective":
        """The objective for other responses in the same cells, sharing all that does not depend on them."""
        coefficient_map = copy(self.coefficient_map)
        layout = copy(self.layout)
        coefficient_map.layout = layout
        layout.problem = replace(self.problem, y=np.where(self.problem.observed, y, self.problem.y))
        return self._rebuilt(coefficient_map)

    def _rebuilt(self, coefficient_map: CoefficientMap) -> "Objective":
        return type(self)(coefficient_map)

    def evaluate(self, x: Array, near: Point | None = None, tolerance: float = TIGHT) -> Point:
        """The objective at x; infinite where the likelihood cannot be computed."""
        loglik, gradient, state = self.loglik(x, near.state if near else None, tolerance)
        penalty, pull = self.layout.prior(x)
        value = penalty - loglik
        return Point(x, value if np.isfinite(value + gradient.sum()) else np.inf, pull - gradient, state)

    def preconditioner(self, point: Point) -> Callable[[Array], Array]:
        """A function that divides a gradient by the approximate information: the preconditioner."""
        matrix = self._damped(point)
        if isinstance(matrix, np.ndarray):
            return ridged(matrix).solve
        import qdldl

        return qdldl.Solver(sp.csc_matrix(sp.triu(matrix)), upper=True).solve

    def information(self, point: Point) -> Array:
        """The Hessian of the objective, by differencing its gradient along directions of about unit curvature."""
        metric = self._damped(point)
        metric = metric if isinstance(metric, np.ndarray) else metric.toarray()
        known = self.fixed_information(point)
        first = 0 if known is None else len(known)
        metric[:first, first:] = metric[first:, :first] = 0
        factor = ridged(metric)
        directions = factor.backward(np.eye(len(metric))[:, first:])
        base = self.evaluate(point.x, point)
        step = 2e-4
        changes = in_threads(
            lambda direction: self.evaluate(point.x + step * direction, base, 10 * TIGHT).gradient - base.gradient,
            list(directions.T),
            self.problem.y.size,
        )
        whitened = np.zeros(metric.shape)
        whitened[:, first:] = factor.forward(np.reshape(changes, (-1, len(metric))).T / step)
        whitened[first:, :first] = whitened[:first, first:].T
        information = factor.upper.T @ (0.5 * (whitened + whitened.T)) @ factor.upper
        if known is not None:
            information[:first, :first] = self.layout.penalise(known.copy())
        return information

    def fixed_information(self, point: Point) -> Array | None:
        """The fixed effects' block of the information, where it is known exactly."""
        return None

    def reach(self, x: Array, step: Array) -> float:
        """How bold a step is; one that goes beyond 1 is unlikely to succeed and slow to evaluate."""
        fixed = self.layout.fixed
        typical = self.layout.scale
        reach = (np.abs(step) / (typical + 0.5 * np.abs(x)))[fixed.stop :].max(initial=0)
        if self.problem.gaussian or not fixed.stop:
            return float(reach)
        coefficient, trait, weight = self.problem.fixed.entries
        at = self.problem.fixed.feature[coefficient] * self.problem.traits + trait
        change: Array = np.bincount(at, weight * step[coefficient], len(self._gram) * self.problem.traits)
        change = change.reshape(len(self._gram), -1) / self.problem.scale
        return float(max(reach, np.sqrt((change * (self._gram @ change)).sum(axis=0).max()) / 3))

    def project(self, x: Array, matrix: Array) -> Array:
        """Carry a symmetric matrix over the flattened table to one over x."""
        jacobian = self.coefficient_map.jacobian(x)
        return jacobian @ (jacobian @ matrix).T

    @cached_property
    def _gram(self) -> Array:
        return self.problem.fixed.features @ self.problem.fixed.features.T / self.problem.rows

    def _damped(self, point: Point) -> Array | sp.csr_array:
        """The curvature, with what it misses.

        It vanishes with a column of loadings, where the true curvature is the gradient over the column's length.
        It knows nothing of the sources' parameters or of the border, which get a rough guess.
        """
        layout = self.layout
        typical = layout.scale
        pull = layout.lengths(point.gradient * typical)
        length = layout.lengths(point.x / typical)
        extra = np.where(layout.zero_is_boundary, pull / np.maximum(length, 1e-100), pull) + 0.01
        for term, at in zip(self.problem.terms, layout.blocks):
            block = term.block
            size = term.block.structure.size
            extra[at][size:] += np.sqrt(block.levels) if term.on_traits or block.rho is not None else 0.1
            extra[at][block.source_slice] += np.sqrt(block.levels) * (block.rho is None)
            if term.on_traits:
                extra[at][:size] += block.levels / (length[at][:size] ** 2 + 0.05)
        extra[layout.fixed] = 1e-10
        diagonal = extra / typical**2
        matrix = self.approximate_information(point)
        if isinstance(matrix, np.ndarray):
            return layout.penalise(matrix + np.diag(diagonal))
        matrix = matrix + sp.diags_array(diagonal + layout.penalty + 1e-12 * matrix.diagonal())
        return matrix if layout.joint is None else matrix + layout.joint_precision
