"""Where the header and the data are, in the files of R, BIOM, QIIME and MetaPhlAn."""

import numpy as np
import pandas as pd
import pytest

import jsdm

pytestmark = pytest.mark.filterwarnings("error::jsdm.JsdmWarning")
LINEAGES = [f"k__A;p__B;c__C;o__D;s__{i}" for i in range(12)]


@pytest.fixture
def read(tmp_path):
    def run(text, **options):
        (tmp_path / "table.txt").write_text(text)
        return jsdm.read_table(tmp_path / "table.txt", **options)

    return run


def write_table(columns, row_names, sep, quote, decimal):
    """Text as R's write.table lays it out, with no field in the header for the row names."""

    def field(value):
        return f"{quote}{value}{quote}" if isinstance(value, str) else str(value).replace(".", decimal)

    rows = zip(*([row_names] if row_names else []), *columns.values())
    return "".join(sep.join(map(field, row)) + "\n" for row in [list(columns), *rows])


@pytest.mark.parametrize("quote", ['"', ""])
@pytest.mark.parametrize(("sep", "decimal"), [(" ", "."), ("\t", "."), (";", ","), (",", "."), (" ", ","), ("\t", ",")])
@pytest.mark.parametrize("row_names", [["low", "mid", "top"], ["1", "2", "3"], None])
@pytest.mark.parametrize(
    "columns",
    [
        {"depth": [0.5, 1.25, 3.5]},
        {"depth": [0.5, 1.25, 3.5], "soil": ["peat", "clay", "peat"]},
        {"soil": ["peat", "clay", "peat"], "depth": [0.5, 1.25, 3.5], "pH": [4.5, 6.5, 5.5]},
    ],
)
def test_write_table_in_every_form(columns, row_names, sep, decimal, quote, read):
    text = write_table(columns, row_names, sep, quote, decimal)
    if (sep, decimal, quote) == (" ", ",", "") and len(columns) + bool(row_names) == 2 and text.endswith("5\n"):
        # The line "low 0,5" may also be the row "low 0" with the value 5.
        with pytest.raises(jsdm.JsdmError, match="sep="):
            read(text)
        table = read(text, sep=" ")
    else:
        table = read(text)
    assert table.to_dict("list") == columns
    assert list(map(str, table.index)) == (row_names or ["0", "1", "2"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"soil"\n"a" "peat"\n"b" "clay"\n', {"soil": {"a": "peat", "b": "clay"}}),
        ("soil\ns1\tpeat\ns2\tclay\ns3\tpeat\n", {"soil": {"s1": "peat", "s2": "clay", "s3": "peat"}}),
        ("height\n1 240\n2 990\n", {"height": {1: 240, 2: 990}}),
        ('"1","2"\n"a",3,4\n"b",5,6\n', {"1": {"a": 3, "b": 5}, "2": {"a": 4, "b": 6}}),
        ("species\nPuma concolor\nCanis lupus\n", {"species": {0: "Puma concolor", 1: "Canis lupus"}}),
        ("taxon\nk;p;c\nk;p;d\n", {"taxon": {0: "k;p;c", 1: "k;p;d"}}),
        ("#SampleID\t1\n#q2:types\tnumeric\na\t5\n", {"#SampleID": {0: "a"}, "1": {0: 5}}),
        ("site\nplot 1\nplot 2\n", {"site": {0: "plot 1", 1: "plot 2"}}),
        ("date\n1 May 2024\n2 May 2024\n", {"date": {0: "1 May 2024", 1: "2 May 2024"}}),
        (
            "soil,site name\nbog,plot 1\nfen,plot 2\n",
            {"soil": {0: "bog", 1: "fen"}, "site name": {0: "plot 1", 1: "plot 2"}},
        ),
        ("site;depth, m\na;1,5\nb;2,5\n", {"site": {0: "a", 1: "b"}, "depth, m": {0: 1.5, 1: 2.5}}),
        ("site,n\n#1,3\n#2,4\n", {"site": {0: "#1", 1: "#2"}, "n": {0: 3, 1: 4}}),
        ("site,n\na,3\n#b,4\n", {"site": {0: "a", 1: "#b"}, "n": {0: 3, 1: 4}}),
        ("# x,y\n1,3\n2,4\n", {"# x": {0: 1, 1: 2}, "y": {0: 3, 1: 4}}),
    ],
)
def test_narrow_tables_keep_every_row(text, expected, read):
    assert read(text).to_dict() == expected


