"""Find the fixed effects that earlier ones already span, as R does."""

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.effects import trait_blocks
from jsdm.engine.problem import Design

_TOLERANCE = 1e-7  # R's, on a column's length after projection


def independent_columns(design: Design, observed: Array) -> Array:
    """Which coefficients the observed cells can tell from all earlier ones."""
    if not len(design):
        return np.zeros(0, bool)
    coefficient, trait, weight = design.entries
    complete = observed.all()
    # Each trait's rows reduce to a small root of their cross-product, without squaring the features' condition.
    basis, triangle = np.linalg.qr(design.features.T)
    roots = np.broadcast_to(triangle, (len(observed), *triangle.shape))
    if not complete:
        values, vectors = np.linalg.eigh(trait_blocks(basis.T, observed, basis.T).transpose(2, 0, 1))
        roots = (vectors * np.sqrt(values * (values > 1e-13))[:, None]).swapaxes(1, 2) @ triangle
    full = np.linalg.norm(design.features, axis=1)[design.feature] * np.abs(design.weights).max(axis=1)
    if len(coefficient) == len(design) and (coefficient == np.arange(len(design))).all():
        order, counts = np.argsort(trait, kind="stable"), np.bincount(trait, minlength=len(observed))
        place = np.empty(len(design), int)
        place[order] = np.arange(len(design)) - np.repeat(np.cumsum(counts) - counts, counts)
        columns, floor = np.zeros((len(observed), counts.max(), len(triangle))), np.zeros((len(observed), counts.max()))
        columns[trait, place], floor[trait, place] = roots[trait, :, design.feature] * weight[:, None], full
        return _sweep(columns, _TOLERANCE * floor)[trait, place]
    columns = (roots[:, :, design.feature] * design.weights.T[:, None]).reshape(-1, len(design))
    if len(columns) >= len(design) and (np.abs(np.diag(np.linalg.qr(columns, mode="r"))) > 1e-5 * full).all():
        return np.ones(len(design), bool)
    return _sweep(columns.T[None].copy(), _TOLERANCE * full[None])[0]


def _sweep(columns: Array, floor: Array) -> Array:
    """Modified Gram-Schmidt on a stack of column sets, skipping the columns that fall to their floor."""
    kept = np.zeros(floor.shape, bool)
    for j in range(columns.shape[1]):
        length = np.linalg.norm(columns[:, j], axis=1)
        kept[:, j] = length > floor[:, j]
        unit = columns[:, j] / np.where(kept[:, j], length, np.inf)[:, None]
        columns[:, j + 1 :] -= (columns[:, j + 1 :] @ unit[:, :, None]) * unit[:, None]
    return kept
