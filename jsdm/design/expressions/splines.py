"""Bases for curves: R's ``poly``, ``bs`` and ``ns``, and the cubic regression splines ``cr`` and ``cc``."""

from collections.abc import Callable
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

from jsdm.arrays import Array
from jsdm.design.expressions.signatures import Numbers, State
from jsdm.errors import warn

MAX_BASIS = 200
_CUBIC = 3
_KNOT_SHIFT = 1 / 8  # R moves a knot that falls on a boundary this far towards the next one


def polynomial(x: Numbers, degree: int = 1, *, raw: bool = False, state: State) -> Array:
    """R's ``poly``: polynomials that are orthogonal over the first values seen, or plain powers if `raw`."""
    _check(x, degree=degree)
    if not raw and not state and degree >= len(np.unique(x)):
        raise ValueError(f"the degree must be below the number of distinct values, {len(np.unique(x))}; lower it")
    return np.asarray(TRANSFORMS["poly"](x, degree, raw, _state=state))


def b_spline(
    x: Numbers,
    df: int | None = None,
    knots: Any = None,
    degree: int = _CUBIC,
    intercept: bool = False,
    boundary_knots: Any = None,
    *,
    state: State,
) -> Array:
    """R's ``bs``. The end pieces go on past the data, where some fold of a cross-validation always lies."""
    from scipy.interpolate import BSpline

    _check(x, df=df, degree=degree)
    if not state:
        ends = _ends(x, boundary_knots)
        inner = _inner_knots(x, ends, df, knots, fewest=degree + intercept)
        nodes = np.sort(np.concatenate([np.repeat(ends, degree + 1), inner]))
        basis = np.eye(len(nodes) - degree - 1)[:, 0 if intercept else 1 :]
        state.update(ends=ends, spline=BSpline(nodes, basis, degree))
    if (x != np.clip(x, *state["ends"])).any():
        warn("bs() is extrapolated beyond the data of the fit, where it can swing widely. ns() stays linear there.")
    return state["spline"](x)


def natural_spline(
    x: Numbers,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    boundary_knots: Any = None,
    *,
    state: State,
) -> Array:
    """R's ``ns``: cubic B-splines, combined so as to be straight at the boundary knots and beyond."""
    from scipy.interpolate import BSpline

    _check(x, df=df)
    if not state:
        ends = _ends(x, boundary_knots)
        inner = _inner_knots(x, ends, df, knots, fewest=1 + intercept)
        if len(np.unique(inner)) < len(inner):
            raise ValueError("its knots must be distinct; lower df, or give knots=")
        nodes = np.sort(np.concatenate([np.repeat(ends, _CUBIC + 1), inner]))
        basis = np.eye(len(nodes) - _CUBIC - 1)[:, 0 if intercept else 1 :]
        curvature = BSpline(nodes, basis, _CUBIC)(ends, 2)
        straight = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
        state.update(ends=ends, spline=BSpline(nodes, basis @ straight, _CUBIC))
    inside = np.clip(x, *state["ends"])
    return state["spline"](inside) + (x - inside)[:, None] * state["spline"](inside, 1)


def regression_spline(name: str) -> Callable[..., Any]:
    """Formulaic's ``cr`` or its cyclic ``cc``, which have other knots and other coefficients than ``ns``."""

    def spline(
        x: Numbers,
        df: int | None = None,
        knots: Any = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: Any = None,
        *,
        state: State,
    ) -> Any:
        _check(x, df=df)
        return TRANSFORMS[name](x, df, knots, lower_bound, upper_bound, constraints, _state=state)

    return spline


def _check(x: Array, **sizes: int | None) -> None:
    if np.ndim(x) != 1 or not np.isfinite(x).all():
        raise ValueError("it needs one column, with finite values throughout; transform the column beforehand")
    for name, size in sizes.items():
        if size is not None and size < 1:
            raise ValueError(f"{name} must be at least 1")
        if size is not None and size > MAX_BASIS:
            raise ValueError(f"it makes at most {MAX_BASIS} columns; use a lower {name}")


def _ends(x: Array, boundary_knots: Any) -> Array:
    ends = np.array([x.min(), x.max()]) if boundary_knots is None else np.sort(np.ravel(boundary_knots).astype(float))
    if len(ends) != 2 or not np.isfinite(ends).all() or ends[0] == ends[1]:
        raise ValueError("it needs a column that varies, and Boundary.knots must be two different numbers")
    return ends


def _inner_knots(x: Array, ends: Array, df: int | None, knots: Any, fewest: int) -> Array:
    """The knots given, or else quantiles. The basis has `fewest` columns, and one more for each knot."""
    if knots is not None:
        inner = np.ravel(knots).astype(float)
        if df is not None and df != fewest + len(inner):
            raise ValueError(f"these knots make {fewest + len(inner)} columns, not df={df}; give either df or knots")
    elif df is not None and df < fewest:
        raise ValueError(f"df must be at least {fewest}")
    else:
        count = 0 if df is None else df - fewest
        inner = np.quantile(x[x == np.clip(x, *ends)], np.linspace(0, 1, count + 2)[1:-1])
        for end in ends:
            others = inner[inner != end]
            if len(others):
                inner[inner == end] += (others[np.abs(others - end).argmin()] - end) * _KNOT_SHIFT
    if not ((inner > ends[0]) & (inner < ends[1])).all():
        raise ValueError(f"its knots must lie strictly between {ends[0]:g} and {ends[1]:g}; lower df, or give knots=")
    return inner
