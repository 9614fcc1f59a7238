"""Meshes, their finite elements and their projections."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import mmread
from scipy.spatial.distance import pdist

import jsdm
from tests.support import shared

XY = ["x", "y"]
rng = np.random.default_rng(0)
SCATTER = pd.DataFrame(rng.uniform(0, 10, (150, 2)), columns=XY)
LAYOUTS = {
    "scatter": SCATTER.to_numpy(),
    "lattice": np.indices((9, 7)).reshape(2, -1).T,
    "transect": np.outer(np.arange(30), [1, 2]),
    "clusters": np.repeat(rng.uniform(0, 1000, (6, 2)), 10, axis=0) + rng.normal(0, 0.5, (60, 2)),
    "pair": [[0, 0], [3, 1]],
    "dense": rng.normal(size=(3000, 2)),
}
SQUARE = {"vertices": [[0, 0], [10, 0], [10, 10], [0, 10]], "triangles": [[0, 1, 2], [0, 2, 3]]}


def least_angle(mesh):
    corners = mesh.vertices[mesh.triangles] @ [1, 1j]
    return np.abs(np.angle((np.roll(corners, 1, 1) - corners) / (np.roll(corners, 2, 1) - corners), deg=True)).min()


@pytest.mark.parametrize(
    ("folder", "table", "columns"),
    [
        ("source_strength_spatial", "long.csv", ["location", "x", "ycoord"]),
        ("mite", "environment.csv", ["site", *XY]),
        ("sim_spatial", "environment.csv", ["site", *XY]),
    ],
)
def test_finite_elements_equal_those_of_fmesher(folder, table, columns):
    at = shared.path(f"{folder}/mesh")
    points = shared.table(f"{folder}/{table}")[columns].drop_duplicates().set_index(columns[0])
    points = points.loc[(at / "projection_rows.txt").read_text().split()]
    mesh = jsdm.make_mesh(points, columns[1:], **{name: pd.read_csv(at / f"{name}.csv") for name in SQUARE})
    for name, ours in {"fem_c0": mesh.c0, "fem_g1": mesh.g1, "fem_g2": mesh.g2, "projection": mesh.projection}.items():
        theirs = mmread(at / f"{name}.mtx").toarray()
        assert np.abs(ours.toarray() - theirs).max() < 1e-10 * np.abs(theirs).max(), name


def test_finite_elements_equal_those_of_scikit_fem():
    skfem = pytest.importorskip("skfem")
    from skfem.models.poisson import laplace, mass

    mesh = jsdm.make_mesh(SCATTER, XY, cutoff=1)
    basis = skfem.Basis(skfem.MeshTri(mesh.vertices.T.copy(), mesh.triangles.T.copy()), skfem.ElementTriP1())
    assert abs(mesh.g1 - laplace.assemble(basis)).max() < 1e-10
    assert mesh.c0.diagonal() == pytest.approx(mass.assemble(basis).toarray().sum(axis=1))
    assert abs(mesh.projection - basis.probes(SCATTER.to_numpy().T)).max() < 1e-6


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_default_mesh_is_well_shaped_and_holds_every_point(layout):
    points = pd.DataFrame(LAYOUTS[layout], columns=XY)
    mesh = jsdm.make_mesh(points, XY)
    assert mesh.projection @ mesh.vertices == pytest.approx(points.to_numpy(), abs=1e-4)
    assert least_angle(mesh) > 15
    assert len(mesh.vertices) < 2500


def test_cutoff_and_n_knots_thin_the_points():
    def knots(**options):
        vertices = pd.DataFrame(jsdm.make_mesh(SCATTER, XY, **options).vertices, columns=XY)
        return vertices.merge(SCATTER).to_numpy()

    assert len(knots(cutoff=0)) == len(SCATTER)
    assert len(knots(n_knots=25)) == 25
    assert 1.5 <= pdist(knots(cutoff=1.5)).min() < 1.7


def test_order_repeats_units_and_origin_leave_the_mesh_as_it_is():
    mesh = jsdm.make_mesh(SCATTER, XY)
    moved = jsdm.make_mesh(1000 * pd.concat([SCATTER, SCATTER[:20]]).sample(frac=1, random_state=0) + 5e6, XY)
    assert (moved.vertices - 5e6) / 1000 == pytest.approx(mesh.vertices, abs=1e-6)


def test_triangles_may_count_from_one():
    from_one = jsdm.make_mesh(SCATTER, XY, vertices=SQUARE["vertices"], triangles=np.add(SQUARE["triangles"], 1))
    assert from_one.triangles.tolist() == SQUARE["triangles"]


@pytest.mark.parametrize("west", [20, 178])
def test_degrees_are_projected_to_kilometres(west):
    pyproj = pytest.importorskip("pyproj")
    places = pd.DataFrame({"lat": 60 + SCATTER.y / 5, "lon": (west + SCATTER.x / 2 + 180) % 360 - 180})
    distance = pyproj.Geod(ellps="WGS84").inv(*places.loc[0, ["lon", "lat"]], *places.loc[1, ["lon", "lat"]])[2]
    for columns in (["lon", "lat"], ["lat", "lon"]):
        points = jsdm.make_mesh(places, columns, crs="EPSG:4326").points(places)
        assert np.linalg.norm(points[0] - points[1]) == pytest.approx(distance / 1000, rel=1e-3)


NORTH_EAST = [
    ("site_lat", "site_lon"),
    ("decimalLatitude", "decimalLongitude"),
    ("Latitude (°N)", "Longitude (°E)"),
    ("STARTLAT", "STARTLONG"),
    ("gps.lat.dd", "gps.lng.dd"),
    ("x_lat", "y_lon"),
]


@pytest.mark.filterwarnings("error::jsdm.JsdmWarning")
@pytest.mark.parametrize(
    "names", [*NORTH_EAST, ("Y", "X"), ("POINT_Y", "POINT_X"), ("northing", "easting"), ("lat", "b")]
)
def test_latitude_may_come_first_under_any_telling_name(names):
    pyproj = pytest.importorskip("pyproj")
    places = pd.DataFrame(dict(zip(names, ([60.0, 60.5, 60.1], [10.0, 11.0, 10.2]))))
    kilometres = pyproj.Geod(ellps="WGS84").inv(10, 60, 11, 60.5)[2] / 1000
    for columns in (names, names[::-1]):
        points = jsdm.make_mesh(places, columns, crs="EPSG:4326").points(places)
        assert np.linalg.norm(points[0] - points[1]) == pytest.approx(kilometres, rel=1e-3)


@pytest.mark.parametrize("names", NORTH_EAST)
@pytest.mark.parametrize("shift", [0, [120, 0]])
def test_degrees_under_any_such_name_need_a_crs(names, shift):
    with pytest.raises(jsdm.JsdmError, match="look like degrees"):
        jsdm.make_mesh(SCATTER.set_axis(names, axis=1) + shift, names)


def test_an_order_that_the_names_leave_open_is_stated_or_refused():
    pytest.importorskip("pyproj")
    places = SCATTER.set_axis(["a", "b"], axis=1)
    with pytest.warns(jsdm.JsdmWarning, match="'a' as longitude"):
        jsdm.make_mesh(places, ["a", "b"], crs="EPSG:4326")
    with pytest.raises(jsdm.JsdmError, match="'b' is taken as the latitude, but goes beyond 90"):
        jsdm.make_mesh(places.assign(b=places.b + 120), ["a", "b"], crs="EPSG:4326")
    with pytest.raises(jsdm.JsdmError, match="neither a map nor longitude"):
        jsdm.make_mesh(places, ["a", "b"], crs="EPSG:4978")


def test_a_projected_system_keeps_its_own_units():
    pytest.importorskip("pyproj")
    places = pd.DataFrame({"lon": [15.0, 15.1, 14.9], "lat": [0.0, 0.1, 0.2]})
    assert jsdm.make_mesh(places, ["lon", "lat"], crs="EPSG:32633").points(places)[0] == pytest.approx([5e5, 0])


def test_degrees_are_never_taken_as_distances_unasked():
    places = SCATTER.set_axis(["Longitude", "Latitude"], axis=1)
    with pytest.raises(jsdm.JsdmError, match="crs='EPSG:4326'"):
        jsdm.make_mesh(places, list(places))
    assert jsdm.make_mesh(places, list(places), crs=False).crs is None


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (SCATTER.rename(columns={"y": "Y"}), {}, "no coordinate column 'y'"),
        (SCATTER * 0, {}, "fewer than two distinct points"),
        (SCATTER.assign(x=np.inf), {}, "infinite in row 0"),
        (SCATTER, {"cutoff": -1}, "cutoff must be a distance"),
        (SCATTER, {"n_knots": 10**6}, "from 3 to 20,000"),
        (SCATTER * 2, SQUARE, "outside the mesh"),
        (SCATTER, SQUARE | {"cutoff": 1}, "without cutoff"),
        (SCATTER, SQUARE | {"triangles": [[0, 1, 2], [0, 2, 7]]}, "each of the 4 vertices"),
        (SCATTER, SQUARE | {"triangles": [[0, 1, 2], [0, 2, 3], [1, 1, 2]]}, "no area"),
    ],
)
def test_bad_input_is_refused(data, options, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.make_mesh(data, XY, **options)
