"""The summary stays short, and labels stay text."""

import numpy as np

import jsdm
from tests.support.generators import community

ALL = "traits(starts_with('y')) ~ "


def test_two_hundred_species_fit_on_a_screen():
    data = community(np.random.default_rng(0), 30, 200, "nbinom2", rank=1)
    fit = jsdm.fit(ALL + "x1 + latent(1|site)", data, family="nbinom2", control=jsdm.Control(n_init=1))
    summary = fit.summary()
    lines = summary.as_text().splitlines()
    assert len(lines) < 50
    assert max(map(len, lines)) <= 100
    assert summary.as_html().count("<tr>") < 30
    assert summary.as_latex().count("\n") < 70
    assert "trait[y0199]:x1" in fit.summary(full=True).as_text()


def test_labels_are_escaped_in_tables_and_in_reasons():
    label = r"y<b>&\x_1%"
    data = community(np.random.default_rng(0), 50, 2, "gaussian").rename(columns={"y0000": label})
    summary = jsdm.fit(ALL + "x1", data.assign(y0001=data.y0001 / 100), dispersion="shared").summary()
    assert "[caution]" in summary.as_text()
    assert label in summary.as_text()
    assert "<b>" not in summary.as_html() + summary._repr_html_()
    assert summary.as_html().count("y&lt;b&gt;&amp;") == 3
    assert summary.as_latex().count(r"y\textless{}b\textgreater{}\&\textbackslash{}") == 3
    assert "%" not in summary.as_latex().replace(r"\%", "")
