"""The additive relationships of a pedigree, as a sparse precision over its members."""

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.covariance.source import FixedSource, Precision, lower_triangle, selection

_LEAST = 1e-8  # a member of a wholly inbred line has no variance of its own


def pedigree_source(parents: Array, total: Array, own: Array, levels: Array) -> FixedSource:
    """The covariance of some members, each of which is the mean of its parents plus a part of its own.

    Parameters
    ----------
    parents
        Each member's two parents, -1 where unknown.
    total, own
        Each member's variance, and that of its own part.
    levels
        The member of each level.
    """
    # Only the levels and their ancestors need nodes; the rest integrate out exactly.
    needed = np.zeros(len(parents) + 1, bool)
    front = np.unique(levels)
    while len(front):
        needed[front] = True
        front = np.unique(parents[front])
        front = front[(front >= 0) & ~needed[front]]
    members = np.flatnonzero(needed)
    node = np.cumsum(needed) - 1
    child, side = np.nonzero(parents[members] >= 0)
    halves = sp.csr_array((np.full(len(child), 0.5), (child, node[parents[members[child], side]])), (len(members),) * 2)
    deviation = sp.eye_array(len(members)) - halves
    inverse = 1 / np.maximum(own[members], _LEAST)
    entries, values = lower_triangle(deviation.T @ sp.diags_array(inverse) @ deviation)
    fixed = Precision(values, np.log(inverse).sum(), total[levels])
    return FixedSource(selection(node[levels], len(members)), entries, fixed)
