"""The cells of one sheet of a workbook, and which of them are merged."""

import datetime
import io
import zipfile
from typing import Any, NamedTuple
from xml.etree import ElementTree

from jsdm.errors import JsdmError, listing, suggestion
from jsdm.inputs.files import FilePath, name_of, read_bytes, suffix_of

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Merge(NamedTuple):
    """The first and last row and column of a merged cell, counted from 0."""

    top: int
    left: int
    bottom: int
    right: int


def read_workbook(path: FilePath, name: str | None) -> tuple[list[list[Any]], list[Merge]]:
    """The values and the merged cells of the named sheet, or else of the only one that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    content = read_bytes(path)
    is_ods = suffix_of(path) == ".ods"
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if name is not None and name not in book.sheet_names:
            raise JsdmError(f"{name_of(path)} has no sheet {name!r}. {suggestion(name, book.sheet_names)}")
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        wanted = visible if name is None else [name]
        sheets = [book.get_sheet_by_name(each, load_merged_cells=not is_ods) for each in wanted]
        sheet = _only_table(sheets, path)
        if sheet is None:
            return [], []
        if is_ods:
            merges = _ods_merges(content, sheet.name)
        else:
            merges = [Merge(*first, *last) for first, last in sheet.merged_cell_ranges]
    except (CalamineError, zipfile.BadZipFile, KeyError, ElementTree.ParseError) as error:
        raise JsdmError(f"{name_of(path)} cannot be read as a workbook: {error}. Save it again as xlsx.") from None
    return sheet.to_python(skip_empty_area=False, preserve_errors=True), merges


def cell_text(value: Any) -> str:
    """A workbook's value as text, with dates in ISO form."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(getattr(value, "value", value))  # A spreadsheet error, such as #DIV/0!, holds its text there.


def _only_table(sheets: list[Any], path: FilePath) -> Any:
    """A sheet of one row or one column holds notes, unless there is no other."""
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
    tables = tables or [sheet for sheet in sheets if sheet.height]
    if len(tables) > 1:
        raise JsdmError(f"{name_of(path)} has the sheets {listing(s.name for s in tables)}. Choose one with sheet=.")
    return tables[0] if tables else None


def _ods_merges(content: bytes, name: str) -> list[Merge]:
    """Calamine does not report these. An OpenDocument cell states its span, and may stand for several alike."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        document = ElementTree.fromstring(archive.read("content.xml"))
    table = next(table for table in document.iter(f"{_ODS}table") if table.get(f"{_ODS}name") == name)
    merges = []
    row = 0
    for cells in table.iter(f"{_ODS}table-row"):
        repeats = _count(cells, "rows-repeated")
        column = 0
        for cell in cells:
            below = _count(cell, "rows-spanned") - 1
            beside = _count(cell, "columns-spanned") - 1
            if (below or beside) and len(cell):
                merges += [Merge(top, column, top + below, column + beside) for top in range(row, row + repeats)]
            column += _count(cell, "columns-repeated")
        row += repeats
    return merges


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_ODS}number-{what}", 1))
