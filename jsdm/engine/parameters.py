"""Where each parameter sits in the optimiser's vector x, how large it typically is, and where its boundaries lie."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from jsdm.arrays import Array
from jsdm.covariance.block import Block
from jsdm.engine.problem import Design, Problem, Term
from jsdm.families.base import Parameter

QUARTER_TURN = np.pi / 2
"""Rho is ``sin(angle)^2``, so it is 0 or 1 at each multiple of this angle."""
_LIFTED = 0.1  # in typical units; a search leaves zero readily from here


class TermSlices(NamedTuple):
    """Where one term's parameters sit in x.

    Attributes
    ----------
    block
        All the parameters of its `Block`: the `factor`, then the `source`, then `rho`.
    factor
        The free entries of L, where ``Sigma = L L'``: the `loadings`, then the square roots of `psi`.
    source
        The source's own, such as a range.
    rho
        The angle that gives rho; empty if rho is fixed.
    lv
        The effects of the ``lv=`` covariates on the latent axes, by covariate and then axis.
    """

    block: slice
    factor: slice
    loadings: slice
    psi: slice
    source: slice
    rho: slice
    lv: slice

    @classmethod
    def after(cls, start: int, term: Term) -> "TermSlices":
        """The slices of a term whose first parameter is at `start`."""
        structure = term.block.structure
        first_psi = start + structure.n_loadings
        first_source = start + structure.size
        first_rho = start + term.block.source_slice.stop
        first_lv = start + term.block.size
        return cls(
            block=slice(start, first_lv),
            factor=slice(start, first_source),
            loadings=slice(start, first_psi),
            psi=slice(first_psi, first_source),
            source=slice(first_source, first_rho),
            rho=slice(first_rho, first_lv),
            lv=slice(first_lv, first_lv + len(term.lv_covariates) * structure.shared),
        )


class ParameterLayout:
    """The order of x: the fixed effects of the mean, each term's parameters, then the families' parameters.

    Attributes
    ----------
    fixed, terms, families
        Those three parts.
    predictors
        The coefficients of each of the problem's predictors: `fixed`, then the pieces of `families`.
    scale
        A change in each parameter that would matter, in the user's units: its *typical unit*. Everything in the engine
        that needs a scale takes it from here, so that units of measurement change nothing.
    group
        Parameters that grow and vanish together, such as a column of loadings, share a number; -1 for fixed effects.
    zero_is_boundary
        Which parameters enter through their squares, so that a variance vanishes where they are zero.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.fixed = slice(0, len(problem.fixed))
        self.terms: list[TermSlices] = []
        end = self.fixed.stop
        for term in problem.terms:
            self.terms.append(TermSlices.after(end, term))
            end = self.terms[-1].lv.stop
        first_phi = end
        self.predictors = [self.fixed]
        for predictor in problem.predictors[1:]:
            self.predictors.append(slice(end, end + len(predictor.design)))
            end = self.predictors[-1].stop
        self.families = slice(first_phi, end)
        self.size = end

        self.scale = np.ones(self.size)
        self.group = np.arange(self.size)
        self.zero_is_boundary = np.zeros(self.size, bool)
        self.scale[self.fixed] = self.coefficient_scale(problem.fixed)
        self.group[self.fixed] = -1
        for term, slices in zip(problem.terms, self.terms):
            self._describe_term(term, slices)
        for predictor, at in zip(problem.predictors, self.predictors):
            if predictor.parameter is not None:
                self.zero_is_boundary[at] = bool(predictor.parameter.limit)
                if predictor.parameter.has_units:
                    self.scale[at] = self.coefficient_scale(predictor.design)

    def _describe_term(self, term: Term, slices: TermSlices) -> None:
        structure = term.block.structure
        rows, columns, index = structure.free
        at = slices.factor.start + index
        self.scale[at] = self.coefficient_scale(term.design)[rows] / np.sqrt(source_variance(term.block))
        first_of_column = np.full(structure.index.shape[1], self.size)
        np.minimum.at(first_of_column, columns, at)
        self.group[at] = first_of_column[columns]
        self.zero_is_boundary[at] = ~structure.pinned[:, columns].any(axis=0)
        if len(term.lv_covariates):
            self.scale[slices.lv] = np.repeat(1 / term.lv_covariates.std(axis=1), structure.shared)

    @cached_property
    def family_parameters(self) -> list[tuple[Parameter, Array]]:
        """What each of the families' parameters is, and the traits that it serves."""
        return [
            (predictor.parameter, np.flatnonzero(served))
            for predictor in self.problem.predictors
            if predictor.parameter is not None
            for served in predictor.design.weights
        ]

    def phi(self, x: Array) -> Array:
        """The families' parameters, (position, traits)."""
        return np.append(x[self.families], 0.0)[self.problem.phi_index]

    def coefficient_scale(self, design: Design) -> Array:
        """The typical unit of each coefficient: what moves its traits' predictors by a typical residual."""
        mean_square = column_moments(design).mean_square
        residual = np.exp(design.mean_over_traits(np.log(self.problem.residual_scale)[design.entries.trait]))
        return residual / np.sqrt(np.where(mean_square > 0, mean_square, 1.0))

    def lengths(self, values: Array) -> Array:
        """For each parameter, the length of its group's values."""
        return np.sqrt(np.bincount(self.group + 1, values**2))[self.group + 1]

    def lifted(self, x: Array) -> Array:
        """Move parameters that have all but vanished a little way off zero, which a search is slow to leave."""
        length = self.lengths(x / self.scale)
        lifted = np.where(length > 1e-100, x * _LIFTED / np.maximum(length, 1e-100), _LIFTED * self.scale)
        return np.where(self.zero_is_boundary & (length < _LIFTED), lifted, x)

    def off_boundaries(self, x: Array, margin: float) -> Array:
        """Move variances off 0, and rho off 0 and 1: these are stationary points, which a search would never leave."""
        x = np.where(self.zero_is_boundary & (x == 0), 1e-30 * self.scale, x)
        length = self.lengths(x / self.scale)
        short = self.zero_is_boundary & (length < margin)
        growth = np.where(short, margin / np.maximum(length, 1e-300), 1.0)
        x *= growth
        for term, at in zip(self.problem.terms, self.terms):
            if len(term.lv_covariates):
                # What lv= adds to the mean is its effects times the loadings, and must not grow with those.
                index = term.block.structure.index[:, : term.block.structure.shared]
                by_axis = np.append(growth[at.factor], 1.0)[index].max(axis=0)
                x[at.lv] /= np.tile(by_axis, len(term.lv_covariates))
            if term.block.rho is None:
                quarters, angle = np.divmod(x[at.rho], QUARTER_TURN)
                x[at.rho] = quarters * QUARTER_TURN + np.clip(angle, margin, QUARTER_TURN - margin)
        return x

    def rotations(self, x: Array) -> Array:
        """The directions, as rows, along which the likelihood cannot change."""
        directions = []
        for term, at in zip(self.problem.terms, self.terms):
            structure = term.block.structure
            effects = x[at.lv].reshape(len(term.lv_covariates), structure.shared)
            loadings = structure.factor(x[at.factor])[:, : structure.shared]
            for turn in structure.turns():
                direction = np.zeros(self.size)
                direction[at.factor] = structure.collect(loadings @ turn)
                direction[at.lv] = (effects @ turn).ravel()
                directions.append(direction)
        return np.array(directions).reshape(-1, self.size)


class ColumnMoments(NamedTuple):
    """The size of each column of a design, over the cells of the traits that it serves."""

    mean_square: Array
    variance: Array


def column_moments(design: Design) -> ColumnMoments:
    """The mean square and the variance of each column."""
    weight = design.entries.weight
    mean_weight = design.mean_over_traits(weight)
    square_weight = design.mean_over_traits(weight**2)
    mean = design.features.mean(axis=1)[design.feature]
    variance = design.features.var(axis=1)[design.feature]
    between_traits = mean**2 * np.maximum(square_weight - mean_weight**2, 0)
    return ColumnMoments((mean**2 + variance) * square_weight, variance * square_weight + between_traits)


def source_variance(block: Block) -> float:
    """The mean of K's diagonal, at the source's starting values."""
    return float(block.source.precision(block.source.start).diagonal.mean()) if block.source else 1.0
