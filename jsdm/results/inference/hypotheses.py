"""Linear hypotheses ``R b = q`` about the parameters, read as statsmodels reads them, and their Wald test."""

import ast
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing, suggestion

_TOLERANCE = 1e-10
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_FORMS = "Give names of params, text such as 'a = b, c = 0', a dict of values by name, a matrix R, or a pair (R, q)."


def wald_statistic(
    hypothesis: Any, params: pd.Series, covariance: Array, fixed: int, bounded: Array
) -> tuple[float, int]:
    """The chi-squared statistic of a linear hypothesis, and its degrees of freedom.

    Parameters
    ----------
    hypothesis
        In any form that `wald_test` takes. A restriction that the others imply does not count.
    params, covariance
        The estimates, by name, and their covariance.
    fixed
        How many of the first parameters are fixed effects, which a narrower matrix covers.
    bounded
        Which parameters have a boundary at zero. The statistic is NaN if the hypothesis puts one there.
    """
    matrix, values = _restrictions(hypothesis, params.index, fixed)
    if not (np.isfinite(matrix).all() and np.isfinite(values).all()):
        raise JsdmError("The restrictions hold a missing or infinite number. Correct it.")
    if not (len(matrix) and matrix.any(axis=1).all()):
        raise JsdmError("A restriction is empty, or its parameters cancel out. Each must involve a parameter.")
    # An undefined variance elsewhere must not spread to the parameters under test.
    used = matrix.any(axis=0)
    matrix = matrix[:, used]
    zeroed = _set_to_zero(matrix, values)
    gap = matrix @ params.to_numpy()[used] - values
    variance = matrix @ covariance[np.ix_(used, used)] @ matrix.T
    if not (variance.diagonal() > 0).all():
        raise JsdmError(
            f"A restriction on {listing(params.index[used])} has no standard error, so it cannot be tested. "
            "Leave it out, or compare two fits with jsdm.anova."
        )
    # Standardising makes the rank independent of the parameters' units.
    sd = np.sqrt(variance.diagonal())
    correlation = variance / np.outer(sd, sd)
    score = gap / sd
    rank = int(np.linalg.matrix_rank(correlation, _TOLERANCE, hermitian=True))
    if (zeroed & bounded[used]).any():
        return np.nan, rank
    return float(score @ np.linalg.pinv(correlation, _TOLERANCE, hermitian=True) @ score), rank


def _set_to_zero(matrix: Array, values: Array) -> Array:
    """Which parameters the restrictions force to zero. Restrictions that no parameters satisfy are refused."""
    matrix = matrix / np.abs(matrix).max(axis=0)
    lengths = np.linalg.norm(matrix, axis=1)
    matrix = matrix / lengths[:, None]
    values = values / lengths
    inverse = np.linalg.pinv(matrix, _TOLERANCE)
    solution = inverse @ values
    negligible = _TOLERANCE * max(np.abs(values).max(), np.abs(solution).max())
    if (np.abs(matrix @ solution - values) > negligible).any():
        raise JsdmError("The restrictions contradict one another, so they cannot all hold. Test them separately.")
    determined = np.einsum("ij,ji->i", inverse, matrix) > 1 - _TOLERANCE
    return determined & (np.abs(solution) <= negligible)


def _restrictions(given: Any, names: pd.Index, fixed: int) -> tuple[Array, Array]:
    """R, with a column for each parameter, and q."""
    if isinstance(given, Mapping):
        if unknown := [name for name in given if name not in names]:
            raise JsdmError(f"There is no parameter {unknown[0]!r}. {suggestion(unknown[0], names)}")
        picked = names.get_indexer(list(given))[:, None] == np.arange(len(names))
        return _from_arrays(picked, list(given.values()), names, fixed)
    texts = [given] if isinstance(given, str) else given
    is_list = isinstance(texts, list | tuple | pd.Index) or (isinstance(texts, np.ndarray) and texts.ndim == 1)
    if is_list and len(texts) and all(isinstance(text, str) for text in texts):
        rows = np.array([row for text in texts for row in _from_text(text, names)])
        return rows[:, :-1], -rows[:, -1]
    if not isinstance(given, tuple):
        return _from_arrays(given, 0, names, fixed)
    if len(given) != 2:
        raise JsdmError(f"A tuple must be the pair (R, q). {_FORMS}")
    return _from_arrays(given[0], given[1], names, fixed)


