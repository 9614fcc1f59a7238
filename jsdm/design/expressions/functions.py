"""The functions that a formula has built in, with R's names, arguments and meanings.

Each signature is the whole of what its function accepts; see `signatures`.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from jsdm.arrays import Array
from jsdm.design.expressions import categories, operators, splines
from jsdm.design.expressions.signatures import Numbers, Places, State

_MAX_TRIM = 0.5
_NATURAL_BASE = np.array(np.e)
_EXACT_LOGS = {2: np.log2, 10: np.log10}  # so that floor(log(1000, 10)) is 3


def _of_one(transform: Callable[[Array], Array]) -> Callable[..., Array]:
    """A NumPy function without its other arguments, the first of which is where to write the result."""

    def apply(x: Numbers) -> Array:
        return transform(x)

    return apply


def _log(x: Numbers, base: Numbers = _NATURAL_BASE) -> Array:
    if np.ndim(base) == 0 and float(base) in _EXACT_LOGS:
        return _EXACT_LOGS[int(base)](x)
    return np.log(x) / np.log(base)


def _round(x: Numbers, digits: int = 0) -> Array:
    """The nearer of the two candidates, and the even one in a tie. NumPy differs on numbers such as 0.15."""
    unit = 10.0**digits
    steps = np.floor(x * unit)
    down = steps / unit
    up = np.ceil(x * unit) / unit
    tie = x - down == up - x
    return np.where((x - down < up - x) | (tie & (steps % 2 == 0)), down, up)[()]


def _qlogis(p: Numbers, location: float = 0, scale: float = 1) -> Array:
    return location + _positive(scale) * special.logit(p)


def _plogis(q: Numbers, location: float = 0, scale: float = 1) -> Array:
    return special.expit((q - location) / _positive(scale))


def _positive(scale: float) -> float:
    if scale <= 0:
        raise ValueError("scale must be above 0")
    return scale


def _pmin(*values: Numbers, na_rm: bool = False) -> Array:
    return reduce(np.fmin if na_rm else np.minimum, values)


def _pmax(*values: Numbers, na_rm: bool = False) -> Array:
    return reduce(np.fmax if na_rm else np.maximum, values)


def _as_numeric(x: Places) -> Array:
    return x


def _as_integer(x: Places) -> Array:
    return np.trunc(x)


def _identity(x: Any) -> Any:
    return x


def _concatenate(*items: Any) -> list[Any]:
    return [part for item in items for part in (item if np.ndim(item) else [item]) if part is not None]


def _scale(x: Numbers, center: bool | float = True, scale: bool | float = True, *, state: State) -> Array:
    """As in R, the default divisor is the root mean square about the centre, wherever that is."""
    if not np.isfinite(x).all():
        raise ValueError("it needs finite values throughout; transform the column beforehand")
    if not state:
        state["center"] = np.mean(x, axis=0) if center is True else float(center)
        if scale is True:
            state["scale"] = np.sqrt(np.sum((x - state["center"]) ** 2, axis=0) / (len(x) - 1))
        else:
            state["scale"] = 1.0 if scale is False else scale
    return (x - state["center"]) / state["scale"]


def _center(x: Numbers, *, state: State) -> Array:
    return _scale(x, scale=False, state=state)


def _pooled(values: tuple[Array, ...], na_rm: bool) -> Array:
    pooled = np.concatenate([np.ravel(part) for part in values])
    return pooled[~np.isnan(pooled)] if na_rm else pooled


def _mean(x: Numbers, trim: float = 0, na_rm: bool = False) -> float:
    if not 0 <= trim <= _MAX_TRIM:
        raise ValueError(f"its second argument is the share to trim, from 0 to {_MAX_TRIM}")
    values = _pooled((x,), na_rm)
    if trim == 0 or np.isnan(values).any():
        return float(np.mean(values))
    cut = min(int(len(values) * trim), (len(values) - 1) // 2)
    return float(np.mean(np.sort(values)[cut : len(values) - cut]))


def _median(x: Numbers, na_rm: bool = False) -> float:
    return np.median(_pooled((x,), na_rm))


def _sd(x: Numbers, na_rm: bool = False) -> float:
    return float(np.std(_pooled((x,), na_rm), ddof=1))


def _min(*values: Numbers, na_rm: bool = False) -> float:
    return np.min(_pooled(values, na_rm))


def _max(*values: Numbers, na_rm: bool = False) -> float:
    return np.max(_pooled(values, na_rm))


_NAMED_AS_IN_NUMPY = "log2 log10 log1p exp expm1 sqrt abs sign floor sin cos tan tanh asin acos atan"

SUMMARIES: dict[str, Callable[..., Any]] = {"mean": _mean, "median": _median, "sd": _sd, "min": _min, "max": _max}
"""Functions of whole columns, whose values at the fit are kept for new data."""

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _of_one(getattr(np, name)) for name in _NAMED_AS_IN_NUMPY.split()},
    **SUMMARIES,
    "ceiling": _of_one(np.ceil),
    "logit": _of_one(special.logit),
    "log": _log,
    "round": _round,
    "qlogis": _qlogis,
    "plogis": _plogis,
    "pmin": _pmin,
    "pmax": _pmax,
    "as.numeric": _as_numeric,
    "as.integer": _as_integer,
    "as.character": operators.as_text,
    "ifelse": operators.ifelse,
    "I": _identity,
    "c": _concatenate,
    "scale": _scale,
    "center": _center,
    "poly": splines.polynomial,
    "bs": splines.b_spline,
    "ns": splines.natural_spline,
    "cr": splines.regression_spline("cr"),
    "cc": splines.regression_spline("cc"),
    "factor": categories.factor,
    "as.factor": categories.as_factor,
    "relevel": categories.relevel,
    "C": categories.with_contrasts,
    "Treatment": categories.treatment,
}
