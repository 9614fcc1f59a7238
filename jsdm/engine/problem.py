"""A model and its data as plain arrays: all that the engine is given.

A *cell* is one trait in one row, and arrays over cells are shaped (traits, rows). See `docs/glossary.md`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.covariance.block import Block
from jsdm.families import Family, Gaussian
from jsdm.families.base import Parameter

Rows = Array | slice
Families = tuple[tuple[Family, Array], ...]
"""Each family, with the traits that follow it."""


def take(cells: Any, rows: Rows) -> Any:
    """Some rows of an array whose last axis runs over rows; a scalar or None stands for all rows alike."""
    return cells[..., rows] if isinstance(cells, np.ndarray) else cells


class Entries(NamedTuple):
    """The non-zero weights of a `Design`."""

    coefficient: Array
    trait: Array
    weight: Array


@dataclass(frozen=True, eq=False)
class Design:
    """A design matrix over cells, never built: coefficient c has ``weights[c, trait] * features[feature[c], row]``.

    Attributes
    ----------
    joint
        The map from the coefficients to standardised slopes, with empty rows for those that are standardised alone.
    """

    features: Array
    feature: Array
    weights: Array
    joint: sp.csr_array | None = None

    def __len__(self) -> int:
        return len(self.feature)

    def take(self, rows: Rows) -> "Design":
        return replace(self, features=self.features[:, rows])

    def spread(self, coefficients: Array) -> Array:
        """What multiplies each feature in each trait, (features, traits, ...), for coefficients shaped (c, ...)."""
        coefficient, trait, weight = self.entries
        rest = coefficients.shape[1:]
        spread = np.zeros((len(self.features), self.weights.shape[1], *rest))
        np.add.at(spread, (self.feature[coefficient], trait), (coefficients[coefficient].T * weight).T)
        return spread

    def matrix(self) -> sp.csr_array:
        """The sparse map from coefficients to what multiplies each feature in each trait, flattened."""
        coefficient, trait, weight = self.entries
        traits = self.weights.shape[1]
        at = self.feature[coefficient] * traits + trait, coefficient
        return sp.csr_array((weight, at), shape=(len(self.features) * traits, len(self)))

    @cached_property
    def entries(self) -> Entries:
        coefficient, trait = np.nonzero(self.weights)
        return Entries(coefficient, trait, self.weights[coefficient, trait].astype(float))

    @cached_property
    def constant_features(self) -> Array:
        """Which features are 1 in every row."""
        return (self.features == 1).all(axis=1)

    @property
    def is_intercept(self) -> Array:
        """Which coefficients are the same in every row."""
        return self.constant_features[self.feature]

    def mean_over_traits(self, values: Array) -> Array:
        """For each coefficient, the mean of some values over its `entries`."""
        coefficient = self.entries.coefficient
        count = np.bincount(coefficient, minlength=len(self))
        return np.bincount(coefficient, values, len(self)) / np.maximum(count, 1)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear predictor: of the mean, or of one of a family's parameters. Only the mean takes random effects.

    Attributes
    ----------
    design
        For a family's parameter it holds only intercepts, one for each set of traits that share a value.
    parameter
        The family's parameter, whose `value` is the inverse link; None for the mean, whose link is the family's.
    position
        The parameter's place among those of its family.
    """

    design: Design
    parameter: Parameter | None = None
    position: int = 0


def intercepts(served: Array, rows: int) -> Design:
    """The design with one intercept for each row of a mask shaped (coefficients, traits)."""
    return Design(np.broadcast_to(1.0, (1, rows)), np.zeros(len(served), int), served)


class PriorScales(NamedTuple):
    """For each trait, the standard deviations of its prior on the standardised scale; infinite for none."""

    slopes: Array
    loadings: Array
    psi: Array

    @classmethod
    def alike(cls, sd: Array) -> "PriorScales":
        """One standard deviation for all of a trait's parameters."""
        return cls(sd, sd, sd)

    @property
    def penalised(self) -> Array:
        """Which traits have a prior."""
        return np.isfinite(self.slopes) | np.isfinite(self.loadings) | np.isfinite(self.psi)


