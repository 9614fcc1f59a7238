"""Longitude and latitude, projected so that distances mean the same in every direction."""

import re
from typing import Any

import numpy as np

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing, warn

# The words of a column's name that show its axis, eastward and then northward.
_DEGREE_WORDS = (r"lon|long|lng|.*longitude?s?|(dd|dec|decimal|gps)long?", r"lat|.*latitude?s?|(dd|dec|decimal|gps)lat")
_PLANE_WORDS = (r"x|xcoord|east|easting", r"y|ycoord|north|northing")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LIMITS = (360, 90)  # of longitude and latitude


def choose_crs(crs: Any, points: Array, columns: tuple[str, ...]) -> str | None:
    """The projected system that `make_mesh` works in, or None for coordinates that are already in a plane."""
    # Values that fit only the other way round are degrees too, under names that were mixed up.
    if crs is None and _named_as_degrees(columns) and (_are_degrees(points) or _are_degrees(points[:, ::-1])):
        raise JsdmError(
            f"{listing(columns)} look like degrees, which are not distances. Pass mesh=jsdm.make_mesh(data, "
            f"{list(columns)}, crs='EPSG:4326') to project them to kilometres, or crs=False if they lie in a plane."
        )
    if crs is None or crs is False:
        return None
    pyproj = _pyproj()
    try:
        system = pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise JsdmError(f"crs={crs!r} is not a coordinate system. Use a code such as 'EPSG:4326'.") from error
    if not (system.is_projected or system.is_geographic):
        raise JsdmError(f"crs={crs!r} is neither a map nor longitude and latitude. Use a code such as 'EPSG:4326'.")
    degrees = _degrees(points, columns)
    if _northward_first(columns) is None and _are_degrees(degrees[:, ::-1]):
        warn(
            f"Took {columns[0]!r} as longitude and {columns[1]!r} as latitude, as their names do not say. "
            "Call them 'lon' and 'lat' to settle it."
        )
    if system.is_projected:
        return str(system.to_string())
    # The mean direction from the earth's centre is not misled by the date line.
    east, north = np.radians(degrees).T
    x, y, z = np.mean([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=1)
    longitude, latitude = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    return f"+proj=aeqd +lon_0={longitude:.6f} +lat_0={latitude:.6f} +datum=WGS84 +units=km"


def to_plane(points: Array, columns: tuple[str, ...], crs: str | None) -> Array:
    """Points in the system that `choose_crs` gave."""
    if crs is None:
        return points
    transformer = _pyproj().Transformer.from_crs("EPSG:4326", crs, always_xy=True)
    projected = np.column_stack(transformer.transform(*_degrees(points, columns).T.tolist()))
    if not np.isfinite(projected[~np.isnan(points).any(axis=1)]).all():
        raise JsdmError(f"Some of {listing(columns)} lie beyond the reach of {crs}. Use crs='EPSG:4326'.")
    return np.where(np.isfinite(projected), projected, np.nan)


def _degrees(points: Array, columns: tuple[str, ...]) -> Array:
    """The points with longitude first."""
    order = slice(None, None, -1 if _northward_first(columns) else 1)
    points = points[:, order]
    longitude, latitude = columns[order]
    if _are_degrees(points):
        return points
    if _are_degrees(points[:, ::-1]):
        raise JsdmError(
            f"{latitude!r} is taken as the latitude, but goes beyond 90 degrees. If it is the longitude, call it 'lon' "
            f"and call {longitude!r} 'lat'. For coordinates that are already projected, leave crs out."
        )
    raise JsdmError(
        f"With crs=, {listing(columns)} must be longitude and latitude in degrees. "
        "For coordinates that are already projected, leave crs out."
    )


def _northward_first(columns: tuple[str, ...]) -> bool | None:
    """Whether the names put latitude first, or None if they do not say. One telling name is enough."""
    for first, second in (_degree_axes(columns), _axes(columns, _PLANE_WORDS)):
        if first != second:
            return first == "north" or second == "east"
    return None


def _named_as_degrees(columns: tuple[str, ...]) -> bool:
    return set(_degree_axes(columns)) == {"east", "north"}


def _degree_axes(columns: tuple[str, ...]) -> list[str]:
    """As `_axes`. Names such as sitelat and sitelon have no separate word, but differ in nothing else."""
    first, second = (re.sub("long?|lng", "lon", name.lower()) for name in columns)
    if first != second and first.replace("lat", "lon") == second.replace("lat", "lon"):
        return ["north", "east"] if first.count("lat") > second.count("lat") else ["east", "north"]
    return _axes(columns, _DEGREE_WORDS)


def _axes(columns: tuple[str, ...], patterns: tuple[str, str]) -> list[str]:
    """For each column, "east" or "north" if the words of its name show one axis, and otherwise ""."""
    axes = []
    for name in columns:
        words = [word.lower() for word in _WORD.findall(name)]
        east, north = (any(re.fullmatch(pattern, word) for word in words) for pattern in patterns)
        axes.append("" if east == north else "east" if east else "north")
    return axes


def _are_degrees(points: Array) -> bool:
    return not (np.abs(points) > _LIMITS).any()


def _pyproj() -> Any:
    try:
        import pyproj
    except ImportError as error:
        raise JsdmError("crs= needs pyproj. Install it with: pip install 'jsdm[geo]'") from error
    return pyproj
