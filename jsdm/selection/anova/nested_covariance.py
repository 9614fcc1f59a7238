"""Where a smaller model's covariances fit into a larger one's, and whether they lie on its boundary there.

Each term of the smaller model is drawn at random and cut into pieces: shared axes and unique variances. A term of the
larger model can host a piece if it has the same relationships between cells and its design spans the piece's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.covariance.block import Block
from jsdm.covariance.structure import SigmaStructure, make_structure
from jsdm.design.identifiability.rank_test import compressed_relationships
from jsdm.design.random.terms import once_per_level
from jsdm.engine import Design, Term
from jsdm.selection.anova.nested_means import Aligned, NotNested, has_residual

_SIGMA = "the residual sigma"
_PROBES = 4
_ZERO = 1e-6
_SOME_RHO = 0.3719


class Nesting(NamedTuple):
    """How many parameters the smaller model holds at a boundary, and whether it leaves others without any effect."""

    boundaries: int
    irregular: bool


@dataclass(frozen=True, eq=False)
class _Slot:
    """A term, or the residual.

    Attributes
    ----------
    signatures
        K, its diagonal and the identity, each spread over the cells and compressed by the same random vectors.
    private
        Whether each level has at most one cell of each trait.
    """

    name: str
    term: Term
    design: sp.csr_array
    lv_covariates: Array
    signatures: Array
    private: bool


class _Piece(NamedTuple):
    """A factor of some of a smaller model's Sigma, as a host's coefficients and rho would give it."""

    host: _Slot
    factor: Array
    rho: float


def covariance_edge(small: Aligned, large: Aligned) -> Nesting:
    """Where the smaller model's covariance lies in the larger's; `NotNested` if it lies outside."""
    rng = np.random.default_rng(0)
    probes = rng.standard_normal((len(small.trait), _PROBES))
    hosts = list(_slots(large, probes))
    choices = []
    slots = list(_slots(small, probes))
    for slot in slots:
        block = slot.term.block
        whole = block.structure.factor(
            rng.uniform(0.5, 1.5, block.structure.size) * rng.choice([-1, 1], block.structure.size)
        )
        rho = _SOME_RHO if block.rho is None else block.rho
        for factor in filter(np.any, np.split(whole, [block.structure.shared], axis=1)):
            found = [_placements(slot, factor, rho, hosts, large)]
            if not found[0] and 0 < rho < 1:  # two terms may carry the related and the independent part
                found = [_placements(slot, factor, end, hosts, large) for end in (0, 1)]
            choices += [(slot.name, placements) for placements in found]
    edges = []
    for pieces in product(*(placements for _, placements in choices)):
        parts = [_edge(host, [piece for piece in pieces if piece.host is host]) for host in hosts]
        if len(held := [part for part in parts if part]) == len(parts):
            edges.append(Nesting(sum(part.boundaries for part in held), any(part.irregular for part in held)))
    if edges:
        return min(edges, key=lambda edge: (edge.irregular, edge.boundaries))
    lacking = [name for name, placements in choices if not placements] or [slot.name for slot in slots]
    remedy = ""
    if _SIGMA in lacking and all(host.name != _SIGMA for host in hosts):
        remedy = "It has no sigma, since a term gives each cell its own variance; dispersion=None removes the other's. "
    raise NotNested(" with ".join(dict.fromkeys(lacking)), remedy)


def _slots(one: Aligned, probes: Array) -> Iterator[_Slot]:
    problem = one.fit.problem
    terms = [(str(labels.term), term) for labels, term in zip(one.fit.spec.terms, problem.terms)]
    noisy = [
        t for family, own in problem.families if has_residual(family) for t in own if problem.first_parameter[t] >= 0
    ]
    if noisy:
        block = Block(make_structure("indep", np.arange(len(noisy)), ties=problem.first_parameter[noisy]), problem.rows)
        design = Design(np.ones((1, problem.rows)), np.zeros(len(noisy), int), np.eye(problem.traits)[noisy])
        terms.append((_SIGMA, Term(block, design, np.arange(problem.rows), False, np.empty((0, problem.rows)))))
    for name, term in terms:
        block = term.block
        level = term.level[one.trait if term.on_traits else one.row]
        sums = np.stack([np.bincount(level, probe, block.levels) for probe in probes.T], axis=1)
        both = compressed_relationships(block, block.source.start if block.source else np.empty(0), sums[:, None])
        private = not term.on_traits and bool(once_per_level(term.level, problem.observed).all())
        signatures = np.vstack([both[:, 0], (sums.T @ sums).ravel()])
        yield _Slot(name, term, one.matrix(term.design), term.lv_covariates[:, one.row], signatures, private)


def _placements(slot: _Slot, factor: Array, rho: float, hosts: list[_Slot], large: Aligned) -> list[_Piece]:
    """Each way in which one host could give a factor of a slot's Sigma."""
    found = []
    for host in hosts:
        if (needed := _rho_for(slot, rho, host)) is None:
            continue
        size = np.sqrt(host.design.power(2).sum(axis=0)) + 1e-300
        columns = host.design / size
        change = np.linalg.lstsq((columns.T @ columns).toarray(), (columns.T @ slot.design).toarray() @ factor)[0]
        mixture = np.random.default_rng(0).uniform(1, 2, factor.shape[1])
        effects = slot.design @ (factor @ mixture)
        if np.linalg.norm(effects - columns @ (change @ mixture)) > _ZERO * np.linalg.norm(effects):
            continue
        if all(_has_driver(host, driver) or large.spans(driver * effects) for driver in slot.lv_covariates):
            change[np.abs(change) < _ZERO * np.abs(change).max(axis=0)] = 0
            found.append(_Piece(host, change / size[:, None], needed))
    return found


