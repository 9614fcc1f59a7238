"""Communality, repeatability and phylogenetic signal, as functions of the parameters."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.random.names import is_nested
from jsdm.design.random.terms import once_per_level
from jsdm.errors import JsdmError
from jsdm.results.covariance.levels import coefficient_parts, counts_residual, level_of, trait_parts, variance_of
from jsdm.results.covariance.sigma import link_residuals
from jsdm.results.inference.quantities import Quantity
from jsdm.results.state import FitState

Variance = Callable[[Array], Array]


def communality(fit: FitState, level: str | None, link_residual: str) -> Quantity:
    """The variance of a level's latent axes, over all of that level's."""
    tiers = fit.spec.term_names
    terms = fit.problem.terms
    latent = [i for i in tiers.modelled if terms[i].block.structure.kind == "latent"]
    named = tiers.find_level(level, latent, "latent")
    number = named[0]
    beside = sorted({i for one in named for i in tiers.beside(one)})
    whole = level_of(fit, beside if fit.terms[number].labels.per_trait else named)
    shared = variance_of(level_of(fit, named).parts(typical=True), with_own=False)
    total = [variance_of(whole.parts(typical=True))]
    if counts_residual(link_residual) and whole.per_trait:
        once = once_per_level(terms[number].level, fit.problem.observed)
        rest = [residual_variance(fit), *(term_variance(fit, i) for i in _residual_terms(fit) if i not in beside)]
        total.append(lambda x: np.where(once, sum(part(x) for part in rest), 0))
    return _share(fit, whole.labels, [shared], total)


def repeatability(fit: FitState, level: str | None) -> Quantity:
    """The variance of the terms that are constant within a unit, over that of all terms and the residual."""
    tiers = fit.spec.term_names
    terms = fit.problem.terms
    in_rows = [i for i in tiers.modelled if not terms[i].on_traits]
    unit = fit.assembly.unit_of_row
    if level not in (None, "unit") or not in_rows:
        named = tiers.on_grouping.get(str(level)) or tiers.find_level(level, in_rows, "grouping")
        unit = terms[tiers.find(tiers.names[named[0]], in_rows, "grouping")].level
    between = [i for i in in_rows if is_nested(unit, terms[i].level)]
    residual = residual_variance(fit)
    if between == in_rows and not residual(fit.x).any():
        raise JsdmError("Nothing varies within a unit in this model. Repeatability needs units measured repeatedly.")
    variances = {i: term_variance(fit, i) for i in in_rows}
    return _share(fit, fit.traits, [variances[i] for i in between], [*variances.values(), residual])


def phylo_signal(fit: FitState, level: str | None, link_residual: str) -> Quantity:
    """Rho times the variance of a structured level, over the variance of every term and the residual."""
    tiers = fit.spec.term_names
    terms = fit.problem.terms
    labels = fit.spec.terms
    structured = [i for i in tiers.modelled if terms[i].block.source is not None]
    inherited = [i for i in structured if labels[i].term.source == "phylo"]
    inherited = inherited or [i for i in structured if labels[i].term.source == "animal"]
    numbers = tiers.find_level(level, inherited if level is None and inherited else structured, "structured")
    on_traits = terms[numbers[0]].on_traits
    index = labels[numbers[0]].labels.append([labels[i].labels for i in numbers]).unique() if on_traits else fit.traits

    def variance(i: int) -> Variance:
        """Terms over the traits themselves vary coefficients, of which each term may have its own set."""
        if not on_traits:
            return term_variance(fit, i)
        own = variance_of(coefficient_parts(fit, i))
        places = labels[i].labels.get_indexer(index)
        return lambda x: np.append(own(x), 0.0)[places]

    def related(i: int) -> Variance:
        whole = variance(i)
        return lambda x: terms[i].block.strength(x[fit.terms[i].at.block]) * whole(x)

    total = [variance(i) for i in tiers.modelled if terms[i].on_traits == on_traits]
    if counts_residual(link_residual) and not on_traits:
        total.append(residual_variance(fit))
    most = max(terms[i].block.rho or 1.0 for i in numbers)
    return _share(fit, index, [related(i) for i in numbers], total, most)


def term_variance(fit: FitState, number: int) -> Variance:
    """The variance that a term gives each trait, at a typical level and over the rows of the data."""
    return variance_of(trait_parts(fit, number))


def residual_variance(fit: FitState) -> Variance:
    """Each trait's residual variance on the link scale: sigma squared, or the link residual."""
    problem = fit.problem
    correlated = [term_variance(fit, number) for number in problem.residual]
    inverse_precision = np.broadcast_to(1 / problem.size, problem.y.shape).mean(axis=1, where=problem.observed)
    scaling = inverse_precision * problem.traits_where(lambda family: family.normal)

    def variance(x: Array) -> Array:
        independent = (fit.layout.phi(x)[:1] ** 2).sum(axis=0) * scaling
        return link_residuals(fit, x) + independent + sum(part(x) for part in correlated)

    return variance


def _residual_terms(fit: FitState) -> list[int]:
    """The terms that are a residual written out: plain, without axes, and with one cell of each trait to a level."""
    found = []
    for number in fit.spec.term_names.modelled:
        term = fit.terms[number].term
        labels = fit.terms[number].labels
        plain = labels.per_trait and term.block.source is None and term.block.structure.kind != "latent"
        if plain and once_per_level(term.level, fit.problem.observed).all():
            found.append(number)
    return found


def _share(
    fit: FitState, index: pd.Index, part: Sequence[Variance], whole: Sequence[Variance], most: float = 1.0
) -> Quantity:
    def value(x: Array) -> Array:
        top, bottom = (sum((variance(x) for variance in some), np.zeros(len(index))) for some in (part, whole))
        return np.minimum(top / (bottom + 1e-300), most)

    return Quantity(index.rename("trait"), value, np.arange(fit.layout.fixed.stop, len(fit.x)), 0.0, most)
