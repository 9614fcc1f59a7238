"""A formula written as changes to another, as R's ``update`` takes it."""

from collections.abc import Iterable
from typing import NamedTuple

from jsdm.errors import listing
from jsdm.formula.algebra import summands
from jsdm.formula.graph import TermGraph
from jsdm.formula.parser import parse
from jsdm.formula.syntax import Node
from jsdm.formula.terms import is_special, parse_formula

_SAME = Node("name", ".")
Summand = tuple[bool, Node]
"""Whether a part of the right side is added or removed, and that part."""


class Revision(NamedTuple):
    """A new formula, with the names in the parts that a dot `carried` over, and in those that were `written` anew."""

    graph: TermGraph
    carried: set[str]
    written: set[str]


def revise(graph: TermGraph, changes: str) -> Revision:
    """The formula in which a dot stands for the same side of an earlier one, as in ``". ~ . + depth - (1 | year)"``."""
    tree = parse("." + changes if changes.lstrip().startswith("~") else changes)
    if not tree.has_operator("~") or len(tree.children) != 2:
        raise tree.error("Write the change as a formula, as in '. ~ . + x', where a dot stands for what the fit has.")
    response, right = tree.children
    if response != _SAME and _SAME in response.walk():
        raise response.error("A dot can only stand for the whole response. Write the new response out.")
    old_response, old_parts = _as_users_write_it(graph)
    parts: list[Summand] = []
    for added, node in summands(right):
        if node == _SAME and added:
            parts += old_parts
        elif _SAME in node.walk():
            raise node.error("A dot must be added as a term of its own, as in '. ~ . + x:z'.")
        elif not added and (True, node) in parts and node.kind != "number":
            parts = [part for part in parts if part != (True, node)]
        elif added or not is_special(node):
            parts.append((added, node))
        else:
            present = [str(part) for _, part in parts if is_special(part)]
            remedy = f"Write one of {listing(present)}." if present else "Leave it out."
            raise node.error(f"{node} is not among the terms before it, so '-' removes nothing. {remedy}")
    response = old_response if response == _SAME else response
    old = {id(node) for node in (old_response, *(node for _, node in old_parts))}
    nodes = [response, *(node for _, node in parts)]
    carried = _names(node for node in nodes if id(node) in old)
    written = _names(node for node in nodes if id(node) not in old)
    return Revision(_joined(response, parts), carried, written)


def _as_users_write_it(graph: TermGraph) -> tuple[Node, list[Summand]]:
    """The response and the summands, without the leading 0 or 1 if the formula implies it.

    What it implies depends on the other terms, such as ``shared(1)``, so it must be free to change with them.
    """
    response, right = parse(str(graph)).children
    parts = list(summands(right))
    implied = parts[0][1].kind == "number" and str(_joined(response, parts[1:])) == str(graph)
    return response, parts[1:] if implied else parts


def _joined(response: Node, parts: list[Summand]) -> TermGraph:
    right = " ".join(f"{'+' if added else '-'} {node}" for added, node in parts).removeprefix("+ ")
    return parse_formula(f"{response} ~ {right or 1}")


def _names(nodes: Iterable[Node]) -> set[str]:
    """The variables that some expressions may read; for ``settings.rank``, the part before the dot too."""
    texts = {part.text for node in nodes for part in node.walk() if part.kind in ("name", "call")}
    return texts | {text.split(".")[0] for text in texts}
