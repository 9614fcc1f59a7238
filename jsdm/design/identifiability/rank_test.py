"""The rank test, which looks for a change in the parameters that leaves the cells' covariance V as it is.

V is never built. Each derivative dV is compressed to ``P' dV P`` for a few random vectors P over the cells, which keeps
every linear dependence among the derivatives and, almost surely, adds none. Derivatives are taken at random parameters,
where the rank is greatest. Rotations of loadings are left out, since they do not change Sigma either.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.covariance.block import Block
from jsdm.covariance.structure import SigmaStructure
from jsdm.engine import Problem, Term

_SINGULAR = 1e-10
_TRAITS = 8
_ROWS = 300
_MOST_DIRECTIONS = 600
RESIDUAL = -1


class Part(NamedTuple):
    """Some parameters of a term or of the `RESIDUAL`: "shared", "unique", "rho", "source" or "sigma"."""

    term: int
    kind: str


def confounded(problem: Problem) -> list[Part]:
    """The parts that trade off exactly; none if the model is identified, or if a sample of its traits cannot tell."""
    axes = sum(term.block.structure.shared for term in problem.terms if term.block.structure.kind == "latent")
    traits = np.lexsort((problem.label_rank, -problem.observed.sum(axis=1)))[: max(_TRAITS, 2 * axes + 4)]
    if problem.rows > _ROWS and not _null_parts(problem.take(_some_rows(problem)), traits):
        return []
    parts = _null_parts(problem, traits)
    if len(traits) < problem.traits:
        # The other traits may supply the levels, or the overlaps between loadings, that these lack.
        terms = [problem.terms[part.term] for part in parts if part.term != RESIDUAL]
        if any(t.on_traits or (t.block.structure.kind == "latent" and not problem.observed.all()) for t in terms):
            return []
    return parts


def _some_rows(problem: Problem) -> Array:
    """Neighbouring rows, which share levels, and rows spread over the rest."""
    order = np.lexsort([np.arange(problem.rows), *(term.level for term in problem.terms if not term.on_traits)])
    return np.union1d(order[: _ROWS // 2], order[:: problem.rows // (_ROWS // 2)])


def _null_parts(problem: Problem, traits: Array) -> list[Part]:
    rng = np.random.default_rng(0)
    reached = [np.flatnonzero(term.design.weights[:, traits].any(axis=1)) for term in problem.terms]
    if sum(_directions(term.block.structure, len(own)) for term, own in zip(problem.terms, reached)) > _MOST_DIRECTIONS:
        return []  # too many to test; `check` still finds a flat direction after the fit
    count = sum(map(len, reached)) + 4
    probes = rng.standard_normal((len(traits), problem.rows, count)) * problem.observed[traits, :, None]
    found = [
        (Part(number, kind), changes)
        for number, (term, own) in enumerate(zip(problem.terms, reached))
        if term.block.size and len(own)
        for kind, changes in _term_changes(term, own, _level_sums(term, own, traits, probes), rng)
    ]
    gaussian = [trait for family, members in problem.families if family.normal for trait in members]
    if gaussian:
        sigma = np.where(np.isin(traits, gaussian), problem.first_parameter[traits], -1)
        member = np.unique(sigma[sigma >= 0])[:, None] == sigma
        weighted = probes / np.broadcast_to(problem.size, problem.y.shape)[traits, :, None]
        found.append((Part(RESIDUAL, "sigma"), member @ (probes.swapaxes(1, 2) @ weighted).reshape(len(traits), -1)))
    owners = [part for part, changes in found for _ in changes]
    if not owners:
        return []
    matrix = np.vstack([changes for _, changes in found])[:, np.tri(count, dtype=bool).ravel()]
    length = np.linalg.norm(matrix, axis=1, keepdims=True)
    matrix /= np.maximum(length, 1e-4 * length.max()) + 1e-300
    if (rank := int((np.linalg.svd(matrix, compute_uv=False) > _SINGULAR).sum())) == len(matrix):
        return []
    share = np.linalg.norm(np.linalg.svd(matrix)[0][:, rank:], axis=1)
    return list(dict.fromkeys(part for part, value in zip(owners, share) if value > 1e-5))


def _directions(structure: SigmaStructure, coefficients: int) -> int:
    """At most how many parameters reach some of the coefficients."""
    widest = max((len(columns) for _, columns in structure.blocks), default=0)
    return coefficients * (min(widest, (coefficients + 1) // 2 if structure.kind == "dep" else coefficients) + 1)


def _level_sums(term: Term, own: Array, traits: Array, probes: Array) -> Array:
    """``Z' P``, shaped (levels, coefficients, probes), with covariates brought to a common size."""
    features = term.design.features
    weights = term.design.weights[np.ix_(own, traits)]
    mean = features.mean(axis=1, keepdims=True)
    sd = features.std(axis=1, keepdims=True)
    # A covariate such as a year would pass for a second intercept.
    features = np.where((np.abs(mean) > 20 * sd) & (sd > 0), features - mean + 20 * sd, features)
    features = (features / (np.sqrt((features**2).mean(axis=1, keepdims=True)) + 1e-300))[term.design.feature[own]]
    weights = weights / np.abs(weights).max(axis=1, keepdims=True)
    if term.on_traits:
        level = term.level[traits]
        sums = weights.T[:, :, None] * (features @ probes)
    else:
        level = term.level
        sums = features.T[:, :, None] * (weights @ probes.swapaxes(0, 1))
    member = sp.csc_array((np.ones(len(level)), level, np.arange(len(level) + 1)), (term.block.levels, len(level)))
    return (member @ sums.reshape(len(level), -1)).reshape(-1, *sums.shape[1:])


