"""Which columns and expressions ``traits(...)`` selects."""

import numpy as np
import pandas as pd

from jsdm.design.expressions import Evaluator, variables
from jsdm.errors import listing
from jsdm.formula.syntax import Node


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
