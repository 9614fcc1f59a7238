"""Brownian motion on a tree, as a sparse precision over its nodes."""

import numpy as np

from jsdm.arrays import Array
from jsdm.covariance.source import FixedSource, Precision, selection

_SHORTEST = 1e-10  # of the tree's height; nodes closer than this are one node


def tree_source(parent: Array, length: Array, levels: Array) -> FixedSource:
    """The covariance of some nodes of a tree, scaled so that the whole tree's greatest depth is 1.

    Parameters
    ----------
    parent, length
        Each node's parent and branch length. Parents come before their children; the root is node 0.
    levels
        The node of each level.
    """
    parents = parent.tolist()
    depths = length.tolist()
    depths[0] = 0.0
    for node in range(1, len(parents)):
        depths[node] += depths[parents[node]]
    height = max(depths)

    # Only levels and the forks between them need nodes; the rest integrate out exactly.
    needed = (2 * (np.bincount(levels, minlength=len(parents)) > 0)).tolist()
    for node in range(len(parents) - 1, 0, -1):
        needed[parents[node]] += needed[node] > 0
    stands_for = [-1] * len(parents)
    above: list[int] = []
    kept_depths: list[float] = []
    for node in range(1, len(parents)):
        ancestor = stands_for[node] = stands_for[parents[node]]
        if needed[node] > 1 and depths[node] - (kept_depths[ancestor] if ancestor >= 0 else 0) > _SHORTEST * height:
            stands_for[node] = len(above)
            above.append(ancestor)
            kept_depths.append(depths[node])

    up = np.array(above, int)
    depth = np.append(kept_depths, 0.0) / height
    inverse = 1 / (depth[:-1] - depth[up])
    own = np.arange(len(up))
    inner = up >= 0
    values = np.append(inverse + np.bincount(up[inner], inverse[inner], len(up)), -inverse[inner])
    nodes = np.array(stands_for)[levels]
    entries = np.append(own, own[inner]), np.append(own, up[inner])
    return FixedSource(selection(nodes, len(up)), entries, Precision(values, np.log(inverse).sum(), depth[nodes]))
