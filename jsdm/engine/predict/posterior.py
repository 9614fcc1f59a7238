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
from jsdm.engine.likelihood.shards import is_independent
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.problem import Problem
from jsdm.errors import JsdmError

_CHUNK_CELLS = 200_000


def posterior_table(problem: Problem) -> CoefficientMap:
    """The table of a problem whose fixed effects are held at their estimates."""
    return CoefficientMap(ParameterLayout(replace(problem, reml=False)))


def row_chunks(table: CoefficientMap) -> Iterator[slice]:
    """Sets of rows that no effect joins to each other, small enough to keep memory low."""
    problem = table.layout.problem
    size = max(_CHUNK_CELLS // problem.traits, 1) if is_independent(table) else problem.rows
    return (slice(begin, begin + size) for begin in range(0, problem.rows, size))


class State(NamedTuple):
    """What eta depends on at some x: the table, the border's b, the mode, and the informed cells' scores."""

    coefficients: Array
    slopes: Array
    effects: Array
    score: Array

    def matrix(self, table: CoefficientMap) -> Array:
        """Each trait's multipliers of the rows' scores, of their linear features, and of the border's features."""
        return np.vstack([self.coefficients[table.slots], self.coefficients[table.linear], self.slopes])


class Posterior:
    """The effects of some rows of a table's problem. Only the first `informed` of them hold data, and cost time.

    Attributes
    ----------
    effects
        The mode.
    score, weight
        Each cell's, at the mode; zero where there is no response.
    """

    def __init__(self, table: CoefficientMap, x: Array, rows: slice = slice(None), informed: int | None = None) -> None:
        problem = table.layout.problem.take(rows)
        self.table = table
        self.x = x
        self.coefficients = table(x)
        self.plan = self.data = EliminationPlan(problem, table, reused=False)
        self.informed = problem.rows if informed is None else informed
        self.design = RandomDesign(self.plan, x, self.coefficients)
        self.effects = np.zeros(self.plan.in_border.stop)
        self.score, self.weight = np.zeros((2, *problem.y.shape))
        if not self.informed:
            return
        if self.informed < problem.rows:
            self.data = EliminationPlan(problem.take(slice(self.informed)), table, reused=False)
        mode = find_mode(RandomDesign(self.data, x, self.coefficients), None, TIGHT)
        if mode is None:
            raise JsdmError("The random effects have no mode at these data. Look for extreme responses or covariates.")
        self.mode = mode
        self.effects = self._padded(mode.effects + mode.step)
        self.score[:, : self.informed] = mode.density.score - mode.density.weight * mode.move
        self.weight[:, : self.informed] = mode.density.weight

    @cached_property
    def factored(self) -> PrecisionFactor:
        """H over all the rows."""
        return (
            self.mode.factored
            if self.informed and self.data is self.plan
            else PrecisionFactor(self.design, self.weight)
        )

    @cached_property
    def moments(self) -> Moments:
        return self.factored.moments()

    @cached_property
    def skew(self) -> Array:
        """The mean of the effects less their mode, to first order."""
        if self.plan.problem.gaussian or not self.informed:
            return np.zeros(len(self.effects))
        higher = self.mode.density.higher()
        shift = np.zeros(self.score.shape)
        shift[:, : self.informed] = higher.shift - 0.5 * self.moments.eta[:, : self.informed] * higher.slope
        return self.factored.solve(self.design.transpose(shift))

    def without_own_cell(self) -> tuple[Array, Array, Array]:
        """The mean and variance of each cell's eta given every other cell, and the information in its own response."""
        density = self.mode.density
        weight = self.weight
        variance = self.moments.eta / np.maximum(1 - weight * self.moments.eta, 1e-12)
        mean = density.eta + self.mode.move - variance * self.score
        if not self.plan.problem.gaussian:
            # The other cells' share of the skew
            higher = density.higher()
            shift = higher.shift - 0.5 * self.moments.eta * higher.slope
            mean += (self.design.apply(self.skew) - self.moments.eta * shift) * (1 + weight * variance)
        return mean, variance + density.own_variance, weight / np.maximum(1 - density.own_variance * weight, 1e-12)

    @cached_property
    def state(self) -> State:
        slopes = self.design.slopes(self.effects) if self.plan.border else np.empty((0, self.table.traits))
        return State(self.coefficients, slopes, self.effects, self.score[:, : self.informed])

    def moved(self, x: Array) -> State:
        """The state at parameters close by, after one Newton step. Only the informed rows cost time."""
        coefficients = self.table(x)
        state = self.state
        if not self.informed:
            return state._replace(coefficients=coefficients)
        data = RandomDesign(self.data, x, coefficients)
        effects = self.mode.effects + self.mode.step
        own = self.table.own
        phi = self.table.phi
        eta = data.base + data.apply(effects)
        density = self.data.cells.density(eta, coefficients[own], coefficients[phi], self.mode.density, TIGHT)
        factored = PrecisionFactor(data, density.weight) if self.data.problem.has_residual_scale else self.mode.factored
        step = factored.solve(data.transpose(density.score) - data.times_prior(effects))
        score = density.score - density.weight * data.apply(step) if own.stop > own.start else state.score
        slopes = data.slopes(effects + step) if self.data.border else state.slopes
        return State(coefficients, slopes, self._padded(effects + step), score)

    def _padded(self, effects: Array) -> Array:
        """Effects of the informed rows, with zeros for the other rows' own scores."""
        own = np.zeros((self.plan.local, self.plan.problem.rows))
        own[:, : self.informed] = effects[self.data.in_rows].reshape(len(own), self.informed)
        return np.concatenate([own.ravel(), effects[self.data.in_rows.stop :]])


class Scores(NamedTuple):
    """A term's scores f, (columns of L, levels), and the covariance of the shared ones, (shared, shared, levels).

    The covariance is NaN for a term that has no intercept, or that varies over the traits.
    """

    mode: Array
    covariance: Array


def term_scores(problem: Problem, x: Array) -> list[Scores]:
    """Every term's scores, with the shift from its drivers."""
    table = posterior_table(problem)
    found = []
    for term in problem.terms:
        mode = term.block.structure
        levels = term.block.levels
        found.append(
            Scores(np.zeros((mode.index.shape[1], levels)), np.full((mode.shared, mode.shared, levels), np.nan))
        )
    for rows in row_chunks(table):
        _add_scores(Posterior(table, x, rows), found)
    for term, scores, at in zip(problem.terms, found, table.layout.lv_covariates):
        if len(term.lv_covariates):
            shared = term.block.structure.shared
            member = np.unique(term.level, return_index=True)[1]
            scores.mode[:shared] += x[at].reshape(-1, shared).T @ term.lv_covariates[:, member]
    return found


def _add_scores(posterior: Posterior, found: list[Scores]) -> None:
    s = posterior.plan
    table = posterior.table
    x = posterior.x
    terms = s.problem.terms
    in_rows = posterior.design.scores(posterior.effects)
    fields = iter(s.nodes.fields if s.nodes else ())
    picks = {
        i: np.zeros((term.block.structure.shared, len(in_rows))) for i, term in enumerate(terms) if not term.on_traits
    }
    for component in table.components:
        term = terms[component.term]
        scores = found[component.term].mode
        amplitude = table.amplitude(x, component)
        at = np.ix_(component.columns, term.level)
        if component.tier == "node":
            field = next(fields)
            nodes = posterior.effects[s.in_nodes][field.span].reshape(-1, field.width)
            scores[component.columns] += amplitude * (field.source.projection @ nodes).T
        elif component.tier == "row":
            scores[at] += amplitude * in_rows[component.slots]
        else:
            coefficient = (term.block.structure.index[:, component.columns] >= 0).argmax(axis=0)
            trait = (term.design.weights[coefficient] != 0).argmax(axis=1)
            scores[at] += amplitude * (posterior.coefficients[table.own].T * posterior.score)[trait]
        column = component.columns[component.column]
        plain = (term.design.features == 1).all(axis=1)[component.feature] & (column < term.block.structure.shared)
        if component.tier != "cell":
            picks[component.term][column[plain], component.slots.start + np.flatnonzero(plain)] = amplitude
    for i, pick in picks.items():
        if pick.any(axis=1).all():
            found[i].covariance[..., terms[i].level] = np.einsum(
                "aj,jki,bk->abi", pick, posterior.moments.scores, pick, optimize=True
            )
    if s.border:
        on_traits = (scores for term, scores in zip(terms, found) if term.on_traits)
        for own, values in zip(on_traits, s.border.scores(x, posterior.effects[s.in_border])):
            own.mode[:] = values