def _has_driver(host: _Slot, driver: Array) -> bool:
    columns = np.vstack([host.lv_covariates, np.ones(len(driver))]).T
    return bool(np.linalg.norm(driver - columns @ np.linalg.lstsq(columns, driver)[0]) < _ZERO * np.linalg.norm(driver))


def _rho_for(slot: _Slot, rho: float, host: _Slot) -> float | None:
    """The rho at which a host relates the cells as a slot does, if it can take that value."""
    wanted = np.array([rho, 1 - rho]) @ slot.signatures[:2]
    offered = host.signatures[:2]
    block = host.term.block
    if _SIGMA in (slot.name, host.name):
        # Rows pair cells of different traits in any way they like, which independent noise does not notice.
        if not (slot.private and host.private):
            return None
        wanted = host.signatures[2] if slot.name == _SIGMA else wanted
        offered = slot.signatures[[2, 2]] if host.name == _SIGMA != slot.name else offered
    for value in (0.0, 1.0, rho) if block.rho is None else (block.rho,):
        given = np.array([value, 1 - value]) @ offered
        if np.allclose(given / np.linalg.norm(given), wanted / np.linalg.norm(wanted), 0, _ZERO):
            return value
    return None


def _edge(host: _Slot, pieces: list[_Piece]) -> Nesting | None:
    """Where some pieces, taken together, lie in a host; None if it cannot hold them all."""
    block = host.term.block
    structure = host.term.block.structure
    rhos = {piece.rho for piece in pieces}
    if len(rhos) > 1:
        return None
    number = structure.index[:, structure.shared :].max(axis=1, initial=-1)
    unique = np.zeros(len(number))
    shared = [np.empty((len(number), 0))]
    for piece in pieces:
        reached = piece.factor != 0
        if (reached.sum(axis=0) <= 1).all() and (number[reached.any(axis=1)] >= 0).all():
            unique += (piece.factor**2).sum(axis=1)
        else:
            shared.append(piece.factor)
    variances = [unique[number == each] for each in np.unique(number[number >= 0])]
    spare = _spare_columns(structure, np.hstack(shared))
    if spare is None or any(np.ptp(each) > _ZERO * each.max() for each in variances):
        return None
    boundaries = sum(not each.any() for each in variances) + spare + (block.rho is None and rhos <= {0, 1})
    has_range = block.source_slice.stop > structure.size
    idle = (block.rho is None and not pieces) or (has_range and rhos <= {0})
    return Nesting(int(boundaries), bool(idle or (spare and structure.kind == "latent")))


def _spare_columns(structure: SigmaStructure, factor: Array) -> int | None:
    """How many of a mode's shared columns a factor leaves empty; None if they cannot give it."""
    if structure.kind == "latent" and not structure.rotates:
        pinned = structure.pinned[:, : structure.shared]
        padded = np.pad(factor, ((0, 0), (0, structure.shared)))[:, : structure.shared]
        held = structure.index[:, : structure.shared] < 0
        if factor.shape[1] > structure.shared or not np.allclose(padded[held], pinned[held]):
            return None
        return int((~padded.any(axis=0) & ~held.all(axis=0)).sum())
    for alike in structure.distinct_blocks.values():
        parts = np.array([factor[structure.blocks[number][0]] for number in alike])
        covariances = parts @ parts.swapaxes(1, 2)
        if np.ptp(covariances, axis=0).max() > _ZERO * np.abs(covariances).max():
            return None
    factor = factor / (np.linalg.norm(factor, axis=1, keepdims=True) + 1e-300)
    rest = factor @ factor.T
    spare = []
    for number, (rows, columns) in enumerate(structure.blocks):
        rest[np.ix_(rows, rows)] = 0
        if number in structure.distinct_blocks:
            spare.append(len(columns) - (np.linalg.svd(factor[rows], compute_uv=False) > 1e-10).sum())
    return None if np.abs(rest).max() > _ZERO or min(spare, default=0) < 0 else int(sum(spare))
