"""A file's text, or the cells of a delimited file or a workbook, before any of it has a meaning."""

import csv
import datetime
import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing, suggestion

FilePath = str | os.PathLike[str]
MAX_CELLS = 200_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_TEXT = np.dtypes.StringDType()


@dataclass(frozen=True, eq=False)
class Sheet:
    """Cells as stripped text, with each row's line in the file and the number of fields that it had there."""

    cells: Array
    lines: Array
    fields: Array
    separator: str | None


def open_text(path: FilePath, encoding: str | None = None) -> TextIO:
    """A file as a stream of text, in which every kind of line end reads alike."""
    import chardet

    raw = _read_bytes(path)
    encoding = encoding or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise JsdmError(f"{name_of(path)} is not a text file. Save it again as text in UTF-8.")
    try:
        raw.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise JsdmError(f"{name_of(path)} cannot be read as {encoding}: {error}. Save it again in UTF-8.") from None
    return io.TextIOWrapper(io.BytesIO(raw), encoding)


def name_of(path: FilePath) -> str:
    """A file as messages name it."""
    return repr(Path(path).name)


def read_sheet(path: FilePath, sheet: str | None, separator: str | None, encoding: str | None) -> Sheet:
    """The cells of a delimited file, or of one sheet of a workbook."""
    if isinstance(path, str | os.PathLike) and Path(path).suffix.lower() in _WORKBOOKS:
        return _gather(enumerate(_workbook_rows(path, sheet), 1), None, path)
    import clevercsv

    text = open_text(path, encoding)
    if sheet is not None:
        raise JsdmError(f"{name_of(path)} is not a workbook, so it has no sheet {sheet!r}.")
    if separator is None:
        sample = "".join(line[:2000].rstrip("\n").replace("\0", "") + "\n" for line in islice(text, 40))
        dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"]) if sample.strip() else None
        separator = getattr(dialect, "delimiter", "") or ","
        text.seek(0)
    if len(separator) != 1:
        raise JsdmError(f"sep= takes one character, not {separator!r}.")
    return _gather(_delimited_rows(text, separator, path), separator, path)


def _read_bytes(path: FilePath) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise JsdmError(f"Expected the path of a file, not {type(path).__name__}.")
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise JsdmError(f"Cannot read {os.fspath(path)[:200]!r}: {error.strerror}.") from None


def _delimited_rows(text: TextIO, separator: str, path: FilePath) -> Iterator[tuple[int, list[str]]]:
    reader, line = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise JsdmError(f"Line {line} of {name_of(path)} has a stray or unclosed quote ({error}). Mend it.") from None


def _workbook_rows(path: FilePath, name: str | None) -> Iterator[list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(_read_bytes(path)))
        if name is not None and name not in book.sheet_names:
            raise JsdmError(f"{name_of(path)} has no sheet {name!r}. {suggestion(name, book.sheet_names)}")
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        wanted = visible if name is None else [name]
        sheets = [book.get_sheet_by_name(each, load_merged_cells=False) for each in wanted]
    except CalamineError as error:
        raise JsdmError(f"{name_of(path)} cannot be read as a workbook: {error}. Save it again as xlsx.") from None
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1] or [s for s in sheets if s.height]
    if len(tables) > 1:
        raise JsdmError(f"{name_of(path)} has the sheets {listing(s.name for s in tables)}. Choose one with sheet=.")
    for sheet in tables:
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True):
            yield [_cell_text(value) for value in row]


def _cell_text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(getattr(value, "value", value))  # A spreadsheet error, such as #DIV/0!, holds its text there.


def _gather(rows: Iterable[tuple[int, list[str]]], separator: str | None, path: FilePath) -> Sheet:
    """Pack the rows a batch at a time, since a Python string for every cell of a large table takes gigabytes."""
    rows, batches, lines, fields, width = iter(rows), [], [], [], 0
    while batch := list(islice(rows, 1024)):
        lines += [line for line, _ in batch]
        fields += [len(row) for _, row in batch]
        width = max(width, *fields[-len(batch) :])
        if len(lines) * width > MAX_CELLS:
            raise JsdmError(f"{name_of(path)} has over {MAX_CELLS:,} cells. Read it with pandas or Polars instead.")
        batches.append(np.strings.strip(np.array([row + [""] * (width - len(row)) for _, row in batch], _TEXT)))
    cells, end = np.zeros((len(lines), width), _TEXT, order="F"), len(lines)
    while batches:
        packed = batches.pop()
        cells[end - len(packed) : end, : packed.shape[1]] = packed
        end -= len(packed)
    return Sheet(cells, np.array(lines, int), np.array(fields, int), separator)
