import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jsdm
from jsdm.results.figures.fields import vertex_fields
from jsdm.results.fit import state_of
from tests.support.figures import caterpillar, closed, scatters, ticks  # noqa: F401
from tests.support.models import TRAITS, random_tree, wide_data

ONE = jsdm.Control(n_init=1)


@pytest.fixture(scope="module")
def comparative():
    _, wide, tree = jsdm.datasets.phylo_traits()
    return jsdm.fit("traits(t1:t6) ~ 1 + phylo_dep(1|species, rho=None)", wide, tree=tree)


def test_each_tip_is_beside_its_own_effects(comparative):
    tree, *panels = comparative.plot_tree()
    (effects,) = comparative.random_effects.values()
    assert [ax.get_title() for ax in panels] == list(effects.columns)
    for ax in panels:
        assert_allclose(caterpillar(ax, ticks(tree))["estimate"], effects[ax.get_title()].sort_index(), atol=1e-6)


def test_species_that_are_traits_show_their_slopes_in_the_order_of_the_tree():
    data = wide_data(species=30, replicates=1)
    data["b"] += data["x"]
    formula = "traits(a, b, c) ~ shared(x) + phylo_coef(0 + x|trait, rho=1)"
    fit = jsdm.fit(formula, data, tree="((c:1,a:1):1,b:2);", control=ONE)
    tree, panel = fit.plot_tree()
    (effects,) = fit.random_effects.values()
    assert ticks(tree) == ["c", "a", "b"]
    assert_allclose(caterpillar(panel, ticks(tree))["estimate"], fit.fe_params["x"] + effects["x"][TRAITS], atol=1e-6)


def test_a_shared_random_effect_has_one_panel():
    fit = jsdm.fit("traits(a, b, c) ~ x + (1|species)", wide_data(), control=ONE)
    (ax,) = fit.plot_coefficients(level="species")
    (effects,) = fit.random_effects.values()
    assert_allclose(caterpillar(ax, ticks(ax))["estimate"], effects.iloc[:, 0], atol=1e-6)


def test_the_band_of_rho_ends_where_the_profile_crosses_the_cut(comparative):
    ax = comparative.plot_rho()
    (band,), curve = ax.patches, ax.lines[0].get_data()
    ends = [band.get_x(), band.get_x() + band.get_width()]
    assert_allclose(np.interp(ends, *curve), -stats.chi2.ppf(0.95, 1) / 2, atol=0.1)


def test_a_fixed_rho_has_no_profile_to_draw():
    data = wide_data()
    tree = random_tree(data["species"].unique(), np.random.default_rng(0))
    with pytest.raises(jsdm.JsdmError, match="rho=None"):
        jsdm.fit("traits(a, b) ~ phylo_indep(1|species)", data, tree=tree, control=ONE).plot_rho()


@pytest.fixture(scope="module")
def spatial():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((50, 2)), columns=["east", "north"])
    data[TRAITS] = np.outer(np.sin(5 * data["east"]), [1, 0.5, -1]) + rng.normal(0, 0.2, (50, 3))
    mesh = jsdm.make_mesh(data, ["east", "north"], cutoff=0.2)
    return data, mesh, jsdm.fit("traits(a, b, c) ~ spatial_latent(1|coords, d=1)", data, mesh=mesh, control=ONE)


def test_the_mapped_field_passes_through_the_fitted_effects(spatial):
    data, mesh, fit = spatial
    effects, scores = vertex_fields(state_of(fit), 0)
    eta = fit.predict(type="link")["est"].unstack()
    assert_allclose(mesh.projection @ effects.to_numpy(), eta - fit.fe_params.to_numpy(), atol=1e-6)
    assert_allclose(scores @ fit.extract_ordination().loadings.T, effects, atol=1e-8)
    assert np.corrcoef(mesh.projection @ effects["a"].to_numpy(), np.sin(5 * data["east"]))[0, 1] > 0.9


def test_maps_show_axes_or_the_chosen_traits_over_the_locations(spatial):
    data, mesh, fit = spatial
    assert [ax.get_title() for ax in fit.plot_field() + fit.plot_field(traits=["c", "a"])] == ["LV1", "c", "a"]
    for ax in fit.plot_mesh(), *fit.plot_field(mesh=True):
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("east", "north")
        assert_allclose(np.sort(scatters(ax)[0], axis=0), np.sort(data[["east", "north"]], axis=0))
        assert np.isin(ax.lines[0].get_xdata(), mesh.vertices[:, 0]).sum() > len(mesh.triangles)


def test_a_field_that_has_vanished_is_left_blank(spatial):
    data, mesh, _ = spatial
    # Each location's two values cancel, which leaves nothing for a field on b.
    twice = pd.concat([data, data.assign(b=-data["b"])])
    fit = jsdm.fit("traits(a, b) ~ spatial_indep(1|coords)", twice, mesh=mesh, control=ONE)
    assert [ax.get_title() for ax in fit.plot_field()] == ["a", "b: no spatial pattern"]
