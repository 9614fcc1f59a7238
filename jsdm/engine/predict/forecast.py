"""The distribution of eta at rows to be predicted.

Those rows borrow their random part from *carriers*: rows of a problem that holds the data and then, without responses,
each new combination of levels. The posterior of that problem serves known, related and unrelated levels alike.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.predict.posterior import Posterior, posterior_table, row_chunks
from jsdm.engine.problem import Problem


@dataclass(frozen=True, eq=False)
class Targets:
    """Rows to predict.

    Attributes
    ----------
    carriers, informed
        The carriers, and how many of them hold data.
    rows, carrier
        The rows themselves, and each one's carrier.
    new
        For each term and carrier, whether the fit has no data on its level.
    hidden
        The terms that are left out, and so integrated over.
    """

    carriers: Problem
    informed: int
    rows: Problem
    carrier: Array | slice
    new: Array
    hidden: frozenset[int] = frozenset()


def at_training(problem: Problem, x: Array, hidden: frozenset[int] = frozenset()) -> Iterator["Forecast"]:
    """Forecasts of a problem's own rows, chunk by chunk. No term on the traits may be hidden."""
    table = posterior_table(problem)
    hidden = hidden | problem.errors
    for chunk in row_chunks(table):
        rows = problem.take(chunk)
        targets = Targets(rows, rows.rows, rows, slice(None), np.zeros((len(rows.terms), rows.rows), bool), hidden)
        yield Forecast(targets, Posterior(table, x, chunk))


def at_targets(targets: Targets, x: Array) -> "Forecast":
    """The forecast of any rows."""
    return Forecast(targets, Posterior(posterior_table(targets.carriers), x, informed=targets.informed))


