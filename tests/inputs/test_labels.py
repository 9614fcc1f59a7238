import pytest

from jsdm import JsdmError
from jsdm.inputs.labels import match_labels


@pytest.mark.parametrize(
    ("wanted", "available", "positions"),
    [
        (["Puma concolor"], ["Lynx_lynx", "Puma_concolor"], [1]),
        ([" puma  CONCOLOR "], ["Puma.concolor"], [0]),
        (["a", "A", "a"], ["A", "a"], [1, 0, 1]),
        (["Mu\N{COMBINING DIAERESIS}ller"], ["Müller"], [0]),
        ([7.0, 10], ["010", "007"], [1, 0]),
        (["1.10", "1.1"], [1.1, "1.10"], [1, 0]),
    ],
)
def test_spellings_match_when_the_match_is_unique(wanted, available, positions):
    assert match_labels(wanted, available, "the species", "the tree").tolist() == positions


@pytest.mark.parametrize(
    ("wanted", "available", "message"),
    [
        (["Puma concolr"], ["Puma_concolor"], r"not in the tree: 'Puma concolr' \(nearest: 'Puma_concolor'\)"),
        (["a b"], ["a_b", "a.b"], "could be any of 'a_b', 'a.b'"),
        (["a b", "a_b"], ["a_b"], "both match 'a_b'"),
        (["a"], ["a", "a"], "'a' appears more than once"),
        (["1.10"], ["1.1"], "not in the tree"),
        (["-1"], ["1"], "not in the tree"),
    ],
)
def test_no_label_is_dropped_or_guessed(wanted, available, message):
    with pytest.raises(JsdmError, match=message):
        match_labels(wanted, available, "the species", "the tree")