@pytest.mark.parametrize("sep", [",", "\t", " "])
@pytest.mark.parametrize("inner", [";", "|"])
@pytest.mark.parametrize("names", [["taxon", "S0"], ["taxon", "1", "2"], ["#OTU_ID", "S0", "S1"]])
def test_a_lineage_is_one_cell(names, inner, sep, read):
    lineages = [lineage.replace(";", inner) for lineage in LINEAGES]
    rows = [names, *([lineage, *[str(i)] * (len(names) - 1)] for i, lineage in enumerate(lineages))]
    table = read("".join(sep.join(row) + "\n" for row in rows))
    assert table.to_dict("list") == {names[0]: lineages} | {name: list(range(12)) for name in names[1:]}


def test_a_biom_table_goes_straight_to_long_data(read):
    text = "# Constructed from biom file\n#OTU ID\t10\t11\ttaxonomy\n7\t1.0\t0.0\tk__A; p__B\n9\t5.0\t2.0\tk__A; p__C\n"
    with pytest.warns(jsdm.JsdmWarning, match="line 1 .'# Constructed"):
        counts = read(text)
    sites = read("#SampleID\tpH\n11\t7\n10\t4\n")
    with pytest.warns(jsdm.JsdmWarning, match="Left out 'taxonomy'"):
        long = jsdm.to_long(counts, sites)
    assert sorted(zip(long["trait"], long["pH"], long["value"])) == [("7", 4, 1), ("7", 7, 0), ("9", 4, 5), ("9", 7, 2)]


@pytest.mark.parametrize(
    ("head", "first"),
    [
        ("#mpa_v30\n#metaphlan a.fa --input_type fasta\n#SampleID\tAnalysis\n#clade_name\ttaxid\tA\n", "#clade_name"),
        ("#mpa_vJan21\nclade_name\ttaxid\tA\n", "clade_name"),
        ("ID\ttaxid\tA\n#SampleID\tAnalysis\tAnalysis\n", "ID"),
    ],
)
def test_metaphlan_profiles(head, first, read):
    with pytest.warns(jsdm.JsdmWarning, match="Left out line"):
        table = read(head + "k__B\t2\t100.0\nk__B|p__A\t2|20\t65.5\nk__B|p__A|c__A\t2|20|17\t34.5\n")
    assert list(table) == [first, "taxid", "A"]
    assert table["A"].tolist() == [100, 65.5, 34.5]


def test_qiime_directives_are_obeyed(read):
    text = (
        "id\tsubject\tdays\n#q2:types\tcategorical\tnumeric\n#q2:missing\t\tINSDC:missing\n"
        "A\t2\t0\nB\t1\tnot collected\nC\t2\t30\n"
    )
    table = read(text)
    assert list(table["subject"].cat.categories) == [1, 2]
    np.testing.assert_array_equal(table["days"], [0, np.nan, 30])


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("Survey\nsite\tn\na\t1\nb\t2\n", "line 1 "),
        ("Survey, spring\nsite;n\na;1\nb;2\n", "line 1 "),
        ("Birds of 2020\nsite n\na 1\nb 2\n", "line 1 "),
        ("#made,2020\nsite,n\na,1\nb,2\n", "line 1 "),
        ("site,n\na,1\nb,2\n,\nSource: a survey,\n", "line 5 "),
        ("site,n\n,-\na,1\nb,2\n", "line 2 "),
        ("site,n\n# first day\na,1\n# c,5\nb,2\n#end\n", "lines 2 .*4 .*6 "),
        ("sample-id\tn\na\t1\n#c\t5\nb\t2\n", "line 3 "),
        ("#SampleID\tn\n#An example\na\t1\nb\t2\n", "line 2 "),
    ],
)
def test_every_row_left_out_is_named(text, lines, read):
    with pytest.warns(jsdm.JsdmWarning, match=f"Left out {lines}"):
        assert read(text).to_numpy().tolist() == [["a", 1], ["b", 2]]


def test_a_given_header_needs_no_warning(read):
    assert read("Survey,\n101,102\n1,2\n3,4\n", header=2).to_dict("list") == {"101": [1, 3], "102": [2, 4]}


