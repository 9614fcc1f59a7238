"""Read the left side of a formula: which traits there are, and their values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.expressions import Evaluator, variables
from jsdm.errors import JsdmError
from jsdm.formula.syntax import Node
from jsdm.inputs.frames import as_column, as_numbers, codes_of, series_numbers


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
    return read_numbers(node, frame, evaluate), 1


def read_numbers(node: Node, frame: pd.DataFrame, evaluate: Evaluator) -> Array:
    """A numeric expression for each input row: NaN where a column that it reads is missing, and finite elsewhere."""
    names = [name.text for name in variables(node, frame.columns, evaluate.scope)]
    if node.kind == "name":
        values = series_numbers(frame[node.text], node.text)
        wrong = np.isinf(values)
    else:
        columns, complete = {name: as_column(frame[name]) for name in names}, np.ones(len(frame), bool)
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
