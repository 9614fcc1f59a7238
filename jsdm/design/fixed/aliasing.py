"""Find the fixed effects that earlier ones already span, as R does, and the cells that this leaves unknown."""

from dataclasses import dataclass

import numpy as np

from jsdm.arrays import Array
from jsdm.design.fixed.encoding import Encoder, Encoding
from jsdm.engine import Design, Problem, least_squares
from jsdm.linalg.batched import weighted_products

_TOLERANCE = 1e-7  # R's, on a column's length after projection
_LEAST_GAP = 1e-6  # a gap counts above the first, and at this many times the largest in the data
_ROUNDING = 100


@dataclass(frozen=True, eq=False)
class Aliasing:
    """Coefficients were dropped, so some change in the whole set leaves every observed cell as it is.

    Any other cell that such a change moves has no estimate, as for a combination of levels that was never sampled.

    Attributes
    ----------
    encoding, kept
        Every coefficient, and which of them the model has.
    change
        A random one of those changes, of about unit size. It moves every cell that any of them would.
    involved
        The coefficients that it moves.
    """

    encoding: Encoding
    kept: Array
    change: Array
    involved: Array
    tolerance: float

    @property
    def names(self) -> list[str]:
        """The coefficients that were dropped."""
        return [name for name, keep in zip(self.encoding.names, self.kept) if not keep]

    def unknown(self, encoder: Encoder) -> Array | None:
        """The cells of a grid that have no estimate, or None if all have one."""
        unknown = np.abs(_predictor(encoder.design(self.encoding), self.change)) > self.tolerance
        return unknown if unknown.any() else None


def find_aliasing(problem: Problem, encoder: Encoder, encoding: Encoding, kept: Array) -> Aliasing:
    """Describe what a problem with only the `kept` coefficients of an encoding cannot estimate."""
    whole = encoder.design(encoding)
    size = np.sqrt((whole.features**2).mean(axis=1))[whole.feature] * np.abs(whole.weights).max(axis=1)
    change = np.where(kept, 0, np.random.default_rng(0).uniform(1, 2, len(kept)) / np.maximum(size, 1e-100))
    undoing, gaps = least_squares(problem, _predictor(whole, change))
    change[kept] = -undoing
    tolerance = max(_LEAST_GAP, _ROUNDING * np.abs(gaps).max())
    return Aliasing(encoding, kept, change, ~kept | (np.abs(change) * size > tolerance), tolerance)


def _predictor(design: Design, coefficients: Array) -> Array:
    return design.spread(coefficients).T @ design.features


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
        values, vectors = np.linalg.eigh(weighted_products(basis.T, observed, basis.T).transpose(2, 0, 1))
        roots = (vectors * np.sqrt(values * (values > 1e-13))[:, None]).swapaxes(1, 2) @ triangle
    full = np.linalg.norm(design.features, axis=1)[design.feature] * np.abs(design.weights).max(axis=1)
    if len(coefficient) == len(design) and (coefficient == np.arange(len(design))).all():
        order = np.argsort(trait, kind="stable")
        counts = np.bincount(trait, minlength=len(observed))
        place = np.empty(len(design), int)
        place[order] = np.arange(len(design)) - np.repeat(np.cumsum(counts) - counts, counts)
        columns = np.zeros((len(observed), counts.max(), len(triangle)))
        floor = np.zeros((len(observed), counts.max()))
        columns[trait, place] = roots[trait, :, design.feature] * weight[:, None]
        floor[trait, place] = full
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
