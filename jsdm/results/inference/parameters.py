"""The parameters as users know them: coefficients, entries of Sigma, loadings, rho, range and dispersions."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.covariance.block import Block
from jsdm.engine import ParameterLayout
from jsdm.inputs.labels import label_text
from jsdm.linalg.rotation import principal_rotation
from jsdm.results.inference.quantities import Quantity, positions
from jsdm.results.state import FitState, once_per_fit


@once_per_fit
def reported(fit: FitState) -> list[Quantity]:
    """Every parameter, the fixed effects first."""
    terms = [quantity for number in range(len(fit.problem.terms)) for quantity in term_parameters(fit, number)]
    return [q for q in (fixed_effects(fit), *terms, family_parameters(fit)) if len(q.index)]


def derived_parameters(fit: FitState) -> list[Quantity]:
    """What follows from the sources' parameters, such as a range, and is not among the `reported` ones."""
    found = []
    for number, term in enumerate(fit.problem.terms):
        if term.block.has_range:
            own, every = (source_parameters(fit, number, derived) for derived in (False, True))
            found.append(every.pick(~every.index.isin(own.index)))
    return found


def fixed_effects(fit: FitState) -> Quantity:
    """The coefficients."""
    at = fit.layout.fixed
    return Quantity(pd.Index(fit.spec.fixed.names), lambda x: x[at], positions(at), elementwise=True)


def family_parameters(fit: FitState) -> Quantity:
    """Dispersions and the like: ``phi[trait]`` for one trait's, and ``phi`` for one that all its traits share."""
    at = fit.layout.families
    found = fit.layout.family_parameters
    kinds = [parameter for parameter, _ in found]
    same = pd.Series([kind.name for kind in kinds]).duplicated(keep=False)
    previous = np.zeros(len(kinds) + 1, int)
    numbers = fit.problem.phi_index
    previous[numbers[1:]] = numbers[:-1]
    following = np.zeros(len(kinds) + 1, int)
    following[numbers[:-1]] = numbers[1:]
    names = []
    stacked = []
    for number, ((kind, traits), several) in enumerate(zip(found, same)):
        name = kind.name
        if kind.cumulative and np.isin(traits, found[previous[number]][1]).all():
            stacked.append(number)
        elif kind.cumulative:  # traits that share a gap have no one cutpoint to add it to
            name = f"{name}-{kinds[previous[number]].name}"
        if several or len(traits) == 1 < len(fit.traits):
            name += f"[{','.join(map(label_text, fit.traits[traits[:3]]))}{',...' * (len(traits) > 3)}]"
        names.append(name)
    groups = {kind: np.flatnonzero([other == kind for other in kinds]) for kind in dict.fromkeys(kinds)}

    def value(x: Array) -> Array:
        values = np.empty(len(kinds))
        for kind, members in groups.items():
            values[members] = kind.value(x[at][members])
        for kind, members in groups.items():
            if kind.beside_next:
                values[members] = kind.beside_next(values[members], values[following[members]])
        for number in stacked:
            values[number] += values[previous[number]]
        return values

    lower, upper = np.reshape([kind.bounds for kind in kinds], (-1, 2)).T
    elementwise = not stacked and not any(kind.beside_next for kind in groups)
    return Quantity(pd.Index(names), value, positions(at), lower, upper, elementwise)


def user_factor(block: Block, parameters: Array) -> Array:
    """L, on the scale of the K that users know."""
    return block.uncentred(block.factor(parameters)) / np.sqrt(block.unit(parameters))


def factor_parts(block: Block, centred: bool = False) -> Callable[[Array], tuple[Array, Array]]:
    """A function that gives `user_factor`'s shared columns and the variances in its others, which it never builds.

    With `centred`, the rows go with the term's design, in which slopes may be centred.
    """
    structure = block.structure
    index = structure.index[:, : structure.shared]
    pinned = structure.pinned[:, : structure.shared]
    own = structure.index[:, structure.shared :].max(axis=1, initial=-1)

    def parts(parameters: Array) -> tuple[Array, Array]:
        unit = block.unit(parameters)
        padded = np.append(parameters, 0.0)
        shared = (padded[index] + pinned) / np.sqrt(unit)
        return shared if centred else block.uncentred(shared), padded[own] ** 2 / unit

    return parts


def axes_rotation(block: Block, parameters: Array, like: Array | None = None) -> Array:
    """The rotation of the shared columns onto principal axes; `like` gives loadings whose signs to follow."""
    structure = block.structure
    factor = block.uncentred(block.factor(parameters))
    rotation = np.eye(structure.shared)
    for _, columns in structure.blocks if structure.rotates else ():
        rotation[np.ix_(columns, columns)] = principal_rotation(factor[:, columns])
    if like is not None and structure.rotates:
        rotation *= np.where(np.einsum("tj,tj->j", factor[:, : structure.shared] @ rotation, like) < 0, -1, 1)
    return rotation


