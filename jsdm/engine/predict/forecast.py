"""The mean and variance of the linear predictor eta at rows to be predicted, with the parameters held fixed.

Those rows take their random part from an *augmented* problem, which holds the data and then, without responses, each
new combination of levels. The posterior of that problem serves known, related and unrelated levels alike.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jsdm.arrays import Array, Cells
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.predict.posterior import Posterior, posterior_map, row_chunks
from jsdm.engine.problem import Problem


@dataclass(frozen=True, eq=False)
class AugmentedRows:
    """Rows to predict.

    Attributes
    ----------
    augmented, n_observed_rows
        The augmented problem, and how many of its first rows hold data.
    rows, position
        The rows to predict, and the augmented row that gives each its random part.
    new
        For each term and augmented row, whether the fit has no data on its level.
    hidden
        The terms that are left out, and so integrated over.
    """

    augmented: Problem
    n_observed_rows: int
    rows: Problem
    position: Array | slice
    new: Array
    hidden: frozenset[int] = frozenset()


def at_training(problem: Problem, x: Array, hidden: frozenset[int] = frozenset()) -> Iterator["Forecast"]:
    """Forecasts of a problem's own rows, chunk by chunk. No term on the traits may be hidden."""
    coefficient_map = posterior_map(problem)
    hidden = hidden | problem.errors
    for chunk in row_chunks(coefficient_map):
        rows = problem.take(chunk)
        targets = AugmentedRows(
            rows, rows.rows, rows, slice(None), np.zeros((len(rows.terms), rows.rows), bool), hidden
        )
        yield Forecast(targets, Posterior(coefficient_map, x, chunk))


def at_targets(targets: AugmentedRows, x: Array) -> "Forecast":
    """The forecast of any rows."""
    return Forecast(targets, Posterior(posterior_map(targets.augmented), x, n_observed_rows=targets.n_observed_rows))


