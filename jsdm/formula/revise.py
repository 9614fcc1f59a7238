"""A formula written as changes to another, as R's ``update`` takes it."""

from jsdm.errors import listing
from jsdm.formula.algebra import summands
from jsdm.formula.graph import TermGraph
from jsdm.formula.parser import parse
from jsdm.formula.syntax import Node
from jsdm.formula.terms import is_special, parse_formula

_SAME = Node("name", ".")


def revise(graph: TermGraph, changes: str) -> TermGraph:
    """The formula in which a dot stands for the same side of an earlier one, as in ``". ~ . + depth - (1 | year)"``."""
    tree = parse("." + changes if changes.lstrip().startswith("~") else changes)
    if not tree.has_operator("~") or len(tree.children) != 2:
        raise tree.error("Write the change as a formula, as in '. ~ . + x', where a dot stands for what the fit has.")
    response, right = tree.children
    old_response, old_right = parse(str(graph)).children
    if response != _SAME and _SAME in response.walk():
        raise response.error("A dot can only stand for the whole response. Write the new response out.")
    parts: list[tuple[bool, Node]] = []
    for added, node in summands(right):
        if node == _SAME and added:
            parts += summands(old_right)
        elif _SAME in node.walk():
            raise node.error("A dot must be added as a term of its own, as in '. ~ . + x:z'.")
        elif added or not is_special(node):
            parts.append((added, node))
        elif (True, node) in parts:
            parts.remove((True, node))
        else:
            present = [str(part) for _, part in parts if is_special(part)]
            remedy = f"Write one of {listing(present)}." if present else "Leave it out."
            raise node.error(f"{node} is not among the terms before it, so '-' removes nothing. {remedy}")
    terms = " ".join(f"{'+' if added else '-'} {node}" for added, node in parts).removeprefix("+ ")
    return parse_formula(f"{old_response if response == _SAME else response} ~ {terms or 1}")
