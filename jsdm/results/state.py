"""The state that every result is computed from."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.build import Assembly
from jsdm.engine.inference.information import Covariance, covariance
from jsdm.engine.likelihood.objective import Objective, Point
from jsdm.engine.optimise.control import Control
from jsdm.engine.optimise.estimate import Estimate, make_objective
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.predict.posterior import Scores, term_scores
from jsdm.engine.problem import Problem
from jsdm.parallel import engine_context


class Fitted:
    """A model and its estimates. Everything else is computed on first use, and left out of a pickle."""

    def __init__(
        self, assembly: Assembly, estimate: Estimate, control: Control, optimum: tuple[Objective, Point] | None = None
    ) -> None:
        self.assembly = assembly
        self.estimate = estimate
        self.control = control
        if optimum is not None:
            self.optimum = optimum

    def __getstate__(self) -> dict[str, Any]:
        return {"assembly": self.assembly, "estimate": self.estimate, "control": self.control}

    def __repr__(self) -> str:
        return f"Fit({self.formula!r}, llf={self.llf:.3f})"

    @property
    def problem(self) -> Problem:
        return self.assembly.problem

    @property
    def x(self) -> Array:
        return self.estimate.x

    @property
    def layout(self) -> ParameterLayout:
        return self.optimum[0].layout

    @cached_property
    def optimum(self) -> tuple[Objective, Point]:
        with engine_context():
            objective = make_objective(self.problem)
            return objective, objective.evaluate(self.x)

    @cached_property
    def covariance(self) -> Covariance:
        return covariance(*self.optimum)

    @cached_property
    def scores(self) -> list[Scores]:
        with engine_context():
            return term_scores(self.problem, self.x)

    @cached_property
    def frequencies(self) -> Array:
        """How many observations each cell stands for."""
        problem = self.problem
        if np.ndim(problem.weights) == 0:
            return problem.observed
        counted = self.assembly.weighting.where(self.assembly.traits, "frequencies")[:, None]
        return np.where(counted, problem.weights, 1).astype(int) * problem.observed

    @property
    def formula(self) -> str:
        """The formula, with its products multiplied out."""
        return str(self.assembly.graph)

    @property
    def traits(self) -> pd.Index:
        """The traits in the fit."""
        return self.assembly.traits.rename(self.assembly.training.sheet.grid.trait_name or "trait")

    @property
    def llf(self) -> float:
        """The log-likelihood, without the penalty; restricted if ``reml=True``."""
        return self.estimate.loglik

    @property
    def converged(self) -> bool:
        """Whether the optimiser reached a maximum."""
        return bool(self.estimate.converged)

    @property
    def nobs(self) -> int:
        """The number of observed cells, each counted as often as its frequency weight says."""
        return int(self.frequencies.sum())

    @property
    def n_units(self) -> int:
        """The number of units, which is the sample size in `bic`."""
        tiers = self.assembly.tiers
        return int(self.frequencies.max(axis=0).sum() if tiers.unit is None else tiers.unit_of_row.max() + 1)

    @property
    def df_model(self) -> int:
        """The number of parameters, less the rotations that leave the loadings' covariance unchanged."""
        return len(self.x) - sum(term.block.structure.spare for term in self.problem.terms)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * self.df_model - 2 * self.llf

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the number of units as the sample size."""
        return float(np.log(self.n_units) * self.df_model - 2 * self.llf)

    @property
    def penalised(self) -> list[Any]:
        """The traits that have a prior on their slopes and loadings."""
        return list(self.traits[np.isfinite(self.problem.prior_sd)])
