"""Which cells of a file or a table hold the members of a pedigree and their parents."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing
from jsdm.inputs.files import FilePath, name_of, suffix_of
from jsdm.inputs.pedigrees import plink
from jsdm.inputs.tables.delimited import SPACES
from jsdm.inputs.tables.headers import hashed_rows
from jsdm.inputs.tables.layout import ROW_NAMES, content_rows, find_layout, take_cells
from jsdm.inputs.tables.read import categorical_names, report_left_out
from jsdm.inputs.tables.sheets import Sheet, read_sheet
from jsdm.inputs.tables.values import MISSING, Cells, is_number, read_columns

RELATIONS = ("id", "sire", "dam")
UNKNOWN = {"", "*", "?", "unknown", *(text.lower() for text in MISSING)}
_ROLES = [
    re.compile(f"#? ?({role})[_. ]?(id)?", re.IGNORECASE)
    for role in ("id|iid|animal|individual|ind", "sire|father|dad|parent[_. ]?1", "dam|mother|mum|mom|parent[_. ]?2")
]
_SEARCHED_ROWS = 20


def pedigree_sheet(path: FilePath, sheet: str | None, separator: str | None, encoding: str | None) -> Sheet:
    """The cells of a pedigree's file. Spaces separate them if nothing else does."""
    if sheet is None and separator is None and (found := plink.read_plink_sheet(path, encoding)):
        return found
    content = read_sheet(path, sheet, separator, encoding)
    fields = content.fields[~hashed_rows(content) & (content.fields > 0)]
    if separator is None and content.separator and len(fields) and np.median(fields) == 1:
        return read_sheet(path, sheet, SPACES, encoding)
    return content


def read_relations(
    path: FilePath, sheet: Sheet, header: int | None, missing: Collection[str], decimal: str | None, categorical: Any
) -> pd.DataFrame:
    """The columns id, sire and dam of a file, and fid if it has families."""
    try:
        rows = content_rows(sheet)
        body = _without_titles(sheet, rows[~hashed_rows(sheet)[rows]])
        if header is None and _lacks_header(sheet, rows, body):
            columns = take_cells(sheet, body, _unnamed_columns(path, sheet, body))
            left_out = np.setdiff1d(rows, body).tolist()
        else:
            layout = find_layout(sheet, header)
            columns = layout.columns
            left_out = layout.left_out
        categorical_names(categorical, columns)
        # Row names are the members only where no column is.
        names = [name for name in columns if name != ROW_NAMES or len(columns) <= len(RELATIONS)]
        if len(names) < len(columns) and _lacks_members(names):
            names = list(columns)
        chosen = {role: columns[names[place]] for role, place in find_roles(names).items()}
        table = _read_together(chosen, sheet.separator, decimal, missing)
    except JsdmError as error:
        raise JsdmError(f"In {name_of(path)}: {error}") from None
    report_left_out(path, sheet, left_out)
    return table


def find_roles(names: list[str]) -> dict[str, int]:
    """The places of id, sire and dam, by name and then as the first of the other columns; and that of any family."""
    if len(names) < len(RELATIONS):
        raise JsdmError("A pedigree needs a row for each member, and three columns: id, sire and dam.")
    usual = plink.usual_names(names)
    named = [next((place for place, name in enumerate(usual) if role.fullmatch(name)), None) for role in _ROLES]
    # A year of birth or a sex would pass for a parent, so places count only where nothing else can be meant.
    by_place = named[1] is named[2] is None and (len(names) == len(RELATIONS) or all(map(str.isdigit, names)))
    if None in named[1:] and not by_place:
        raise JsdmError(
            f"It is unclear which of {listing(names)} hold the parents. Name the pedigree's columns id, sire and dam; "
            "one of them may be empty."
        )
    has_family = "fid" in usual and len(names) > len(RELATIONS)
    family = {"fid": usual.index("fid")} if has_family else {}
    others = (place for place in range(len(names)) if place not in (*named, *family.values()))
    return family | {role: next(others) if place is None else place for role, place in zip(RELATIONS, named)}


def _lacks_members(names: list[str]) -> bool:
    """Whether the parents come first, and no later column is named as the members'."""
    return not any(map(_ROLES[0].fullmatch, names)) and any(role.fullmatch(names[0]) for role in _ROLES[1:])


def _lacks_header(sheet: Sheet, rows: Array, body: Array) -> bool:
    """Whether the first row is a member: no row near it names the columns, and it holds a number, a gap or an id."""
    if not len(body):
        return False
    hashed = hashed_rows(sheet)
    for row in rows[:_SEARCHED_ROWS]:
        is_remark = hashed[row] and sheet.fields[row] != sheet.fields[body[0]]
        if not is_remark and any(role.fullmatch(text) for text in sheet.cells[row].tolist() for role in _ROLES):
            return False
    first = sheet.cells[body[0], : len(plink.COLUMNS)].tolist()[: sheet.fields[body[0]]]
    below = sheet.cells[body[1:]]
    return bool(first[0]) and any(is_number(text) or text.lower() in UNKNOWN or (below == text).any() for text in first)


def _without_titles(sheet: Sheet, rows: Array) -> Array:
    """The rows below any title: one that is shaped unlike the last row, and starts with words that are nobody's id."""
    for place, row in enumerate(rows):
        start = sheet.cells[row, 0]
        is_shaped_alike = sheet.fields[row] == sheet.fields[rows[-1]] and sheet.filled[row].sum() > 1
        is_id = re.fullmatch(r"\S*\d\S*", start) or (sheet.cells[rows[place + 1 :]] == start).any()
        if is_shaped_alike or (start and is_id):
            return rows[place:]
    return rows


def _unnamed_columns(path: FilePath, sheet: Sheet, body: Array) -> dict[str, int]:
    cells = sheet.cells[body]
    if plink.is_plink_file(path) or plink.has_family_first(cells):
        short = sheet.fields[body] < len(plink.COLUMNS)
        if short.any():
            raise JsdmError(f"Line {sheet.describe(body[short.argmax()])} lacks a family, an id or a parent. Mend it.")
        return {name: place for place, name in enumerate(plink.COLUMNS)}
    if suffix_of(path) == ".ped" and plink.has_sexes(cells):
        raise JsdmError(
            "The first column may be a family, as in PLINK, or the member. Add a line that names the columns, "
            "such as 'FID IID PAT MAT ...' or 'id sire dam ...'."
        )
    return {name: place for place, name in enumerate(RELATIONS[: cells.shape[1]])}


def _read_together(
    columns: dict[str, Cells], separator: str | None, decimal: str | None, missing: Collection[str]
) -> pd.DataFrame:
    """Read members and parents as one column, so that an id such as 12E3 is not a number in one and text in another."""
    texts = np.concatenate([columns[role].texts for role in RELATIONS])
    stored = [flags for role in RELATIONS if (flags := columns[role].stored) is not None]
    stacked = Cells(texts, np.concatenate(stored) if stored else None)
    ids = read_columns({"id": stacked}, separator, decimal, {*missing, "*", "?"}, ())["id"]
    table = pd.DataFrame(np.reshape(np.asarray(ids), (len(RELATIONS), -1)).T, columns=list(RELATIONS))
    if "fid" in columns:
        table["fid"] = columns["fid"].texts.tolist()
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))
