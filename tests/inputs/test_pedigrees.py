"""Pedigrees as people keep them."""

import numpy as np
import pandas as pd
import pytest

import jsdm
from jsdm.covariance.sources.pedigree import pedigree_source
from jsdm.inputs.pedigrees.pedigree import as_pedigree
from tests.support.sources import pedigree_table, relationships

# The parents of 5 are half siblings, and 6 comes of 5 and its grandmother: both are inbred by an eighth.
TIDY = "id,sire,dam\n1,,\n2,,\n3,1,2\n4,1,\n5,4,3\n6,5,2\n"
SPELLINGS = {
    "unsorted, with unlisted parents": "id,sire,dam\n6,5,2\n4,1,\n5,4,3\n3,1,2\n",
    "zeros": "id,sire,dam\n1,0,0\n2,0,0\n3,1,2\n4,1,0\n5,4,3\n6,5,2\n",
    "floats": "id,sire,dam\n3.0,1.0,2.0\n4.0,1.0,NA\n5.0,4.0,3.0\n6.0,5.0,2.0\n",
    "other columns": "sex;Mother;Animal;Father\nF;2;3;1\nM;*;4;1\nM;3;5;4\nF;2;6;5\n",
    "a repeated row": TIDY + "5,4,3\n",
    "no header": "3,1,2\n4,1,0\n5,4,3\n6,5,2\n",
    "no header, founders first": "1,,\n2,,\n3,1,2\n4,1,\n5,4,3\n6,5,2\n",
    "other names": "calf,bull,cow\n3,1,2\n4,1,\n5,4,3\n6,5,2\n",
    "padded parents": TIDY.replace("5,4,3", "5,004,003"),
    "spaces": "  3  1  2  1990\n  4  1  0  1990\n  5  4  3  1993\n  6  5  2  1995\n",
    "R's row numbers": '"id" "sire" "dam"\n"1" 3 1 2\n"2" 4 1 NA\n"3" 5 4 3\n"4" 6 5 2\n',
    "members as row names": '"","sire","dam"\n"3",1,2\n"4",1,NA\n"5",4,3\n"6",5,2\n',
    "a commented header": "#id sire dam\n3 1 2\n4 1 0\n5 4 3\n6 5 2\n",
    "a sex in the fifth column": "3 1 2 1990 1 4.5\n4 1 0 1990 2 4.1\n5 4 3 1993 1 3.9\n6 5 2 1995 2 4.4\n",
}
FAM = "F 1 0 0 1 -9\nF 2 0 0 2 -9\nF 3 1 2 2 -9\nF 4 1 0 1 -9\nF 5 4 3 1 -9\nF 6 5 2 1 -9\n"
PLINK = {
    "a.fam": FAM,
    "tabs.fam": FAM.replace(" ", "\t"),
    "renamed.txt": FAM,
    "a.ped": FAM.replace("-9", "-9\tA G\tC C"),
    "own families.fam": "".join(line[2] + line[1:] for line in FAM.splitlines(keepends=True)),
    "a.psam": "#FID\tIID\tPAT\tMAT\tSEX\tPHENO1\n" + FAM.replace(" ", "\t"),
    "no families.psam": "#IID PAT MAT SEX PHENO1\n" + FAM.replace("F ", ""),
    "headed.csv": "FID,IID,PID,MID,SEX,PHENO\n" + FAM.replace(" ", ","),
    "breeders.ped": "3 1 2\n4 1 0\n5 4 3\n6 5 2\n",
}


def read(tmp_path, text, name="pedigree.csv"):
    (tmp_path / name).write_text(text)
    return jsdm.read_pedigree(tmp_path / name).to_frame()


def test_inbreeding(tmp_path):
    assert read(tmp_path, TIDY).inbreeding.tolist() == [0, 0, 0, 0, 0.125, 0.125]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_pedigree(tmp_path, spelling):
    pd.testing.assert_frame_equal(read(tmp_path, SPELLINGS[spelling]), read(tmp_path, TIDY))


