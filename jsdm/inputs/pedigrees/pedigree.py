"""Pedigrees: members with their two parents, in order of descent."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing, warn
from jsdm.inputs.files import FilePath
from jsdm.inputs.frames import as_frame
from jsdm.inputs.labels import fold_labels, label_text
from jsdm.inputs.pedigrees.columns import RELATIONS, UNKNOWN, find_roles, pedigree_sheet, read_relations
from jsdm.inputs.pedigrees.inbreeding import additive_variances
from jsdm.inputs.tables.read import check_options, missing_texts
from jsdm.inputs.tables.values import MISSING, clean_text

_WHOLE = re.compile(r"^(\d+)\.0$")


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
        return additive_variances(self.parents, self.generation)


def read_pedigree(
    path: FilePath,
    *,
    categorical: str | Collection[str] = (),
    sheet: str | None = None,
    header: int | None = None,
    missing: str | float | Collection[str | float] = MISSING,
    decimal: str | None = None,
    sep: str | None = None,
    encoding: str | None = None,
) -> Pedigree:
    """Read a table of members and their parents.

    Its columns are those named like id, sire and dam, or else its only three. Rows may come in any order, a parent
    needs no row of its own, and an unknown parent is blank, ``NA``, ``*`` or 0. As in the files of breeding programs,
    spaces may separate the columns, and the header may be left out.

    PLINK's fam, ped and psam files start with a family. If an id occurs in several families, every member is labelled
    by its family and its id, as in ``F1_2``.

    Parameters
    ----------
    path
        A delimited text file or a workbook.
    categorical, sheet, header, missing, decimal, sep, encoding
        As for `read_table`. Members and parents are always labels, whether or not they are `categorical`.

    Returns
    -------
    Pedigree
    """
    check_options(header, decimal)
    content = pedigree_sheet(path, sheet, sep, encoding)
    return as_pedigree(read_relations(path, content, header, missing_texts(missing), decimal, categorical))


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
    places = find_roles([str(name) for name in table.columns])
    members, sires, dams = (_texts(table.iloc[:, places[role]]) for role in RELATIONS)
    # 0 marks an unknown parent, unless it is a member whose own parents are marked some other way.
    if not any(member == "0" and "0" not in pair for member, *pair in zip(members, sires, dams)):
        members, sires, dams = (["" if text == "0" else text for text in texts] for texts in (members, sires, dams))
    if "fid" in places:
        members, sires, dams = _within_families(_texts(table.iloc[:, places["fid"]]), members, sires, dams)
    spelling = _spellings(set(members), {*sires, *dams})
    sires, dams = ([spelling.get(text, text) for text in texts] for texts in (sires, dams))
    family: dict[str, tuple[str, ...]] = {}
    for row, member, pair in zip(table.index, members, zip(sires, dams)):
        if not member and any(pair):
            raise JsdmError(f"Row {row} of the pedigree has parents but no id. Fill it in, or leave the row out.")
        if member and family.setdefault(member, pair) != pair:
            raise JsdmError(f"{member!r} has two rows in the pedigree, with different parents. Keep the right one.")
    if not family:
        raise JsdmError("The pedigree has no ids. Its columns must be id, sire and dam.")
    return family


def _spellings(members: set[str], parents: set[str]) -> dict[str, str]:
    """The member that each parent without a row stands for, where they differ only as spellings of a label do."""
    if not (unlisted := list(parents - members - {""})):
        return {}
    listed = list(members - {""})
    known = {}
    for member, key in zip(listed, fold_labels(listed)):
        known[key] = "" if key in known else member
    return {parent: known[key] for parent, key in zip(unlisted, fold_labels(unlisted)) if known.get(key)}


def _within_families(families: list[str], members: list[str], sires: list[str], dams: list[str]) -> list[list[str]]:
    """Members and parents, each with its family in front if the ids alone do not tell the members apart."""
    listed = {(family, member) for family, member in zip(families, members) if member}
    if len(listed) == len({member for _, member in listed}):
        return [members, sires, dams]
    labels = [
        [f"{family}_{text}" if text else "" for family, text in zip(families, texts)]
        for texts in (members, sires, dams)
    ]
    warn(
        "The pedigree uses the same ids in several families, so each member is labelled by its family and its id, as "
        f"in {max(labels[0])!r}. Label the data alike."
    )
    return labels


def _texts(column: pd.Series) -> list[str]:
    codes, labels = pd.factorize(column)
    texts = [_WHOLE.sub(r"\1", clean_text(label_text(label))) for label in labels.tolist()]
    return np.array([*("" if text.lower() in UNKNOWN else text for text in texts), ""], object)[codes].tolist()


def _generations(parents: Array, labels: list[str]) -> Array:
    """Walk up from each member in turn; meeting the walk's own path is a cycle."""
    unseen = -2
    on_path = -3
    pairs = parents.tolist()
    generation = [unseen] * len(labels) + [-1]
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
