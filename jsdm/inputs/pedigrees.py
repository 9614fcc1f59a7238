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
from jsdm.inputs.files import read_sheet
from jsdm.inputs.frames import as_frame
from jsdm.inputs.inbreeding import additive_variances
from jsdm.inputs.labels import fold_labels, label_text
from jsdm.inputs.tables import read_table
from jsdm.inputs.values import MISSING, clean_text, is_number

_UNKNOWN = {"", "*", "?", "unknown", *(text.lower() for text in MISSING)}
_ROLES = [
    re.compile(f"({role})[_. ]?(id)?", re.IGNORECASE)
    for role in ("id|animal|individual|ind", "sire|father|dad|parent[_. ]?1", "dam|mother|mum|mom|parent[_. ]?2")
]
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


def read_pedigree(path: str | os.PathLike[str], **options: Any) -> Pedigree:
    """Read a table of members and their parents.

    Its columns are those named like id, sire and dam, or else its only three. Rows may come in any order, a parent
    needs no row of its own, and an unknown parent is blank, ``NA``, ``*`` or 0. As in the files of breeding programs,
    spaces may separate the columns, and the header may be left out.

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
    sheet = read_sheet(path, *map(options.get, ("sheet", "sep", "encoding")))
    if sheet.cells.shape[1] == 1 and sheet.separator and not options.get("sep"):
        return read_pedigree(path, **options | {"sep": " "})
    filled = (sheet.cells != "").any(axis=1)
    if options.get("header") is None and _lacks_header(cells := sheet.cells[filled]):
        table = pd.DataFrame(cells.astype(object), sheet.lines[filled])
        return as_pedigree(table.mask(table.isin(np.ravel(options.get("missing", ())))))
    return as_pedigree(read_table(path, **options))


def _lacks_header(cells: Array) -> bool:
    """Whether the first row is a member: no row near it names the columns, and it holds a number, a gap or an id."""
    if not len(cells) or any(role.fullmatch(text) for text in cells[:20].ravel().tolist() for role in _ROLES):
        return False
    first = cells[0, :3].tolist()
    return bool(first[0]) and any(
        is_number(text) or text.lower() in _UNKNOWN or (cells[1:] == text).any() for text in first
    )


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
    listed, known = list(members - {""}), {}
    for member, key in zip(listed, fold_labels(listed)):
        known[key] = "" if key in known else member
    return {parent: known[key] for parent, key in zip(unlisted, fold_labels(unlisted)) if known.get(key)}


def _columns(names: list[str]) -> list[int]:
    """The columns of the member and its parents: those whose names say so, and then the first of the others."""
    named = [next((i for i, name in enumerate(names) if role.fullmatch(str(name))), None) for role in _ROLES]
    # A year of birth or a sex would pass for a parent, so places count only where nothing else can be meant.
    by_place = named[1] is named[2] is None and (len(names) == 3 or all(str(name).isdigit() for name in names))
    if None in named[1:] and not by_place:
        raise JsdmError(
            f"It is unclear which of {listing(names)} hold the parents. Name the pedigree's columns id, sire and dam; "
            "one of them may be empty."
        )
    others = (i for i in range(len(names)) if i not in named)
    return [next(others) if column is None else column for column in named]


def _texts(column: pd.Series) -> list[str]:
    codes, labels = pd.factorize(column)
    texts = [_WHOLE.sub(r"\1", clean_text(label_text(label))) for label in labels.tolist()]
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
