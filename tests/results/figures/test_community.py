import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import EllipseCollection
from matplotlib.quiver import Quiver
from numpy.testing import assert_allclose
from scipy import stats

import jsdm
from tests.support.figures import caterpillar, closed, heatmap, legend, scatters, ticks  # noqa: F401
from tests.support.models import to_long, wide_data

NAMES = list("abcdef")
DATA = wide_data("poisson", 60, 1, missing=True, traits=NAMES).assign(soil=["clay", "sand", "peat"] * 20)
ONE = jsdm.Control(n_init=1)


def community(right, data=DATA, **options):
    return jsdm.fit(f"traits(a:f) ~ {right}", data, family="poisson", control=ONE, **options)


@pytest.fixture(scope="module")
def fit():
    return community("x + soil + latent(1|obs, d=2, unique=False)")


def test_arrows_read_as_loadings_on_the_top_scale(fit):
    ax, found = fit.plot_ordination(), fit.extract_ordination()
    ax.figure.draw_without_rendering()
    (arrows,) = [drawn for drawn in ax.collections if isinstance(drawn, Quiver)]
    stretch = ax.get_xlim()[1] / ax.child_axes[0].get_xlim()[1]
    names = [text.get_text() for text in ax.texts]
    assert_allclose(np.column_stack([arrows.U, arrows.V]) / stretch, found.loadings.loc[names])
    assert_allclose(scatters(ax)[0], found.scores)


def test_scores_take_the_colour_of_their_own_site():
    shuffled = community("latent(1|obs, d=2, unique=False)", DATA.sample(frac=1, random_state=1))
    ax, scores = shuffled.plot_ordination(colour="soil"), shuffled.extract_ordination().scores
    assert legend(ax) == ["clay", "peat", "sand"]
    assert_allclose(scatters(ax)[1], scores.loc[DATA.query("soil == 'peat'")["obs"]])


def test_ellipses_have_the_area_of_their_coverage(fit):
    ax = fit.plot_ordination(uncertainty=True, alpha=0.2)
    (drawn,) = [drawn for drawn in ax.collections if isinstance(drawn, EllipseCollection)]
    expected = stats.chi2.ppf(0.8, 2) * np.sqrt(np.linalg.det(fit.extract_ordination().scores_covariance))
    assert_allclose(drawn.get_widths() * drawn.get_heights() / 4, expected)


def test_one_axis_is_drawn_in_order():
    single = community("latent(1|obs, d=1, unique=False)")
    points = scatters(single.plot_ordination(uncertainty=True))[0]
    assert_allclose(points[:, 0], single.extract_ordination().scores["LV1"])
    assert (points[:, 0].argsort() == points[:, 1].argsort()).all()


@pytest.mark.parametrize(("kind", "alpha"), [("residual", 0.01), ("environment", 0.3)])
def test_uncertain_correlations_are_blank(fit, kind, alpha):
    pairs = (fit.extract_correlations if kind == "residual" else fit.extract_environment_correlations)(alpha=alpha)
    shown, clear = heatmap(fit.plot_correlations(kind=kind, alpha=alpha)), pairs["lower"] * pairs["upper"] > 0
    assert 0 < clear.sum() < len(clear)
    assert_allclose(
        [shown.loc[j, i] for i, j in zip(pairs["trait_1"], pairs["trait_2"])], pairs["estimate"].where(clear)
    )


def test_caterpillars_show_the_coefficients_and_their_intervals(fit):
    axes = fit.plot_coefficients()
    assert [ax.get_title() for ax in axes] == ["x", "soil[T.peat]", "soil[T.sand]"]
    shown, names = caterpillar(axes[0], ticks(axes[0])), [f"trait[{name}]:x" for name in NAMES]
    assert_allclose(shown["estimate"], fit.fe_params[names])
    assert_allclose(shown["upper"] - shown["estimate"], stats.norm.ppf(0.975) * fit.bse_fe[names])
    assert ticks(axes[0]) == list(shown["estimate"].sort_values(ascending=False).index)


SIZES = pd.DataFrame({"size": [1.0, 3, 2, 6, 4, 5]}, NAMES)


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("shared(x) + x:size", {"column_data": SIZES}),
        ("shared(x) + x:size + (0 + x|trait)", {"column_data": SIZES}),
        ("latent(1|obs, d=1, unique=False, lv=~x)", {}),
    ],
)
def test_a_slope_is_the_whole_change_in_the_prediction(right, options):
    model = community(right, **options)
    (ax,) = model.plot_coefficients()
    eta = model.predict(pd.DataFrame({"x": [0.0, 1.0]}), type="link")["est"].unstack()
    assert_allclose(caterpillar(ax, ticks(ax))["estimate"], eta.loc[1] - eta.loc[0], atol=1e-6)


