"""Rows that a fit has not seen: the distribution of their eta, and their likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.assembly import Assembly
from jsdm.design.factors import evaluate_factor
from jsdm.design.grid import Placement
from jsdm.design.newdata import read_new
from jsdm.design.responses import read_responses
from jsdm.design.sampling import with_samples
from jsdm.engine.carriers import stack
from jsdm.engine.forecast import Targets, at_targets
from jsdm.engine.laplace import Laplace
from jsdm.engine.objective import TIGHT
from jsdm.engine.posterior import posterior_table
from jsdm.engine.problem import Problem
from jsdm.engine.quadrature import accurate_loglik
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
    """

    training: Problem
    rows: Problem
    placement: Placement
    trait: Array
    values: Array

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
        carriers, first = stack(self.relevant, rows), self.relevant.rows
        new = np.zeros((len(rows.terms), carriers.rows), bool)
        for flags, term, fitted in zip(new, carriers.terms, self.training.terms):
            flags[:] = False if term.on_traits else term.level >= fitted.block.levels
        informed = carriers.rows if rows.observed.any() else first
        found = at_targets(Targets(carriers, informed, rows, slice(first, None), new), x)
        return found.mean, found.variance + rows.variance

    def loglik(self, x: Array, weights: Array | None, by_quadrature: bool) -> float:
        """The joint log-likelihood of the held-out cells given the training data. `weights` has one for each row."""

        def of(problem: Problem) -> float:
            found = accurate_loglik(problem, x) if by_quadrature else None
            return Laplace(posterior_table(problem)).loglik(x, None, TIGHT)[0] if found is None else found

        rows = self.rows
        if weights is not None:
            weights = weights[:, None] if self.placement.wide else weights
            rows = replace(rows, weights=self.placement.scatter(weights, rows.y.shape, 0.0))
        return of(stack(self.training, rows)) - of(self.training) if self.relevant.rows else of(rows)


def predictable(assembly: Assembly, frame: pd.DataFrame) -> Array:
    """Which rows hold only traits and levels of factors that a model has coefficients for."""
    grid, found = assembly.training.sheet.grid, np.ones(len(frame), bool)
    columns = {name: as_column(frame[name]) for name in assembly.training.needs.names if name in frame.columns}
    if not assembly.graph.wide and grid.trait_name:
        found &= _among(frame[grid.trait_name], assembly.training.traits)
    for node, factor in assembly.factors.items():
        if factor.levels is not None and not grid.mentions_traits(node):
            found &= _among(evaluate_factor(node, assembly.evaluate, columns, len(frame)).values, factor.levels)
    return found


def hold_out(assembly: Assembly, frame: pd.DataFrame) -> HeldOut:
    """Read `predictable` rows with a model's own codings."""
    new, training = read_new(assembly, with_samples(assembly.terms, frame)), assembly.training
    responses = read_responses(
        training.responses, assembly.graph.wide, frame, training.sheet.grid.trait_name, assembly.evaluate
    )
    rows = new.rows
    y = new.placement.scatter(responses.values, rows.y.shape, np.nan)
    observed = ~np.isnan(y)
    y = np.where(observed, y, rows.y)
    for family, traits in rows.families:
        observed[traits] &= family.valid(y[traits], rows.size[traits] if np.ndim(rows.size) else 1)
    rows = replace(rows, y=np.where(observed, y, rows.y), observed=observed)
    return HeldOut(assembly.problem, rows, new.placement, new.trait, responses.values / responses.size)


def _among(values: object, known: pd.Index) -> Array:
    codes, labels = pd.factorize(pd.Series(values))
    texts = set(map(label_text, known))
    return np.array([label_text(label) in texts for label in labels])[codes]
