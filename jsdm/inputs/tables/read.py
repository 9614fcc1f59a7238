"""Tables in files, as people and programs save them."""

from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Any

import pandas as pd

from jsdm.errors import JsdmError, suggestion, warn
from jsdm.inputs.files import FilePath, name_of
from jsdm.inputs.frames import ROW_NUMBERS
from jsdm.inputs.labels import label_text
from jsdm.inputs.tables.layout import ROW_NAMES, find_layout
from jsdm.inputs.tables.sheets import Sheet, read_sheet
from jsdm.inputs.tables.values import MISSING, as_categories, read_columns
from jsdm.validation import check_choice

_NAMED_ROWS = 4  # in a warning


def read_table(
    path: FilePath,
    *,
    categorical: str | Collection[str] = (),
    sheet: str | None = None,
    header: int | None = None,
    missing: str | float | Collection[str | float] = MISSING,
    decimal: str | None = None,
    sep: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV or TSV file or a workbook, as it was saved.

    The encoding, the separator and the decimal mark are detected. Empty rows, empty columns without a name and spaces
    around cells are left out. So are titles and comments, with a warning that names their lines.

    Parameters
    ----------
    path
        A delimited text file, or a workbook (xlsx, xls, xlsb or ods).
    categorical
        Columns to read as categories, such as numeric codes of habitats.
    sheet
        The name of the sheet, for a workbook with several tables.
    header
        The line that holds the column names, counted from 1. The lines above it are left out without a warning.
    missing
        The texts or numbers that mark a missing value, in place of ``NA``, ``N/A``, ``NaN``, ``NULL``, ``.`` and
        ``-``. An empty cell is always missing, never zero. The text ``None`` is a category like any other.
    decimal
        ``"."`` or ``","``, for a file that leaves it open.
    sep
        The separator of a text file, if not a comma, a semicolon, a tab, a bar or spaces.
    encoding
        The encoding of a text file, if not UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    pandas.DataFrame
        A first column without a name, which is how R and pandas write row names, becomes the index.

    Raises
    ------
    JsdmError
        If the file cannot be read, or can be read in more than one way.
    """
    check_options(header, decimal)
    content = read_sheet(path, sheet, sep, encoding)
    try:
        layout = find_layout(content, header)
        categories = categorical_names(categorical, layout.columns)
        values = read_columns(layout.columns, content.separator, decimal, missing_texts(missing), categories)
    except JsdmError as error:
        raise JsdmError(f"In {name_of(path)}: {error}") from None
    for name in layout.coded:
        if values[name].dtype.kind in "if":  # Text is read as categories anyway.
            values[name] = as_categories(values[name])
    report_left_out(path, content, layout.left_out)
    index = values.pop(ROW_NAMES, None)
    if index is not None and index.dtype.kind == "i":
        index = pd.Index(index, ROW_NUMBERS)
    return pd.DataFrame(values, index=index)


def check_options(header: Any, decimal: Any) -> None:
    """Refuse a header that is no line, and a decimal mark that is none."""
    if header is not None and (isinstance(header, bool) or not isinstance(header, Integral)):
        raise JsdmError(f"header= takes the number of the line with the column names, from 1, not {header!r}.")
    check_choice("decimal", decimal, (None, ".", ","))


def categorical_names(categorical: Any, columns: Collection[str]) -> list[str]:
    """The value of ``categorical=`` as names, each of which must be a column."""
    names = _texts(categorical)
    for name in names:
        if name not in columns:
            raise JsdmError(f"No column {name!r} to read as categories. {suggestion(name, columns)}")
    return names


def missing_texts(missing: Any) -> Collection[str]:
    """The value of ``missing=`` as texts."""
    return MISSING if missing is MISSING else _texts(missing)


def report_left_out(path: FilePath, sheet: Sheet, rows: list[int]) -> None:
    """Name the rows that were not read, so that a row of data is never lost unnoticed."""
    if not rows:
        return
    named = ", ".join(sheet.describe(row) for row in rows[:_NAMED_ROWS])
    rest = f" and {len(rows) - _NAMED_ROWS} more" if len(rows) > _NAMED_ROWS else ""
    lines = "lines" if len(rows) > 1 else "line"
    warn(f"Left out {lines} {named}{rest} of {name_of(path)}, as a title, a note or a row of units.")


def _texts(given: Any) -> list[str]:
    """One value or several, as texts."""
    if given is None:
        return []
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [label_text(value) for value in (given if several else [given])]