def _term_changes(term: Term, own: Array, sums: Array, rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    """The compressed derivatives of each part of a term, as rows."""
    block = term.block
    structure = term.block.structure
    start = block.source.start + rng.uniform(0.1, 0.4, len(block.source.start)) if block.source else np.empty(0)
    rho = rng.uniform(0.3, 0.7) if block.rho is None else block.rho
    mixture = np.array([rho, 1 - rho])
    related = compressed_relationships(block, start, sums)
    factor = structure.factor(rng.normal(size=structure.size) * (np.abs(structure.pinned).max() or 1))[own]
    tangents = _tangents(structure, own, factor)
    if len(term.lv_covariates):  # the mean tells the loadings from Psi
        tangents = {"shared": _basis(np.vstack(list(tangents.values())))}
    whole = np.tensordot(mixture, related, 1)
    for kind, changes in tangents.items():
        yield kind, changes @ whole
    sigma = (factor @ factor.T).reshape(1, -1)
    sigma /= np.linalg.norm(sigma) + 1e-300
    if block.rho is None:
        yield "rho", sigma @ (related[0] - related[1])
    for step in 0.5 * np.eye(len(start)) if rho else ():
        yield "source", sigma @ (np.tensordot(mixture, compressed_relationships(block, start + step, sums), 1) - whole)


def compressed_relationships(block: Block, parameters: Array, sums: Array) -> Array:
    """``P' Z K Z' P`` and the same with diag K, each as (pairs of coefficients, pairs of probes)."""
    _, coefficients, count = sums.shape
    flat = sums.reshape(len(sums), -1)
    both = np.array([flat.T @ flat] * 2)
    if block.source is not None:
        precision = block.source.precision(parameters)
        half = block.source.factor(precision.values)[1].forward(block.source.projection.T @ flat)
        diagonal = precision.diagonal / precision.diagonal.mean()
        both[0] = half.T @ half / precision.diagonal.mean()
        # Rounded branch lengths leave a tree not quite ultrametric, which identifies nothing in practice.
        own = flat.T @ (diagonal[:, None] * flat)
        both = np.array([both[0] - own + both[1], both[1]] if np.ptp(diagonal) < 1e-3 else [both[0], own])
    return both.reshape(2, coefficients, count, coefficients, count).swapaxes(2, 3).reshape(2, coefficients**2, -1)


def _tangents(structure: SigmaStructure, own: Array, factor: Array) -> dict[str, Array]:
    """A basis, as rows, for the changes in some of Sigma that the shared columns allow, and one for the diagonal."""
    index = structure.index[own]
    identity = np.eye(len(own))
    found = {}
    if structure.kind == "dep":
        block = (index >= 0).argmax(axis=1)
        rows, partners = np.nonzero(np.tril(block[:, None] == block))
        vectors = identity[partners]
    else:
        rows, columns = np.nonzero(index[:, : structure.shared] >= 0)
        vectors = factor.T[columns]
    if len(rows):
        half = identity[rows][:, :, None] * vectors[:, None]
        changes = (half + half.swapaxes(1, 2)).reshape(len(rows), -1)
        if structure.kind == "dep":
            # An entry of Sigma goes by the entry of L in its place, which several blocks may share.
            diagonal = index.shape[1] - 1 - (index[:, ::-1] >= 0).argmax(axis=1)
            number = index[rows, diagonal[partners]]
            found["shared"] = (np.unique(number)[:, None] == number) @ changes
        else:
            found["shared"] = _basis(changes)
    if structure.unique:
        number = index[:, structure.shared :].max(axis=1)
        member = np.unique(number[number >= 0])[:, None] == number
        found["unique"] = (member[:, None] * identity).reshape(len(member), identity.size)
    return found


def _basis(rows: Array) -> Array:
    _, values, vectors = np.linalg.svd(rows, full_matrices=False)
    return vectors[values > _SINGULAR * values[0]]
