"""Whether one fit's model is a special case of another's, judged by what the models are and not by their formulas."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.engine import Design, least_squares
from jsdm.errors import JsdmError, listing
from jsdm.families import Family
from jsdm.results.prediction.cells import training_series
from jsdm.results.state import FitState

_EXTENSIONS = {
    "poisson": ("nbinom1", "nbinom2", "zi_poisson", "zi_nbinom2"),
    "nbinom2": ("zi_nbinom2",),
    "zi_poisson": ("zi_nbinom2",),
    "truncated_poisson": ("truncated_nbinom2",),
    "binomial": ("betabinomial",),
    "gaussian": ("student",),
}
"""The families that reach each family at a limit of their parameters."""


class NotNested(JsdmError):
    """The larger model lacks something that the smaller has."""

    def __init__(self, lacking: str, remedy: str = "") -> None:
        super().__init__(
            f"The models are not nested: the one with more parameters cannot reproduce {lacking} of the other. "
            f"{remedy}Compare un-nested models by their aic, or with jsdm.cross_validate."
        )


@dataclass(frozen=True, eq=False)
class Aligned:
    """A fit, with the trait and row of each observed cell in an order that the compared fits share."""

    fit: FitState
    trait: Array
    row: Array

    def values(self, cells: Any) -> Array:
        """A cell array, or one number for all cells, in the shared order."""
        return np.broadcast_to(cells, self.fit.problem.y.shape)[self.trait, self.row]

    def cells(self, values: Array) -> Array:
        """The reverse of `values`; unobserved cells keep the fit's placeholders."""
        cells = self.fit.problem.y.astype(float)
        cells[self.trait, self.row] = values
        return cells

    def matrix(self, design: Design) -> sp.csr_array:
        """A design, cells by coefficients."""
        found = sp.csr_array(design.weights.T * 1.0)[self.trait].tocoo()
        found.data *= design.features[design.feature[found.col], self.row[found.row]]
        return found.tocsr()

    def spans(self, values: Array) -> bool:
        """Whether the fixed effects can reproduce some values."""
        residuals = self.values(least_squares(self.fit.problem, self.cells(values))[1])
        return bool(np.linalg.norm(residuals) <= 1e-6 * np.linalg.norm(values))


def align(fits: list[FitState]) -> list[Aligned]:
    """Match the fits' cells by their labels, and refuse fits to different data."""
    places = []
    for fit in fits:
        number = np.arange(fit.problem.y.size).reshape(fit.problem.y.shape)
        places.append(training_series(fit, np.where(fit.problem.observed, number, np.nan), "cell", np.nan).dropna())
    first = places[0].index
    found = []
    for fit, place in zip(fits, places):
        if len(place) != len(first):
            raise JsdmError(
                f"The fits use different rows: one has {len(first):,} cells and another {len(place):,}. Fit them to "
                "the same rows and traits, as by dropping the rows that lack any of their covariates."
            )
        if not place.index.equals(first) and place.index.is_unique and place.index.nlevels == first.nlevels:
            place = place.reindex(first)
        if not place.index.equals(first) or place.isna().any():
            raise JsdmError("The fits use different rows, going by the index of their data. Fit them to one table.")
        found.append(Aligned(fit, *np.divmod(place.to_numpy(int), fit.problem.rows)))
        for name, word in (("y", "responses"), ("size", "numbers of trials or precisions"), ("weights", "weights")):
            ours, theirs = (one.values(getattr(one.fit.problem, name)) for one in (found[0], found[-1]))
            if not np.allclose(ours, theirs, 1e-9, 0):
                raise JsdmError(f"The fits have different {word}, so their likelihoods differ in kind. Use the same.")
    return found


def check_means(small: Aligned, large: Aligned) -> None:
    """Refuse fixed effects and offsets that are not nested or, under REML, not the same."""
    one = small.fit.problem
    other = large.fit.problem
    if one.reml != other.reml:
        raise JsdmError("One fit uses REML and another ML. Refit them all with reml=False.")
    if not np.allclose(_known_variance(small), _known_variance(large), 1e-9, 0):
        raise NotNested("the meta_V")
    names = pd.Index(small.fit.spec.fixed.names)
    design = small.matrix(one.fixed)
    sizes = np.sqrt(design.power(2).sum(axis=0))
    coefficients = np.random.default_rng(0).uniform(1, 2, len(names)) / sizes
    if one.reml:
        # Even rescaling a covariate shifts the restricted likelihood.
        columns = large.matrix(other.fixed)
        same = len(names) == columns.shape[1] and large.spans(design @ coefficients)
        if not same or not np.isclose(_log_volume(design), _log_volume(columns), 0, 1e-4):
            raise JsdmError(
                "REML likelihoods cannot compare models with different fixed effects. Refit with reml=False."
            )
    if not large.spans(design @ coefficients):
        lacking = names.difference(large.fit.spec.fixed.names, sort=False)
        raise NotNested(f"the fixed effects {listing(lacking, 3)}".strip())
    if not large.spans(small.values(one.offset) - large.values(other.offset)):
        raise NotNested("the offset")


def has_residual(family: Family) -> bool:
    """Whether the family's first parameter is a sigma that a covariance term can stand in for."""
    return family.normal or family.name == "student"


def family_limits(small: Aligned, large: Aligned) -> int:
    """How many of the larger model's family parameters the smaller holds at a limit. Sigma is left to `hosting`."""
    counterpart = np.zeros(small.fit.problem.traits, int)
    counterpart[small.trait] = large.trait
    wider = list(_by_trait(large.fit))
    held = set()
    pairs = dict[int, int]()
    for trait, (family, numbers) in enumerate(_by_trait(small.fit)):
        other, others = wider[counterpart[trait]]
        if other.name not in (family.name, *_EXTENSIONS.get(family.name, ())) or other.link_name != family.link_name:
            raise NotNested(f"the {family.name} family with its {family.link_name} link")
        for name, number in others.items():
            if name not in numbers:
                held.add(number)
            if pairs.setdefault(number, numbers.get(name, -1)) != numbers.get(name, -1):
                raise NotNested(f"the separate {name} of each trait", "Give both the same dispersion=. ")
    return len(held)


def _by_trait(fit: FitState) -> Iterator[tuple[Family, dict[str, int]]]:
    """Each trait's family, and the numbers of its parameters."""
    families = {trait: family for family, traits in fit.problem.families for trait in traits}
    for trait, numbers in enumerate(fit.problem.phi_index.T):
        named = [(parameter.name, number) for parameter, number in zip(families[trait].parameters, numbers)]
        yield families[trait], dict(named[has_residual(families[trait]) :])


def _known_variance(one: Aligned) -> Array:
    terms = [term for term in one.fit.problem.terms if term.sampling]
    diagonals = [(t.block.diagonal(np.empty(0))[t.level] * t.design.features[0] ** 2)[one.row] for t in terms]
    return one.values(one.fit.problem.variance) + sum(diagonals)


def _log_volume(design: sp.csr_array) -> float:
    return float(np.linalg.slogdet((design.T @ design).toarray())[1])
