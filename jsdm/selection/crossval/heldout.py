"""Rows that a fit has not seen: the distribution of their eta, and their likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.assembly import Assembly
from jsdm.design.data.grid import Placement
from jsdm.design.data.responses import read_responses
from jsdm.design.fixed.coding import evaluate_factor
from jsdm.design.newdata import read_new, row_weights
from jsdm.design.random.meta_v import with_samples
from jsdm.engine import AugmentedRows, Likelihood, Problem, accurate_loglik, at_targets, stack
from jsdm.inputs.frames import as_column
from jsdm.inputs.labels import label_text


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out rows of a table, as rows of a model.

    Attributes
    ----------
    rows
        With the responses to which the model gives a distribution.
    placement, trait
        As in `NewData`.
    values
        The responses in the table's shape; proportions where there are trials.
    weights
        The cells' case weights.
    """

    training: Problem
    rows: Problem
    placement: Placement
    trait: Array
    values: Array
    weights: Array | int

    @cached_property
    def relevant(self) -> Problem:
        """The training rows, or none of them if no random effect joins them to the held-out ones."""
        for fitted, term in zip(self.training.terms, self.rows.terms):
            if term.on_traits or term.block.source is not None or np.isin(term.level, fitted.level).any():
                return self.training
        return self.training.take(slice(0))

    def forecast(self, x: Array, given: Array) -> tuple[Array, Array]:
        """The mean and variance of eta, given the training data and the held-out cells of a mask of traits."""
        rows = replace(self.rows, observed=self.rows.observed & given[:, None])
        augmented = stack(self.relevant, rows)
        first = self.relevant.rows
        new = np.zeros((len(rows.terms), augmented.rows), bool)
        for flags, term, fitted in zip(new, augmented.terms, self.training.terms):
            flags[:] = False if term.on_traits else term.level >= fitted.block.levels
        with_data = augmented.rows if rows.observed.any() else first
        found = at_targets(AugmentedRows(augmented, with_data, rows, slice(first, None), new), x)
        return found.mean, found.variance + rows.variance

    def loglik(self, x: Array, by_quadrature: bool) -> float:
        """The joint log-likelihood of the held-out cells given the training data."""

        def of(problem: Problem) -> float:
            found = accurate_loglik(problem, x) if by_quadrature else None
            return Likelihood(replace(problem, reml=False, quadrature_points=0)).loglik(x) if found is None else found

        rows = replace(self.rows, weights=self.weights)
        return of(stack(self.training, rows)) - of(self.training) if self.relevant.rows else of(rows)


def predictable(assembly: Assembly, frame: pd.DataFrame) -> Array:
    """Which rows hold only traits and levels of factors that a model has coefficients for."""
    grid = assembly.training.sheet.grid
    found = np.ones(len(frame), bool)
    columns = {name: as_column(frame[name]) for name in assembly.training.needs.names if name in frame.columns}
    if not assembly.spec.graph.wide and grid.trait_name:
        found &= _among(frame[grid.trait_name], assembly.training.traits)
    for node, factor in assembly.spec.factors.items():
        if factor.levels is not None and not grid.mentions_traits(node):
            found &= _among(evaluate_factor(node, assembly.spec.evaluate, columns, len(frame)).values, factor.levels)
    return found


def hold_out(assembly: Assembly, whole: Assembly, positions: Array) -> HeldOut:
    """Read `predictable` rows of the `whole` data with the codings of a model that has not seen them."""
    frame = whole.frame.iloc[positions]
    weights = row_weights(whole)
    training = assembly.training
    weights = None if weights is None else weights[positions]
    new = read_new(assembly, with_samples(assembly.spec.terms, frame), weights=weights)
    responses = read_responses(
        training.responses, assembly.spec.graph.wide, frame, training.sheet.grid.trait_name, assembly.spec.evaluate
    )
    rows = new.rows
    placement = new.placement
    y = placement.scatter(responses.values, rows.y.shape, np.nan)
    y = np.where(
        assembly.spec.weighting.where(assembly.spec.traits, "proportions")[:, None], np.round(y * rows.size), y
    )
    values = responses.values / responses.size
    if assembly.spec.weighting.where(assembly.spec.traits, "successes").any():
        values = np.where(placement.trait < 0, values, placement.gather(y / rows.trials).reshape(values.shape))
    observed = ~np.isnan(y) if placement.unknown is None else ~np.isnan(y) & ~placement.unknown
    y = np.where(observed, y, rows.y)
    for family, traits in rows.families:
        observed[traits] &= family.valid(y[traits], rows.size[traits] if np.ndim(rows.size) else 1)
    rows = replace(rows, y=np.where(observed, y, rows.y), observed=observed)
    return HeldOut(assembly.problem, rows, placement, new.trait, values, new.weights)


def _among(values: object, known: pd.Index) -> Array:
    codes, labels = pd.factorize(pd.Series(values))
    texts = set(map(label_text, known))
    return np.array([label_text(label) in texts for label in labels])[codes]
