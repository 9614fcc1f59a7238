"""Map x to a matrix of each trait's fixed effects, loadings and family parameters, and carry derivatives back.

The *coefficients* are a matrix with a column for each trait, and these groups of rows:

- `linear` multiply the features of the fixed effects and the ``lv=`` covariates.
- `slots` are the loadings, with Psi's columns and the scaling for rho. A slot is one score times one feature.
- `cell_effect` is the standard deviation of an effect that belongs to one cell alone, if the model has any.
- `phi` are the family's parameters.

So a trait's predictor is ``linear' features + slots' scores``. Every entry is a sum of products of at most two
parameters, so one chain rule serves them all. The parameters of sources, and of terms on the traits, act elsewhere.
See equations (1) and (10) of `docs/derivations.md`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array, ranges
from jsdm.engine.parameters import ParameterLayout
from jsdm.engine.problem import Problem, Term

Tier = Literal["cell", "row", "sparse"]
"""Where effects are integrated out: cell by cell, row by row, or all together through one sparse factor.

The fourth tier, of terms on the traits, has no place among the coefficients.
"""


@dataclass(frozen=True, eq=False)
class Component:
    """The related or the independent part of a term, or those of its columns that are eliminated in one tier.

    Attributes
    ----------
    columns
        Columns of the term's factor L.
    feature, column
        For each of its slots, the term's feature and the position in `columns`.
    slots
        Its place among all slots.
    """

    term: int
    related: bool
    tier: Tier
    columns: Array
    feature: Array
    column: Array
    slots: slice


class CoefficientMap:
    """The map from x to the coefficients, and its derivatives.

    Attributes
    ----------
    linear, slots, cell_effect, phi
        The groups of rows. The first `row_slots` of the slots belong to the row tier.
    position, weight, first, second
        For each product, its entry in the flattened coefficients, a constant, and its two factors. The factors are
        numbered along x, then 1, then the sines and the cosines of the `angles` of rho.
    """

    def __init__(self, layout: ParameterLayout) -> None:
        problem = layout.problem
        self.layout = layout
        self.traits = problem.traits
        self.angles = np.array([b.rho.start for t, b in zip(problem.terms, layout.terms) if t.block.rho is None], int)
        self._one = layout.size
        self._entries: list[list[Array]] = []

        coefficient, trait, weight = problem.fixed.entries
        self._add(problem.fixed.feature[coefficient], trait, weight, coefficient, self._one)
        height = len(problem.fixed.features)
        loadings = {i: self._loadings(i) for i, term in enumerate(problem.terms) if not term.on_traits}
        for i, (_, column, trait, weight, parameter) in loadings.items():
            shared = problem.terms[i].block.structure.shared
            keep = column < shared
            for k in range(len(problem.terms[i].lv_covariates)):
                effect = layout.terms[i].lv.start + k * shared + column[keep]
                self._add(height, trait[keep], weight[keep], parameter[keep], effect)
                height += 1
        self.linear = slice(0, height)

        self.components: list[Component] = []
        self.row_slots = 0
        count = 0
        for i, related, tier, keep in _tiers(problem, loadings):
            feature, column, trait, weight, parameter = (part[keep] for part in loadings[i])
            columns, column = np.unique(column, return_inverse=True)
            pairs, slot = np.unique(feature * len(columns) + column, return_inverse=True)
            amplitude, other = self._amplitude(i, related)
            self._add(height + count + slot * (tier != "cell"), trait, weight * amplitude, parameter, other)
            slots = slice(count, count := count + len(pairs) * (tier != "cell"))
            self.components.append(Component(i, related, tier, columns, *np.divmod(pairs, len(columns)), slots))
            self.row_slots = count if tier == "row" else self.row_slots
        self.slots = slice(height, height + count)
        self.has_cell_effect = any(component.tier == "cell" for component in self.components)
        self.cell_effect = slice(self.slots.stop, self.slots.stop + self.has_cell_effect)
        self.phi = slice(self.cell_effect.stop, self.cell_effect.stop + len(problem.phi_index))
        for predictor, at in zip(problem.predictors[1:], layout.predictors[1:]):
            coefficient, trait, weight = predictor.design.entries
            self._add(self.phi.start + predictor.position, trait, weight, at.start + coefficient, self._one)
        self.shape = self.phi.stop, self.traits
        self.position, self.weight, self.first, self.second = map(np.concatenate, zip(*self._entries))
        self.is_linear = bool((self.second == self._one).all())

    @cached_property
    def independent_rows(self) -> bool:
        """Whether no random effect reaches more than one row."""
        on_traits = any(term.on_traits for term in self.layout.problem.terms)
        return not on_traits and all(component.tier != "sparse" for component in self.components)

    def __call__(self, x: Array) -> Array:
        factors = self._factors(x)
        values = self.weight * factors[self.first] * factors[self.second]
        return np.bincount(self.position, values, self.shape[0] * self.traits).astype(float).reshape(self.shape)

    def chain_gradient(self, x: Array, gradient: Array) -> Array:
        """Turn a gradient in the coefficients into a gradient in x."""
        factors = self._factors(x)
        weighted = self.weight * gradient.ravel()[self.position]
        total = np.bincount(self.first, weighted * factors[self.second], len(factors)).astype(float)
        if not self.is_linear:
            total += np.bincount(self.second, weighted * factors[self.first], len(factors))
            by_sine, by_cosine = total[len(x) + 1 :].reshape(2, -1)
            total[self.angles] += by_sine * np.cos(x[self.angles]) - by_cosine * np.sin(x[self.angles])
        return total[: len(x)]

    def jacobian(self, x: Array) -> sp.csr_array:
        """The derivative of the flattened coefficients, transposed: parameters by entries."""
        return self._constant_jacobian if self.is_linear else self._jacobian(x)

    def project(self, x: Array, matrix: Array) -> Array:
        """Carry a symmetric matrix over the flattened coefficients to one over x."""
        jacobian = self.jacobian(x)
        return jacobian @ (jacobian @ matrix).T

    def chain_hessian(self, x: Array, gradient: Array) -> Array:
        """The part of the Hessian in x that the map's own curvature adds, given the gradient in the coefficients."""
        hessian = np.zeros((len(x), len(x)))
        curved = np.union1d(self.angles, self.second[self.second < self._one])
        for j in curved:
            step = np.where(np.arange(len(x)) == j, 1e-4 * self.layout.scale, 0)
            hessian[j] = hessian[:, j] = (
                self.chain_gradient(x + step, gradient) - self.chain_gradient(x - step, gradient)
            ) / (2 * step[j])
        return hessian

    def amplitude(self, x: Array, component: Component) -> float:
        """What scales a component's scores: sqrt(rho) or sqrt((1 - rho) diag K), with the sign that x gives it."""
        constant, factor = self._amplitude(component.term, component.related)
        return float(constant * self._factors(x)[factor])

    def features(self, problem: Problem) -> Array:
        """The features that the linear rows multiply."""
        return np.vstack([problem.fixed.features, *(term.lv_covariates for term in problem.terms)])

    @cached_property
    def pattern(self) -> Array:
        """Which entries can be non-zero."""
        return (np.bincount(self.position, minlength=self.shape[0] * self.traits) > 0).reshape(self.shape)

    @cached_property
    def direct(self) -> Array:
        """For each entry, the parameter that fills it and nothing else, or -1."""
        alone = np.bincount(self.position)[self.position] == 1
        alone &= (np.bincount(self.first)[self.first] == 1) & (self.first != self._one)
        alone &= (self.second == self._one) & (self.weight == 1)
        direct = np.full(self.shape, -1)
        direct.flat[self.position[alone]] = self.first[alone]
        return direct

    @cached_property
    def _constant_jacobian(self) -> sp.csr_array:
        return self._jacobian(np.zeros(self._one))

    def _jacobian(self, x: Array) -> sp.csr_array:
        factors = self._factors(x)
        size = len(x)
        parameter = np.concatenate([np.arange(size + 1), self.angles, self.angles])
        slope = np.concatenate([np.ones(size), [0], np.cos(x[self.angles]), -np.sin(x[self.angles])])
        moved = np.append(self.first, self.second)
        held = np.append(self.second, self.first)
        values = np.tile(self.weight, 2) * slope[moved] * factors[held]
        keep = moved != self._one
        at = parameter[moved][keep], np.tile(self.position, 2)[keep]
        return sp.csr_array((values[keep], at), shape=(size, self.shape[0] * self.traits))

    def _factors(self, x: Array) -> Array:
        angles = x[self.angles]
        return np.concatenate([x, [1.0], np.sin(angles), np.cos(angles)])

    def _add(self, row: Array | int, trait: Array, weight: Array | float, first: Array, second: Array | int) -> None:
        self._entries.append([row * self.traits + trait, weight * np.ones(len(trait)), first, second + 0 * trait])

    def _loadings(self, number: int) -> tuple[Array, ...]:
        """The feature, column of L, trait, weight and parameter of each product in a term's loadings."""
        term = self.layout.problem.terms[number]
        structure = term.block.structure
        coefficient, trait, weight = term.design.entries
        rows, columns = np.nonzero((structure.index >= 0) | (structure.pinned != 0))
        counts = np.bincount(rows, minlength=len(term.design))
        entry = ranges((np.cumsum(counts) - counts)[coefficient], counts[coefficient])
        coefficient, trait, weight = (np.repeat(part, counts[coefficient]) for part in (coefficient, trait, weight))
        index = structure.index[rows, columns][entry]
        pinned = structure.pinned[rows, columns][entry]
        parameter = np.where(index >= 0, self.layout.terms[number].block.start + index, self._one)
        weight = weight * np.where(index >= 0, 1, pinned)
        return term.design.feature[coefficient], columns[entry], trait, weight, parameter

    def _amplitude(self, number: int, related: bool) -> tuple[float, int]:
        """The constant and the factor that scale one part of a term: sqrt(rho) or sqrt((1 - rho) diag K)."""
        block = self.layout.problem.terms[number].block
        if block.source is None:
            return 1.0, self._one
        constant = 1.0 if related else np.sqrt(block.constant_diagonal or 1.0)
        if block.rho is not None:
            return constant * np.sqrt(block.rho if related else 1 - block.rho), self._one
        place = int(np.searchsorted(self.angles, self.layout.terms[number].rho.start))
        return constant, self._one + 1 + place + (0 if related else len(self.angles))