@pytest.mark.parametrize("name", PLINK)
def test_plink_files_give_the_same_pedigree(tmp_path, name):
    pd.testing.assert_frame_equal(read(tmp_path, PLINK[name], name), read(tmp_path, TIDY))


@pytest.mark.parametrize("name", ["a.fam", "a.ped", "a.txt"])
def test_a_family_is_not_taken_for_a_member(tmp_path, name):
    found = read(tmp_path, "1 A 0 0 1 1\n2 B 0 0 2 1\n", name)
    assert found.id.tolist() == ["A", "B"]
    assert found.sire.isna().all()


@pytest.mark.parametrize(("header", "name"), [("", "a.fam"), ("famid id father mother sex status\n", "a.txt")])
def test_families_that_reuse_ids_stay_apart(tmp_path, header, name):
    with pytest.warns(jsdm.JsdmWarning, match="same ids in several families"):
        found = read(tmp_path, header + FAM + FAM.replace("F", "G"), name).set_index("id")
    assert len(found) == 12
    assert found.loc["G_5", ["sire", "dam", "inbreeding"]].tolist() == ["G_4", "G_3", 0.125]


def test_a_ped_file_that_may_or_may_not_have_families_is_refused(tmp_path):
    with pytest.raises(jsdm.JsdmError, match="may be a family"):
        read(tmp_path, "7 A x y 1 1\n8 B x z 2 1\n", "a.ped")


@pytest.mark.parametrize("title", ["# id of each calf, then parents", "Herd book of 1995"])
def test_a_title_above_members_costs_none_of_them(tmp_path, title):
    with pytest.warns(jsdm.JsdmWarning, match="Left out line 1"):
        found = read(tmp_path, f"{title}\n3 1 2\n4 1 0\n5 4 3\n6 5 2\n")
    pd.testing.assert_frame_equal(found, read(tmp_path, TIDY))


def test_an_id_is_not_a_number_in_one_column_and_text_in_another(tmp_path):
    assert read(tmp_path, "id,sire,dam\n12E3,,\ncalf,12E3,\n").id.tolist() == ["12E3", "calf"]


def test_ids_keep_their_digits(tmp_path):
    found = read(tmp_path, "id,sire,dam\n007,,\n07,007,\n98200000000000001,07,\n98200000000000002,98200000000000001,\n")
    assert found.id.tolist() == ["007", "07", "98200000000000001", "98200000000000002"]


@pytest.mark.parametrize("members", [60, 520])
def test_the_sparse_inverse_gives_the_tabular_relationships(members):
    rng = np.random.default_rng(0)
    parents = [(-1, -1)] * 5 + [tuple(np.maximum(i - rng.integers(1, 30, 2), -1)) for i in range(5, members)]
    labels = [f"m{i}" for i in range(members)]
    pedigree = as_pedigree(pedigree_table(parents, labels).sample(frac=1, random_state=0))
    chosen = np.arange(3, members, 4)
    source = pedigree_source(
        pedigree.parents, *pedigree.variances, pd.Index(pedigree.labels).get_indexer(np.array(labels)[chosen])
    )
    expected = relationships(parents)[np.ix_(chosen, chosen)]
    assert expected.diagonal().max() > 1.1
    assert np.abs(source.covariance(source.start) - expected).max() < 1e-10
    assert len(source.entries[0]) <= 4 * members


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,sire,dam\na,c,\nb,a,\nc,b,\nd,a,b\n", "own ancestor in the pedigree, through 'a', 'c'.*'b'"),
        ("id,sire,dam\na,a,b\n", "'a' is its own ancestor"),
        ("id,sire,dam\na,b,c\na,b,d\n", "'a' has two rows"),
        ("id,sire,dam\na,b,c\n,b,c\n", "parents but no id"),
        ("id,sire,born\na,b,2001\nc,b,2002\n", "unclear which"),
        ("calf,sex,bull,cow\na,F,b,c\nd,M,b,c\n", "unclear which"),
        ("id,sire\na,b\nc,b\n", "three columns"),
    ],
)
def test_an_impossible_pedigree_is_refused(tmp_path, text, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        read(tmp_path, text)
