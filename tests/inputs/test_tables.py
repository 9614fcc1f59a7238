import numpy as np
import openpyxl
import pandas as pd
import pytest

import jsdm
from jsdm.inputs.tables import sheets

CLEAN = "site,pH,cover,shrub\nØ1,5.5,12,None\nb2,6.25,,Few\nc3,-7,0,Many\nd4,8,3,Few\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame(
    {
        "site": ["Ø1", "b2", "c3", "d4"],
        "pH": [5.5, 6.25, -7, 8],
        "cover": [12, np.nan, 0, 3],
        "shrub": ["None", "Few", "Many", "Few"],
    }
)


@pytest.fixture
def read(tmp_path):
    def run(text, saved_as="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(saved_as))
        return jsdm.read_table(tmp_path / "table.csv", **options)

    return run


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        "sep=;\n" + EUROPEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("5.5", '"5,5"').replace("6.25", '"6,25"'),
        CLEAN.replace("-7", "\N{MINUS SIGN}7"),
        CLEAN.rstrip(),
        CLEAN.replace("shrub\n", "shrub\n,-,-,\n"),
        CLEAN.replace("Many", "Ma\0ny"),
        "Survey of 2020\n\n" + CLEAN,
        "Survey,2020,,\n,,,\n" + CLEAN,
        "# exported, with notes, on Monday, by hand\n" + CLEAN,
        *(CLEAN.replace(",,", f",{gap},") for gap in ["NA", ".", "-", "#N/A", " "]),
    ],
)
def test_every_form_gives_the_same_table(text, read):
    pd.testing.assert_frame_equal(read(text), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_every_encoding_gives_the_same_table(encoding, read):
    pd.testing.assert_frame_equal(read(EUROPEAN, encoding), EXPECTED)


@pytest.mark.parametrize("text", ['"","x"\n"a",1\n"b",2\n', "x\ty\na\t1\t3\nb\t2\t4\n"])
def test_row_names_become_the_index(text, read):
    assert read(text)["x"].to_dict() == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("x,y\n007,1\n010,2\n", {}, ["007", "010"]),
        ("x,y\n1.1,1\n1.10,2\n", {}, ["1.1", "1.10"]),
        ("x,y\n12345678901234567,1\n12345678901234568,2\n", {}, ["12345678901234567", "12345678901234568"]),
        ("y,x\n1,+\n2,-\n", {}, ["+", "-"]),
        ("y,x\n1,TRUE\n2,false\n", {}, [True, False]),
        ("y,x\n1,NA\n2,EU\n", {"missing": ""}, ["NA", "EU"]),
        ('y,x\n1.5,"1,234"\n2,5\n', {}, [1234, 5]),
        ("y;x\n1,5;1,234\n2;5\n", {}, [1.234, 5]),
        ("y;x\n1;1.234\n2;5\n", {"decimal": ","}, [1234, 5]),
        ("y;x\n1;1.234,5\n2;5\n", {}, [1234.5, 5]),
        ("y x\n1 2\n3 4\n", {"sep": " "}, [2, 4]),
    ],
)
def test_cells_keep_their_meaning(text, options, values, read):
    assert read(text, **options)["x"].tolist() == values


def test_numeric_codes_can_be_categories(read):
    assert list(read("x,y\n10,1\n2,2\n,3\n", categorical="x")["x"].cat.categories) == [2, 10]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows of data"),
        ("a,b,a\n1,2,3\n", {}, "More than one column is named 'a'"),
        ("a,b,c\n1,2,3\n3,4,5,6\n6,7,8\n", {}, "Line 3.* has 4 fields"),
        ("a,b,c\n1,2,3\n4,5\n", {}, "Line 3.* has 2 fields"),
        ('a,b\n1,"2\n3,4\n', {}, "Line 2.*quote"),
        ("a;b\n1;1,234\n2;5\n", {}, "'b' has '1,234'.*decimal="),
        ("a,b\n,cm\nx,1\ny,2\n", {}, "Line 2 has 'cm'"),
        ("a,b\nx,1\ny,2\nTotal,3\n", {}, "Line 4 is labelled 'Total'"),
        (CLEAN, {"categorical": "shrubs"}, "Did you mean 'shrub'"),
        (CLEAN, {"decimal": ","}, "'pH' has numbers whose decimal mark is not ','"),
        (CLEAN, {"header": 9}, "Line 9"),
        (CLEAN, {"encoding": "ascii"}, "cannot be read as ascii"),
        (CLEAN, {"sheet": "one"}, "not a workbook"),
    ],
)
def test_what_is_unclear_is_refused(text, options, message, read):
    with pytest.raises(jsdm.JsdmError, match=message):
        read(text, **options)


def test_a_table_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_CELLS", 10)
    with pytest.raises(jsdm.JsdmError, match="over 10 cells"):
        read(CLEAN)


def test_workbooks_are_read_and_a_choice_of_sheets_is_left_to_the_user(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "survey.xlsx"
    for row in [["Survey"], [], list(EXPECTED), *EXPECTED.astype(object).where(EXPECTED.notna(), None).values.tolist()]:
        book.active.append(row)
    book.save(path)
    pd.testing.assert_frame_equal(jsdm.read_table(path), EXPECTED)
    book.copy_worksheet(book.active).title = "second"
    book.save(path)
    with pytest.raises(jsdm.JsdmError, match=r"'second'.*sheet="):
        jsdm.read_table(path)
    pd.testing.assert_frame_equal(jsdm.read_table(path, sheet="second"), EXPECTED)
    path.write_text(CLEAN)
    with pytest.raises(jsdm.JsdmError, match="cannot be read as a workbook"):
        jsdm.read_table(path)
