"""Refuse a term on a dense matrix or a mesh whose effects would not fit in memory, before any of it is taken."""

import numpy as np

from jsdm.design.random.sources import Origin
from jsdm.engine import Term
from jsdm.formula.graph import CovarianceTerm

MAX_DENSE_EFFECTS = 12_000
"""The most levels times columns of L that a dense matrix may join; anything else is held to as many entries."""


def refuse_oversized(term: Term, written: CovarianceTerm, origin: Origin) -> None:
    """Count the entries that Q and the rows put in the effects' information, whose factor is larger still."""
    block = term.block
    source = term.block.source
    if source is None or not origin.lighter or block.rho == 0:
        return
    columns = block.structure.index.shape[1]
    pairs = columns**2
    if written.mode == "indep":  # each trait's effects are a system of their own
        pairs = sum(len(own) ** 2 for _, own in block.structure.blocks) or columns
    through_rows = len(term.level) * np.diff(source.projection.indptr).max() ** 2
    entries = pairs * int(max(2 * len(source.entries[0]) - source.nodes, through_rows))
    if entries > MAX_DENSE_EFFECTS**2:
        raise written.node.error(
            f"This term has {columns} effects at each of {source.nodes:,} related points, which joins {entries:,} "
            f"pairs; the limit is {MAX_DENSE_EFFECTS**2:,}. Use {written.source}_latent with a small d and "
            f"unique=False, or {origin.lighter}."
        )
