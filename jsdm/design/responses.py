"""Read the left side of a formula: which traits there are, and their values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.expressions import Evaluator, variables
from jsdm.errors import JsdmError, listing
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


def response_nodes(response: Node, frame: pd.DataFrame, evaluate: Evaluator) -> dict[str, Node]:
    """The expression for each trait of ``traits(...)``, in order; for any other response, just that one."""
    if not response.is_call("traits"):
        return {response.label: response}
    names = list(frame.columns)
    removes = [child.kind == "prefix" and child.text in "-!" for child in response.children]
    chosen = {name: Node("name", name) for name in names} if removes[:1] == [True] else {}
    for child, remove in zip(response.children, removes):
        selected = _select(child.children[0] if remove else child, names, evaluate)
        chosen = {k: v for k, v in chosen.items() if k not in selected} if remove else chosen | selected
    if not chosen:
        raise response.error(
            "traits() selects no column. Name the responses, as in traits(a, b) or traits(first:last)."
        )
    return chosen


def _select(node: Node, names: list[str], evaluate: Evaluator) -> dict[str, Node]:
    if node.kind == "keyword":
        return {node.text: node.children[0]}
    if node.kind == "group" or node.is_call("c"):
        return {k: v for child in node.children for k, v in _select(child, names, evaluate).items()}
    if node.has_operator(":") and [child.kind for child in node.children] == ["name", "name"]:
        first, last = (names.index(variables(child, names, evaluate.scope)[0].text) for child in node.children)
        picked = names[first : last + 1] if first <= last else names[last : first + 1][::-1]
    elif node.is_call("everything"):
        picked = names
    elif node.is_call("all_of", "starts_with", "ends_with", "contains") and len(node.children) == 1:
        value = evaluate.setting(node.children[0])
        wanted = [str(item) for item in value] if np.iterable(value) and not isinstance(value, str) else [str(value)]
        if node.text == "all_of":
            if absent := sorted(set(wanted) - set(names)):
                raise node.error(f"The data have no column {listing(absent)}.")
            picked = wanted
        else:
            test = {"starts_with": str.startswith, "ends_with": str.endswith, "contains": str.__contains__}[node.text]
            picked = [name for name in names if any(test(name, part) for part in wanted)]
        if not picked:
            raise node.error(f"{node} matches none of the columns {listing(names)}.")
    else:
        node = Node("name", node.text, span=node.span) if node.kind == "string" else node
        variables(node, names, evaluate.scope)
        return {node.label: node}
    return {name: Node("name", name, span=node.span) for name in picked}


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
