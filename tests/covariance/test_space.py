"""Spatial terms."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import jsdm
from tests.support import shared
from tests.support.sources import matern

XY = ["x", "ycoord"]
LONG, WIDE, VERTICES, TRIANGLES = jsdm.datasets.spatial_traits()
MESH = jsdm.make_mesh(LONG, XY, vertices=VERTICES, triangles=TRIANGLES)
SIMPLE = "traits(t1, t2) ~ 1 + spatial_indep(1 | location, coords=[x, ycoord])"


@pytest.fixture(scope="module")
def simple():
    return jsdm.fit(SIMPLE, WIDE)


@pytest.mark.parametrize(
    ("start", "design", "data"), [("value ~ 0 + trait", "0 + trait", LONG), ("traits(t1, t2, t3, t4) ~ 1", "1", WIDE)]
)
def test_the_article_s_spatial_model(start, design, data):
    fit = jsdm.fit(f"{start} + spatial_latent({design} | location, mesh=MESH, d=1, unique=TRUE, rho=NULL)", data)
    strength = fit.source_strength()
    found, geometry = strength.diagnostics, strength.diagnostics.range_strength_geometry
    assert [fit.llf, strength.value, strength.kappa] == pytest.approx([-408.6443, 0.57496, 2.5302], abs=1e-4)
    assert list(found.standardized_loadings) == pytest.approx([0.8943046, 0.8675558, 0.8065212, 0.6751614], abs=1e-4)
    assert geometry.relative_singular_value == pytest.approx(0.2872132, abs=1e-4)
    assert geometry.derivative_norms == pytest.approx((0.2558645, 0.1968684), abs=1e-4)
    assert (geometry.n_locations, found.informative_loadings, found.messages) == (40, 4, ())


def test_our_mesh_gives_nearly_the_kappa_of_fmesher_s():
    data, names = shared.survey("sim_spatial")
    theirs = {name: shared.table(f"sim_spatial/mesh/{name}.csv") for name in ("vertices", "triangles")}
    formula, control = "traits(all_of(names)) ~ z + spatial_latent(1 | site, d=2)", jsdm.Control(n_init=1)
    ours, expected = (
        jsdm.fit(formula, data, family="binomial", names=names, mesh=mesh, control=control).source_strength().kappa
        for mesh in (jsdm.make_mesh(data, ["x", "y"]), jsdm.make_mesh(data, ["x", "y"], **theirs))
    )
    assert ours == pytest.approx(expected, rel=0.2)


def test_the_default_mesh_gives_the_matern_correlation():
    points = pd.DataFrame(np.random.default_rng(0).uniform(0, 10, (300, 2)), columns=XY)
    K = matern(jsdm.make_mesh(points, XY), points, kappa=1)
    distance = np.linalg.norm(points.to_numpy()[:, None] - points.to_numpy(), axis=2) + 1e-9
    error = K / np.sqrt(np.outer(K.diagonal(), K.diagonal())) - distance * special.k1(distance)
    assert np.sqrt((error[distance < 3] ** 2).mean()) < 0.05


def test_the_range_is_in_the_units_of_the_coordinates(simple):
    metres = jsdm.fit(SIMPLE, WIDE.assign(x=1000 * WIDE.x + 4e5, ycoord=1000 * WIDE.ycoord + 6e6))
    assert metres.llf == pytest.approx(simple.llf, abs=1e-5)
    assert metres.source_strength().range == pytest.approx(1000 * simple.source_strength().range, rel=1e-3)
    assert simple.source_strength().range == pytest.approx(8**0.5 / simple.source_strength().kappa)


def test_repeated_coordinates_share_a_location(simple):
    for grouping in ("coords", "obs"):
        fit = jsdm.fit(SIMPLE.replace("location", grouping), WIDE.sample(frac=1, random_state=0))
        assert fit.llf == pytest.approx(simple.llf, abs=1e-5)


def test_coordinates_alone_locate_a_prediction(simple):
    assert simple.predict(WIDE[XY]).est.to_numpy() == pytest.approx(simple.predict().est.to_numpy())


def test_a_prediction_in_other_units_is_refused(simple):
    with pytest.raises(jsdm.JsdmError, match=r"outside the mesh.*Check its units"):
        simple.predict(1000 * WIDE[XY])


def test_a_level_at_two_points_is_refused():
    with pytest.raises(jsdm.JsdmError, match=r"'s01'.*two different points"):
        jsdm.fit(SIMPLE, WIDE.assign(x=WIDE.x + 0.01 * (WIDE.index == 0)))


def test_a_mesh_too_coarse_for_the_range_is_reported(simple):
    coarse = jsdm.fit(SIMPLE.replace("coords=[x, ycoord]", "mesh=m"), WIDE, m=jsdm.make_mesh(WIDE, XY, n_knots=3))
    assert "more knots" in coarse.source_strength().diagnostics.messages[-1]
    assert not simple.source_strength().diagnostics.messages
