import pickle

import dendropy
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jsdm
from jsdm.inputs.trees.tree import as_tree
from tests.support import shared
from tests.support.models import random_tree

CLEAN = "((a:1,b:2):0.5,c:3);"
COVARIANCE = [[1.5, 0.5, 0], [0.5, 2.5, 0], [0, 0, 3]]


def covariance(tree, tips):
    """Shared path lengths."""
    paths = np.zeros((len(tips), len(tree.parent)))
    for path, tip in zip(paths, tips):
        node = tree.labels.index(tip)
        while node > 0:
            path[node], node = 1, tree.parent[node]
    return paths * tree.length @ paths.T


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "((a:1,b:2):0.5,c:3)",
        "( ( a : 1 ,\r\n\tb : 2e0 ) : 5E-1 ,\r\n c:3 ) ;\r\n\r\n",
        "[&R] ((a[&rate=1,hpd={1,2}]:1,b:[x; [nested] it's]2):0.5[95],c:3):7;",
        "(('a':1,'b':2)95:0.5,c:3)100;",
        "((a:1,b:2)0.98/100:0.5,(c:1):2)root;",
        "(((a:1,b:2):0.5,extra:1):0,c:3):0.1;",
        "(((a:1,b:2):0.5,extra:1):-1e-14,c:3);",
        "#NEXUS\nBegin trees;\n Translate 1 c, 2 'a',\n 3 b;\n tree one [&lnP=-1] = [&R] ((2:1,3:2)1:0.5,1:3);\nEnd;",
        "#nexus\nbegin taxa; dimensions ntax=3; taxlabels c a b; end;\nbegin trees; TREE *t=((2:1,3:2):0.5,1:3); end;",
        "#NEXUS\n[by hand]\nbegin data; matrix a AC(GT) b ACG; end;\nbegin trees; tree t = ((a:1,b:2):0.5,c:3); end;",
        f"BEGIN TREES;\n TREE 1 = [&R] {CLEAN}\nEND;",
        f"# NEXUS\nbegin trees; utree PAUP 1 = {CLEAN} endblock;",
        f"#NEXUS\nbegin taxa; taxlabels a b c; end; begin trees; tree = {CLEAN}",
        '#NEXUS\nbegin trees; translate 0 "a", 1 b, 2 c,; tree * UNTITLED = ((0:1,1:2)2:0.5,2:3); end;',
        '#NEXUS\n[ID: 1]\nbegin trees; translate 1 a, 2 b, 3 c;\ntree con = ((1[&p(%)="9"]:1[&h={1,2}],2:2):0.5,3:3);',
        f'#NEXUS\nbegin trees; tree t = {CLEAN} end;\nbegin figtree; set font="A (b)"; set colour=#-1; end;',
        "#NEXUS [Bob's]\nBEGIN TAXA; TITLE One; TAXLABELS c a b; END; BEGIN TAXA; TITLE Two; TAXLABELS x y z; END;\n"
        "BEGIN TREES; Title 'From; x'; LINK Taxa = One; TREE 'a = b' = ((2:1,3:2):0.5,1:3)[% ]; END;",
        '(("a":1,"b":2):0.5,c:3);',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_spelling_gives_the_same_covariance(text, encoding, tmp_path):
    (tmp_path / "tree").write_bytes(text.encode(encoding))
    np.testing.assert_allclose(covariance(jsdm.read_tree(tmp_path / "tree"), "abc"), COVARIANCE)


def test_tips_that_are_numbers_are_labels_and_not_positions():
    assert jsdm.read_tree("((5:1,1:1):1,2:1);").tips == ["5", "1", "2"]


def test_tips_that_are_numbers_are_labels_in_nexus_too():
    assert jsdm.read_tree("#NEXUS begin trees; tree t = ((5:1,1:1):1,2:1); end;").tips == ["5", "1", "2"]
    assert jsdm.read_tree("begin taxa; taxlabels 2 1; end; begin trees; tree t = (1:1,2:1); end;").tips == ["1", "2"]


def test_no_tree_of_a_nexus_file_is_skipped():
    first = "begin trees; translate 1 a, 2 b; tree t = (1:1,2:1); title x; utree u = (2:1,1:1); end;"
    second = "begin trees; translate 1 c, 2 d; tree t = (1:1,2:1); end;"
    assert [tree.tips for tree in jsdm.read_trees(first + second)] == [["a", "b"], ["b", "a"], ["c", "d"]]


def test_the_text_of_a_tree_has_no_encoding():
    with pytest.raises(jsdm.JsdmError, match="encoding= applies to a file"):
        jsdm.read_tree(CLEAN, encoding="utf-8")


