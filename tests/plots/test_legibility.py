from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from jsdm import JsdmError
from jsdm.plots.biplot import biplot
from jsdm.plots.caterpillars import caterpillars
from jsdm.plots.curves import rank_curve
from jsdm.plots.heatmaps import correlation_heatmap
from jsdm.plots.responses import response_curves
from jsdm.plots.trees import tree_with_effects
from tests.support.figures import closed, legend, ticks  # noqa: F401


def effects(names):
    estimate = np.linspace(-1, 1, len(names))
    return pd.DataFrame(
        {"row": names, "panel": "x", "estimate": estimate, "lower": estimate - 0.5, "upper": estimate + 0.5}
    )


def species(count):
    return [f"Genus species{i}" for i in range(count)]


def overlaps(ax, texts):
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent().padded(-0.5) for text in texts if text.get_visible()]
    return sum(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_a_biplot_of_200_species_names_the_strongest_without_overlap():
    rng = np.random.default_rng(0)
    loadings = pd.DataFrame(rng.normal(size=(200, 2)), species(200))
    ax = biplot(pd.DataFrame(rng.normal(size=(50, 2))), loadings)
    assert overlaps(ax, ax.texts) == 0
    assert {text.get_text() for text in ax.texts if text.get_visible()} == set(
        (loadings**2).sum(axis=1).nlargest(25).index
    )


def test_200_rows_are_all_named_without_overlap():
    (ax,) = caterpillars(effects(species(200)), "Coefficient", 0.05, True, None)
    assert ticks(ax) == species(200)[::-1]
    assert overlaps(ax, ax.get_yticklabels()) == 0
    assert ax.get_yticklabels()[0].get_fontsize() >= 5


def test_thousands_of_rows_are_counted_on_a_page():
    (ax,) = caterpillars(effects(species(2000)), "Coefficient", 0.05, True, None)
    assert ax.get_ylabel() == "2,000 rows, too many to name"
    assert ax.figure.get_figheight() < 11


def test_only_points_whose_interval_excludes_zero_are_filled():
    (ax,) = caterpillars(effects(["low", "none", "high"]), "Coefficient", 0.05, False, None)
    assert [(colour == 1).all() for colour in ax.collections[-1].get_facecolors()] == [False, True, False]


def test_clustering_puts_correlated_traits_side_by_side():
    pairs = pd.DataFrame(combinations(["a1", "b1", "a2", "b2", "a3"], 2), columns=["trait_1", "trait_2"])
    pairs["estimate"] = np.where(pairs["trait_1"].str[0] == pairs["trait_2"].str[0], 0.8, -0.3)
    order = "".join(name[0] for name in ticks(correlation_heatmap(pairs, "r", None, True, None)))
    assert order in ("aaabb", "bbaaa")


def test_each_tip_ends_at_its_depth_beside_its_name():
    # ((a:1, b:2):1, (unused:1, c:3):2)
    parent, length = np.array([-1, 0, 1, 1, 0, 4, 4]), np.array([0, 1, 1, 2, 2, 1, 3.0])
    nodes = pd.Series({"c": 6, "a": 2, "b": 3})
    tree, _ = tree_with_effects(parent, length, nodes, effects(["c", "a", "b"]), "Effect", 0.05, None)
    ends = {tuple(branch[-1]) for branch in tree.collections[0].get_segments()}
    assert ticks(tree) == ["a", "b", "c"]
    assert ends == {(2, 0), (3, 1), (5, 2), (1, 0.5), (2, 2)}


def test_a_rank_curve_marks_the_chosen_rank():
    ax = rank_curve(pd.Series([9.0, 4.0, 5.0], name="BIC"), chosen=1)
    assert ax.lines[0].get_xydata().tolist() == [[0, 9], [1, 4], [2, 5]]
    assert (ax.get_ylabel(), legend(ax), ax.lines[-1].get_xdata()[0]) == ("BIC", ["chosen: 1"], 1)


def test_too_many_colours_are_refused():
    points = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)))
    with pytest.raises(JsdmError, match="'plot' has 40 groups"):
        biplot(points, points[:3], colour=pd.Series(species(40), name="plot"))


def test_a_soaring_band_does_not_flatten_the_data():
    x = np.linspace(0, 10, 20)
    curve = pd.DataFrame({"x": x, "est": x, "lower": x / 2, "upper": np.exp(x), "panel": "a"})
    (ax,) = response_curves(curve, pd.DataFrame({"x": x, "y": x, "panel": "a"}), ("x", "y"), None, None)
    assert -1 < ax.get_ylim()[0] <= 0 and 10 < ax.get_ylim()[1] < 20


def test_a_new_biplot_keeps_its_labels_on_the_page():
    scores = pd.DataFrame([[-1.7, -2.6], [2.7, 1.4], [0, 0]])
    ax = biplot(scores, scores, colour=pd.Series([1.0, 2.0, 3.0]))
    ax.figure.draw_without_rendering()
    assert ax.yaxis.label.get_window_extent().x0 >= 0


@pytest.mark.parametrize("count", [5, 35, 68, 120])
def test_a_correlation_matrix_keeps_its_title_and_names_on_the_page(count):
    pairs = pd.DataFrame(combinations([f"sp{j:06}" for j in range(count)], 2), columns=["trait_1", "trait_2"])
    figure = correlation_heatmap(pairs.assign(estimate=0.5, lower=0.1, upper=0.9), "r", 0.05, False, None).figure
    figure.canvas.draw()
    _, bottom, _, top = figure.get_tightbbox().extents
    assert 0 <= bottom < top <= figure.get_figheight()
