"""Standardised slopes for powers and products, whose raw columns depend on where each covariate has its zero.

The square of a pH is almost a multiple of the pH, so a separate prior on each raw slope would flatten any curvature.
Here the columns that read the same covariates form a set. Each set is cleared of the sets that read only some of those
covariates, and then made orthonormal: ``x + I(x^2)`` gets the prior of ``poly(x, 2)``.
"""

from collections import defaultdict
from itertools import groupby, permutations
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.design.fixed.encoding import Encoder, Encoding
from jsdm.engine import Design
from jsdm.formula.graph import Product


class _Kind(NamedTuple):
    """The columns that a product reads besides the trait, and whether it holds a number, a spline and the trait."""

    reads: frozenset[str]
    numeric: bool
    spline: bool
    per_trait: bool


def joint_slopes(design: Design, encoding: Encoding, encoder: Encoder) -> sp.csr_array | None:
    """The `Design.joint` of the fixed effects; None if every slope is standardised alone."""
    kinds: list[_Kind] = []
    for product, run in groupby(encoding.products):
        kinds += [_kind(product, encoder)] * len(list(run))
    distinct = [kind for kind, _ in set(zip(kinds, design.feature.tolist())) if kind.reads]
    related = any(b.numeric and a.reads <= b.reads for a, b in permutations(distinct, 2))
    if not related and not any(kind.numeric and kind.reads & set(encoder.grid.by_trait) for kind in distinct):
        return None
    has_intercepts = any(kind.per_trait and not kind.reads for kind in kinds)
    together = defaultdict(list)  # each trait's own slopes, and those that the traits share
    for coefficient, (kind, weights) in enumerate(zip(kinds, design.weights)):
        if kind.reads:
            together[np.flatnonzero(weights).tobytes() if kind.per_trait else None].append(coefficient)
    roots: dict[tuple, sp.coo_array] = {}
    parts = []
    for members in map(np.array, together.values()):
        own = design.feature[members]
        weights = design.weights[members]
        weights = weights[:, weights.any(axis=0)] if kinds[members[0]].per_trait else weights
        if (key := (own.tobytes(), weights.tobytes())) not in roots:
            columns = _columns(design.features[own], weights, has_intercepts)
            roots[key] = sp.coo_array(_root(columns, [kinds[member] for member in members]))
        parts.append((roots[key].data, members[roots[key].row], members[roots[key].col]))
    values, rows, places = map(np.concatenate, zip(*parts))
    return sp.csr_array((values, (rows, places)), shape=(len(design), len(design)))


def _kind(product: Product, encoder: Encoder) -> _Kind:
    grid = encoder.grid
    nodes = [node for node in product.factors if not grid.is_trait(node)]
    reads = {part.text for node in nodes for part in node.walk() if part.text in grid.by_row | grid.by_trait}
    numeric = any(encoder.factor(node).levels is None for node in nodes)
    spline = any(node.is_call("bs", "ns", "cr", "cc") for node in nodes)
    return _Kind(frozenset(reads), numeric, spline, len(nodes) < len(product.factors))


def _columns(features: Array, weights: Array, has_intercepts: bool) -> Array:
    """Short columns whose inner products are the coefficients' covariances over the cells, to full precision."""

    def triangle(values: Array) -> Array:
        return np.linalg.qr(values, mode="r") / np.sqrt(len(values))

    means = features.mean(axis=1)
    within = (triangle(weights.T)[:, None] * triangle(features.T - means)).reshape(-1, len(means))
    between = triangle(weights.T - weights.mean(axis=1)) * means * (not has_intercepts)
    return np.asarray(np.linalg.qr(np.vstack([within, between]), mode="r"))


def _root(columns: Array, kinds: list[_Kind]) -> Array:
    """The map from the slopes of some columns to standardised ones. Contrasts are only scaled."""
    sd = np.linalg.norm(columns, axis=0)
    scaled = columns / np.where(sd > 0, sd, 1.0)
    cleared = scaled.copy()
    mixing = np.eye(len(sd))
    whitening = np.eye(len(sd))
    for names in sorted({kind.reads for kind in kinds if kind.numeric}, key=len):
        own = np.flatnonzero([kind.numeric and kind.reads == names for kind in kinds])
        lower = np.setdiff1d(np.flatnonzero([kind.reads <= names for kind in kinds]), own)
        mixing[np.ix_(lower, own)] = shares = np.linalg.lstsq(cleared[:, lower], scaled[:, own])[0]
        cleared[:, own] -= cleared[:, lower] @ shares
        if all(kinds[i].spline for i in own):
            # A spline has no zero to depend on, and a prior on each basis function keeps its thinly sampled ends tame.
            whitening[own, own] = np.linalg.norm(cleared[:, own], axis=0)
        else:
            whitening[np.ix_(own, own)] = np.linalg.qr(cleared[:, own], mode="r")
    return whitening @ mixing * sd
