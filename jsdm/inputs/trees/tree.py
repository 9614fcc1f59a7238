"""Phylogenies, checked and kept as parent and length arrays."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing
from jsdm.inputs.files import FilePath, name_of, open_text
from jsdm.inputs.trees.newick import Nodes, flatten, parse_newick, without_comments
from jsdm.inputs.trees.nexus import is_nexus, parse_nexus
from jsdm.validation import check_choice

_TREE_TEXT = re.compile(r"\s*([(\[]|#nexus|begin\s+\w+\s*;)", re.IGNORECASE)
_ROUNDING = 1e-8  # of the longest branch; dating programs leave zero lengths this far below zero


@dataclass(frozen=True, eq=False)
class Tree:
    """A rooted tree whose nodes are numbered from the root, parents before children.

    Attributes
    ----------
    parent, length
        Each node's parent (-1 for the root) and branch length.
    labels
        Each node's label. An ancestor without a name of its own is called ``node<number>``.
    """

    parent: Array
    length: Array
    labels: tuple[str, ...]

    @property
    def tips(self) -> list[str]:
        """The tips' labels, in the file's order."""
        return [self.labels[i] for i in np.setdiff1d(np.arange(len(self.parent)), self.parent)]

    @property
    def ancestors(self) -> list[str]:
        """The labels of the other nodes, the root first."""
        return [self.labels[i] for i in np.unique(self.parent[1:])]

    def __repr__(self) -> str:
        return f"Tree({len(self.tips)} tips)"


def read_tree(path: FilePath, *, lengths: str | None = None, encoding: str | None = None) -> Tree:
    """Read the one tree of a Newick or NEXUS file.

    The tree keeps its root, its polytomies and its branch lengths as written, and need not be ultrametric.

    Parameters
    ----------
    path
        The file, or the text of a tree.
    lengths
        ``"grafen"`` replaces the branch lengths with Grafen's, which follow from the topology: a node's height is
        the number of tips below it, less one, and the root's height is scaled to 1.
    encoding
        The encoding, if not UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    Tree

    Raises
    ------
    JsdmError
        If there is not exactly one tree, a tip's label is missing or repeated, or a length is missing or negative.
    """
    return _read(path, lengths, encoding, several=False)[0]


def read_trees(path: FilePath, *, lengths: str | None = None, encoding: str | None = None) -> list[Tree]:
    """Read every tree of a Newick or NEXUS file, such as a sample from a posterior.

    Parameters
    ----------
    path, lengths, encoding
        As for `read_tree`.

    Returns
    -------
    list of Tree
    """
    return _read(path, lengths, encoding, several=True)


def as_tree(tree: Any) -> Tree:
    """A `Tree` from a `Tree`, a DendroPy tree, Newick or NEXUS text, or a path."""
    if isinstance(tree, Tree):
        return tree
    if hasattr(tree, "preorder_node_iter"):
        return _checked(flatten(tree), None)
    if isinstance(tree, str | os.PathLike):
        return read_tree(tree)
    if isinstance(tree, list) and tree and isinstance(tree[0], Tree):
        raise JsdmError("tree= takes one tree, not a list. Fit each tree, and combine the fits with jsdm.pool.")
    raise JsdmError(
        f"tree= takes the result of jsdm.read_tree, a DendroPy tree, Newick text or a path, not {type(tree).__name__}."
    )


def _read(source: FilePath, lengths: str | None, encoding: str | None, several: bool) -> list[Tree]:
    check_choice("lengths", lengths, (None, "grafen"))
    is_text = isinstance(source, str) and _TREE_TEXT.match(source) is not None and not os.path.exists(source)
    if is_text and encoding is not None:
        raise JsdmError("encoding= applies to a file, and not to the text of a tree. Leave it out.")
    text = str(source) if is_text else open_text(source, encoding).read()
    try:
        text = without_comments(text)
        parse = parse_nexus if is_nexus(text) else parse_newick
        found = list(islice(parse(text), None if several else 2))
        if not found:
            raise JsdmError("There is no tree. Expected Newick, or NEXUS with a TREES block.")
        if len(found) > 1 and not several:
            raise JsdmError("There is more than one tree. Read them with jsdm.read_trees, and fit one or each of them.")
        return [_checked(nodes, lengths) for nodes in found]
    except JsdmError as error:
        raise JsdmError(str(error) if is_text else f"In {name_of(source)}: {error}") from None


def _checked(nodes: Nodes, lengths: str | None) -> Tree:
    parent = np.array(nodes.parent)
    names = nodes.labels
    is_tip = (np.bincount(parent[1:], minlength=len(parent)) == 0).tolist()
    tips = Counter(name for name, tip in zip(names, is_tip) if tip)
    if "" in tips:
        raise JsdmError(f"{tips['']} of the tree's tips have no label. Name every tip, and look for a stray comma.")
    length = _grafen(nodes.parent, is_tip) if lengths else np.array([0.0, *nodes.length[1:]])
    length = _valid_lengths(length, names)
    if twice := [name for name, count in tips.items() if count > 1]:
        raise JsdmError(f"The tree has more than one tip named {listing(twice)}. Give each tip its own label.")
    counts = Counter(names)
    labels = list(names)
    for i, name in enumerate(names):
        # Support values, such as 95 or 0.98/100, stand where an ancestor's name would.
        if not (is_tip[i] or (counts[name] == 1 and name[:1].isalpha())):
            labels[i] = f"node{i}"
            while labels[i] in counts:
                labels[i] += "'"
    return Tree(parent, length, tuple(labels))


def _valid_lengths(length: Array, names: list[str]) -> Array:
    remedy = "or use lengths that follow from the topology, with read_tree(path, lengths='grafen')."
    if not np.nan_to_num(length).any():
        raise JsdmError(f"The tree has no branch lengths. Supply a dated tree, {remedy}")
    longest = np.abs(length[np.isfinite(length)]).max()
    for wrong, problem in ((~np.isfinite(length), "no length"), (length < -_ROUNDING * longest, "a negative length")):
        if wrong.any():
            ends = listing(names[i] or "an unnamed ancestor" for i in np.flatnonzero(wrong))
            raise JsdmError(f"The tree has {problem} on the branches to {ends}. Correct them, {remedy}")
    return np.maximum(length, 0)


def _grafen(parent: list[int], is_tip: list[bool]) -> Array:
    below = [int(tip) for tip in is_tip]
    for node in range(len(parent) - 1, 0, -1):
        below[parent[node]] += below[node]
    height = (np.array(below) - 1) / max(below[0] - 1, 1)
    return np.append(0.0, height[parent[1:]] - height[1:])
