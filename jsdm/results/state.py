"""The private state behind a `Fit`, from which every result is computed."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.covariance.block import Block
from jsdm.design.assembly import Assembly
from jsdm.design.random.terms import TermLabels
from jsdm.engine import Covariance, Optimum, ParameterLayout, Scores, Term, TermSlices

T = TypeVar("T")


class FittedTerm(NamedTuple):
    """A covariance term: its arrays, their labels, its place in x, and the estimates of its block's parameters."""

    term: Term
    labels: TermLabels
    at: TermSlices
    parameters: Array

    @property
    def block(self) -> Block:
        return self.term.block


class FitState:
    """A model and its estimates. Everything else is computed on first use, and left out of a pickle.

    Attributes
    ----------
    x
        The estimates, on the optimiser's scale.
    cache
        What the functions marked `once_per_fit` have returned.
    replicates
        The latest bootstrap, by its number of draws and its seed, so that all the fit's tables can share it.
    """

    def __init__(self, assembly: Assembly, optimum: Optimum) -> None:
        self.assembly = assembly
        self.optimum = optimum
        self.spec = assembly.spec
        self.control = assembly.spec.options.control
        self.problem = assembly.problem
        self.estimate = optimum.estimate
        self.x = optimum.estimate.x
        self.cache: dict[object, Any] = {}
        self.replicates: dict[tuple[int, int], Array] = {}

    def __reduce__(self) -> tuple[type, tuple[Assembly, Optimum]]:
        return FitState, (self.assembly, self.optimum)

    def with_estimate(self, **changes: Any) -> "FitState":
        """The same model, with some fields of its estimate replaced."""
        return FitState(self.assembly, Optimum(self.problem, replace(self.estimate, **changes)))

    @property
    def layout(self) -> ParameterLayout:
        return self.optimum.likelihood.layout

    @property
    def covariance(self) -> Covariance:
        return self.optimum.covariance

    @property
    def scores(self) -> list[Scores]:
        return self.optimum.scores

    @cached_property
    def terms(self) -> list[FittedTerm]:
        parts = zip(self.problem.terms, self.spec.terms, self.layout.terms, strict=True)
        return [FittedTerm(term, labels, at, self.x[at.block]) for term, labels, at in parts]

    @cached_property
    def frequencies(self) -> Array:
        """How many observations each cell stands for."""
        problem = self.problem
        if np.ndim(problem.weights) == 0:
            return problem.observed
        counted = self.spec.weighting.where(self.spec.traits, "frequencies")[:, None]
        return np.where(counted, problem.weights, 1).astype(int) * problem.observed

    @property
    def formula(self) -> str:
        return str(self.spec.graph)

    @property
    def traits(self) -> pd.Index:
        return self.spec.traits.rename(self.assembly.training.sheet.grid.trait_name or "trait")

    @property
    def llf(self) -> float:
        return self.estimate.loglik

    @property
    def converged(self) -> bool:
        return bool(self.estimate.converged)

    @property
    def nobs(self) -> int:
        return int(self.frequencies.sum())

    @property
    def n_units(self) -> int:
        tiers = self.spec.term_names
        return int(self.frequencies.max(axis=0).sum() if tiers.unit is None else self.assembly.unit_of_row.max() + 1)

    @property
    def df_model(self) -> int:
        return len(self.x) - sum(term.block.structure.spare for term in self.problem.terms)

    @property
    def aic(self) -> float:
        return 2 * self.df_model - 2 * self.llf

    @property
    def bic(self) -> float:
        return float(np.log(self.n_units) * self.df_model - 2 * self.llf)

    @property
    def penalised(self) -> list[Hashable]:
        return list(self.traits[self.problem.prior_scales.penalised])


def once_per_fit(function: Callable[[FitState], T]) -> Callable[[FitState], T]:
    """Keep a function's result with the fit that it was computed from."""

    @wraps(function)
    def remembered(fit: FitState) -> T:
        if function not in fit.cache:
            fit.cache[function] = function(fit)
        return fit.cache[function]

    return remembered
