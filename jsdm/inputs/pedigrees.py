"""Pedigrees: members with their two parents, in order of descent."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing
from jsdm.inputs.frames import as_frame
from jsdm.inputs.labels import label_text
from jsdm.inputs.tables import read_table
from jsdm.inputs.values import MISSING

_UNKNOWN = {"", "*", "?", "unknown", *(text.lower() for text in MISSING)}
_ROLES = ("id|animal|individual|ind", "sire|father", "dam|mother")
_WHOLE = re.compile(r"^(\d+)\.0$")
_COMPILED_FROM = 500  # members, below which plain Python beats loading compiled code


@dataclass(frozen=True, eq=False)
class Pedigree:
    """Members sorted by generation and then by label, so that parents come before their offspring.

    Attributes
    ----------
    labels
        The members, with the parents that had no row of their own.
    parents
        The positions of each member's sire and dam, -1 where unknown.
    generation
        0 for founders, and otherwise one more than that of the later parent.
    """

    labels: tuple[str, ...]
    parents: Array
    generation: Array

    def __repr__(self) -> str:
        return f"Pedigree({len(self.labels)} members, {self.generation[-1] + 1} generations)"

    def to_frame(self) -> pd.DataFrame:
        """The table of id, sire and dam, with each member's generation and coefficient of inbreeding."""
        sire, dam = np.array([*self.labels, None], object)[self.parents.T]
        relations = {"id": self.labels, "sire": sire, "dam": dam}
        return pd.DataFrame(relations | {"generation": self.generation, "inbreeding": self.variances[0] - 1})

    @cached_property
    def variances(self) -> tuple[Array, Array]:
        """Each member's additive variance 1 + F, and the part of it that its parents do not explain."""
        compute = _variances
        if len(self.labels) >= _COMPILED_FROM:
            from numba import njit

            compute = njit(cache=True)(_variances)
        return compute(self.parents, self.generation, np.lexsort((*self.parents.T, self.generation)))


def read_pedigree(path: str | os.PathLike[str], **options: Any) -> Pedigree:
    """Read a table of members and their parents.

    Its columns are those named like id, sire and dam, or else its first three. Rows may come in any order, a parent
    needs no row of its own, and an unknown parent is blank, ``NA``, ``*`` or 0.

    Parameters
    ----------
    path
        A delimited text file or a workbook.
    **options
        As for `read_table`.

    Returns
    -------
    Pedigree
    """
    return as_pedigree(read_table(path, **options))


def as_pedigree(pedigree: Any) -> Pedigree:
    """A `Pedigree` from itself, a table or a path."""
    if isinstance(pedigree, Pedigree):
        return pedigree
    if isinstance(pedigree, str | os.PathLike):
        return read_pedigree(pedigree)
    family = _families(as_frame(pedigree, "pedigree"))
    labels = sorted({*family, *(parent for pair in family.values() for parent in pair)} - {""})
    position = {label: i for i, label in enumerate(labels)} | {"": -1}
    parents = np.array([[position[parent] for parent in family.get(label, ("", ""))] for label in labels])
    generation = _generations(parents, labels)
    order = np.argsort(generation, kind="stable")
    rank = np.append(np.argsort(order), -1)
    return Pedigree(tuple(labels[i] for i in order.tolist()), rank[parents[order]], generation[order])


