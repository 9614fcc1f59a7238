"""The model as arrays. Cell-level arrays are shaped (traits, rows)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.covariance.block import Block
from jsdm.families import Family, Gaussian

Rows = Array | slice
Families = tuple[tuple[Family, Array], ...]
"""Each family, with the traits that follow it."""


def take(cells: Any, rows: Rows) -> Any:
    """Some rows of an array whose last axis runs over rows; a scalar or None stands for all rows alike."""
    return cells[..., rows] if isinstance(cells, np.ndarray) else cells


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
    def entries(self) -> tuple[Array, Array, Array]:
        """The coefficient, trait and value of each non-zero weight."""
        coefficient, trait = np.nonzero(self.weights)
        return coefficient, trait, self.weights[coefficient, trait]


@dataclass(frozen=True, eq=False)
class Term:
    """A covariance block and how it reaches the cells.

    Attributes
    ----------
    level
        The level of each row or, if `on_traits`, of each trait.
    drivers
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
    dispersion
        For each position in a family's parameters and each trait, the number of the parameter, or -1 for zero.
    scale
        A typical residual on each trait's link scale.
    floor
        A tiny variance added to each Gaussian trait's cells, so that sigma can vanish; see `variance_floor`.
    prior_sd
        The standard deviation of each trait's penalty, infinite for none.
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
    dispersion: Array
    fixed: Design
    terms: tuple[Term, ...]
    scale: Array
    floor: Array
    prior_sd: Array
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
        return normal & (self.dispersion[:1] >= 0).any(axis=0)

    def normal_variance(self, phi: Array) -> Array:
        """The variance about eta of each cell of the traits that are normal on the link scale."""
        return (phi[:1] ** 2).sum(axis=0)[:, None] / self.size + self.floor[:, None]

    @cached_property
    def has_residual_scale(self) -> bool:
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
        return replace(self, fixed=self.fixed.take(rows), terms=tuple(t.take(rows) for t in self.terms), **cells)


CELL_FIELDS = ("y", "observed", "size", "weights", "offset", "variance")


def variance_floor(scale: Array, rows: int) -> Array:
    """A floor that balances its own effect on the likelihood against rounding error, which grows as rows / floor."""
    return scale**2 * np.clip(3e-11 * rows, 1e-8, 1e-6)
