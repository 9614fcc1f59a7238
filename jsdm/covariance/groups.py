"""Which levels of a block are related to each other."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from jsdm.arrays import Array
from jsdm.covariance.block import Block


def related_groups(block: Block) -> Array:
    """A number for each level, such that levels with different numbers have no covariance."""
    source = block.source
    if source is None or block.rho == 0:
        return np.arange(block.levels)
    rows, cols = source.entries
    projection = source.projection
    if not len(source.start):
        present = source.precision(source.start).values != 0
        rows = rows[present]
        cols = cols[present]
    used = projection.data != 0
    level = np.repeat(np.arange(block.levels), np.diff(projection.indptr))[used]
    edges = np.append(level, block.levels + rows), block.levels + np.append(projection.indices[used], cols)
    graph = sp.csr_array((np.ones(len(edges[0])), edges), shape=(block.levels + source.nodes,) * 2)
    return connected_components(graph, directed=False)[1][: block.levels]


def has_relationships(block: Block) -> bool:
    """Whether any two levels covary."""
    return block.source is not None and bool(np.bincount(related_groups(block)).max() > 1)
