"""The random effects given the data, by the Laplace approximation at fixed parameters."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.laplace.elimination import EliminationPlan, Moments, PrecisionFactor, RandomDesign
from jsdm.engine.likelihood.laplace.inner_newton import find_mode
from jsdm.engine.likelihood.objective import TIGHT
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.problem import Problem
from jsdm.errors import JsdmError

_CHUNK_CELLS = 200_000


def posterior_map(problem: Problem) -> CoefficientMap:
    """The coefficient map of a problem whose fixed effects are held at their estimates."""
    return CoefficientMap(ParameterLayout(replace(problem, reml=False)))


def row_chunks(coefficient_map: CoefficientMap) -> Iterator[slice]:
    """Sets of rows that no effect joins to each other, small enough to keep memory low."""
    problem = coefficient_map.layout.problem
    size = max(_CHUNK_CELLS // problem.traits, 1) if coefficient_map.independent_rows else problem.rows
    return (slice(begin, begin + size) for begin in range(0, problem.rows, size))


class PosteriorState(NamedTuple):
    """What eta depends on at some x: the coefficients, the trait tier's b, the mode, and the data's `d_logp`."""

    coefficients: Array
    slopes: Array
    effects: Array
    d_logp: Array

    def matrix(self, coefficient_map: CoefficientMap) -> Array:
        """Each trait's multipliers of the rows' scores, of their linear features, and of the trait tier's features."""
        return np.vstack(
            [self.coefficients[coefficient_map.slots], self.coefficients[coefficient_map.linear], self.slopes]
        )


class Posterior:
    """The random effects of some rows of a problem. Only the first `n_observed_rows` hold data, and cost time.

    Attributes
    ----------
    effects
        The mode.
    d_logp, curvature
        Each cell's, at the mode; zero where there is no response.
    """

    def __init__(
        self, coefficient_map: CoefficientMap, x: Array, rows: slice = slice(None), n_observed_rows: int | None = None
    ) -> None:
        problem = coefficient_map.layout.problem.take(rows)
        self.coefficient_map = coefficient_map
        self.x = x
        self.coefficients = coefficient_map(x)
        self.plan = EliminationPlan(problem, coefficient_map, reused=False)
        self.data = self.plan
        self.n_observed_rows = problem.rows if n_observed_rows is None else n_observed_rows
        self.random_design = RandomDesign(self.plan, x, self.coefficients)
        self.effects = np.zeros(self.plan.in_trait_tier.stop)
        self.d_logp, self.curvature = np.zeros((2, *problem.y.shape))
        if not self.n_observed_rows:
            return
        if self.n_observed_rows < problem.rows:
            self.data = EliminationPlan(problem.take(slice(self.n_observed_rows)), coefficient_map, reused=False)
        mode = find_mode(RandomDesign(self.data, x, self.coefficients), None, TIGHT)
        if mode is None:
            raise JsdmError("The random effects have no mode at these data. Look for extreme responses or covariates.")
        self.mode = mode
        self.effects = self._padded(mode.effects + mode.step)
        self.d_logp[:, : self.n_observed_rows] = mode.density.d_logp - mode.density.curvature * mode.move
        self.curvature[:, : self.n_observed_rows] = mode.density.curvature

    @cached_property
    def precision(self) -> PrecisionFactor:
        """H over all the rows."""
        return (
            self.mode.precision
            if self.n_observed_rows and self.data is self.plan
            else PrecisionFactor(self.random_design, self.curvature)
        )

    @cached_property
    def moments(self) -> Moments:
        return self.precision.moments()

    @cached_property
    def skew(self) -> Array:
        """The mean of the effects less their mode, to first order."""
        if self.plan.problem.gaussian or not self.n_observed_rows:
            return np.zeros(len(self.effects))
        third_order = self.mode.density.third_order()
        shift = np.zeros(self.d_logp.shape)
        shift[:, : self.n_observed_rows] = (
            third_order.shift - 0.5 * self.moments.eta[:, : self.n_observed_rows] * third_order.slope
        )
        return self.precision.solve(self.random_design.transpose(shift))

    def without_own_cell(self) -> tuple[Array, Array, Array]:
        """The mean and variance of each cell's eta given every other cell, and the information in its own response."""
        density = self.mode.density
        curvature = self.curvature
        variance = self.moments.eta / np.maximum(1 - curvature * self.moments.eta, 1e-12)
        mean = density.eta + self.mode.move - variance * self.d_logp
        if not self.plan.problem.gaussian:
            # The other cells' share of the skew
            third_order = density.third_order()
            shift = third_order.shift - 0.5 * self.moments.eta * third_order.slope
            mean += (self.random_design.apply(self.skew) - self.moments.eta * shift) * (1 + curvature * variance)
        return (
            mean,
            variance + density.cell_variance,
            curvature / np.maximum(1 - density.cell_variance * curvature, 1e-12),
        )

    @cached_property
    def state(self) -> PosteriorState:
        slopes = (
            self.random_design.slopes(self.effects)
            if self.plan.trait_tier
            else np.empty((0, self.coefficient_map.traits))
        )
        return PosteriorState(self.coefficients, slopes, self.effects, self.d_logp[:, : self.n_observed_rows])

    def moved(self, x: Array) -> PosteriorState:
        """The state at parameters close by, after one Newton step. Only the rows with data cost time."""
        coefficients = self.coefficient_map(x)
        state = self.state
        if not self.n_observed_rows:
            return state._replace(coefficients=coefficients)
        data = RandomDesign(self.data, x, coefficients)
        effects = self.mode.effects + self.mode.step
        own = self.coefficient_map.cell_effect
        phi = self.coefficient_map.phi
        eta = data.base + data.apply(effects)
        density = self.data.cells.density(eta, coefficients[own], coefficients[phi], self.mode.density, TIGHT)
        precision = PrecisionFactor(data, density.curvature) if self.data.problem.has_sigma else self.mode.precision
        step = precision.solve(data.transpose(density.d_logp) - data.times_prior(effects))
        d_logp = density.d_logp - density.curvature * data.apply(step) if own.stop > own.start else state.d_logp
        slopes = data.slopes(effects + step) if self.data.trait_tier else state.slopes
        return PosteriorState(coefficients, slopes, self._padded(effects + step), d_logp)

    def _padded(self, effects: Array) -> Array:
        """Effects of the rows with data, with zeros for the other rows' own scores."""
        own = np.zeros((self.plan.local, self.plan.problem.rows))
        own[:, : self.n_observed_rows] = effects[self.data.in_row_tier].reshape(len(own), self.n_observed_rows)
        return np.concatenate([own.ravel(), effects[self.data.in_row_tier.stop :]])


