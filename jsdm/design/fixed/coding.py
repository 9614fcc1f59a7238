"""One factor of a formula: how its values become numeric columns, learnt once and reused for new data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.expressions.categories import Coded
from jsdm.design.expressions.evaluator import Evaluator
from jsdm.errors import listing
from jsdm.formula.syntax import Node
from jsdm.inputs.frames import Column
from jsdm.inputs.labels import label_text

MAX_LEVELS = 5000
_LABEL_KINDS = "bOUSM"  # NumPy's codes for logical values, objects, text and dates


@dataclass(frozen=True, eq=False)
class FactorCoding:
    """A covariate or a set of categories.

    Attributes
    ----------
    levels
        The categories, or None for numbers.
    names
        The names of its columns: in full, and when coded by contrasts.
    contrasts
        Contrasts by levels.
    """

    node: Node
    on_traits: bool
    levels: pd.Index | None
    names: tuple[list[str], list[str]]
    contrasts: Array | None = None

    def columns(self, value: Any, reduced: bool) -> Array:
        """Its numeric columns, as rows."""
        if self.levels is None:
            return _numbers(self.node, value)[0]
        coded = value if isinstance(value, Coded) else Coded(value)
        codes = coded.places(self.levels)
        if (codes < 0).any():
            _refuse_undefined(self.node, coded)
            raise self.node.error(
                f"{self.node.label} has the level {listing(coded.outside(self.levels))}, which the model has no "
                f"coefficient for. Its levels are {listing(self.levels, 12)}."
            )
        if reduced and self.contrasts is not None:
            return self.contrasts[:, codes]
        return (codes == np.arange(int(reduced), len(self.levels))[:, None]).astype(float)


def evaluate_factor(node: Node, evaluate: Evaluator, columns: Mapping[str, Column], length: int) -> Any:
    """A factor's values: `Coded` for categories."""
    value = evaluate(node, columns)
    if isinstance(value, list):
        value = np.asarray(value)
    if isinstance(value, pd.Categorical) or (isinstance(value, np.ndarray) and value.dtype.kind in _LABEL_KINDS):
        value = Coded(value)
    if isinstance(value, Coded):
        fills_rows = np.shape(value.values) == (length,)
    else:
        fills_rows = isinstance(value, dict) or np.shape(value)[:1] == (length,)
    if not (fills_rows and evaluate.by_row(node, columns)):
        raise node.error(f"{node} must give one value for each row. Add it to the data as a column.")
    return value


def learn_factor(node: Node, value: Any, on_traits: bool, is_trait: bool = False) -> FactorCoding:
    """Fix a factor's coding from the values that it takes in the training data."""
    if not isinstance(value, Coded):
        fields = _numbers(node, value)[1]
        names = [f"{node.label}[{field}]" for field in fields] if fields else [node.label]
        return FactorCoding(node, on_traits, None, (names, names))
    _refuse_undefined(node, value)
    levels = value.used_levels()
    if node.kind == "name" and not is_trait:
        _refuse_mistyped_numbers(node, levels)
    if len(levels) > MAX_LEVELS and not is_trait:
        raise node.error(
            f"{node.label} has {len(levels):,} levels, over the limit of {MAX_LEVELS:,}. Use (1 | {node})."
        )
    texts = [label_text(level) for level in levels]
    full = [f"{node.label}[{text}]" for text in texts]
    if value.contrasts is None:
        return FactorCoding(node, on_traits, levels, (full, [f"{node.label}[T.{text}]" for text in texts[1:]]))
    try:
        coding = value.contrasts.get_coding_matrix(list(levels))
        template = value.contrasts.get_factor_format(list(levels))
    except (ValueError, TypeError) as error:
        raise node.error(f"Cannot code {node}: {error}") from error
    reduced = [template.format(name=node.label, field=field) for field in coding.columns]
    return FactorCoding(node, on_traits, levels, (full, reduced), coding.to_numpy(float).T)


def _refuse_undefined(node: Node, value: Coded) -> None:
    if count := pd.isna(value.column).sum():
        raise node.error(
            f"{node.label} is undefined, or none of its levels, in {count} rows. Correct them, or leave them out."
        )


def _numbers(node: Node, value: Any) -> tuple[Array, list[str]]:
    """A numeric factor's columns as rows, and their names if there are several."""
    if isinstance(value, Coded):
        raise node.error(f"{node.label} held numbers when the model was fitted, but holds text here.")
    if isinstance(value, dict):
        matrix = np.array(list(value.values()), float)
        fields = [str(key) for key in value]
    else:
        matrix = np.atleast_2d(np.asarray(value, float).T)
        fields = [str(i + 1) for i in range(len(matrix))] if np.ndim(value) == 2 else []
    if not np.isfinite(matrix).all():
        count = (~np.isfinite(matrix)).any(axis=0).sum()
        raise node.error(
            f"{node.label} is infinite or undefined in {count} rows. Correct them, or transform it another way."
        )
    return matrix, fields


def _refuse_mistyped_numbers(node: Node, levels: pd.Index) -> None:
    """One stray word turns a column of numbers into text, and fitting it as categories would hide that."""
    if levels.dtype.kind != "O":
        return
    numeric = pd.to_numeric(pd.Series(levels).astype(str).str.replace(",", "."), errors="coerce").notna().to_numpy()
    measured = len(levels) > 12 or any(re.search(r"\d[.,]\d", str(level)) for level in levels)
    if numeric.sum() >= 2 and numeric.mean() >= 0.6 and (measured or not numeric.all()):
        found = f"numbers and also {listing(levels[~numeric])}" if not numeric.all() else "numbers stored as text"
        raise node.error(
            f"Column {node.text!r} holds {found}. Make it numeric, or write factor({node}) for categories."
        )
