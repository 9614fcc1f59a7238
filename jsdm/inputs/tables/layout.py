"""Which rows and columns of a sheet are data, what is left out, and what is too unclear to read."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing
from jsdm.inputs.labels import heads_labels, is_total
from jsdm.inputs.tables import qiime
from jsdm.inputs.tables.headers import Header, check_not_data, find_header, hashed_rows, read_header
from jsdm.inputs.tables.sheets import Sheet
from jsdm.inputs.tables.values import MISSING, Cells, are_numbers, is_number

ROW_NAMES = ""
_COMPARED_ROWS = 5
_FOOT_ROWS = 3
_AVERAGES = ("mean", "average")


@dataclass(frozen=True, eq=False)
class Layout:
    """A sheet's table.

    Attributes
    ----------
    columns
        The cells under each name. Row names are under `ROW_NAMES`.
    coded
        The columns that the file itself declares to be categories.
    left_out
        The rows that hold something, but neither names nor data.
    """

    columns: dict[str, Cells]
    coded: list[str]
    left_out: list[int]


def find_layout(sheet: Sheet, line: int | None) -> Layout:
    """The table below the header, which is on the given line or else is found."""
    rows = content_rows(sheet)
    if line is not None and line not in sheet.lines[rows]:
        raise JsdmError(f"Line {line!r} is empty or past the end, so it is not the header. Lines count from 1.")
    top = find_header(sheet, rows) if line is None else int(np.searchsorted(sheet.lines, line))
    header = read_header(sheet, top)
    below = rows[rows > header.last]
    directives = qiime.find_directives(sheet, below)
    below = np.setdiff1d(below, list(directives.values()))
    body = _data_rows(sheet, below, strict_comments=bool(directives) or qiime.is_id_heading(header.names[0]))
    if not len(body):
        raise JsdmError(f"There are no rows of data below the header on line {sheet.lines[top]}.")
    names = _aligned_names(sheet, header, body)
    if line is None and names == header.names:
        check_not_data(sheet, header.last, body)
    places = _name_columns(sheet, names, body)
    _refuse_other_rows(sheet, header, body, list(places.values()))
    columns = take_cells(sheet, body, places)
    titles = rows[rows < header.first].tolist() if line is None else []
    return Layout(
        qiime.without_missing_terms(sheet, directives, places, columns),
        qiime.categorical_columns(sheet, directives, places),
        titles + np.setdiff1d(below, body).tolist(),
    )


def content_rows(sheet: Sheet) -> Array:
    """The rows that hold anything, apart from the line ``sep=;`` that tells Excel the separator."""
    rows = np.flatnonzero(sheet.filled.any(axis=1))
    if len(rows) and re.fullmatch("sep=.?", sheet.cells[rows[0], 0]):
        rows = rows[1:]
    if not len(rows):
        raise JsdmError("The file is empty.")
    return rows


def take_cells(sheet: Sheet, body: Array, places: dict[str, int]) -> dict[str, Cells]:
    """The cells of some rows, for each name and its column. Text merged across columns goes into each of them."""
    # A slice shares the sheet's memory, which matters for a large table.
    span = slice(body[0], body[-1] + 1) if body[-1] - body[0] == len(body) - 1 else body
    for merge in sheet.merges:
        spanned = [column for column in places.values() if merge.left <= column <= merge.right]
        if len(spanned) < 2 or merge.top not in body:
            continue
        text = sheet.cells[merge.top, merge.left]
        if is_number(text) or len(spanned) == len(places):
            raise JsdmError(
                f"Line {sheet.lines[merge.top]} has {text[:40]!r} in a cell merged across {len(spanned)} columns, so "
                "it is unclear what each of them holds. Unmerge and fill the cells, or delete the line if it is a note."
            )
        sheet.cells[merge.top : merge.bottom + 1, spanned] = text
    return {
        name: Cells(sheet.cells[span, column], None if sheet.stored is None else sheet.stored[span, column])
        for name, column in places.items()
    }


def _data_rows(sheet: Sheet, rows: Array, strict_comments: bool) -> Array:
    """The rows without comments, footnotes and a row of units. With `strict_comments`, no label has a hash."""
    hashed = np.strings.startswith(sheet.cells[rows, 0], "#") if strict_comments else hashed_rows(sheet)[rows]
    if hashed.any() and not hashed.all():
        sample = int(rows[~hashed][0])
        hashed[hashed] = [strict_comments or not _resembles(sheet, row, sample) for row in rows[hashed].tolist()]
        rows = rows[~hashed]
    rows = _without_footnotes(sheet, rows)
    # Quantities that have no unit leave a row of dashes, with no label and no value.
    pairs = sheet.cells[rows[:2]].T.tolist()
    if len(rows) > 1 and all(unit == "" or (unit == "-" and is_number(value)) for unit, value in pairs):
        return rows[1:]
    return rows


def _without_footnotes(sheet: Sheet, rows: Array) -> Array:
    """Phrases that stand alone on their lines, below the first empty line of a table, are notes and not sites."""
    gaps = np.flatnonzero(np.diff(rows) > 1)
    if not len(gaps):
        return rows
    table = rows[: gaps[0] + 1]
    foot = rows[gaps[0] + 1 :]
    if (sheet.filled[foot].sum(axis=1) > 1).any() or (sheet.filled[table].sum(axis=1) == 1).any():
        return rows
    return table if all(" " in "".join(texts) for texts in sheet.cells[foot].tolist()) else rows


def _resembles(sheet: Sheet, row: int, sample: int) -> bool:
    """Whether a row that starts with a hash is laid out like a row of data, so that the hash is part of its label."""
    if sheet.fields[row] != sheet.fields[sample] or sheet.cells[row, 0].startswith("# "):
        return False
    if any(map(is_number, sheet.cells[sample].tolist())):
        return any(map(is_number, sheet.cells[row].tolist()))
    return sheet.filled[row].sum() == sheet.filled[sample].sum()


def _aligned_names(sheet: Sheet, header: Header, body: Array) -> list[str]:
    """The names, moved along if they leave out the row names as R's write.table does. Every row must fit them."""
    names = header.names
    fields = int(sheet.fields[header.last])
    line = sheet.lines[header.last]
    if (sheet.fields[body] == fields + 1).all() and sheet.filled[body, fields].any():
        labels = sheet.cells[body, 0].tolist()
        if len(set(labels)) < len(labels) or _may_hold_decimal_commas(sheet, body):
            raise JsdmError(
                f"Every row has one field more than the header on line {line}. If the first field is a row name, give "
                "it a heading. If a decimal comma splits a number, save the file with semicolons, or give sep=."
            )
        names = [ROW_NAMES, *names[:-1]]
        fields += 1
    last_named = max((column for column, name in enumerate(names) if name), default=0)
    uneven = (sheet.fields[body] <= last_named) | sheet.filled[body, fields:].any(axis=1)
    if uneven.any():
        row = body[uneven.argmax()]
        raise JsdmError(
            f"Line {sheet.describe(row)} has {sheet.fields[row]} fields, but the header on line {line} has {fields}. "
            "Mend or delete the line, or give header= or sep=."
        )
    return names


