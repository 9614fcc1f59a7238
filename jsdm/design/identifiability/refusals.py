"""Refuse a model that the data cannot identify, with the reason and the alternatives."""

from dataclasses import replace

import numpy as np

from jsdm.arrays import Array
from jsdm.covariance.groups import has_relationships
from jsdm.covariance.structure import most_axes
from jsdm.design.assembly import Assembly
from jsdm.design.identifiability.rank_test import RESIDUAL, Part, confounded
from jsdm.design.identifiability.weights import refuse_weights
from jsdm.design.random.terms import TermLabels, once_per_level
from jsdm.engine import Problem, Term, least_squares
from jsdm.errors import JsdmError, listing


def refuse_unidentified(assembly: Assembly) -> None:
    """Raise a `JsdmError` if different values of some parameters give the very same model."""
    problem = assembly.problem
    labels = assembly.spec.terms
    related = [has_relationships(term.block) for term in problem.terms]
    for term, described, joined in zip(problem.terms, labels, related):
        if term.block.rho is None and not joined:
            raise JsdmError(_unrelated(described, "rho has no effect"))
        if not term.on_traits:
            _refuse_absorbed(problem, term, described)
    _refuse_singular(problem, labels)
    refuse_weights(assembly)
    if not _plainly_identified(problem, related) and (parts := confounded(problem)):
        raise JsdmError(_explain(assembly, parts, related))


def is_identified(assembly: Assembly) -> bool:
    """Whether `refuse_unidentified` would let the model pass."""
    try:
        refuse_unidentified(assembly)
    except JsdmError:
        return False
    return True


def _plainly_identified(problem: Problem, related: list[bool]) -> bool:
    """Whether counting is enough, as it is for most models: each term has ample traits and a pattern of its own."""
    patterns = []
    for term, joined in zip(problem.terms, related):
        block = term.block
        structure = term.block.structure
        if not term.design.is_intercept.all() or (block.source is not None and not joined):
            return False
        if structure.kind == "latent" and len(term.design) <= 2 * structure.shared:
            return False
        patterns += [(term.on_traits, block.levels, kind) for kind in {joined, joined and block.rho is not None}]
    complete = problem.observed.all(axis=0)
    overlapping = complete.all() or (complete.any() and problem.phi_index.max(initial=0) <= 0)
    return len(set(patterns)) == len(patterns) and bool(overlapping or not patterns)


def _refuse_absorbed(problem: Problem, term: Term, labels: TermLabels) -> None:
    """Refuse a term whose effects, or whose drivers', the fixed effects can reproduce."""
    design = term.design
    spans = len(problem.fixed.features)
    if term.block.levels > spans and not len(term.lv_covariates):
        return
    rng = np.random.default_rng(0)

    def absorbed(chosen: Array, by_row: Array) -> bool:
        cells = np.outer(rng.normal(size=len(chosen)) @ design.weights[chosen], by_row) * problem.observed
        size = np.linalg.norm(cells)
        return bool(np.linalg.norm(least_squares(problem, cells)[1]) < 1e-7 * size)

    centres = labels.encoding.centres
    features = design.features if centres is None else design.features + centres[:, None]
    for number, feature in enumerate(features if term.block.levels <= spans else ()):
        chosen = np.flatnonzero(design.feature == number)
        if absorbed(chosen, feature * rng.normal(size=term.block.levels)[term.level]):
            raise JsdmError(
                f"The fixed effects already give each level of {labels.grouping!r} its own "
                f"{listing(np.array(labels.encoding.names)[chosen], 3)}, which leaves nothing for {labels.term} to "
                "explain. Leave out either that term or the fixed effects that tell its levels apart."
            )
    for name, driver in zip(labels.lv_covariates.names if labels.lv_covariates else (), term.lv_covariates):
        if absorbed(np.arange(len(design)), driver):
            raise JsdmError(
                f"The fixed effects already give each trait a coefficient for {name!r}, which leaves nothing for lv= "
                f"in {labels.term} to explain. Keep {name!r} in one of the two places."
            )


def _refuse_singular(problem: Problem, labels: tuple[TermLabels, ...]) -> None:
    """Without sigma, two levels that are one and the same in every term could not differ in their responses."""
    bare = [traits[problem.first_parameter[traits] < 0] for family, traits in problem.families if family.normal]
    if not sum(map(len, bare)) or np.ndim(problem.variance):
        return
    observed = problem.observed[np.concatenate(bare)]
    message = ""
    for number, term in enumerate(problem.terms):
        source = term.block.source
        if term.on_traits or not once_per_level(term.level, observed).all():
            continue
        if source is None or term.block.rho != 1:
            return
        place = source.projection @ np.random.default_rng(0).uniform(1, 2, source.nodes)
        _, group, count = np.unique(place, return_inverse=True, return_counts=True)
        alike = (count[group] > 1) | (place == 0)
        if number >= len(labels) or (not alike.any() and source.nodes >= source.levels):
            return
        which = f"{listing(labels[number].level_index[alike])} have" if alike.any() else "some levels have"
        message = (
            f"In {labels[number].term}, {which} no variance of their own, as with identical tips, and dispersion=None "
            "leaves none elsewhere. Leave that option out, estimate rho with rho=None, or merge those levels."
        )
    if message:
        raise JsdmError(message)