class Scores(NamedTuple):
    """A term's scores f, (columns of L, levels), and the covariance of the shared ones, (shared, shared, levels).

    The covariance is NaN for a term that has no intercept, or that varies over the traits.
    """

    mode: Array
    covariance: Array


def term_scores(problem: Problem, x: Array) -> list[Scores]:
    """Every term's scores, with the shift from its ``lv=`` covariates."""
    coefficient_map = posterior_map(problem)
    found = []
    for term in problem.terms:
        structure = term.block.structure
        mode = np.zeros((structure.index.shape[1], term.block.levels))
        covariance = np.full((structure.shared, structure.shared, term.block.levels), np.nan)
        found.append(Scores(mode, covariance))
    for rows in row_chunks(coefficient_map):
        _add_scores(Posterior(coefficient_map, x, rows), found)
    for term, scores, at in zip(problem.terms, found, coefficient_map.layout.terms):
        if len(term.lv_covariates):
            shared = term.block.structure.shared
            member = np.unique(term.level, return_index=True)[1]
            scores.mode[:shared] += x[at.lv].reshape(-1, shared).T @ term.lv_covariates[:, member]
    return found


def _add_scores(posterior: Posterior, found: list[Scores]) -> None:
    plan = posterior.plan
    coefficient_map = posterior.coefficient_map
    x = posterior.x
    terms = plan.problem.terms
    by_row = posterior.random_design.scores(posterior.effects)
    fields = iter(plan.sparse_tier.fields if plan.sparse_tier else ())
    picks = {
        i: np.zeros((term.block.structure.shared, len(by_row))) for i, term in enumerate(terms) if not term.on_traits
    }
    for component in coefficient_map.components:
        term = terms[component.term]
        scores = found[component.term].mode
        amplitude = coefficient_map.amplitude(x, component)
        at = np.ix_(component.columns, term.level)
        if component.tier == "sparse":
            field = next(fields)
            nodes = posterior.effects[plan.in_sparse_tier][field.span].reshape(-1, field.width)
            scores[component.columns] += amplitude * (field.source.projection @ nodes).T
        elif component.tier == "row":
            scores[at] += amplitude * by_row[component.slots]
        else:
            coefficient = (term.block.structure.index[:, component.columns] >= 0).argmax(axis=0)
            trait = (term.design.weights[coefficient] != 0).argmax(axis=1)
            scores[at] += amplitude * (posterior.coefficients[coefficient_map.cell_effect].T * posterior.d_logp)[trait]
        column = component.columns[component.column]
        plain = term.design.constant_features[component.feature] & (column < term.block.structure.shared)
        if component.tier != "cell":
            picks[component.term][column[plain], component.slots.start + np.flatnonzero(plain)] = amplitude
    for i, pick in picks.items():
        if pick.any(axis=1).all():
            found[i].covariance[..., terms[i].level] = np.einsum(
                "aj,jki,bk->abi", pick, posterior.moments.scores, pick, optimize=True
            )
    if plan.trait_tier:
        on_traits = (scores for term, scores in zip(terms, found) if term.on_traits)
        for own, values in zip(on_traits, plan.trait_tier.scores(x, posterior.effects[plan.in_trait_tier])):
            own.mode[:] = values
