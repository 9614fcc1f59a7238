"""Newick text, read by DendroPy, as flat lists of nodes."""

import io
import math
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from jsdm.errors import JsdmError

# A quote opens a label only where one starts, so Pallas's_cat has none.
QUOTED = r"(?<![^\s(),:;=\]])'(?:[^']|'')*'"
_DOUBLE_QUOTED = r'(?<![^\s(),:;=\]])"[^"\n]*"'
_QUOTE_OR_COMMENT = re.compile(rf"{QUOTED}|{_DOUBLE_QUOTED}|\[")
_BRACKET = re.compile(r"[\[\]]")


class Nodes(NamedTuple):
    """A tree's nodes, parents first: -1 for the root's parent, NaN for no length and "" for no label."""

    parent: list[int]
    length: list[float]
    labels: list[str]


def without_comments(text: str) -> str:
    """The text with spaces for its [comments], which keeps lines and columns, and with single quotes for double."""
    parts = []
    done = 0
    while found := _QUOTE_OR_COMMENT.search(text, done):
        parts.append(text[done : found.start()])
        done = found.end()
        if found[0] == "[":
            done = _comment_end(text, found.start())
            parts.append("\n".join(" " * len(line) for line in text[found.start() : done].split("\n")))
        elif found[0].startswith('"'):
            parts.append("'" + found[0][1:-1].replace("'", "''") + "'")
        else:
            parts.append(found[0])
    return "".join([*parts, text[done:]])


def parse_newick(text: str, line: int = 1) -> Iterator[Nodes]:
    """The trees of a text without comments, which starts on the given line of its file."""
    import dendropy

    if "(" not in text:
        return
    trees = iter(
        dendropy.Tree.yield_from_files(
            [io.StringIO(text.rstrip() + "; ")], "newick", preserve_underscores=True, suppress_leaf_node_taxa=True
        )
    )
    # DendroPy recurses once for each level of a tree, in Python frames, which take none of the C stack.
    deepest = text.count("(")
    while True:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + deepest)
        try:
            tree = next(trees, None)
        except dendropy.DataParseError as error:
            raise JsdmError(
                f"Line {line - 1 + error.line_num}, column {error.col_num} is not Newick or NEXUS: "
                f"{error.message[:200]}. Check the parentheses and the file's end, and put 'single quotes' around any "
                "label with a space or punctuation."
            ) from None
        finally:
            sys.setrecursionlimit(limit)
        if tree is None:
            return
        yield flatten(tree)


def flatten(tree: Any) -> Nodes:
    """The nodes of a DendroPy tree."""
    nodes = list(tree.preorder_node_iter())
    number = {id(node): i for i, node in enumerate(nodes)}
    return Nodes(
        [number.get(id(node.parent_node), -1) for node in nodes],
        [math.nan if node.edge.length is None else node.edge.length for node in nodes],
        [(node.taxon.label if node.taxon else node.label) or "" for node in nodes],
    )


def _comment_end(text: str, start: int) -> int:
    """Comments nest."""
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] == "[" else -1
        if not depth:
            return bracket.end()
    raise JsdmError("A comment that opens with '[' is never closed. The file may be cut short.")
