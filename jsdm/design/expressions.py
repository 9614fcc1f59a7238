"""Evaluate the expressions in a formula. Column names are only ever looked up, never run."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from scipy import special

from jsdm.design.scope import ABSENT, Scope
from jsdm.design.splines import natural_spline
from jsdm.errors import JsdmError, listing, suggestion, warn
from jsdm.formula.syntax import CONSTANTS, Node
from jsdm.inputs.frames import DATES, Column, as_numbers

MAX_BASIS = 200
MAX_SEQUENCE = 100_000


@dataclass(frozen=True)
class Coded:
    """A column that `factor` or `C` has marked as categories."""

    values: Any
    contrasts: Any = None
    levels: Any = None


def _coded(values: Any, contrasts: Any = None, levels: Any = None) -> Coded:
    inner = values if isinstance(values, Coded) else Coded(values)
    return Coded(inner.values, contrasts or inner.contrasts, inner.levels if levels is None else levels)


def _relevel(values: Any, ref: Any) -> Coded:
    return _coded(values, TRANSFORMS["Treatment"](ref))


def _log(values: Any, base: float = np.e) -> Any:
    return np.log(values) / np.log(base)


def _sequence(first: int, last: int) -> list[int]:
    if abs(last - first) >= MAX_SEQUENCE:
        raise ValueError(f"a sequence holds at most {MAX_SEQUENCE:,} numbers; compare with < and > instead")
    return list(range(first, last + 1) if first <= last else range(first, last - 1, -1))


def _b_spline(values: Any, *arguments: Any, _state: Any, **keywords: Any) -> Any:
    """As in R, the end pieces go on past the data, where some fold of a cross-validation always lies."""
    if _state and ((values < _state["lower_bound"]) | (values > _state["upper_bound"])).any():
        warn("bs() is extrapolated beyond the data of the fit, where it can swing widely. ns() stays linear there.")
    return TRANSFORMS["bs"](values, *arguments, _state=_state, **{"extrapolation": "extend"} | keywords)


_STATEFUL = {name: TRANSFORMS[name] for name in ("scale", "center", "poly", "cr", "cc")}
_STATEFUL |= {"bs": _b_spline, "ns": natural_spline}
_NUMPY = "log2 log10 log1p exp expm1 sqrt abs sign floor round sin cos tan tanh"
_NUMERIC: dict[str, Any] = {name: getattr(np, name) for name in _NUMPY.split()} | {
    "log": _log, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "ceiling": np.ceil, "pmin": np.minimum,
    "pmax": np.maximum, "logit": special.logit, "qlogis": special.logit, "plogis": special.expit,
    "as.numeric": np.asarray, "as.integer": np.trunc,
}  # fmt: skip
_SUMMARIES: dict[str, Any] = {"mean": np.nanmean, "median": np.nanmedian, "min": np.nanmin, "max": np.nanmax}
_SUMMARIES["sd"] = lambda values: np.nanstd(values, ddof=1)
_OTHER: dict[str, Any] = {name: TRANSFORMS[name] for name in ("I", "contr", "Treatment", "Sum", "Helmert", "Poly")} | {
    "C": _coded, "factor": _coded, "as.factor": _coded, "relevel": _relevel, "ifelse": np.where, "np": np, "pi": np.pi,
    "c": lambda *items: list(items),
}  # fmt: skip
_ARITHMETIC: dict[str, Any] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%%": np.mod}
_ARITHMETIC |= {"^": np.float_power, "**": np.float_power, "&": np.logical_and, "|": np.logical_or, "||": np.logical_or}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "%in%": np.isin, ":": _sequence,
}  # fmt: skip


def variables(node: Node, available: Any, scope: Scope) -> list[Node]:
    """The columns that an expression reads. Any other name must be a constant or a setting from the scope."""
    if node.kind == "name":
        if node.text not in available:
            raise node.error(f"The data have no column {node.text!r}. {suggestion(node.text, available)}")
        return [node]
    found = []
    for child in node.children:
        if child.kind == "name" and child.text not in available:
            value = _lookup(child.text, scope)
            setting = node.kind == "keyword" or node.has_operator("%in%") or child.text.split(".")[0] in _OTHER
            if value is not ABSENT and (setting or isinstance(value, int | float | str | np.number)):
                continue
        found += variables(child, available, scope)
    return found


def _lookup(name: str, scope: Scope) -> Any:
    for table in (_STATEFUL, _NUMERIC, _SUMMARIES, _OTHER):
        if name in table:
            return table[name]
    head, *path = name.split(".")
    owner = _OTHER[head] if head in _OTHER else scope.find(head)
    return reduce(lambda found, part: getattr(found, part, ABSENT), path, owner)


def _ranks(node: Node, value: Any, scale: pd.Index) -> Any:
    """The places of some classes on their scale, from 0."""
    labels = np.atleast_1d(np.asarray(value, object))
    ranks = scale.get_indexer(pd.Index(labels))
    if len(unknown := labels[(ranks < 0) & pd.notna(labels)]):
        raise node.error(f"{unknown[0]!r} is not among the classes in the data of the fit: {listing(scale, 12)}.")
    return np.where(ranks < 0, np.nan, ranks)


@dataclass
class Evaluator:
    """Evaluates expressions on columns. `state` keeps what `scale`, `poly`, splines and `mean` learnt at first."""

    scope: Scope
    state: dict[str, Any] = field(default_factory=dict)

    def __call__(self, node: Node, columns: Mapping[str, Column]) -> Any:
        try:
            with np.errstate(all="ignore"):
                return self._value(node, columns)
        except JsdmError:
            raise
        except Exception as error:  # the formula is the user's code, and may fail in any way
            raise node.error(f"Cannot evaluate {node}: {error}") from error

    def setting(self, node: Node) -> Any:
        """The value of a term's argument, in which names are never columns."""
        if node.kind == "name" and (value := self.scope.find(node.text)) is not ABSENT:
            return value
        return self(node, {})

    def _value(self, node: Node, columns: Mapping[str, Column]) -> Any:
        match node.kind:
            case "number":
                return int(node.text) if node.text.isdigit() else float(node.text)
            case "string":
                return node.text
            case "constant":
                return CONSTANTS[node.text]
            case "name":
                value = columns[node.text] if node.text in columns else _lookup(node.text, self.scope)
                if value is ABSENT:
                    raise node.error(f"There is nothing named {node.text!r}. Pass it to fit() as {node.text}=...")
                return value
            case "list":
                return [self._value(child, columns) for child in node.children]
            case "group" | "keyword":
                return self._value(node.children[0], columns)
            case "prefix":
                apply = {"-": np.negative, "+": np.positive, "!": np.logical_not}[node.text]
                return apply(self._number(node.children[0], columns))
            case "chain":
                return self._chain(node, columns)
        return self._call(node, columns)

    def _number(self, node: Node, columns: Mapping[str, Column]) -> Any:
        value = self._value(node, columns)
        if (scale := self._scale(node, value)) is not None:
            return _ranks(node, value, scale)
        return as_numbers(value, node.label) if isinstance(value, pd.Categorical | np.ndarray) else value

    def _scale(self, node: Node, value: Any) -> pd.Index | None:
        """The classes of an ordered column of text, as first seen, so that their ranks hold in any other table."""
        key = f"classes of {node}"
        if key not in self.state and getattr(value, "ordered", False):
            labels = value.categories
            if labels.inferred_type not in DATES and pd.to_numeric(labels.astype(object), errors="coerce").hasnans:
                self.state[key] = labels
        return self.state.get(key)

    def _chain(self, node: Node, columns: Mapping[str, Column]) -> Any:
        if node.operators[0] in _COMPARISONS:
            if len(node.children) > 2:
                raise node.error("Comparisons do not chain. Join them with '&', as in 0 < x & x < 1.")
            values = [self._value(child, columns) for child in node.children]
            scales = [scale for pair in zip(node.children, values) if (scale := self._scale(*pair)) is not None]
            if scales and node.operators[0] in ("<", "<=", ">", ">="):
                values = [_ranks(child, value, scales[0]) for child, value in zip(node.children, values)]
            left, right = (np.asarray(value) if isinstance(value, pd.Categorical) else value for value in values)
            return _COMPARISONS[node.operators[0]](left, right)
        values = [self._number(child, columns) for child in node.children]
        if node.has_operator("^", "**"):
            return reduce(lambda power, base: np.float_power(base, power), reversed(values))
        return reduce(
            lambda total, step: _ARITHMETIC[step[0]](total, step[1]), zip(node.operators, values[1:]), values[0]
        )

    def _call(self, node: Node, columns: Mapping[str, Column]) -> Any:
        name, function = node.text, _lookup(node.text, self.scope)
        if not callable(function):
            raise node.error(
                f"There is no function {name!r}. {suggestion(name, [*_STATEFUL, *_NUMERIC, *_OTHER, 'latent'])}"
            )
        evaluate = self._number if name in _NUMERIC or name in _STATEFUL or name in _SUMMARIES else self._value
        arguments = [evaluate(child, columns) for child in node.arguments]
        keywords = {key: self._value(child, columns) for key, child in node.keywords.items()}
        if name in _STATEFUL:
            if not np.isfinite(arguments[0]).all():
                raise node.arguments[0].error(
                    f"{name}() needs finite values throughout. Transform the column beforehand."
                )
            sizes = [*arguments[1:2], keywords.get("df"), keywords.get("degree")]
            if name not in ("scale", "center") and any(
                isinstance(size, int | float) and size > MAX_BASIS for size in sizes
            ):
                raise node.error(f"{name}() makes at most {MAX_BASIS} columns. Use a lower degree or df.")
            keywords["_state"] = self.state.setdefault(str(node), {})
        if name in ("factor", "as.factor") and len(arguments) > 1:
            keywords["levels"] = arguments.pop()
        value = function(*arguments, **keywords)
        # A summary of a column, such as np.mean(x), must not be taken afresh from new data.
        summarises = np.isscalar(value) and any(isinstance(argument, np.ndarray) for argument in arguments)
        return self.state.setdefault(str(node), value) if summarises else value
