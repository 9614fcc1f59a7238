"""Merged cells, and numbers that a workbook holds as text."""

import datetime
import zipfile

import openpyxl
import pytest
from openpyxl.utils import range_boundaries

import jsdm

pytestmark = pytest.mark.filterwarnings("ignore:Left out line")
SPACES = ("office", "table", "text")
ODS_TYPE = "application/vnd.oasis.opendocument.spreadsheet"


def save_xlsx(path, rows, merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)


def save_ods(path, rows, merged):
    spans = {}
    for left, top, right, bottom in map(range_boundaries, merged):
        spans |= {(row, column): None for row in range(top, bottom + 1) for column in range(left, right + 1)}
        spans[top, left] = (
            f'table:number-rows-spanned="{bottom - top + 1}" table:number-columns-spanned="{right - left + 1}"'
        )

    def cell(value, span):
        if span is None:
            return "<table:covered-table-cell/>"
        if value is None:
            return "<table:table-cell/>"
        kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        return f"<table:table-cell {span} office:value-type={kind}><text:p>{value}</text:p></table:table-cell>"

    lines = ["".join(cell(v, spans.get((i, j), "")) for j, v in enumerate(row, 1)) for i, row in enumerate(rows, 1)]
    body = "".join(f"<table:table-row>{line}</table:table-row>" for line in lines)
    names = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in SPACES)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", ODS_TYPE)
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {names}><office:body><office:spreadsheet><table:table table:name="one">'
            f"{body}</table:table></office:spreadsheet></office:body></office:document-content>",
        )


@pytest.fixture(params=["xlsx", "ods"])
def read(request, tmp_path):
    def run(rows, merged=(), **options):
        path = tmp_path / f"book.{request.param}"
        {"xlsx": save_xlsx, "ods": save_ods}[request.param](path, rows, merged)
        return jsdm.read_table(path, **options).to_dict("list")

    return run


def test_a_cell_merged_down_fills_its_rows(read):
    rows = [["site", "soil", "pH"], ["a", "bog", 4.125], ["b", None, None], ["c", "fen", None], ["d", None, 7]]
    assert read(rows, ["B2:B3", "B4:B5", "C2:C4"]) == {
        "site": ["a", "b", "c", "d"],
        "soil": ["bog", "bog", "fen", "fen"],
        "pH": [4.125, 4.125, 4.125, 7],
    }


def test_text_merged_across_fills_its_columns(read):
    rows = [["site", "spring", "autumn"], ["a", "dry", None], ["b", "wet", "dry"]]
    assert read(rows, ["B2:C2"]) == {"site": ["a", "b"], "spring": ["dry", "wet"], "autumn": ["dry", "dry"]}


@pytest.mark.parametrize(
    ("head", "merged", "names"),
    [
        ([["Survey", None, None], ["site", "wren", "tit"]], ["A1:C1"], ["site", "wren", "tit"]),
        ([["Survey", None, None], [None] * 3, ["site", "wren", "tit"]], ["A1:C2"], ["site", "wren", "tit"]),
        ([["site", "Birds", None], [None, "wren", "tit"]], ["A1:A2", "B1:C1"], ["site", "wren", "tit"]),
        ([["site", "Birds", None], [None, "wren", "tit"]], ["B1:C1"], ["site", "wren", "tit"]),
        ([[None, "Birds", None], ["site", "wren", "tit"]], ["B1:C1"], ["site", "wren", "tit"]),
        ([["site", "Count", None], [None, 2019, 2020]], ["A1:A2", "B1:C1"], ["site", "2019", "2020"]),
        ([["site", "wren", "tit"], [None] * 3], ["A1:A2", "B1:B2", "C1:C2"], ["site", "wren", "tit"]),
    ],
)
def test_merged_headers(head, merged, names, read):
    found = read([*head, ["a", 1, 2], ["b", 3, 4], ["c", 5, 6]], merged)
    assert found == dict(zip(names, [["a", "b", "c"], [1, 3, 5], [2, 4, 6]]))


def test_names_that_repeat_take_their_groups(read):
    rows = [["site", "May", None, "June", None], [None, "wren", "tit", "wren", "tit"], ["a", 1, 2, 3, 4]]
    expected = {"site": ["a"], "May wren": [1], "May tit": [2], "June wren": [3], "June tit": [4]}
    assert read(rows, ["A1:A2", "B1:C1", "D1:E1"]) == expected


def test_a_column_merged_in_every_row_is_one_column(read):
    rows = [["site", "n", None, "pH"], ["a", 1, None, 5], ["b", 2, None, 6]]
    assert read(rows, ["B1:C1", "B2:C2", "B3:C3"]) == {"site": ["a", "b"], "n": [1, 2], "pH": [5, 6]}


@pytest.mark.parametrize(
    ("rows", "merged", "message"),
    [
        ([["site", "wren", "tit"], ["a", 5, None], ["b", 1, 2]], ["B2:C2"], "Line 2 has '5' in a cell merged"),
        ([["site", "wren", "tit"], ["a", 1, 2], ["Bogs", None, None], ["b", 1, 2]], ["A3:C3"], "Line 3 has 'Bogs'"),
        ([["site", "cover", None, "n"], ["a", 1, 2, 3]], ["B1:C1"], "More than one column is named 'cover'"),
        ([["site", "n"], ["a", "2.217"], ["b", "15"]], [], "'2.217'.*decimal="),
        ([["site", "n", "x"], ["a", "2.217", 0.5], ["b", 15, 1.5]], [], "'2.217'.*decimal="),
    ],
)
def test_what_is_unclear_is_refused(rows, merged, message, read):
    with pytest.raises(jsdm.JsdmError, match=message):
        read(rows, merged)


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_the_decimal_mark_of_text_leaves_true_numbers_alone(options, read):
    rows = [["n", "area", "pH"], ["2.217", "1.020,9", 2.217], ["15", 3.5, -0.005], ["1.300", "12,25", 7]]
    assert read(rows, **options) == {"n": [2217, 15, 1300], "area": [1020.9, 3.5, 12.25], "pH": [2.217, -0.005, 7]}


@pytest.mark.parametrize("options", [{"sep": ";"}, {"encoding": "utf-8"}])
def test_options_for_text_files_are_refused(options, read):
    with pytest.raises(jsdm.JsdmError, match="is a workbook"):
        read([["a", "b"], [1, 2]], **options)


def test_dates_and_times_are_in_iso_form(tmp_path):
    rows = [["when", "n"], [datetime.date(2024, 2, 1), 1], [datetime.datetime(2024, 2, 3, 12), 2]]
    save_xlsx(tmp_path / "book.xlsx", rows, [])
    assert jsdm.read_table(tmp_path / "book.xlsx")["when"].tolist() == ["2024-02-01", "2024-02-03T12:00:00"]