def test_the_fourth_corner_shows_estimates_over_their_errors():
    model = community("shared(x + z) + (x + z):size", column_data=SIZES)
    ax = model.plot_fourth_corner()
    names = [name for name in model.fe_params.index if "size" in name]
    shown = heatmap(ax)
    assert (list(shown.index), list(shown.columns)) == (["size"], ["x", "z"])
    assert_allclose(shown.loc["size"], (model.fe_params / model.bse_fe)[names])
    written = [float(text.get_text().strip("*").replace("\N{MINUS SIGN}", "-")) for text in ax.texts]
    assert_allclose(written, model.fe_params[names], rtol=0.05)


def test_bars_stack_each_traits_proportions(fit):
    ax, table = fit.plot_proportions(), fit.extract_proportions().set_index(["component", "trait"])["proportion"]
    for bars, name in zip(ax.containers, legend(ax), strict=True):
        assert_allclose(bars.datavalues, table[name.rsplit(" ", 1)[0]][ticks(ax)])
    assert_allclose([bar.get_x() + bar.get_width() for bar in ax.containers[-1]], 1)


@pytest.mark.parametrize("long", [False, True])
def test_residuals_stand_over_their_own_covariate(fit, long):
    data = to_long(DATA, NAMES).sample(frac=1, random_state=0)
    model = jsdm.fit("value ~ 0 + trait + trait:x", data, family="poisson") if long else fit
    x, trait = (data["x"], data["trait"]) if long else (DATA["x"].repeat(6), np.tile(NAMES, 60))
    expected = pd.DataFrame({"x": list(x), "y": list(model.residuals(seed=0)), "trait": list(trait)}).dropna()
    quantiles, trend, moments = model.plot_residuals("x")
    assert_allclose(scatters(trend)[0], expected[["x", "y"]])
    assert_allclose(scatters(quantiles)[0][[0, -1], 1], expected["y"].agg(["min", "max"]))
    assert_allclose(scatters(moments)[0], expected.groupby("trait")["y"].agg(["mean", "std"]))


def test_a_response_curve_averages_over_sites(fit):
    (ax,) = fit.plot_response("x", traits="c")
    x, y = ax.lines[0].get_data()
    variance = fit.extract_Sigma(link_residual="none").Sigma.loc["c", "c"]
    assert_allclose(y, np.exp(fit.fe_params["trait[c]"] + fit.fe_params["trait[c]:x"] * x + variance / 2), rtol=1e-4)
    assert_allclose(scatters(ax)[0], DATA[["x", "c"]].dropna())


def test_richness_is_drawn_for_each_category(fit):
    ax = fit.plot_richness("soil")
    assert_allclose(
        ax.lines[0].get_ydata(),
        fit.predict_richness(pd.DataFrame({"soil": ticks(ax, "x"), "x": DATA["x"].mean()}))["est"],
    )


ODD = ["$x_1$", "<b>", r"$\nonsense$", "_hidden"]


@pytest.mark.parametrize(
    ("name", "options", "panels"),
    [
        ("ordination", {"colour": "kind"}, 1),
        ("correlations", {}, 1),
        ("coefficients", {}, 1),
        ("proportions", {}, 1),
        ("residuals", {"against": "kind"}, 3),
        ("response", {"along": "x"}, 4),
    ],
)
def test_labels_stay_text_on_the_given_axes_and_settings_are_left_alone(name, options, panels, tmp_path):
    data = DATA.rename(columns=dict(zip(NAMES, ODD))).assign(kind=ODD * 15)
    model = jsdm.fit(
        "traits(all_of(odd)) ~ x + latent(1|obs, unique=False)", data, family="poisson", odd=ODD, control=ONE
    )
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure, axes = plt.subplots(1, panels, figsize=(4 * panels, 4))
        before = dict(matplotlib.rcParams)
        drawn = getattr(model, f"plot_{name}")(ax=axes, **options)
        assert dict(matplotlib.rcParams) == before
        figure.savefig(tmp_path / "figure.svg")
    assert list(np.ravel(drawn)) == list(np.ravel(axes))
    assert plt.get_fignums() == [figure.number]
    assert set(ODD) <= set(ElementTree.parse(tmp_path / "figure.svg").getroot().itertext())


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ordination", {"axes": (1, 3)}, "rank, 2"),
        ("ordination", {"colour": "soyl"}, "'soil'"),
        ("ordination", {"labels": ["zebra"]}, "zebra"),
        ("correlations", {"kind": "raw"}, "'partial'"),
        ("correlations", {"traits": ["a"]}, "two traits"),
        ("coefficients", {"covariates": "depth"}, "depth"),
        ("coefficients", {"alpha": 95}, "between 0 and 1"),
        ("coefficients", {"ax": [None]}, "3 Matplotlib axes"),
        ("fourth_corner", {}, "column_data"),
        ("response", {"along": "z"}, "not a covariate"),
        ("tree", {}, "phylogenetic"),
        ("field", {}, "spatial"),
    ],
)
def test_a_bad_request_is_named_and_leaves_no_figure(fit, name, options, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        getattr(fit, f"plot_{name}")(**options)
    assert not plt.get_fignums()


def test_matplotlib_waits_for_the_first_figure():
    subprocess.run(
        [sys.executable, "-c", "import sys, jsdm.results.fit; assert 'matplotlib' not in sys.modules"], check=True
    )
