"""The toolkit's figures show the results' own numbers."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from numpy.testing import assert_allclose

import jsdm
from tests.factor.references import simulated

TABLE = simulated(30, 6).rename(columns={"y0": r"$\nonsense$"})


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()  # fails if a label is read as mathematics


def test_arrows_are_coloured_by_their_contribution(ax):
    found = jsdm.pca(TABLE)
    (arrows,) = (one for one in found.plot_biplot((1, 3), ax).collections if isinstance(one, Quiver))
    lengths = arrows.U**2 + arrows.V**2
    assert_allclose(arrows.get_array(), 100 * lengths / lengths.sum())
    assert ax.get_ylabel() == f"PC3 ({found.explained_variance_ratio['PC3']:.1%})"
    with pytest.raises(jsdm.JsdmError, match="from 1 to 6"):
        found.plot_biplot((0, 1), ax)


def test_the_scree_shows_the_eigenvalues(ax):
    line = jsdm.pca(TABLE).plot_scree(ax).lines[0]
    assert_allclose(line.get_ydata().astype(float), np.linalg.eigvalsh(TABLE.corr())[::-1])


@pytest.mark.filterwarnings("ignore:.*Heywood")
@pytest.mark.parametrize("count", [1, 2])
def test_loadings_are_bars_or_points(ax, count):
    found = jsdm.factor_analysis(TABLE, count)
    found.plot_loadings(ax=ax)
    drawn = [bar.get_width() for bar in ax.patches] if count == 1 else ax.collections[0].get_offsets()[:, 0]
    assert_allclose(np.sort(drawn), np.sort(found.loadings["F1"]))


@pytest.mark.filterwarnings("ignore::jsdm.JsdmWarning")
@pytest.mark.parametrize(
    ("criterion", "column"), [("cv", "cv_mean"), ("parallel", "eigenvalue"), ("lrt", "pvalue"), ("bic", "bic")]
)
def test_each_criterion_draws_its_curve(ax, criterion, column):
    choice = jsdm.select_rank(TABLE, range(4), "ppca", criterion)
    assert_allclose(choice.plot(ax).lines[0].get_ydata().astype(float), choice.summary[column])
    ax.clear()
    assert_allclose(choice.plot_vaf(ax).lines[0].get_ydata().astype(float), choice.summary["vaf"])


def test_the_figures_of_groups(ax):
    name = r"$\nonsense$"
    groups = jsdm.simulate_groups(200, {name: 5, "B": 4}, [[name, "B"], ["B"]], 3, seed=0).groups
    fit, sd = jsdm.gfa(groups), np.concatenate([table.std() for table in groups.values()])
    areas = np.array(
        [np.ptp(path.vertices, axis=0).prod() for path in fit.plot_loadings(ax).collections[0].get_paths()]
    )
    sizes = np.abs(fit.loadings.to_numpy() / sd[:, None]).ravel()
    assert_allclose(areas / areas.max(), sizes / sizes.max(), atol=1e-9)
    first, second, third = (ax.figure.add_subplot() for _ in range(3))
    assert_allclose(fit.plot_elbo(first).lines[0].get_ydata(), fit.elbo_trace)
    assert [bar.get_width() for bar in fit.plot_dimensionalities(ax=second).patches] == [1, 0, 1]
    assert sum(bar.get_width() for bar in fit.plot_variance_explained(ax=third).patches) == pytest.approx(2)