def _from_arrays(given: Any, constants: Any, names: pd.Index, fixed: int) -> tuple[Array, Array]:
    try:
        matrix = np.atleast_2d(np.asarray(given, float))
        values = np.asarray(constants, float).ravel()
    except (TypeError, ValueError):
        raise JsdmError(f"Cannot read the restrictions. {_FORMS}") from None
    width = matrix.shape[1]
    if matrix.ndim != 2 or width not in (fixed, len(names)):
        raise JsdmError(f"The restrictions need {fixed} columns, for fe_params, or {len(names)}, for params.")
    if isinstance(given, pd.Series | pd.DataFrame):
        labels = given.axes[-1]
        if labels.isin(names).any() and list(labels) != list(names[:width]):
            raise JsdmError("The restrictions are labelled in another order than params. Reindex them to match.")
    if len(values) not in (1, len(matrix)):
        raise JsdmError(f"R has {len(matrix)} rows, but q has {len(values)} values. Give one for each row.")
    return np.pad(matrix, ((0, 0), (0, len(names) - width))), np.broadcast_to(values, len(matrix))


def _from_text(text: str, names: pd.Index) -> list[Array]:
    """The linear forms that the text sets to zero: a weight for each parameter, and then a constant."""
    if text in names:
        return [_unit(names.get_loc(text), len(names))]
    try:
        with np.errstate(all="ignore"):
            return _equations(ast.parse(_as_python(text, names), mode="eval").body, len(names))
    except (SyntaxError, RecursionError):
        raise JsdmError(
            f"Cannot read the restrictions {text!r}. They must be linear in the names of params, and be separated "
            "by commas, as in 'a = 2 * b, c + d = 1'."
        ) from None


def _as_python(text: str, names: pd.Index) -> str:
    """The text with ``b0``, ``b1``, ... for the parameters, whose own names may hold any character."""
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    token = re.compile(
        rf"`?(?P<name>{longest_first})`?(?![\w.:\[])|(?P<number>{_NUMBER})|(?P<symbol>[-+*/=,()])|(?P<other>[^\s=,]+)"
    )
    words = []
    for found in token.finditer(text):
        if found["name"]:
            words.append(f"b{names.get_loc(found['name'])}")
        elif found["number"]:
            words.append(repr(float(found["number"])))
        elif found["symbol"]:
            words.append("==" if found["symbol"] == "=" else found["symbol"])
        else:
            raise JsdmError(f"Cannot read {found['other']!r} in the restrictions. {suggestion(found['other'], names)}")
    return " ".join(words)


def _equations(node: ast.expr, count: int) -> list[Array]:
    """``a = b = c`` is two equations, and an expression without ``=`` equals zero."""
    if isinstance(node, ast.Tuple) and node.elts:
        return [row for part in node.elts for row in _equations(part, count)]
    if isinstance(node, ast.Compare):
        sides = [_linear_form(side, count) for side in (node.left, *node.comparators)]
        return [left - right for left, right in pairwise(sides)]
    return [_linear_form(node, count)]


def _linear_form(node: ast.expr, count: int) -> Array:
    match node:
        case ast.Name(name) if name.startswith("b"):
            return _unit(int(name[1:]), count)
        case ast.Constant(float(number)):
            return number * _unit(count, count)
        case ast.UnaryOp(sign, operand):
            return _linear_form(operand, count) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(first, operator, second):
            left = _linear_form(first, count)
            right = _linear_form(second, count)
            if isinstance(operator, ast.Add):
                return left + right
            if isinstance(operator, ast.Sub):
                return left - right
            if not right[:-1].any():
                return left * right[-1] if isinstance(operator, ast.Mult) else left / right[-1]
            if not left[:-1].any() and isinstance(operator, ast.Mult):
                return left[-1] * right
            raise JsdmError("A product or ratio of parameters is not linear. Use derive() for its interval.")
    raise SyntaxError


def _unit(place: int, count: int) -> Array:
    """The linear form of one of `count` parameters or, at the place after them, of the number 1."""
    return (np.arange(count + 1) == place).astype(float)
