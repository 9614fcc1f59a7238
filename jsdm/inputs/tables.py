"""Tables as people save them: where the header is, which rows are data, and what is too unclear to read."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing, suggestion
from jsdm.inputs.files import FilePath, Sheet, name_of, read_sheet
from jsdm.inputs.labels import is_total
from jsdm.inputs.values import MISSING, clean_text, is_number, read_columns

_ROW_NAMES = ""


def read_table(
    path: FilePath,
    *,
    categorical: str | Collection[str] = (),
    sheet: str | None = None,
    header: int | None = None,
    missing: str | Collection[str] = MISSING,
    decimal: str | None = None,
    sep: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV or TSV file or a workbook, as it was saved.

    The encoding, the separator and the decimal mark are detected. A title above the header, empty rows, empty
    columns without a name and spaces around cells are left out.

    Parameters
    ----------
    path
        A delimited text file, or a workbook (xlsx, xls, xlsb or ods).
    categorical
        Columns to read as categories, such as numeric codes of habitats.
    sheet
        The name of the sheet, for a workbook with several tables.
    header
        The line that holds the column names, counted from 1.
    missing
        The texts that mark a missing value, in place of ``NA``, ``N/A``, ``NaN``, ``NULL``, ``.`` and ``-``.
        An empty cell is always missing, never zero. The text ``None`` is a category like any other.
    decimal
        ``"."`` or ``","``, for a file that leaves it open.
    sep
        The separator, if not a comma, a semicolon, a tab or a bar.
    encoding
        The encoding, if not UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    pandas.DataFrame
        A first column without a name, which is how R and pandas write row names, becomes the index.

    Raises
    ------
    JsdmError
        If the file cannot be read, or can be read in more than one way.
    """
    if decimal not in (None, ".", ","):
        raise JsdmError(f"decimal= takes '.' or ',', not {decimal!r}.")
    categorical, missing = ([value] if isinstance(value, str) else value for value in (categorical, missing))
    content = read_sheet(path, sheet, sep, encoding)
    try:
        columns = _split_columns(content, header)
        for name in categorical:
            if name not in columns:
                raise JsdmError(f"No column {name!r} to read as categories. {suggestion(name, columns)}")
        values = read_columns(columns, content.separator, decimal, missing, categorical)
    except JsdmError as error:
        raise JsdmError(f"In {name_of(path)}: {error}") from None
    return pd.DataFrame(values, index=values.pop(_ROW_NAMES, None))


def _split_columns(sheet: Sheet, header: int | None) -> dict[str, Array]:
    """The cells under each column name."""
    filled = sheet.cells != ""
    rows = np.flatnonzero(filled.any(axis=1))
    if not len(rows):
        raise JsdmError("The file is empty.")
    if header is not None and header not in sheet.lines[rows]:
        raise JsdmError(f"Line {header!r} is empty or past the end, so it is not the header. Lines count from 1.")
    top = _find_header(sheet, filled, rows) if header is None else int(np.searchsorted(sheet.lines, header))
    body = rows[rows > top]
    if len(body) > 1 and all(a == "" or (a == "-" and is_number(b)) for a, b in sheet.cells[body[:2]].T.tolist()):
        body = body[1:]  # A row of units, for quantities that have none.
    if not len(body):
        raise JsdmError(f"There are no rows of data below the header on line {sheet.lines[top]}.")
    names, used = [clean_text(text) for text in sheet.cells[top].tolist()], filled[body].any(axis=0)
    fields = sheet.fields[top]
    if sheet.separator != "," and (sheet.fields[body] == fields + 1).all() and filled[body, fields].any():
        names, fields = ["", *names[:-1]], fields + 1  # R's write.table gives the row names no field in the header.
    kept = [j for j, name in enumerate(names) if name or used[j]]
    named = [j for j in kept if names[j]]
    uneven = (sheet.fields[body] <= max(named, default=0)) | filled[body, fields:].any(axis=1)
    if uneven.any():
        row = body[uneven.argmax()]
        raise JsdmError(
            f"Line {sheet.lines[row]}, which starts {sheet.cells[row, 0][:40]!r}, has {sheet.fields[row]} fields, but "
            f"the header on line {sheet.lines[top]} has {fields}. Mend or delete the line, or give header= or sep=."
        )
    labels = pd.Index([names[j] or (_ROW_NAMES if j == kept[0] else f"column {j + 1}") for j in kept])
    if not labels.is_unique:
        raise JsdmError(f"More than one column is named {listing(labels[labels.duplicated()].unique())}. Rename one.")
    _refuse_other_rows(sheet, body, kept)
    span = slice(body[0], body[-1] + 1) if body[-1] - body[0] == len(body) - 1 else body
    return {label: sheet.cells[span, j] for label, j in zip(labels, kept)}


def _find_header(sheet: Sheet, filled: Array, rows: Array) -> int:
    """The first row that is not a title: one that names every column past the first, or else most of them."""
    rows = rows[:100]
    used = np.flatnonzero(filled[rows].any(axis=0))
    counts = filled[rows].sum(axis=1)
    wide = filled[np.ix_(rows, used[1:])].all(axis=1) | (counts > max(2, len(used) / 2))
    if sheet.separator != "," and len(rows) > 2 and 1 < counts[0] == sheet.fields[rows[0]]:
        wide[0] |= (sheet.fields[rows[1:]] == counts[0] + 1).all() and any(map(is_number, sheet.cells[rows[1]]))
    remark = np.array([re.match("# |sep=", text) is not None for text in sheet.cells[rows, 0].tolist()])
    found = int((wide & ~remark).argmax())
    # Below a row that could be a header with gaps, only names over numbers mark the real one.
    rivals = rows[:found][((counts > 1) & ~remark)[:found]]
    numeric = [any(map(is_number, sheet.cells[row].tolist())) for row in rows[found : found + 2]]
    if len(rivals) and numeric != [False, True]:
        raise JsdmError(
            f"The column names may be on line {sheet.lines[rivals[-1]]} or on line {sheet.lines[rows[found]]}. "
            "Name every column, or give the line with header=."
        )
    return int(rows[found])


def _refuse_other_rows(sheet: Sheet, body: Array, columns: list[int]) -> None:
    """A row of units or of totals would otherwise pass for one more site."""
    if len(body) < 3:
        return
    first, below = sheet.cells[body[0], columns].tolist(), sheet.cells[body[1:6]][:, columns].T.tolist()
    if not any(map(is_number, first)):
        known = [[text for text in texts if text not in MISSING] for texts in below]
        words = [a for a, texts in zip(first, known) if a not in MISSING and texts and all(map(is_number, texts))]
        if words:
            raise JsdmError(
                f"Line {sheet.lines[body[0]]} has {listing(words, 3)} above numbers. If it holds units, delete it; "
                "if it holds the column names, give its line with header=; otherwise correct those cells."
            )
    for row in body[-3:]:
        label = next(text for text in sheet.cells[row].tolist() if text)
        column = sheet.cells[body, sheet.cells[row].tolist().index(label)]
        if is_total(label) and (column == label).sum() == 1:
            raise JsdmError(f"Line {sheet.lines[row]} is labelled {label!r}, so it is not data. Delete or rename it.")