def test_labels_are_kept_as_written():
    tree = jsdm.read_tree("('Puma concolor':1,'it''s (x), y':1,Pallas's_cat:1,'=1+1':1,a:1,A:1,7:1,node0:1,Müller:1);")
    assert tree.tips == ["Puma concolor", "it's (x), y", "Pallas's_cat", "=1+1", "a", "A", "7", "node0", "Müller"]
    assert len(set(tree.labels)) == len(tree.labels)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("((a,b),c);", "no branch lengths.*grafen"),
        ("((a:0,b:0):0,c:0);", "no branch lengths"),
        ("((a:1,b):1,c:1);", "no length on the branches to 'b'"),
        ("((a:1,b:nan):1,c:1);", "no length on the branches to 'b'"),
        ("((a:1,5,b:2,25):0,75,c:3);", "no length"),
        ("((a:1,b:-0.1):1,c:1);", "negative length on the branches to 'b'"),
        ("((a:1,a:1):1,c:1);", "more than one tip named 'a'"),
        ("((a:1,:1):1,c:1);", "no label"),
        (CLEAN + CLEAN, "read_trees"),
        (CLEAN[:-1] + "\n" + CLEAN, "Line 2, column 2"),
        ("((a:1,b:2):0.5,c:3", "Unbalanced parentheses"),
        ("(a:1,b:2):0.5,c:3);", "column 14"),
        ("((a:1,b:2):0.5,c:3));", "column 20"),
        ("(a:1 2,b:2);", "found '2'"),
        ("('a:1,b:2);", "Unterminated quote"),
        ("(Puma concolor:1,b:2);", "found 'concolor'.*single quotes"),
        ("(a[:1,b:2);", "never closed"),
        ("(a:x,b:2);", "edge length: 'x'"),
        ("species,size\na,1\n", "no tree"),
        ("", "no tree"),
        ("#NEXUS\nbegin trees; translate 1 a; tree t = (1:1,2:1); end;", "tips '2' have no name"),
        ("#NEXUS\nbegin trees; translate 1 a x, 2 b y; tree t = (1:1,2:1); end;", "TRANSLATE.*single quotes"),
        ("#NEXUS\nbegin trees; translate 1 a, 2 a; tree t = (1:1,2:1); end;", "more than one tip named 'a'"),
        ("#NEXUS\nbegin trees;\n[a\nb]\ntree t = (a:1 2,b:1); end;", "Line 5.*found '2'"),
        ("#NEXUS\nbegin taxa; dimensions ntax=3; [()] taxlabels a b", "no tree"),
    ],
)
def test_a_faulty_tree_gets_its_cause_named(text, message, tmp_path):
    (tmp_path / "bad.nwk").write_text(text)
    with pytest.raises(jsdm.JsdmError, match=f"bad.nwk.*{message}"):
        jsdm.read_tree(tmp_path / "bad.nwk")


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["(", "#NEXUS "]), st.lists(st.sampled_from([*"(),:;[]'ab1 ", ":1", "tree ", "translate "])))
def test_any_text_gives_a_tree_or_a_message(start, parts):
    try:
        tree = jsdm.read_tree(start + "".join(parts))
    except jsdm.JsdmError:
        return
    assert (tree.parent < np.arange(len(tree.parent))).all()


def test_trees_agree_with_dendropy_in_both_formats():
    tips = [f"sp_{i}" for i in range(30)]
    text = "\n".join(random_tree(tips, np.random.default_rng(seed), ultrametric=False) for seed in range(3))
    theirs = dendropy.TreeList.get(data=text, schema="newick", preserve_underscores=True)
    for written in (text, theirs.as_string("nexus", translate_tree_taxa=True)):
        for ours, other in zip(jsdm.read_trees(written), theirs, strict=True):
            np.testing.assert_allclose(covariance(ours, tips), covariance(as_tree(other), tips))


def test_grafen_lengths_are_those_of_ape():
    # vcv(compute.brlen(read.tree(text="((a,b,c),(d,e));")))
    expected = [[1, 0.5, 0.5, 0, 0], [0.5, 1, 0.5, 0, 0], [0.5, 0.5, 1, 0, 0], [0, 0, 0, 1, 0.75], [0, 0, 0, 0.75, 1]]
    np.testing.assert_allclose(covariance(jsdm.read_tree("((a,b,c),(d,e));", lengths="grafen"), "abcde"), expected)


def test_a_published_tree_without_lengths_takes_grafens():
    with pytest.raises(jsdm.JsdmError, match="grafen"):
        jsdm.read_tree(shared.path("teleosts/tree.nwk"))
    tree = jsdm.read_tree(shared.path("teleosts/tree.nwk"), lengths="grafen")
    np.testing.assert_allclose(np.diag(covariance(tree, tree.tips)), np.ones(49))


def test_a_ladder_ten_thousand_deep_is_read_pickled_and_fitted():
    count = 10_000
    tree = jsdm.read_tree("(" * count + "t0:1" + "".join(f",t{i}:{i}):1" for i in range(1, count + 1)))
    assert len(pickle.loads(pickle.dumps(tree)).tips) == count + 1
    tips = [f"t{i}" for i in range(0, count, 400)]
    data = pd.DataFrame({"species": tips, "y": np.random.default_rng(0).normal(size=len(tips))})
    fit = jsdm.fit("y ~ 1 + phylo_dep(1 | species)", data, tree=tree, dispersion=None)
    inverse = np.linalg.inv(covariance(tree, tips))
    assert fit.fe_params.iloc[0] == pytest.approx(inverse.sum(0) @ data.y / inverse.sum(), abs=1e-5)


def test_a_list_of_trees_or_a_missing_file_is_refused():
    with pytest.raises(jsdm.JsdmError, match="pool"):
        as_tree(jsdm.read_trees(CLEAN + CLEAN))
    with pytest.raises(jsdm.JsdmError, match=r"Cannot read 'absent\.nwk'"):
        as_tree("absent.nwk")