def _unrelated(labels: TermLabels, consequence: str) -> str:
    return (
        f"In {labels.term}, no two levels of {labels.grouping!r} are related, so {consequence}. Check the tree, "
        f"pedigree or matrix, or use one term without a source: {_plain(labels)}."
    )


def _plain(labels: TermLabels, structure: str | None = None) -> str:
    """The term without its source, or with its source and another mode."""
    term = labels.term
    if structure is None:
        kept = tuple(option for option in term.options if option[0] in ("d", "unique", "common"))
        return str(replace(term, source="", options=kept))
    kept = tuple(option for option in term.options if option[0] not in ("d", "unique", "common"))
    return str(replace(term, mode=structure, options=kept, lv_covariates=None))


def _explain(assembly: Assembly, parts: list[Part], related: list[bool]) -> str:
    terms = assembly.problem.terms
    labels = assembly.spec.terms
    numbers = list(dict.fromkeys(part.term for part in parts if part.term != RESIDUAL))
    residual = Part(RESIDUAL, "sigma") in parts

    def others(number: int) -> str:
        return " and ".join([str(labels[i].term) for i in numbers if i != number] + ["the residual sigma"] * residual)

    for number in numbers:
        block = terms[number].block
        rivals = others(number)
        if rivals and block.source is not None and block.rho != 0 and not related[number]:
            return _unrelated(labels[number], f"it cannot be told from {rivals}")
        if Part(number, "rho") in parts:
            return (
                f"Rho in {labels[number].term} cannot be estimated{f' beside {rivals}' * bool(rivals)}: every value "
                "fits equally well once the variances adjust. Fix it, as in rho=1"
                + (", or keep rho=None and leave out the competing term." if len(numbers) > 1 else ".")
            )
    if len(numbers) == 1:
        return _explain_term(terms[numbers[0]], labels[numbers[0]], parts, assembly.problem)
    psi = [i for i in numbers if terms[i].block.structure.kind == "latent" and Part(i, "unique") in parts]
    return (
        f"{labels[numbers[0]].term} cannot be told from {others(numbers[0])}: in these data they give the same "
        "covariance twice, so only their sum can be estimated. Keep one of them"
        + (f", or set unique=False in {labels[psi[0]].term}." if psi else ".")
    )


def _explain_term(term: Term, labels: TermLabels, parts: list[Part], problem: Problem) -> str:
    structure = term.block.structure
    kinds = {part.kind for part in parts}
    if "source" in kinds:
        return (
            f"The levels of {labels.term} are too few or too evenly spaced to tell how fast their correlation decays "
            f"from how much they vary. Use {_plain(labels)}."
        )
    if structure.kind == "latent":
        rows, columns = min(structure.blocks, key=lambda block: len(block[0]))
        count = len(rows)
        rank = len(columns)
        most = most_axes(count)
        if rank > most and kinds - {"shared"}:
            rival, remedy = ("Psi", "unique=False") if "unique" in kinds else ("sigma", "dispersion='shared'")
            return (
                f"d={rank} in {labels.term} is more than {count} trait{'s' * (count > 1)} can support: the loadings "
                f"cannot be told from {rival}. Use {f'at most d={most}, ' * bool(most)}{remedy}, or "
                f"{_plain(labels, 'dep')}, which allows every covariance."
            )
    if "sigma" in kinds:
        shared = ", or share one sigma with dispersion='shared'" * bool(problem.phi_index.max() > 0)
        return (
            f"{labels.term} cannot be told from the residual sigma, for want of repeated rows within the levels of "
            f"{labels.grouping!r}. Leave the term out or simplify it{shared}."
        )
    if term.design.is_intercept.all() and not term.on_traits and (apart := _never_together(term, problem, labels)):
        return (
            f"{apart} are never observed in the same level of {labels.grouping!r}, so their covariance in "
            f"{labels.term} cannot be estimated. Use {_plain(labels, 'indep')}, or a grouping that they share."
        )
    return (
        f"The data cannot identify every variance and covariance of {labels.term}: what is left of the bar varies too "
        f"little within the levels of {labels.grouping!r}. Drop a slope, or write || to drop the covariances."
    )


def _never_together(term: Term, problem: Problem, labels: TermLabels) -> str:
    """The first two of a term's intercepts that share no level."""
    cells = (term.design.weights != 0) @ problem.observed
    seen = np.array([np.bincount(term.level[own], minlength=term.block.levels) for own in cells], float)
    pairs = np.argwhere(seen @ seen.T == 0)
    return " and ".join(repr(str(name)) for name in labels.labels[pairs[0]]) if len(pairs) else ""