def axis_names(count: int) -> pd.Index:
    """The labels of latent axes."""
    return pd.Index([f"LV{axis + 1}" for axis in range(count)])


def term_parameters(fit: FitState, number: int) -> Iterator[Quantity]:
    """One term's Sigma or loadings and Psi, its drivers' effects, its source's parameters and rho."""
    block = fit.terms[number].block
    labels = fit.terms[number].labels
    at = fit.terms[number].at.block
    structure = block.structure
    names = [label_text(label) for label in labels.labels]
    depends = positions(at)

    def quantity(kind: str, keys: list[str], value: Callable[[Array], Array], **bounds: object) -> Quantity:
        return Quantity(pd.Index([f"{labels.name}.{kind}{key}" for key in keys]), value, depends, **bounds)  # type: ignore[arg-type]

    if structure.kind == "dep":
        rows, cols, numbers = structure.free
        first = np.sort(np.unique(numbers, return_index=True)[1])  # of the blocks that share their parameters
        rows = rows[first]
        cols = cols[first]
        partner = np.concatenate([members for members, _ in structure.blocks])[cols]

        def entries(x: Array) -> Array:
            factor = user_factor(block, x[at])
            return (factor @ factor.T)[rows, partner]

        keys = [f"[{names[a]},{names[b]}]" for a, b in zip(rows, partner)]
        yield quantity("Sigma", keys, entries, lower=np.where(rows == partner, 0, -np.inf))
    if structure.kind == "latent":
        yield from _loadings(fit, number, names)
    if structure.unique:
        own = structure.index[:, structure.shared :].max(axis=1)
        numbers, first = np.unique(own[own >= 0], return_index=True)
        keys = [
            f"[{names[row]}]" if len(numbers) > 1 or (own >= 0).sum() == 1 else ""
            for row in np.flatnonzero(own >= 0)[first]
        ]
        kind = "Psi" if structure.kind == "latent" else "Sigma"
        yield quantity(kind, keys, lambda x: x[at][numbers] ** 2 / block.unit(x[at]), lower=0.0)
    if block.source is not None and len(block.source.start):
        yield source_parameters(fit, number)
    if block.rho is None:
        yield strength(fit, number)


def strength(fit: FitState, number: int) -> Quantity:
    """A term's estimated rho."""
    block = fit.terms[number].block
    at = fit.terms[number].at.block
    index = pd.Index([f"{fit.terms[number].labels.name}.rho"])
    return Quantity(index, lambda x: np.array([block.strength(x[at])]), positions(fit.terms[number].at.rho), 0.0, 1.0)


def source_parameters(fit: FitState, number: int, derived: bool = False) -> Quantity:
    """A source's parameters, such as kappa; with `derived`, also what follows from them, such as the range."""
    block = fit.terms[number].block
    at = fit.terms[number].at.block
    source = block.source
    own = positions(at)[block.source_slice]
    assert source is not None
    keys = list(source.report(fit.x[own]))[: None if derived else len(own)]
    lower, upper = np.array([source.bounds(key) for key in keys]).T
    index = pd.Index([f"{fit.terms[number].labels.name}.{key}" for key in keys])
    return Quantity(index, lambda x: np.array([source.report(x[own])[key] for key in keys]), own, lower, upper)


def lv_effects(layout: ParameterLayout, number: int, x: Array) -> Array:
    """The effects of ``lv=`` covariates on a term's unrotated scores, (covariates, axes), on the users' scale."""
    term = layout.problem.terms[number]
    effects = x[layout.terms[number].lv].reshape(len(term.lv_covariates), term.block.structure.shared)
    return effects * np.sqrt(term.block.unit(x[layout.terms[number].block]))


def _loadings(fit: FitState, number: int, names: list[str]) -> Iterator[Quantity]:
    block = fit.terms[number].block
    labels = fit.terms[number].labels
    layout = fit.layout
    at = layout.terms[number].block
    shared = block.structure.shared
    like = user_factor(block, fit.x[at])[:, :shared] @ axes_rotation(block, fit.x[at])
    free = np.nonzero(block.structure.index[:, :shared] >= 0)
    axes = axis_names(shared)

    def loadings(x: Array) -> Array:
        return (user_factor(block, x[at])[:, :shared] @ axes_rotation(block, x[at], like))[free]

    def effects(x: Array) -> Array:
        return (lv_effects(layout, number, x) @ axes_rotation(block, x[at], like)).ravel()

    index = pd.Index([f"{labels.name}.Lambda[{names[row]},{axes[axis]}]" for row, axis in zip(*free)])
    yield Quantity(index, loadings, positions(at))
    if labels.lv_covariates is not None:
        index = pd.Index([f"{labels.name}.lv[{name},{axis}]" for name in labels.lv_covariates.names for axis in axes])
        yield Quantity(index, effects, np.append(positions(at), positions(layout.terms[number].lv)))
