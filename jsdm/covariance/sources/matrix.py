"""Sources from a covariance matrix, or from its inverse."""

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.covariance.source import FixedSource, Precision, lower_triangle, selection
from jsdm.errors import JsdmError
from jsdm.linalg.dense import Cholesky

_FLOOR = 1e-8  # the least eigenvalue of the correlations, which gives a singular K a precision
_ROUNDING = 1e-4  # the error allowed in each correlation, as from a file with four decimals
_ZERO = 1e-11  # what inverting leaves of a zero, on the scale of correlations


def covariance_source(blocks: list[tuple[Array, Array]], name: str) -> FixedSource:
    """The source with a K that may be singular, given as each set of related levels and its block of K.

    `name` is what errors call K.
    """
    variance = np.empty(sum(len(levels) for levels, _ in blocks))
    for levels, block in blocks:
        variance[levels] = block.diagonal()
    varies = variance > 0
    if not varies.any() or any(block[~varies[levels]].any() for levels, block in blocks):
        raise JsdmError(
            f"{name} is not a covariance: its diagonal must be positive. If it holds distances, "
            "turn them into similarities, as with np.exp(-distances / scale)."
        )
    node = np.where(varies, np.cumsum(varies) - 1, -1)
    parts = []
    logdet = -np.log(variance[varies]).sum()
    for levels, block in (pair for pair in blocks if varies[pair[0]].all()):
        sd = np.sqrt(variance[levels])
        inverse, own_logdet = _invert(block / sd / sd[:, None], name)
        rows, cols = np.nonzero(np.tril(np.abs(inverse) > _ZERO))
        parts.append((node[levels][rows], node[levels][cols], inverse[rows, cols] / sd[rows] / sd[cols]))
        logdet += own_logdet
    rows, cols, values = map(np.concatenate, zip(*parts))
    return FixedSource(selection(node, int(varies.sum())), (rows, cols), Precision(values, logdet, variance))


def _invert(correlation: Array, name: str) -> tuple[Array, float]:
    """The inverse, and its log-determinant."""
    factor = Cholesky(correlation)
    if np.isfinite(factor.logdet) and (inverse := factor.inverse()).diagonal().max() < 0.1 / _FLOOR:
        return inverse, -factor.logdet
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -_ROUNDING * np.sqrt(len(values)):
        raise JsdmError(
            f"{name} is not positive semi-definite: as correlations, it has the eigenvalue {values[0]:.3g}. "
            "Check that it holds covariances, at full precision, or set its negative eigenvalues to 0."
        )
    values = np.maximum(values, _FLOOR)
    return (vectors / values) @ vectors.T, -np.log(values).sum()


def precision_source(precision: sp.csr_array, name: str) -> FixedSource:
    """The source with this inverse of K, with a level for each of its rows."""
    nodes = np.arange(precision.shape[0])
    (rows, cols), values = lower_triangle(precision)
    root = np.sqrt(np.abs(precision.diagonal()))
    kept = np.abs(values) > 1e-3 * _ZERO * root[rows] * root[cols]
    entries = (rows[kept], cols[kept])
    values = values[kept]
    source = FixedSource(selection(nodes, len(nodes)), entries, Precision(values, np.nan, root))
    pattern, factor = source.factor(values)
    if not np.isfinite(factor.logdet):
        raise JsdmError(f"{name} is not positive definite, so it is not the inverse of a covariance. Check its values.")
    source.fixed = Precision(values, factor.logdet, factor.selected_inverse()[pattern.locate(nodes, nodes)])
    return source


def some_levels(source: FixedSource, levels: Array) -> FixedSource:
    """A source with only some of its levels; the others stay as nodes."""
    fixed = Precision(source.fixed.values, source.fixed.logdet, source.fixed.diagonal[levels])
    return FixedSource(source.projection[levels], source.entries, fixed)
