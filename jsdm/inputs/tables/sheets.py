"""The cells of a delimited file or a workbook, before any of them has a meaning."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from jsdm.arrays import Array
from jsdm.errors import JsdmError
from jsdm.inputs.files import FilePath, name_of, open_text, suffix_of
from jsdm.inputs.tables.delimited import Row, find_separator, split_rows
from jsdm.inputs.tables.workbooks import WORKBOOKS, Merge, cell_text, read_workbook

MAX_CELLS = 200_000_000
_BATCH_ROWS = 1024
_TEXT = np.dtypes.StringDType()


@dataclass(frozen=True, eq=False)
class Sheet:
    """Cells as stripped text, rows by columns.

    Attributes
    ----------
    lines, fields, quoted
        Each row's line in the file, the number of fields that it had there, and whether it opened with a quote.
    separator
        None for a workbook.
    stored
        Which cells a workbook holds as numbers and not as text.
    merges
        A workbook's merged cells. Each one's value fills its first column, and its other columns are empty.
    """

    cells: Array
    lines: Array
    fields: Array
    quoted: Array
    separator: str | None
    stored: Array | None = None
    merges: tuple[Merge, ...] = ()

    @cached_property
    def filled(self) -> Array:
        """Which cells hold anything."""
        return self.cells != ""

    def describe(self, row: int) -> str:
        """A row as messages name it."""
        start = next((text for text in self.cells[row].tolist() if text), "")
        return f"{self.lines[row]} ({start[:40]!r})"


def read_sheet(path: FilePath, sheet: str | None, separator: str | None, encoding: str | None) -> Sheet:
    """The cells of a delimited file, or of one sheet of a workbook."""
    if suffix_of(path) in WORKBOOKS:
        if separator is not None or encoding is not None:
            raise JsdmError(f"{name_of(path)} is a workbook, so sep= and encoding= do not apply. Leave them out.")
        return _workbook_sheet(path, sheet)
    text = open_text(path, encoding)
    if sheet is not None:
        raise JsdmError(f"{name_of(path)} is not a workbook, so it has no sheet {sheet!r}.")
    if separator is None:
        separator = find_separator(text)
    if not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n':
        raise JsdmError(f"sep= takes one character other than a quote or a line end, not {separator!r}.")
    try:
        return gather(split_rows(text, separator), separator)
    except JsdmError as error:
        raise JsdmError(f"In {name_of(path)}: {error}") from None


def gather(rows: Iterable[Row], separator: str | None) -> Sheet:
    """Pack the rows a batch at a time, since a Python string for every cell of a large table takes gigabytes."""
    rows = iter(rows)
    batches: list[Array] = []
    lines: list[int] = []
    fields: list[int] = []
    quoted: list[bool] = []
    width = 1
    while batch := list(islice(rows, _BATCH_ROWS)):
        lines += [row.line for row in batch]
        fields += [len(row.fields) for row in batch]
        quoted += [row.quoted for row in batch]
        width = max(width, *fields[-len(batch) :])
        if len(lines) * width > MAX_CELLS:
            raise JsdmError(f"The table has over {MAX_CELLS:,} cells. Read it with pandas or Polars instead.")
        padded = [row.fields + [""] * (width - len(row.fields)) for row in batch]
        batches.append(np.strings.strip(np.array(padded, _TEXT)))
    cells = np.zeros((len(lines), width), _TEXT, order="F")
    end = len(lines)
    while batches:
        packed = batches.pop()
        cells[end - len(packed) : end, : packed.shape[1]] = packed
        end -= len(packed)
    return Sheet(cells, np.array(lines, int), np.array(fields, int), np.array(quoted, bool), separator)


def _workbook_sheet(path: FilePath, name: str | None) -> Sheet:
    values, merges = read_workbook(path, name)
    sheet = gather((Row(line, list(map(cell_text, row))) for line, row in enumerate(values, 1)), None)
    stored = np.array([[isinstance(value, float) for value in row] for row in values], bool)
    stored = stored.reshape(sheet.cells.shape)
    height, width = sheet.cells.shape
    # A merged cell may reach past the last value of the sheet, or hold nothing at all.
    merges = [
        merge._replace(bottom=min(merge.bottom, height - 1), right=min(merge.right, width - 1))
        for merge in merges
        if merge.top < height and merge.left < width and sheet.cells[merge.top, merge.left]
    ]
    for top, left, bottom, right in merges:
        sheet.cells[top : bottom + 1, left] = sheet.cells[top, left]
        sheet.cells[top : bottom + 1, left + 1 : right + 1] = ""
        stored[top : bottom + 1, left] = stored[top, left]
    return replace(sheet, stored=stored, merges=tuple(merges))
