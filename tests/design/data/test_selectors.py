"""The selections of traits(). Those of plain columns are what R's tidyselect gives."""

import numpy as np
import pandas as pd
import pytest

import jsdm

TABLE = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (12, 5)), columns=["a", "b", "c", "Sp1", "sp2"])


def traits(selection, table=TABLE):
    return list(jsdm.Model.from_formula(f"traits({selection}) ~ 1", table).assembly.spec.traits)


@pytest.mark.parametrize(
    ("selection", "names"),
    [
        ("a, b, a", ["a", "b"]),
        ("a, c, -b", ["a", "c"]),
        ("-a, b", ["b", "c", "Sp1", "sp2"]),
        ("!(a:b)", ["c", "Sp1", "sp2"]),
        ("c(a:c, -b)", ["a", "c"]),
        ("a:c, (-b)", ["a", "c"]),
        ("a:c, -c(a, b)", ["c"]),
        ("a, c(-b)", ["a", "c", "Sp1", "sp2"]),
        ("'a':'c'", ["a", "b", "c"]),
        ("starts_with('sp', ignore.case=TRUE)", ["Sp1", "sp2"]),
        ("starts_with(match='sp', ignore.case=FALSE)", ["sp2"]),
        ("a:c, -a, a=log(a)", ["b", "c", "a"]),
        ("a, I(-log(b)), mass='c'", ["a", "I(-log(b))", "mass"]),
    ],
)
def test_a_selection_names_its_traits(selection, names):
    assert traits(selection) == names


def test_a_column_of_text_does_not_make_case_matter():
    assert traits("starts_with('sp')", TABLE.assign(Sp1="oak")) == ["sp2"]


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ("a=log(a), a:c", "Two traits are named 'a'"),
        ("a, a=log(b)", "Two traits are named 'a'"),
        ("a:c, z=a", "selected twice"),
        ("a, -log(b)", r"write I\(-log\(b\)\)"),
        ("-log(a), b", r"write I\(-log\(a\)\)"),
        ("!a, !b", "write -b"),
        ("-a:b", r"write -\(first:last\)"),
        ("2:3", "goes by their names"),
        ("a, 2", "reads no column"),
        ("a | b", "by commas"),
        ("ends_with('1') | a", "by commas"),
        ("everything(a)", "no arguments"),
        ("starts_with('sp')", "only if case is ignored"),
        ("starts_with('a', 'b')", "one text or list"),
        ("starts_with(vars='a')", "one text or list"),
        ("contains('a', ignore.case='no')", "TRUE or FALSE"),
        ("all_of('a', 'b')", "one list"),
        ("cbind(a, b, size=c)", "no named arguments"),
    ],
)
def test_a_selection_without_one_meaning_is_refused(selection, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        traits(selection)
