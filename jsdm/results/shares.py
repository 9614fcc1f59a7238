"""Communality, repeatability and phylogenetic signal, as functions of the parameters."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.terms import once_per_level
from jsdm.errors import JsdmError
from jsdm.results.ordination import latent_term
from jsdm.results.parameters import factor_parts
from jsdm.results.quantities import Quantity
from jsdm.results.sigma import Covariances, counts_residual

Variance = Callable[[Array], Array]


def communality(fit: Covariances, level: str | None, link_residual: str) -> Quantity:
    """A latent term's shared variance over its total."""
    number = latent_term(fit, level)
    labels, total = fit.assembly.terms[number], [term_variance(fit, number, by_trait=False)]
    if counts_residual(link_residual) and labels.per_trait:
        total.append(residual_variance(fit, fit.problem.terms[number].level))
    return _share(fit, labels.labels, [term_variance(fit, number, by_trait=False, with_psi=False)], total)


def repeatability(fit: Covariances, level: str | None) -> Quantity:
    """The variance of the terms that are constant within a unit, over that of all terms and the residual."""
    tiers, terms = fit.assembly.tiers, fit.problem.terms
    in_rows = [i for i in tiers.modelled if not terms[i].on_traits]
    unit = tiers.unit_of_row
    if level not in (None, "unit") or not in_rows:
        named = [i for i in tiers.aliases.get(level or "", []) if i in in_rows]
        unit = terms[named[0] if named else tiers.find(level, in_rows, "grouping")].level
    between, residual = [i for i in in_rows if _nested(unit, terms[i].level)], residual_variance(fit)
    if between == in_rows and not residual(fit.x).any():
        raise JsdmError("Nothing varies within a unit in this model. Repeatability needs units measured repeatedly.")
    variances = {i: term_variance(fit, i) for i in in_rows}
    return _share(fit, fit.traits, [variances[i] for i in between], [*variances.values(), residual])


def phylo_signal(fit: Covariances, level: str | None, link_residual: str) -> Quantity:
    """Rho times a structured term's variance, over the variance of everything at the same levels."""
    terms, labels = fit.problem.terms, fit.assembly.terms
    structured = [i for i, term in enumerate(terms) if term.block.source is not None]
    trees = [i for i in structured if labels[i].term.source == "phylo"]
    number = fit.assembly.tiers.find(level, trees if level is None and trees else structured, "structured")
    term, at = terms[number], fit.layout.blocks[number]
    index = labels[number].labels if term.on_traits else fit.traits

    def aligned(i: int) -> Variance:
        """Terms over the traits themselves vary coefficients, of which each term may have its own set."""
        variance = term_variance(fit, i, by_trait=not term.on_traits)
        places = (labels[i].labels if term.on_traits else index).get_indexer(index)
        return lambda x: np.append(variance(x), 0.0)[places]

    peers = [i for i in fit.assembly.tiers.modelled if terms[i].on_traits == term.on_traits]
    total = [aligned(i) for i in peers if _nested(term.level, terms[i].level) and _nested(terms[i].level, term.level)]
    if counts_residual(link_residual) and not term.on_traits:
        total.append(residual_variance(fit, term.level))
    own = aligned(number)
    return _share(fit, index, [lambda x: term.block.strength(x[at]) * own(x)], total, term.block.rho or 1.0)


def _share(
    fit: Covariances, index: pd.Index, part: Sequence[Variance], whole: Sequence[Variance], most: float = 1.0
) -> Quantity:
    def value(x: Array) -> Array:
        top, bottom = (sum((variance(x) for variance in some), np.zeros(len(index))) for some in (part, whole))
        return np.minimum(top / (bottom + 1e-300), most)

    return Quantity(index.rename("trait"), value, np.arange(fit.layout.fixed.stop, len(fit.x)), 0.0, most)


def term_variance(fit: Covariances, number: int, by_trait: bool = True, with_psi: bool = True) -> Variance:
    """A term's variance, averaged over its levels: for each coefficient, or for each trait over the data's rows."""
    term, at = fit.problem.terms[number], fit.layout.blocks[number]
    block, design, parts = term.block, term.design, factor_parts(term.block, centred=by_trait)
    spread = design.matrix() if by_trait and not fit.assembly.terms[number].per_trait else None
    moments = design.features @ design.features.T / fit.problem.rows
    shape = len(moments), fit.problem.traits, -1

    def variance(x: Array) -> Array:
        shared, own = parts(x[at])
        size = (block.constant_diagonal or block.diagonal(x[at]).mean()) * block.unit(x[at])
        if spread is None:
            return size * ((shared**2).sum(axis=1) + with_psi * own)
        loadings = (spread @ shared).reshape(shape)
        unique = moments.diagonal() @ (spread.power(2) @ own).reshape(shape[:2])
        return size * (np.einsum("ftc,fg,gtc->t", loadings, moments, loadings) + with_psi * unique)

    return variance


def residual_variance(fit: Covariances, level: Array | None = None) -> Variance:
    """Sigma squared or the link residual. Given the rows' levels, it counts only for traits seen once in each."""
    problem = fit.problem
    counted = True if level is None else once_per_level(level, problem.observed)
    normal = problem.traits_where(lambda family: family.normal)
    return lambda x: np.where(counted, fit.link_residuals(x) + (fit.layout.phi(x)[:1] ** 2).sum(axis=0) * normal, 0)


def _nested(inner: Array, outer: Array) -> bool:
    """Whether each level of one grouping lies within a single level of another."""
    parent = np.zeros(inner.max() + 1, int)
    parent[inner] = outer
    return bool((parent[inner] == outer).all())