def _tiers(problem: Problem, loadings: dict[int, tuple[Array, ...]]) -> list[tuple[int, bool, Tier, Array]]:
    """Split terms into components, each with its entries of the loadings: row tiers first, the cell tier last."""
    found: list[tuple[int, bool, Tier, Array]] = []
    for i, (_, column, trait, _, _) in loadings.items():
        term = problem.terms[i]
        everything = np.ones(len(trait), bool)
        if term.block.source is not None and term.block.rho != 0:
            found.append((i, True, "sparse", everything))
        if term.block.source is not None and term.block.rho == 1:
            continue
        if not _private_to_rows(term):
            found.append((i, False, "sparse", everything))
            continue
        own = column >= term.block.structure.shared
        one_to_one = len(np.unique(column[own])) == len(np.unique(trait[own])) == own.sum()
        own &= one_to_one and not any(tier == "cell" for _, _, tier, _ in found)
        found += [(i, False, "row", ~own), (i, False, "cell", own)] if own.any() else [(i, False, "row", everything)]
    return sorted((part for part in found if part[3].any()), key=lambda part: ("row", "sparse", "cell").index(part[2]))


def _private_to_rows(term: Term) -> bool:
    """Whether the independent part of a term gives each row standard normal scores of its own."""
    alone = np.bincount(term.level).max(initial=0) <= 1
    return bool(alone and term.block.constant_diagonal is not None and term.design.is_intercept.all())
