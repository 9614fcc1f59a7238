"""The independent part of a block, as a source of its own."""

import numpy as np

from jsdm.arrays import Array
from jsdm.covariance.block import Block
from jsdm.covariance.source import Precision, Source, selection


class Independent(Source):
    """Unrelated levels with the variances diag K, or with variance 1 if those are all alike."""

    def __init__(self, block: Block) -> None:
        self.related = block.source if block.constant_diagonal is None else None
        levels = np.arange(block.levels)
        start = tuple(self.related.start) if self.related else ()
        super().__init__(selection(levels, block.levels), (levels, levels), start)

    def precision(self, parameters: Array) -> Precision:
        if self.related is None:
            return Precision(np.ones(self.levels), 0.0, np.ones(self.levels))
        related = self.related.precision(parameters)
        variance = np.maximum(related.diagonal, 1e-12 * related.diagonal.max())
        changes = [slope.diagonal / variance for slope in related.slopes]
        slopes = tuple(Precision(-change / variance, -change.sum(), change * variance) for change in changes)
        return Precision(1 / variance, -np.log(variance).sum(), variance, slopes)