@dataclass(frozen=True, eq=False)
class Term:
    """A covariance block and how it reaches the cells.

    Attributes
    ----------
    level
        The level of each row or, if `on_traits`, of each trait.
    lv_covariates
        Covariates that shift the mean of the shared scores, shaped (covariates, rows).
    sampling
        Whether the term is a known error of the responses.
    residual
        Whether the term is the residual of some Gaussian traits, with correlations between them.
    """

    block: Block
    design: Design
    level: Array
    on_traits: bool
    lv_covariates: Array
    sampling: bool = False
    residual: bool = False

    def take(self, rows: Rows) -> "Term":
        level = self.level if self.on_traits else self.level[rows]
        return replace(self, design=self.design.take(rows), level=level, lv_covariates=self.lv_covariates[:, rows])


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that a fit depends on.

    Attributes
    ----------
    y
        Responses; a missing cell holds any value that its family accepts.
    observed
        Which cells count.
    predictors
        That of the mean, then one for each parameter of each family.
    terms
        The random effects of the mean.
    residual_scale
        A typical residual on each trait's link scale.
    floor
        A tiny variance added to each Gaussian trait's cells, so that sigma can vanish; see `variance_floor`.
    label_rank
        Each trait's place among the sorted labels, on which random starts are keyed.
    size, weights, offset, variance
        Trials, case weights, offsets and known sampling variances: cell arrays, or one number for all cells. The size
        of a Gaussian cell is its precision, as if it were the mean of that many values.
    quadrature_points
        Quadrature nodes for each axis, or 0 for the Laplace approximation.
    """

    y: Array
    observed: Array
    families: Families
    predictors: tuple[Predictor, ...]
    terms: tuple[Term, ...]
    residual_scale: Array
    floor: Array
    prior_scales: PriorScales
    label_rank: Array
    size: Any = 1
    weights: Any = 1
    offset: Any = 0
    variance: Any = 0
    reml: bool = False
    quadrature_points: int = 0

    @property
    def traits(self) -> int:
        return self.y.shape[0]

    @property
    def rows(self) -> int:
        return self.y.shape[1]

    @property
    def fixed(self) -> Design:
        """The fixed effects of the mean."""
        return self.predictors[0].design

    @cached_property
    def phi_index(self) -> Array:
        """For each position in a family's parameters and each trait, the number of the parameter, or -1 for zero."""
        numbers = np.full((max(len(family.parameters) for family, _ in self.families), self.traits), -1)
        count = 0
        for predictor in self.predictors[1:]:
            coefficient, trait, _ = predictor.design.entries
            numbers[predictor.position, trait] = count + coefficient
            count += len(predictor.design)
        return numbers

    @property
    def first_parameter(self) -> Array:
        """For each trait, the number of its family's first parameter, such as sigma; -1 if it has none."""
        return self.phi_index[0] if len(self.phi_index) else np.full(self.traits, -1)

    @cached_property
    def gaussian(self) -> bool:
        """Whether every trait is Gaussian, so that the Laplace approximation is exact."""
        return all(type(family) is Gaussian for family, _ in self.families)

    @cached_property
    def errors(self) -> frozenset[int]:
        """The terms that are errors of the responses, and so no part of the mean that is predicted."""
        return frozenset(i for i, term in enumerate(self.terms) if term.sampling or term.residual)

    @cached_property
    def residual(self) -> frozenset[int]:
        """The term that is a correlated residual, if there is one."""
        return frozenset(i for i, term in enumerate(self.terms) if term.residual)

    @property
    def trials(self) -> Any:
        """Each cell's number of trials, which is 1 in a family that has none."""
        if np.ndim(self.size) == 0:
            return self.size
        return np.where(self.traits_where(lambda family: family.has_trials)[:, None], self.size, 1)

    @cached_property
    def row_weights(self) -> Array:
        """How many times each row counts."""
        return (self.observed * self.weights).max(axis=0)

    @cached_property
    def with_sigma(self) -> Array:
        """A mask of the traits that are normal on the link scale and have a sigma."""
        normal = self.traits_where(lambda family: family.normal)
        return normal & (self.first_parameter >= 0)

    def normal_variance(self, phi: Array) -> Array:
        """The variance about eta of each cell of the traits that are normal on the link scale."""
        return (phi[:1] ** 2).sum(axis=0)[:, None] / self.size + self.floor[:, None]

    @cached_property
    def has_sigma(self) -> bool:
        """Whether some trait has a sigma, whose vanishing makes a factor of H useless after the smallest change."""
        return any(family.normal or family.link_name == "identity" for family, _ in self.families)

    def traits_where(self, test: Callable[[Family], bool]) -> Array:
        """A mask of the traits whose family passes a test."""
        found = np.zeros(self.traits, bool)
        for family, traits in self.families:
            found[traits] = test(family)
        return found

    def by_family(self, phi: Array) -> Iterator[tuple[Family, Array, Any, list[Array]]]:
        """Each family with its traits, their numbers of trials, and their parameters as columns."""
        for family, traits in self.families:
            size = self.size[traits] if np.ndim(self.size) else self.size
            yield family, traits, size, list(phi[: len(family.parameters), traits, None])

    def with_rho(self, number: int, rho: float) -> "Problem":
        """The problem with one term's rho fixed."""
        terms = list(self.terms)
        terms[number] = replace(terms[number], block=replace(terms[number].block, rho=rho))
        return replace(self, terms=tuple(terms))

    def take(self, rows: Rows) -> "Problem":
        """The same model, with the same parameters, on some of the rows."""
        cells = {name: take(getattr(self, name), rows) for name in CELL_FIELDS}
        terms = tuple(term.take(rows) for term in self.terms)
        return self.with_rows(self.fixed.take(rows), terms, **cells)

    def with_rows(self, fixed: Design, terms: tuple[Term, ...], **cells: Array | float) -> "Problem":
        """The same model on other rows, given their designs and whichever of the `CELL_FIELDS` differ."""
        rows = fixed.features.shape[1]
        others = [replace(one, design=intercepts(one.design.weights, rows)) for one in self.predictors[1:]]
        changes: dict[str, Any] = {"predictors": (Predictor(fixed), *others), "terms": terms, **cells}
        return replace(self, **changes)


CELL_FIELDS = ("y", "observed", "size", "weights", "offset", "variance")


def variance_floor(scale: Array, rows: int) -> Array:
    """A floor that balances its own effect on the likelihood against rounding error, which grows as rows / floor."""
    return scale**2 * np.clip(3e-11 * rows, 1e-8, 1e-6)