def test_a_doubtful_header_is_pointed_out(read):
    with pytest.warns(jsdm.JsdmWarning, match="Line 1 .*numbers where the column names"):
        assert list(read("Puma,3\nCanis,4\nLynx,5\n")) == ["Puma", "3"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("s1,3,0\ns2,1,4\ns3,2,2\n", {}, "numbers where the column names.*header=1"),
        ("0.5 1.5\n2.5 3.5\n4.5 5.5\n", {}, "numbers where the column names"),
        ("site,pH\na,5,5\nb,6,25\n", {}, "one field more.*decimal comma"),
        ("x\ty\na\t1\t2\na\t3\t4\n", {}, "one field more.*row name"),
        ("depth,pH,flow,\na,1,2,5\nb,3,4,6\n", {}, "one column too far left"),
        ("soil\nlow\tpeat\ntop\tclay\n", {}, "line 1 or on line 2"),
        ("site,n\na,1\nsite,n\nb,2\n", {}, "Line 3 .*repeats the header"),
        ("site,n,x\na,1,0.5\nb,2,1\n,3,1.5\n", {}, "Line 4 has no label and holds the sums"),
        ("site,n\na,1\nb,3\nMean,2\n", {}, "Line 4 is labelled 'Mean'"),
        ("a,b\n1,2\n", {"header": True}, "header= takes"),
        ("a,b\n1,2\n", {"sep": '"'}, "sep= takes"),
    ],
)
def test_an_unclear_layout_is_refused(text, options, message, read):
    with pytest.raises(jsdm.JsdmError, match=message):
        read(text, **options)


@pytest.mark.parametrize("missing", [-999, [-999], "-999", [-999.0, "NA"]])
def test_a_number_can_mark_a_gap(missing, read):
    table = read("a,b\n1,-999.0\n-999,2.5\n", missing=missing)
    pd.testing.assert_frame_equal(table, pd.DataFrame({"a": [1, np.nan], "b": [np.nan, 2.5]}))


def test_thousands_points_show_in_their_trailing_zeros(read):
    assert read("n;x\n1.300;0,5\n15;2\n")["n"].tolist() == [1300, 15]
    with pytest.raises(jsdm.JsdmError, match="decimal="):
        read("n\tx\n1.300\t1\n15\t2\n")


NUMBERED = '"","trout","minnow"\n"1",3,0\n"2",5,4\n"3",1,2\n'


@pytest.mark.parametrize(
    ("community", "sites"),
    [
        (NUMBERED, '"","depth"\n"3",2.5\n"1",0.4\n"2",1.2\n'),
        (NUMBERED, '"","bed","depth"\n"1","mud",0.4\n"2","sand",1.2\n"3","rock",2.5\n'),
        (NUMBERED, "site,depth\n3,2.5\n1,0.4\n2,1.2\n"),
        ("plot,trout\n30,1\n10,3\n20,5\n", '"depth"\n"20" 1.2\n"30" 2.5\n"10" 0.4\n'),
        ('"","10","20","30"\n"trout",3,5,1\n"minnow",0,4,2\n', '"","depth"\n"20",1.2\n"30",2.5\n"10",0.4\n'),
        # Beside a column of labels, R's row numbers mean nothing.
        (
            '"","lake","trout"\n"1","a",3\n"2","b",5\n"3","c",1\n',
            '"","name","depth"\n"1","c",2.5\n"2","a",0.4\n"3","b",1.2\n',
        ),
        ('"","site","trout"\n"1",1,3\n"2",2,5\n"3",3,1\n', '"","depth","plot"\n"1",2.5,3\n"2",0.4,1\n"3",1.2,2\n'),
    ],
)
def test_numeric_row_names_label_sites_where_no_column_does(community, sites, read):
    long = jsdm.to_long(read(community), read(sites))
    trout = long[long["trait"] == "trout"]
    assert dict(zip(trout["value"], trout["depth"])) == {3: 0.4, 5: 1.2, 1: 2.5}


def test_numeric_row_names_can_be_species(read):
    long = jsdm.to_long(read('"","a","b"\n"70",1,2\n"90",3,4\n'), species_in_rows=True)
    assert long.to_numpy().tolist() == [["a", "70", 1], ["a", "90", 3], ["b", "70", 2], ["b", "90", 4]]


@pytest.mark.parametrize(
    ("community", "sites", "message"),
    [
        (NUMBERED, '"","depth"\n"1",0.5\n"2",1.5\n"3",2.5\n"4",3.5\n', "only number their rows"),
        ("site,trout\n1,3\n2,5\n", '"","Nr","depth"\n"1",2,0.5\n"2",1,1.5\n', "row numbers or its column 'Nr'"),
    ],
)
def test_row_numbers_that_may_not_be_labels_are_refused(community, sites, message, read):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.to_long(read(community), read(sites))
