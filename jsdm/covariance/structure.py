"""The structure of Sigma = L L': which entries of L are free."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from jsdm.arrays import Array


@dataclass(frozen=True, eq=False)
class SigmaStructure:
    """The pattern of a factor ``L = [shared columns, diagonal columns]``.

    Attributes
    ----------
    kind
        "indep", "dep" or "latent".
    index
        For each entry of L, the parameter that fills it, or -1.
    pinned
        The value of each entry that no parameter fills.
    blocks
        The rows and columns of each dense block of shared columns.
    rotates
        Whether each block's columns can be rotated without changing the model.
    """

    kind: str
    index: Array
    pinned: Array
    blocks: tuple[tuple[Array, Array], ...]
    rotates: bool = False

    @cached_property
    def size(self) -> int:
        """The number of parameters."""
        return int(self.index.max(initial=-1)) + 1

    @cached_property
    def n_loadings(self) -> int:
        """The number of parameters in the shared columns, which come before those of the diagonal ones."""
        return int(self.index[:, : self.shared].max(initial=-1)) + 1

    @cached_property
    def shared(self) -> int:
        """The number of shared columns."""
        return sum(len(columns) for _, columns in self.blocks)

    @cached_property
    def free(self) -> tuple[Array, Array, Array]:
        """The row, column and parameter of each free entry."""
        rows, columns = np.nonzero(self.index >= 0)
        return rows, columns, self.index[rows, columns]

    @property
    def unique(self) -> bool:
        """Whether there are diagonal columns."""
        return self.index.shape[1] > self.shared

    @cached_property
    def sets(self) -> Array:
        """For each coefficient, the number of its block of shared columns, or -1."""
        sets = np.full(len(self.index), -1)
        for number, (rows, _) in enumerate(self.blocks):
            sets[rows] = number
        return sets

    @cached_property
    def distinct_blocks(self) -> dict[int, list[int]]:
        """The blocks that have the same parameters, by the first of them."""
        alike: dict[bytes, list[int]] = {}
        for number, block in enumerate(self.blocks):
            alike.setdefault(self.index[np.ix_(*block)].tobytes(), []).append(number)
        return {numbers[0]: numbers for numbers in alike.values()}

    def factor(self, parameters: Array) -> Array:
        """L."""
        rows, columns, index = self.free
        factor = self.pinned.copy()
        factor[rows, columns] = parameters[index]
        return factor

    def collect(self, entries: Array) -> Array:
        """Sum a matrix shaped like L, or like its shared columns, over the entries of each parameter."""
        index = self.index[:, : entries.shape[1]]
        return np.bincount(index[index >= 0], entries[index >= 0], self.size)

    def parameters(self, factor: Array) -> Array:
        """The parameters that come closest to a factor."""
        return self.collect(factor) / np.bincount(self.free[2], minlength=self.size)

    def turns(self) -> list[Array]:
        """The generators of the rotations of the shared columns that leave Sigma as it is."""
        pairs = [pair for _, columns in self.blocks for pair in combinations(columns, 2)] if self.rotates else []
        axes = np.eye(self.shared)
        return [np.outer(axes[a], axes[b]) - np.outer(axes[b], axes[a]) for a, b in pairs]

    @cached_property
    def spare(self) -> int:
        """The number of parameters that rotations leave unidentified, which too few pinned loadings do not prevent."""
        if self.rotates or self.kind != "latent" or self.shared < 2:
            return len(self.turns())
        loadings = self.factor(np.random.default_rng(0).normal(size=self.size))[:, : self.shared]
        moves = np.array([loadings @ turn for turn in replace(self, rotates=True).turns()])
        held = moves * (self.index[:, : self.shared] < 0)
        return int(np.subtract(*(np.linalg.matrix_rank(m.reshape(len(m), -1)) for m in (moves, held))))


def most_axes(count: int) -> int:
    """Ledermann's bound: beyond this rank, loadings and Psi outnumber the covariances of `count` traits."""
    return int((2 * count + 1 - np.sqrt(8 * count + 1)) / 2)


def make_structure(
    kind: str,
    sets: Array,
    rank: int = 1,
    unique: Array | None = None,
    ties: Array | None = None,
    constraint: Array | None = None,
) -> SigmaStructure:
    """Lay out a factor.

    Parameters
    ----------
    kind
        "indep", "dep" or "latent".
    sets
        A number for each coefficient; coefficients in different sets have no covariance.
    rank
        Shared columns for each set, in a latent mode.
    unique
        Which coefficients have a diagonal column, in a latent mode.
    ties
        A number for each coefficient; those with the same number have one variance. That is their diagonal column's
        or, in a dep mode, sets whose coefficients have the same numbers have one covariance.
    constraint
        The shared columns of a latent mode, NaN where free.
    """
    count = len(sets)
    members = [np.flatnonzero(sets == s) for s in np.unique(sets)] if kind != "indep" else []
    widths = [len(rows) if kind == "dep" else rank for rows in members]
    own = np.arange(count) if kind == "indep" else np.flatnonzero([] if unique is None else unique)
    shared = sum(widths)
    index = np.full((count, shared + len(own)), -1)
    pinned = np.zeros((count, shared + len(own)))
    blocks = tuple((rows, np.arange(end - width, end)) for rows, width, end in zip(members, widths, np.cumsum(widths)))
    free = np.zeros((count, shared), bool)
    for rows, columns in blocks:
        free[rows[:, None], columns] = np.tri(len(rows), dtype=bool) if kind == "dep" else True
    if constraint is not None:
        pinned[:, :shared] = np.nan_to_num(constraint)
        free &= np.isnan(constraint)
    index[:, :shared][free] = np.arange(free.sum())
    index[own, shared + np.arange(len(own))] = free.sum() + (own if ties is None else ties[own])
    if ties is not None and kind == "dep":
        first: dict[bytes, Array] = {}
        for rows, columns in blocks:
            at = np.ix_(rows, columns)
            index[at] = first.setdefault(ties[rows].tobytes(), index[at])
    used = index >= 0
    index[used] = np.unique(index[used], return_inverse=True)[1]
    return SigmaStructure(kind, index, pinned, blocks, rotates=kind == "latent" and constraint is None)
