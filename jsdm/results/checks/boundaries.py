"""Estimates at the edge of their range: zero variances, empty axes, rho at 0 or 1, and the families' limits."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from jsdm.arrays import Array
from jsdm.design.random.terms import once_per_level
from jsdm.results.checks.reason import Reason, named
from jsdm.results.covariance.strength import BOUNDARY
from jsdm.results.state import FitState

VANISHED = 3e-3
"""A standard deviation below this share of a typical one counts as zero."""


def scaled_factor(fit: FitState, number: int) -> Array:
    """A term's L, with each row in units of its typical size."""
    structure = fit.terms[number].block.structure
    at = fit.terms[number].at.block
    rows, _, index = structure.free
    typical = np.ones(len(structure.index))
    typical[rows] = fit.layout.scale[at][index]
    return structure.factor(fit.x[at]) / typical[:, None]


def at_limits(fit: FitState) -> Array:
    """Which of the families' parameters have reached a limit."""
    return (fit.layout.zero_is_boundary & (np.abs(fit.x / fit.layout.scale) < VANISHED))[fit.layout.families]


def variances(fit: FitState) -> Iterator[Reason]:
    """What has vanished in each term."""
    for number in fit.spec.term_names.modelled:
        block = fit.terms[number].block
        labels = fit.terms[number].labels
        factor = scaled_factor(fit, number)
        name = labels.name
        empty = np.linalg.norm(factor, axis=1) < VANISHED
        if empty.all():
            extras = " and its rho or range means nothing" * (block.size > block.structure.size)
            message = f"The variance of {name!r} is estimated as zero{extras}. The fit is the same without that term."
            yield Reason(
                "caution" if extras or block.structure.kind == "latent" else "note", "boundary", message, (name,)
            )
            continue
        if empty.any() and block.structure.kind != "latent":
            message = f"The variance of {named(labels.labels[empty])} in {name!r} is estimated as zero."
            yield Reason("note", "boundary", f"{message} Use a profile interval for it.", tuple(labels.labels[empty]))
        yield from _axes(fit, number, factor, empty)
        if block.structure.kind == "latent" and block.structure.unique:
            yield from _psi(fit, number, factor)
        rho = block.strength(fit.terms[number].parameters)
        if block.rho is None and min(rho, 1 - rho) < BOUNDARY:
            meaning = "related levels are no more alike than others" if rho < 0.5 else "no part of it is independent"
            meaning += ", and its range means nothing" * (rho < 0.5 and block.size > block.structure.size + 1)
            message = (
                f"Rho of {name!r} is at its boundary of {rho:.0f}: {meaning}. It has no standard error there; "
                "report the interval from source_strength().conf_int()."
            )
            yield Reason("note", "boundary", message, (name,))


def limits(fit: FitState) -> Iterator[Reason]:
    """Families' parameters that have reached a limit, such as a negative binomial that has become a Poisson."""
    reached: dict[tuple[str, str], list[int]] = {}
    for parameter, traits in compress(fit.layout.family_parameters, at_limits(fit)):
        reached.setdefault((parameter.name, parameter.limit), []).extend(traits)
    for (name, limit), numbers in reached.items():
        labels = fit.traits[sorted(set(numbers))]
        message = (
            f"For {named(labels)}, {name} is at {limit}: the rest of the model leaves nothing for it to explain. "
            "Other estimates and standard errors hold."
        )
        yield Reason("note", "boundary", message, tuple(labels))


def latent_scale(fit: FitState) -> Iterator[Reason]:
    """A variance for each single binary or ordinal response only stretches the latent scale."""
    problem = fit.problem
    categorical = problem.traits_where(lambda family: family.categorical)
    for term, labels, _, _ in fit.terms if categorical.any() else ():
        structure = term.block.structure
        if term.on_traits or term.block.source is not None or not labels.per_trait:
            continue
        own = (structure.index[:, structure.shared :] >= 0).any(axis=1) | (structure.shared == problem.traits)
        if (unknown := own & categorical & once_per_level(term.level, problem.observed)).any():
            message = (
                f"With one response for each level of {labels.grouping!r}, the data cannot measure the variance that "
                f"{labels.name!r} gives {named(fit.traits[unknown])} alone; it only stretches their coefficients. "
                "Interpret correlations, not variances, or use latent() with its default unique=."
            )
            yield Reason("caution", "information", message, tuple(fit.traits[unknown]))


def _axes(fit: FitState, number: int, factor: Array, empty: Array) -> Iterator[Reason]:
    """Latent axes with no loadings, and unstructured covariances of less than full rank."""
    structure = fit.terms[number].block.structure
    labels = fit.terms[number].labels
    singular = []
    for rows, columns in structure.blocks:
        rank = int((np.linalg.svd(factor[np.ix_(rows, columns)], compute_uv=False) > VANISHED).sum())
        if structure.kind == "latent" and rank < len(columns):
            axes = tuple(f"LV{axis + 1}" for axis in columns[rank:])
            remedy = f"Refit with d={rank}" if rank else "Use indep() in its place"
            message = f"In {labels.name!r}, {named(axes)} {'are' if axes[1:] else 'is'} empty: every loading is zero."
            yield Reason("caution", "axes", f"{message} {remedy}, which fits as well.", axes)
        elif structure.kind == "dep" and rank < (~empty[rows]).sum():
            singular.append((rows, rank))
    if singular:
        rows, rank = singular[0]
        where = f"of rank {rank} in place of {len(rows)}"
        if len(structure.blocks) > 1:
            where = f"among {named(labels.labels[np.concatenate([rows for rows, _ in singular])])}"
        simpler = f"A latent term with d={rank} and unique=False fits as well."
        message = (
            f"The covariance of {labels.name!r} is singular, {where}, as with a correlation of 1 or -1. "
            "Fixed effects hold, but Wald intervals for its entries do not. "
            + (simpler if labels.per_trait else "Writing || drops the correlations.")
        )
        yield Reason("caution", "boundary", message, (labels.name,))


def _psi(fit: FitState, number: int, factor: Array) -> Iterator[Reason]:
    """Unique variances of zero. For a Gaussian trait with no other variance, that is a Heywood case."""
    problem = fit.problem
    term = fit.terms[number].term
    labels = fit.terms[number].labels
    shared = term.block.structure.shared
    zero = (term.block.structure.index[:, shared:] >= 0).any(axis=1) & (
        np.abs(factor[:, shared:]).max(axis=1) < VANISHED
    )
    exact = np.zeros(len(zero), bool)
    for family, traits in problem.families if labels.per_trait and len(problem.terms) == 1 else ():
        if family.normal:
            exact[traits] = problem.first_parameter[traits] < 0
    if (zero & exact).any():
        message = (
            f"A Heywood case: the axes of {labels.name!r} reproduce {named(labels.labels[zero & exact])} exactly, with "
            "no unique variance. That usually means too many axes, too few units or near-duplicate traits. "
            "Try a smaller d, or report Sigma and not the loadings."
        )
        yield Reason("caution", "heywood", message, tuple(labels.labels[zero & exact]))
    if (zero & ~exact).any():
        message = (
            f"Psi of {named(labels.labels[zero & ~exact])} in {labels.name!r} is estimated as zero: the shared axes "
            "carry all of that variance. Other estimates and standard errors hold."
        )
        yield Reason("note", "boundary", message, tuple(labels.labels[zero & ~exact]))