def _may_hold_decimal_commas(sheet: Sheet, body: Array) -> bool:
    """Whether, in each of the first rows, two neighbouring fields could be the halves of one number."""
    if sheet.separator != "," or sheet.quoted[body].all():
        return False
    return all(
        any(re.fullmatch(r"(.* )?[-+]?\d+,\d+", f"{whole},{part}") for whole, part in pairwise(texts))
        for texts in sheet.cells[body[:_COMPARED_ROWS]].tolist()
    )


def _name_columns(sheet: Sheet, names: list[str], body: Array) -> dict[str, int]:
    """The place of each column that has a name or a value."""
    used = np.asarray(sheet.filled[body].any(axis=0))
    kept = [column for column, name in enumerate(names) if name or used[column]]
    first = names[kept[0]]
    # A spreadsheet that opens a file from write.table puts each name above the column before its own.
    if first and not heads_labels(first) and all(names[column] for column in kept[:-1]) and not names[kept[-1]]:
        labels = sheet.cells[body, kept[0]].tolist()
        if sheet.filled[body, kept[-1]].all() and len(set(labels)) == len(labels):
            raise JsdmError(
                "The last column has values but no name, so the names may all lie one column too far left, above "
                "row names. Move them along, or name the last column."
            )
    labels = [names[column] or (ROW_NAMES if column == kept[0] else f"column {column + 1}") for column in kept]
    if (repeated := pd.Index(labels).duplicated()).any():
        raise JsdmError(f"More than one column is named {listing(pd.Index(labels)[repeated].unique())}. Rename one.")
    return dict(zip(labels, kept))


def _refuse_other_rows(sheet: Sheet, header: Header, body: Array, columns: list[int]) -> None:
    """A row of units or of totals, or a second header, would otherwise pass for one more site."""
    same_start = body[sheet.cells[body, columns[0]] == sheet.cells[header.last, columns[0]]]
    again = same_start[(sheet.cells[same_start] == sheet.cells[header.last]).all(axis=1)]
    if len(again) and len(columns) > 1:
        raise JsdmError(f"Line {sheet.describe(again[0])} repeats the header, so it is not data. Delete it.")
    if len(body) < _FOOT_ROWS:
        return
    first = sheet.cells[body[0], columns].tolist()
    below = sheet.cells[body[1 : 1 + _COMPARED_ROWS]][:, columns].T.tolist()
    if not any(map(is_number, first)):
        words = [text for text, texts in zip(first, below) if text not in MISSING and are_numbers(texts)]
        if words:
            raise JsdmError(
                f"Line {sheet.lines[body[0]]} has {listing(words, 3)} above numbers. If it holds units, delete it; "
                "if it holds the column names, give its line with header=; otherwise correct those cells."
            )
    if _is_unlabelled_sum(sheet, body, columns):
        raise JsdmError(f"Line {sheet.lines[body[-1]]} has no label and holds the sums of the columns. Delete it.")
    for row in body[-_FOOT_ROWS:]:
        column = sheet.filled[row].argmax()
        label = sheet.cells[row, column]
        if (is_total(label) or label.lower() in _AVERAGES) and (sheet.cells[body, column] == label).sum() == 1:
            raise JsdmError(f"Line {sheet.lines[row]} is labelled {label!r}, so it is not data. Delete or rename it.")


def _is_unlabelled_sum(sheet: Sheet, body: Array, columns: list[int]) -> bool:
    """Whether the last row alone lacks a label, and each of its cells is the sum of those above it."""
    labelled = sheet.filled[body, columns[0]]
    if labelled[-1] or not labelled[:-1].all():
        return False
    summed = np.flatnonzero(sheet.filled[body[-1]])
    if len(summed) == 1 and is_number(sheet.cells[body[0], columns[0]]):
        return False  # The first column may be a variable with a gap, and one sum a coincidence.
    texts = np.strings.replace(sheet.cells[np.ix_(body, summed)], ",", ".").astype(object)
    numbers = pd.to_numeric(texts.ravel(), errors="coerce").reshape(texts.shape)
    return bool(numbers[-1].any()) and np.allclose(np.nansum(numbers[:-1], axis=0), numbers[-1])
