"""Natural cubic splines in the basis of R's ``ns``. Formulaic's ``cr`` has other knots and other coefficients."""

from typing import Any

import numpy as np

from jsdm.arrays import Array


def natural_spline(values: Array, df: int | None = None, knots: Any = None, *, _state: dict[str, Any]) -> Array:
    """The basis without an intercept. Knots are at quantiles of the first values seen, which `_state` remembers."""
    from scipy.interpolate import BSpline

    if not _state:
        ends = np.array([values.min(), values.max()])
        inner = np.quantile(values, np.linspace(0, 1, int(df or 1) + 1)[1:-1]) if knots is None else np.ravel(knots)
        if not (np.diff([ends[0], *np.sort(inner), ends[1]]) > 0).all():
            raise ValueError("its knots must be distinct and inside the data's range; lower df, or give knots=")
        nodes = np.sort(np.concatenate([np.repeat(ends, 4), inner]))
        basis = np.eye(len(nodes) - 4)[:, 1:]
        straight = np.linalg.qr(BSpline(nodes, basis, 3)(ends, 2).T, mode="complete")[0][:, 2:]
        _state.update(ends=ends, spline=BSpline(nodes, basis @ straight, 3))
    inside = np.clip(values, *_state["ends"])
    return _state["spline"](inside) + (values - inside)[:, None] * _state["spline"](inside, 1)
