"""Pedigrees as people keep them."""

import numpy as np
import pandas as pd
import pytest

import jsdm
from jsdm.covariance.pedigree import pedigree_source
from jsdm.inputs.pedigrees import as_pedigree
from tests.sources import pedigree_table, relationships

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
}


def read(tmp_path, text):
    (tmp_path / "pedigree.csv").write_text(text)
    return jsdm.read_pedigree(tmp_path / "pedigree.csv").to_frame()


def test_inbreeding(tmp_path):
    assert read(tmp_path, TIDY).inbreeding.tolist() == [0, 0, 0, 0, 0.125, 0.125]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_pedigree(tmp_path, spelling):
    pd.testing.assert_frame_equal(read(tmp_path, SPELLINGS[spelling]), read(tmp_path, TIDY))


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
