"""The covariance that a term, or all the terms of a level, give the traits, as a function of the parameters.

A term's own Sigma goes with its K, whose diagonal may be far from 1: a spatial field's depends on the unit of distance.
So before Sigma meets any other variance it is multiplied by the mean of that diagonal, to stand at a *typical level*.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.linalg.dense import covariance_root
from jsdm.results.inference.parameters import factor_parts
from jsdm.results.inference.quantities import positions
from jsdm.results.state import FitState
from jsdm.validation import check_choice

Parts = Callable[[Array], tuple[Array, Array]]
"""Gives the two parts of a covariance ``shared shared' + diag(own)`` at any x."""


@dataclass(frozen=True, eq=False)
class Level:
    """The terms that ``level=`` names.

    Attributes
    ----------
    labels, per_trait
        The rows and columns of its Sigma, and whether those are the traits.
    """

    fit: FitState
    name: str
    terms: list[int]
    labels: pd.Index
    per_trait: bool

    @property
    def depends(self) -> Array:
        """The positions of its parameters in x."""
        return np.concatenate([positions(self.fit.terms[number].at.block) for number in self.terms])

    def parts(self, typical: bool) -> Parts:
        """Its Sigma. That of a single term goes with its K as given, unless it is wanted at a `typical` level."""
        fit = self.fit
        first = self.terms[0]
        if len(self.terms) == 1:
            return coefficient_parts(fit, first, typical)
        each = [trait_parts(fit, number) for number in self.terms]

        def summed(x: Array) -> tuple[Array, Array]:
            shared, own = zip(*(parts(x) for parts in each))
            return np.hstack(shared), np.sum(own, axis=0)

        return summed


def find_level(fit: FitState, level: str | None) -> Level:
    """The terms that a level names. Left out, it is the only level with a covariance between traits."""
    tiers = fit.spec.term_names
    described = fit.spec.terms
    between = [i for i in tiers.modelled if described[i].per_trait]
    if level is None and between:
        return level_of(fit, tiers.beside(tiers.find_level(None, between)[0]))
    if level is not None and level == fit.assembly.residual_name:
        return level_of(fit, list(fit.problem.residual))
    return level_of(fit, tiers.find_level(level))


def level_of(fit: FitState, terms: list[int]) -> Level:
    """Some terms on one grouping, as a level."""
    tiers = fit.spec.term_names
    first = fit.spec.terms[terms[0]]
    if len(terms) == 1:
        return Level(fit, first.name, terms, first.labels, first.per_trait)
    if fit.problem.terms[terms[0]].on_traits:
        raise tiers.ambiguous(terms)
    words = (word for word in reversed(tiers.aliases) if tiers.aliases[word] == terms)
    return Level(fit, next(words, first.grouping), terms, fit.spec.traits, True)


def coefficient_parts(fit: FitState, number: int, typical: bool = True, centred: bool = False) -> Parts:
    """A term's covariance between its own coefficients; see `factor_parts` for `centred`."""
    block = fit.terms[number].block
    at = fit.terms[number].at.block
    as_given = factor_parts(block, centred)

    def parts(x: Array) -> tuple[Array, Array]:
        shared, own = as_given(x[at])
        size = block.typical_variance(x[at]) if typical else 1.0
        return shared * np.sqrt(size), own * size

    return parts


def trait_parts(fit: FitState, number: int) -> Parts:
    """A term's covariance between the traits at a typical level. Slopes are averaged over the rows of the data."""
    by_coefficient = coefficient_parts(fit, number, centred=True)
    if fit.terms[number].labels.per_trait:
        return by_coefficient
    design = fit.terms[number].term.design
    traits = fit.problem.traits
    counts = fit.problem.row_weights
    moments = (design.features * counts) @ design.features.T / counts.sum()
    size = np.sqrt(moments.diagonal())
    root = size[:, None] * covariance_root(moments / size / size[:, None])
    spread = design.matrix()
    reaches_several = np.count_nonzero(design.weights, axis=1) > 1
    joint_columns = (np.arange(len(design))[:, None] == np.flatnonzero(reaches_several)) * 1.0

    def parts(x: Array) -> tuple[Array, Array]:
        shared, own = by_coefficient(x)
        # A variance of one coefficient still joins the traits, if that coefficient serves several of them.
        shared = np.hstack([shared, np.sqrt(own)[:, None] * joint_columns])
        loadings = (spread @ shared).reshape(len(root), traits, -1)
        single = (spread.power(2) @ np.where(reaches_several, 0, own)).reshape(len(root), traits)
        return np.einsum("fk,ftc->tkc", root, loadings).reshape(traits, -1), moments.diagonal() @ single

    return parts


def variance_of(parts: Parts, with_own: bool = True) -> Callable[[Array], Array]:
    """The diagonal of a covariance, or of its shared part alone."""

    def variance(x: Array) -> Array:
        shared, own = parts(x)
        return (shared**2).sum(axis=1) + (own if with_own else 0.0)

    return variance


def counts_residual(link_residual: str) -> bool:
    """Whether the option asks for the link residual."""
    check_choice("link_residual", link_residual, ("auto", "none"))
    return link_residual == "auto"
