"""Which columns and expressions ``traits(...)`` selects, by the rules of R's tidyselect."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from jsdm.design.expressions.evaluator import Evaluator, variables
from jsdm.errors import listing
from jsdm.formula.syntax import Node
from jsdm.inputs.labels import label_text

Selection = dict[str, Node]
"""The expression for each trait, by the trait's name."""

_PATTERNS: dict[str, Callable[[str, str], bool]] = {
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "contains": str.__contains__,
}
_SELECTORS = ("everything", "all_of", *_PATTERNS)


def response_nodes(response: Node, frame: pd.DataFrame, evaluate: Evaluator) -> Selection:
    """The expression for each trait of ``traits(...)``, in order; for any other response, just that one."""
    chosen = _combine(response, frame, evaluate) if response.is_call("traits") else {response.label: response}
    if not chosen:
        raise response.error(
            "traits() selects no column. Name the responses, as in traits(a, b) or traits(first:last)."
        )
    names: dict[Node, str] = {}
    for name, node in chosen.items():
        if node.is_call("cbind") and node.keywords:
            raise node.error("cbind() takes no named arguments. Write cbind(successes, failures).")
        if names.setdefault(node, name) != name:
            raise node.error(f"{node} is selected twice, as {names[node]!r} and as {name!r}. Leave one out.")
    return chosen


def _combine(call: Node, frame: pd.DataFrame, evaluate: Evaluator) -> Selection:
    """Add and remove the arguments of ``traits()`` or ``c()``, from left to right."""
    chosen: Selection = {}
    for place, argument in enumerate(map(_bare, call.children)):
        if not (argument.kind == "prefix" and argument.text in "-!"):
            _add(chosen, _select(argument, frame, evaluate), argument)
            continue
        if place == 0:
            chosen = _columns(list(frame.columns), argument)
        elif argument.text == "!":
            raise argument.error(f"In R this adds every other column. To remove it, write -{argument.children[0]}.")
        for name, node in _select(argument.children[0], frame, evaluate).items():
            if node.kind != "name" and name not in chosen:
                raise argument.error(
                    f"Here {argument.text!r} removes a selection, but {node} is not selected. "
                    f"For arithmetic, write I({argument})."
                )
            chosen.pop(name, None)
    return chosen


def _add(chosen: Selection, selected: Selection, argument: Node) -> None:
    for name, node in selected.items():
        if chosen.setdefault(name, node) != node:
            raise argument.error(
                f"Two traits are named {name!r}: {chosen[name]} and {node}. Rename one, or remove the column first, "
                "as in traits(a:c, -a, a=log(a))."
            )


def _select(node: Node, frame: pd.DataFrame, evaluate: Evaluator) -> Selection:
    node = _bare(node)
    names = list(frame.columns)
    if node.kind == "keyword":
        return {node.text: _expression(node.children[0], names, evaluate)}
    if node.is_call("c"):
        return _combine(node, frame, evaluate)
    if node.has_operator(":"):
        return _columns(_run(node, names, evaluate), node)
    if node.is_call("everything"):
        if node.children:
            raise node.error("everything() takes no arguments. To leave a column out, write everything(), -site.")
        return _columns(names, node)
    if node.is_call(*_SELECTORS):
        picked = _listed(node, names, evaluate) if node.text == "all_of" else _matching(node, frame, evaluate)
        if not picked:
            raise node.error(f"{node} matches none of the columns {listing(names)}.")
        return _columns(picked, node)
    if node.has_operator("|", "&") and any(child.is_call(*_SELECTORS) for child in node.walk()):
        raise node.error("Selections are joined by commas, and removed by '-', as in traits(contains('sp'), -site).")
    if node.has_operator("|", "&") and all(child.kind == "name" for child in node.children):
        raise node.error(f"Separate columns by commas or, for one trait made from them, write I({node}).")
    node = _expression(node, names, evaluate)
    return {node.label: node}


def _expression(node: Node, names: list[str], evaluate: Evaluator) -> Node:
    """A single trait. Text in quotes names a column."""
    if node.kind == "string":
        node = Node("name", node.text, span=node.span)
    if not variables(node, names, evaluate.scope):
        raise node.error(f"{node} reads no column. Select the responses by name, as in traits(a, b).")
    return node


def _run(node: Node, names: list[str], evaluate: Evaluator) -> list[str]:
    """The columns of ``first:last``."""
    if len(node.children) != 2 or any(child.kind not in ("name", "string") for child in node.children):
        raise node.error("A run of columns goes by their names, as in first:last. To remove one, write -(first:last).")
    first, last = (names.index(_expression(child, names, evaluate).text) for child in node.children)
    return names[first : last + 1] if first <= last else names[last : first + 1][::-1]


def _listed(call: Node, names: list[str], evaluate: Evaluator) -> list[str]:
    """The columns of ``all_of(names)``."""
    if len(call.children) != 1 or call.keywords:
        raise call.error("all_of() takes one list of names, as in all_of(species).")
    wanted = _texts(call.children[0], evaluate)
    if absent := sorted(set(wanted) - set(names)):
        raise call.error(f"The data have no column {listing(absent)}.")
    return wanted


def _matching(call: Node, frame: pd.DataFrame, evaluate: Evaluator) -> list[str]:
    """The columns of ``starts_with``, ``ends_with`` or ``contains``."""
    options = call.keywords
    case_option = options.pop("ignore.case", None)
    patterns = [*call.arguments, *options.values()]
    if len(patterns) != 1 or set(options) - {"match"}:
        raise call.error(f"{call.text}() takes one text or list, and ignore.case=, as in {call.text}(c('a', 'b')).")
    parts = _texts(patterns[0], evaluate)
    matches = _PATTERNS[call.text]
    exact = [name for name in frame.columns if any(matches(name, part) for part in parts)]
    loose = [name for name in frame.columns if any(matches(name.lower(), part.lower()) for part in parts)]
    if case_option is not None:
        ignore_case = evaluate.setting(case_option)
        if not isinstance(ignore_case, bool | np.bool_):
            raise case_option.error("ignore.case must be TRUE or FALSE.")
        return loose if ignore_case else exact
    # R ignores case and Python does not, so neither is assumed for a column that could be a response.
    doubtful = [name for name in pd.Index(loose).difference(exact) if frame[name].dtype.kind in "biuf"]
    if doubtful:
        raise call.error(
            f"{call} matches {listing(doubtful)} only if case is ignored, as it is in R. "
            "Add ignore.case=TRUE to select such columns, or ignore.case=FALSE to leave them out."
        )
    return exact


def _texts(node: Node, evaluate: Evaluator) -> list[str]:
    value = evaluate.setting(node)
    several = np.iterable(value) and not isinstance(value, str)
    return [label_text(item) for item in (value if several else [value])]


def _columns(names: list[str], selector: Node) -> Selection:
    return {name: Node("name", name, span=selector.span) for name in names}


def _bare(node: Node) -> Node:
    """A node without the parentheses around it."""
    return _bare(node.children[0]) if node.kind == "group" else node