def _families(table: pd.DataFrame) -> dict[str, tuple[str, ...]]:
    """Each listed member's two parents; an unknown one is the empty text."""
    if table.index.name is not None or (table.shape[1] == 2 and not isinstance(table.index, pd.RangeIndex)):
        table = table.reset_index(allow_duplicates=True)
    if table.shape[1] < 3 or not len(table):
        raise JsdmError("A pedigree needs a row for each member, and three columns: id, sire and dam.")
    members, sires, dams = (_texts(table.iloc[:, column]) for column in _columns(list(table.columns)))
    # 0 marks an unknown parent, unless it is a member whose own parents are marked some other way.
    if not any(member == "0" and "0" not in pair for member, *pair in zip(members, sires, dams)):
        members, sires, dams = (["" if text == "0" else text for text in texts] for texts in (members, sires, dams))
    family: dict[str, tuple[str, ...]] = {}
    for row, member, pair in zip(table.index, members, zip(sires, dams)):
        if not member and any(pair):
            raise JsdmError(f"Row {row} of the pedigree has parents but no id. Fill it in, or leave the row out.")
        if member and family.setdefault(member, pair) != pair:
            raise JsdmError(f"{member!r} has two rows in the pedigree, with different parents. Keep the right one.")
    if not family:
        raise JsdmError("The pedigree has no ids. Its columns must be id, sire and dam.")
    return family


def _columns(names: list[str]) -> list[int]:
    """The columns of the member and its parents: those whose names say so, and then the first of the others."""
    patterns = [re.compile(f"({role})[_. ]?(id)?", re.IGNORECASE) for role in _ROLES]
    named = [next((i for i, name in enumerate(names) if pattern.fullmatch(str(name))), None) for pattern in patterns]
    others = (i for i in range(len(names)) if i not in named)
    return [next(others) if column is None else column for column in named]


def _texts(column: pd.Series) -> list[str]:
    codes, labels = pd.factorize(column)
    texts = [_WHOLE.sub(r"\1", label_text(label).strip()) for label in labels.tolist()]
    return np.array([*("" if text.lower() in _UNKNOWN else text for text in texts), ""], object)[codes].tolist()


def _generations(parents: Array, labels: list[str]) -> Array:
    """Walk up from each member in turn; meeting the walk's own path is a cycle."""
    unseen, on_path = -2, -3
    pairs, generation = parents.tolist(), [unseen] * len(labels) + [-1]
    for first in range(len(labels)):
        path = [first]
        while path:
            sire, dam = pairs[path[-1]]
            parent = sire if generation[sire] < -1 else dam
            generation[path[-1]] = on_path
            if generation[parent] == on_path:
                cycle = [labels[member] for member in path[path.index(parent) :]]
                raise JsdmError(
                    f"{labels[parent]!r} is its own ancestor in the pedigree, through {listing(cycle, 12)}. "
                    "Correct the parents of one of them."
                )
            if generation[parent] == unseen:
                path.append(parent)
            else:
                generation[path.pop()] = 1 + max(generation[sire], generation[dam])
    return np.array(generation[:-1])


def _variances(parents: Array, generation: Array, order: Array) -> tuple[Array, Array]:
    """Meuwissen and Luo's method: a variance sums each ancestor's own part times the square of its share of the genes.

    `order` runs by generation, with full siblings together. Ancestors wait in one linked list for each generation.
    """
    count = len(parents)
    total, own, share = np.zeros(count + 1), np.ones(count), np.zeros(count)  # an unknown parent reads total[-1]
    head, following = np.full(generation[-1] + 1, -1), np.full(count, -1)
    last = order[0]
    for member in order:
        sire, dam = parents[member, 0], parents[member, 1]
        own[member] = 1 - (total[sire] + total[dam]) / 4
        if sire < 0 or dam < 0:
            total[member] = 1.0
        elif sire == parents[last, 0] and dam == parents[last, 1]:
            total[member] = total[last]
        else:
            share[member], head[generation[member]], following[member] = 1.0, member, -1
            for depth in range(generation[member], -1, -1):
                ancestor, head[depth] = head[depth], -1
                while ancestor >= 0:
                    total[member] += share[ancestor] ** 2 * own[ancestor]
                    for side in range(2):
                        if (parent := parents[ancestor, side]) >= 0:
                            if share[parent] == 0:
                                following[parent], head[generation[parent]] = head[generation[parent]], parent
                            share[parent] += max(share[ancestor] / 2, 1e-150)
                    share[ancestor] = 0.0
                    ancestor = following[ancestor]
        last = member
    return total[:count], own
