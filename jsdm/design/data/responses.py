"""Read the left side of a formula: which traits there are, and their values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.expressions.evaluator import Evaluator, variables
from jsdm.errors import JsdmError, listing
from jsdm.formula.syntax import Node, quoted
from jsdm.inputs.frames import as_column, as_numbers, codes_of, series_numbers

_YES_OR_NO = {"no": "yes", "n": "y", "false": "true", "f": "t", "absent": "present", "absence": "presence"}
_YES_OR_NO |= {"failure": "success", "undetected": "detected", "not detected": "detected", "negative": "positive"}


@dataclass(frozen=True, eq=False)
class Responses:
    """Responses in the input's shape: one per row of long data, or (rows, traits) for wide data.

    Attributes
    ----------
    trait
        Each cell's trait, shaped to broadcast against `values`; -1 where its label is missing.
    size
        Numbers of trials, or 1.
    """

    traits: pd.Index
    trait: Array
    values: Array
    size: Any


def read_responses(
    nodes: dict[str, Node], wide: bool, frame: pd.DataFrame, trait: str | None, evaluate: Evaluator
) -> Responses:
    """Evaluate the responses. `trait` is the column that names them in long data."""
    if not wide:
        ((name, node),) = nodes.items()
        codes, traits = codes_of(as_column(frame[trait])) if trait else (np.zeros(len(frame), int), pd.Index([name]))
        return Responses(traits, codes, *read_response(node, frame, evaluate))
    values = np.empty((len(nodes), len(frame)))
    size: Any = 1
    for i, node in enumerate(nodes.values()):
        values[i], trials = read_response(node, frame, evaluate)
        if np.ndim(trials):
            size = size if np.ndim(size) else np.ones(values.shape).T
            size[:, i] = trials
    return Responses(pd.Index(list(nodes)), np.arange(len(nodes))[None], values.T, size)


def read_response(node: Node, frame: pd.DataFrame, evaluate: Evaluator) -> tuple[Array, Any]:
    """One response, NaN where missing, and its numbers of trials."""
    if node.is_call("cbind"):
        if len(node.arguments) != 2:
            raise node.error(
                "Write cbind(successes, failures) for a binomial response, and traits(a, b, c) for several."
            )
        successes, failures = (read_numbers(child, frame, evaluate) for child in node.arguments)
        size = successes + failures
        absent = np.isnan(size) | ((successes == 0) & (failures == 0))
        return np.where(absent, np.nan, successes), np.where(absent, 1.0, size)
    if node.kind == "name" and node.text in frame.columns and (presences := _presences(frame[node.text])) is not None:
        return presences, 1
    return read_numbers(node, frame, evaluate), 1


def _presences(series: pd.Series) -> Array | None:
    """A column of words such as yes and no, as 1 and 0; None for any other column that is numeric or ordered."""
    if series.dtype.kind != "O" or getattr(series.dtype, "ordered", False):
        return None
    codes, labels = codes_of(as_column(series))
    words = [str(label).strip().casefold() for label in labels]
    if words and any(set(words) <= {no, yes} for no, yes in _YES_OR_NO.items()):
        return np.array([*(word in _YES_OR_NO.values() for word in words), np.nan])[codes]
    if len(labels) == 2 and labels.inferred_type == "string" and pd.to_numeric(labels, errors="coerce").isna().all():
        raise JsdmError(
            f"Column {series.name!r} holds {listing(labels)}. Say which counts as 1, by writing "
            f"I({quoted(str(series.name))} == {labels[1]!r}) as the response."
        )
    return None


def read_numbers(node: Node, frame: pd.DataFrame, evaluate: Evaluator) -> Array:
    """A numeric expression for each input row: NaN where a column that it reads is missing, and finite elsewhere."""
    names = [name.text for name in variables(node, frame.columns, evaluate.scope)]
    if node.kind == "name":
        values = series_numbers(frame[node.text], node.text)
        wrong = np.isinf(values)
    else:
        columns = {name: as_column(frame[name]) for name in names}
        complete = np.ones(len(frame), bool)
        for column in columns.values():
            complete &= ~pd.isna(column)
        found = evaluate(node, {name: column[complete] for name, column in columns.items()})
        values = np.full(len(frame), np.nan)
        try:
            values[complete] = as_numbers(found, node.label)
        except (TypeError, ValueError) as error:
            raise node.error(f"{node} must give one number for each row.") from error
        wrong = complete & ~np.isfinite(values)
    if wrong.any():
        raise JsdmError(
            f"{node.label!r} is infinite or undefined in {wrong.sum()} rows, first in row "
            f"{frame.index[wrong.argmax()]}. Correct those values, leave them empty, or use another transformation."
        )
    return values