class Forecast:
    """The moments of eta, each shaped (traits, rows)."""

    def __init__(self, targets: AugmentedRows, posterior: Posterior) -> None:
        self.targets = targets
        self.posterior = posterior
        self.coefficient_map = posterior.coefficient_map
        self.rows = targets.rows
        self.features = self.coefficient_map.features(targets.rows)
        slots = len(posterior.random_design.loadings)
        count = targets.augmented.rows
        self.shown = np.zeros((slots, 1))
        self.new = np.zeros((slots, count))
        self.cell_shown = 0.0
        self.cell_new = np.zeros(count)
        for component in (c for c in self.coefficient_map.components if c.term not in targets.hidden):
            if component.tier == "cell":
                self.cell_shown = 1.0
                self.cell_new = targets.new[component.term] * 1.0
            self.shown[component.slots] = 1.0
            self.new[component.slots] = targets.new[component.term]

    @cached_property
    def mean(self) -> Array:
        """Known levels at their mode, and new ones at their mean."""
        posterior = self.posterior
        scores = self.shown * self.posterior.random_design.scores(self.posterior.effects)
        if self.new.any() and posterior.n_observed_rows:
            scores += self.new * posterior.random_design.scores(posterior.skew)
        mean = np.dot(posterior.state.matrix(self.coefficient_map).T, self.stacked(scores))
        if self.cell_shown and posterior.n_observed_rows:
            mean += self.cell_variance(posterior.coefficients) * posterior.d_logp[:, self.targets.position]
        if np.ndim(self.rows.offset):
            mean += self.rows.offset
        return mean

    @cached_property
    def imputed(self) -> Array:
        """The cells that are missing from an observation whose other cells are known, given a correlated residual."""
        augmented = self.targets.augmented
        level = augmented.terms[min(augmented.residual)].level
        known = np.array([np.bincount(level, cells) > 0 for cells in augmented.observed])[
            :, level[self.targets.position]
        ]
        return ~known & known.any(axis=0)

    def with_residual(self) -> "Forecast":
        """The forecast that includes a correlated residual, of which a row's known cells say something."""
        return Forecast(replace(self.targets, hidden=self.targets.hidden - self.rows.residual), self.posterior)

    def stacked(self, scores: Array) -> Array:
        """What `PosteriorState.matrix` multiplies in each row, given the augmented rows' scores."""
        trait_tier = self.posterior.plan.trait_tier
        at = self.targets.position
        return np.vstack([scores[:, at], self.features, *([trait_tier.features[:, at]] if trait_tier else [])])

    @cached_property
    def hidden_variance(self) -> Cells:
        """The prior variance of the terms that are left out."""
        return self.hidden_variance_at(self.posterior.x)

    @property
    def residual_variance(self) -> Cells:
        """The variance of the correlated residual, if there is one."""
        return sum(
            prior_variance(self.rows, self.coefficient_map.layout, self.posterior.x, i) for i in self.rows.residual
        )

    @cached_property
    def new_variance(self) -> Cells:
        """The variance of the new levels' effects, given the data."""
        if not (self.new.any() or self.cell_new.any()):
            return 0.0
        return self._variance(self.new, self.cell_new, False)

    @cached_property
    def variance(self) -> Array:
        """The variance of all the effects that are not left out, given the data and the parameters."""
        return self._variance(self.shown, self.cell_shown, True)

    def sum_variance(self, slopes: Array) -> Array:
        """The variance of each row's sum of eta times `slopes`, given the data and the parameters."""
        posterior = self.posterior
        at = self.targets.position
        prior = self.cell_variance(posterior.coefficients) * self.cell_shown
        share = prior * posterior.curvature[:, at]
        loaded = self.shown * (posterior.random_design.loadings @ slopes) - posterior.random_design.loadings @ (
            slopes * share
        )
        variance = np.einsum("ji,jki,ki->i", loaded, posterior.moments.scores[..., at], loaded)
        variance += (slopes**2 * prior * (1 - share)).sum(axis=0)
        if posterior.plan.trait_tier:
            kept = slopes * (1 - share)
            variance += 2 * np.einsum("ji,jti,ti->i", loaded, posterior.moments.with_slopes[..., at], kept)
            spread = (posterior.plan.trait_tier.features[:, None, at] * kept).reshape(-1, self.rows.rows)
            variance += ((posterior.precision.slopes_root.T @ spread) ** 2).sum(axis=0)
        return np.maximum(variance, 0)

    def draw(self, rng: np.random.Generator) -> Array:
        """A draw of eta with known levels at their fitted effects, and new ones drawn given the data."""
        if not (self.new.any() or self.cell_new.any()):
            return self.mean
        posterior = self.posterior
        noise = posterior.random_design.loadings.T @ (
            self.new * posterior.random_design.scores(posterior.precision.draw(rng))
        )
        noise += np.sqrt(self.cell_variance(posterior.coefficients)) * self.cell_new * rng.standard_normal(noise.shape)
        return self.mean + noise[:, self.targets.position]

    def hidden_variance_at(self, x: Array) -> Cells:
        return sum(prior_variance(self.rows, self.coefficient_map.layout, x, term) for term in self.targets.hidden)

    def cell_variance(self, coefficients: Array) -> Array:
        """The prior variance of each trait's cells' own effects, as a column."""
        return (coefficients[self.coefficient_map.cell_effect] ** 2).sum(axis=0)[:, None]

    def _variance(self, slots: Array, own: Cells, trait_tier: bool) -> Array:
        """The variance of some slots, the cells' own effects where `own` is 1, and perhaps the trait tier."""
        variance = self._covariance(slots, trait_tier, slots, trait_tier)
        if np.any(own):
            # A cell's own effect gives way, by the share c, to any change in the rest of its predictor.
            prior = self.cell_variance(self.posterior.coefficients) * own
            share = prior * self.posterior.curvature
            variance += prior * (1 - share)
            if self.posterior.n_observed_rows:
                with_all = self._covariance(slots, trait_tier, np.ones(slots.shape), True)
                variance += share * (share * self.posterior.moments.eta - 2 * with_all)
        return np.maximum(variance[:, self.targets.position], 0)

    def _covariance(self, first: Array, first_on_traits: bool, second: Array, second_on_traits: bool) -> Array:
        design = self.posterior.random_design
        moments = self.posterior.moments
        rows = moments.scores.shape[2]
        total = np.dot(design.products.T, (moments.scores * first[:, None] * second).reshape(-1, rows))
        if moments.with_slopes is not None:
            crossed = design.loadings[:, :, None] * moments.with_slopes
            total += (crossed * (first * second_on_traits + second * first_on_traits)[:, None]).sum(axis=0)
            if first_on_traits and second_on_traits:
                total += moments.eta - design.products.T @ moments.scores.reshape(-1, rows) - 2 * crossed.sum(axis=0)
        return total


def prior_variance(problem: Problem, layout: ParameterLayout, x: Array, number: int) -> Array:
    """The variance that one term gives each cell. A level of -1 is a typical one."""
    term = problem.terms[number]
    parameters = x[layout.terms[number].block]
    loadings = term.design.spread(term.block.factor(parameters))
    features = term.design.features
    within = np.einsum("jtc,ktc->tjk", loadings, loadings).reshape(problem.traits, -1)
    diagonal = term.block.diagonal(parameters)
    diagonal = np.append(diagonal, diagonal.mean())[term.level]
    variance = within @ (features[:, None] * features).reshape(-1, problem.rows)
    return variance * (diagonal[:, None] if term.on_traits else diagonal)


def linear_predictor(problem: Problem, coefficient_map: CoefficientMap, x: Array) -> Array:
    """Eta without random effects."""
    return coefficient_map(x)[coefficient_map.linear].T @ coefficient_map.features(problem) + problem.offset
