"""Phylogenies, read through DendroPy and kept as parent and length arrays."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing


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


def read_tree(path: str | os.PathLike[str]) -> Tree:
    """Read the one tree of a Newick file.

    Parameters
    ----------
    path
        The file.

    Returns
    -------
    Tree
    """
    return _parse(Path(path).read_text(encoding="utf-8-sig"))


def as_tree(tree: Any) -> Tree:
    """A `Tree` from a `Tree`, a DendroPy tree, Newick text or a path."""
    if isinstance(tree, Tree):
        return tree
    if hasattr(tree, "preorder_node_iter"):
        return _convert(tree)
    if isinstance(tree, str) and tree.lstrip().startswith("("):
        return _parse(tree)
    if isinstance(tree, str | os.PathLike):
        return read_tree(tree)
    raise JsdmError(
        f"tree= takes the result of jsdm.read_tree, a DendroPy tree, Newick text or a path, not {type(tree).__name__}."
    )


def _parse(text: str) -> Tree:
    import dendropy

    trees = dendropy.TreeList.get(data=text, schema="newick", preserve_underscores=True, suppress_leaf_node_taxa=True)
    if len(trees) != 1:
        raise JsdmError(f"Found {len(trees)} trees where one is needed.")
    return _convert(trees[0])


def _convert(tree: Any) -> Tree:
    nodes = list(tree.preorder_node_iter())
    number = {id(node): i for i, node in enumerate(nodes)}
    parent = np.array([number.get(id(node.parent_node), -1) for node in nodes])
    length = np.array([0.0, *(np.nan if node.edge.length is None else node.edge.length for node in nodes[1:])])
    names = [node.taxon.label if node.taxon else node.label for node in nodes]
    is_tip, counts = ~np.isin(np.arange(len(nodes)), parent), Counter(names)
    tips = Counter(name for name, tip in zip(names, is_tip) if tip)
    if twice := [name for name, count in tips.items() if count > 1]:
        raise JsdmError(f"The tree has more than one tip named {listing(twice)}. Give each tip its own label.")
    if not (length >= 0).all() or not length.any():
        raise JsdmError("The tree needs branch lengths, none of them missing or negative.")
    named = [tip or (name and counts[name] == 1 and name[0].isalpha()) for name, tip in zip(names, is_tip)]
    return Tree(parent, length, tuple(name if own else f"node{i}" for i, (name, own) in enumerate(zip(names, named))))