class Forecast:
    """The moments of eta, each shaped (traits, rows)."""

    def __init__(self, targets: Targets, posterior: Posterior) -> None:
        self.targets = targets
        self.posterior = posterior
        self.table = posterior.table
        self.rows = targets.rows
        self.features = self.table.features(targets.rows)
        slots = len(posterior.design.loadings)
        count = targets.carriers.rows
        self.shown = np.zeros((slots, 1))
        self.new = np.zeros((slots, count))
        self.own_shown = 0.0
        self.own_new = np.zeros(count)
        for component in (c for c in self.table.components if c.term not in targets.hidden):
            if component.tier == "cell":
                self.own_shown = 1.0
                self.own_new = targets.new[component.term] * 1.0
            self.shown[component.slots] = 1.0
            self.new[component.slots] = targets.new[component.term]

    @cached_property
    def mean(self) -> Array:
        """Known levels at their mode, and new ones at their mean."""
        p = self.posterior
        scores = self.shown * self.posterior.design.scores(self.posterior.effects)
        if self.new.any() and p.informed:
            scores += self.new * p.design.scores(p.skew)
        mean = np.dot(p.state.matrix(self.table).T, self.stacked(scores))
        if self.own_shown and p.informed:
            mean += self.own_variance(p.coefficients) * p.score[:, self.targets.carrier]
        if np.ndim(self.rows.offset):
            mean += self.rows.offset
        return mean

    @cached_property
    def imputed(self) -> Array:
        """The cells that are missing from an observation whose other cells are known, given a correlated residual."""
        carriers = self.targets.carriers
        level = carriers.terms[min(carriers.residual)].level
        known = np.array([np.bincount(level, cells) > 0 for cells in carriers.observed])[:, level[self.targets.carrier]]
        return ~known & known.any(axis=0)

    def with_residual(self) -> "Forecast":
        """The forecast that includes a correlated residual, of which a row's known cells say something."""
        return Forecast(replace(self.targets, hidden=self.targets.hidden - self.rows.residual), self.posterior)

    def stacked(self, scores: Array) -> Array:
        """What `State.matrix` multiplies in each row, given the carriers' scores."""
        border = self.posterior.plan.border
        at = self.targets.carrier
        return np.vstack([scores[:, at], self.features, *([border.features[:, at]] if border else [])])

    @cached_property
    def hidden_variance(self) -> Any:
        """The prior variance of the terms that are left out."""
        return self.hidden_variance_at(self.posterior.x)

    @property
    def residual_variance(self) -> Any:
        """The variance of the correlated residual, if there is one."""
        return sum(prior_variance(self.rows, self.table.layout, self.posterior.x, i) for i in self.rows.residual)

    @cached_property
    def new_variance(self) -> Any:
        """The variance of the new levels' effects, given the data."""
        if not (self.new.any() or self.own_new.any()):
            return 0.0
        return self._variance(self.new, self.own_new, False)

    @cached_property
    def variance(self) -> Array:
        """The variance of all the effects that are not left out, given the data and the parameters."""
        return self._variance(self.shown, self.own_shown, True)

    def sum_variance(self, slopes: Array) -> Array:
        """The variance of each row's sum of eta times `slopes`, given the data and the parameters."""
        p = self.posterior
        at = self.targets.carrier
        prior = self.own_variance(p.coefficients) * self.own_shown
        share = prior * p.weight[:, at]
        loaded = self.shown * (p.design.loadings @ slopes) - p.design.loadings @ (slopes * share)
        variance = np.einsum("ji,jki,ki->i", loaded, p.moments.scores[..., at], loaded)
        variance += (slopes**2 * prior * (1 - share)).sum(axis=0)
        if p.plan.border:
            kept = slopes * (1 - share)
            variance += 2 * np.einsum("ji,jti,ti->i", loaded, p.moments.with_slopes[..., at], kept)
            spread = (p.plan.border.features[:, None, at] * kept).reshape(-1, self.rows.rows)
            variance += ((p.factored.slopes_root.T @ spread) ** 2).sum(axis=0)
        return np.maximum(variance, 0)

    def draw(self, rng: np.random.Generator) -> Array:
        """A draw of eta with known levels at their fitted effects, and new ones drawn given the data."""
        if not (self.new.any() or self.own_new.any()):
            return self.mean
        p = self.posterior
        noise = p.design.loadings.T @ (self.new * p.design.scores(p.factored.draw(rng)))
        noise += np.sqrt(self.own_variance(p.coefficients)) * self.own_new * rng.standard_normal(noise.shape)
        return self.mean + noise[:, self.targets.carrier]

    def hidden_variance_at(self, x: Array) -> Any:
        return sum(prior_variance(self.rows, self.table.layout, x, term) for term in self.targets.hidden)

    def own_variance(self, coefficients: Array) -> Array:
        """The prior variance of each trait's cells' own effects, as a column."""
        return (coefficients[self.table.own] ** 2).sum(axis=0)[:, None]

    def _variance(self, slots: Array, own: Any, border: bool) -> Array:
        """The variance of some slots, the cells' own effects where `own` is 1, and perhaps the border."""
        variance = self._covariance(slots, border, slots, border)
        if np.any(own):
            # A cell's own effect gives way, by the share c, to any change in the rest of its predictor.
            prior = self.own_variance(self.posterior.coefficients) * own
            share = prior * self.posterior.weight
            variance += prior * (1 - share)
            if self.posterior.informed:
                with_all = self._covariance(slots, border, np.ones(slots.shape), True)
                variance += share * (share * self.posterior.moments.eta - 2 * with_all)
        return np.maximum(variance[:, self.targets.carrier], 0)

    def _covariance(self, first: Array, first_border: bool, second: Array, second_border: bool) -> Array:
        design = self.posterior.design
        moments = self.posterior.moments
        rows = moments.scores.shape[2]
        total = np.dot(design.products.T, (moments.scores * first[:, None] * second).reshape(-1, rows))
        if moments.with_slopes is not None:
            crossed = design.loadings[:, :, None] * moments.with_slopes
            total += (crossed * (first * second_border + second * first_border)[:, None]).sum(axis=0)
            if first_border and second_border:
                total += moments.eta - design.products.T @ moments.scores.reshape(-1, rows) - 2 * crossed.sum(axis=0)
        return total


def prior_variance(problem: Problem, layout: ParameterLayout, x: Array, number: int) -> Array:
    """The variance that one term gives each cell. A level of -1 is a typical one."""
    term = problem.terms[number]
    parameters = x[layout.blocks[number]]
    loadings = term.design.spread(term.block.factor(parameters))
    features = term.design.features
    within = np.einsum("jtc,ktc->tjk", loadings, loadings).reshape(problem.traits, -1)
    diagonal = term.block.diagonal(parameters)
    diagonal = np.append(diagonal, diagonal.mean())[term.level]
    variance = within @ (features[:, None] * features).reshape(-1, problem.rows)
    return variance * (diagonal[:, None] if term.on_traits else diagonal)


def linear_predictor(problem: Problem, table: CoefficientMap, x: Array) -> Array:
    """Eta without random effects."""
    return table(x)[table.linear].T @ table.features(problem) + problem.offset
