"""Longitude and latitude, projected so that distances mean the same in every direction."""

import re
from typing import Any

import numpy as np

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing

_LONGITUDE, _LATITUDE = r"(decimal)?_?(lon|long|lng|longitude)([_. ].*)?", r"(decimal)?_?(lat|latitude)([_. ].*)?"


def choose_crs(crs: Any, points: Array, columns: tuple[str, ...]) -> str | None:
    """The projected system that `make_mesh` works in, or None for coordinates that are already in a plane."""
    if crs is None and (_named(columns) or _named(columns[::-1])) and _are_degrees(_eastward_first(points, columns)):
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
    if system.is_projected:
        return str(system.to_string())
    # The mean direction from the earth's centre is not misled by the date line.
    east, north = np.radians(_degrees(points, columns)).T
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
    if not _are_degrees(points := _eastward_first(points, columns)):
        raise JsdmError(
            f"With crs=, {listing(columns)} must be longitude and latitude in degrees. "
            "For coordinates that are already projected, leave crs out."
        )
    return points


def _named(columns: tuple[str, ...]) -> bool:
    return all(re.fullmatch(pattern, name, re.IGNORECASE) for pattern, name in zip((_LONGITUDE, _LATITUDE), columns))


def _eastward_first(points: Array, columns: tuple[str, ...]) -> Array:
    return points[:, ::-1] if _named(columns[::-1]) else points


def _are_degrees(points: Array) -> bool:
    return not (np.abs(points) > [360, 90]).any()


def _pyproj() -> Any:
    try:
        import pyproj
    except ImportError as error:
        raise JsdmError("crs= needs pyproj. Install it with: pip install 'jsdm[geo]'") from error
    return pyproj
