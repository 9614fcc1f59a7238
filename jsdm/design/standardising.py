"""Standardised slopes for powers and products, whose raw columns depend on where each covariate has its zero.

The square of a pH is almost a multiple of the pH, so a separate prior on each raw slope would flatten any curvature.
Here the columns that read the same covariates form a set. Each set is cleared of the sets that read only some of those
covariates, and then made orthonormal: ``x + I(x^2)`` gets the prior of ``poly(x, 2)``.
"""

from collections import defaultdict

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.design.encoding import Feature
from jsdm.design.grid import Grid
from jsdm.engine.problem import Design


def joint_slopes(design: Design, features: list[Feature], grid: Grid) -> sp.csr_array | None:
    """The `Design.joint` of the fixed effects; None if every slope is standardised alone."""
    reads = [
        frozenset(part.text for factor, _, _ in feature for part in factor.node.walk() if part.text in grid.by_row)
        for feature in features
    ]
    numeric = np.array([any(factor.levels is None for factor, _, _ in feature) for feature in features], bool)
    if not any(a and a <= b for j, b in enumerate(reads) if numeric[j] for i, a in enumerate(reads) if i != j):
        return None
    alike = defaultdict(list)  # coefficients that serve the same traits
    for coefficient, weights in enumerate(design.weights):
        if reads[design.feature[coefficient]] and np.isin(weights, (0, 1)).all():
            alike[np.flatnonzero(weights).tobytes()].append(coefficient)
    roots: dict[bytes, sp.coo_array] = {}
    parts = []
    for members in map(np.array, alike.values()):
        own = design.feature[members]
        if (key := own.tobytes()) not in roots:
            roots[key] = sp.coo_array(_root(design.features[own], [reads[i] for i in own], numeric[own]))
        parts.append((roots[key].data, members[roots[key].row], members[roots[key].col]))
    if not parts:
        return None
    values, rows, columns = map(np.concatenate, zip(*parts))
    return sp.csr_array((values, (rows, columns)), shape=(len(design), len(design)))


def _root(columns: Array, reads: list[frozenset[str]], numeric: Array) -> Array:
    """The map from the slopes of some columns to standardised ones. Contrasts are left as they are."""
    sd = columns.std(axis=1)
    sd[sd == 0] = 1.0
    # Only the columns' inner products matter, and a triangle of their own size keeps those to full precision.
    scaled = np.linalg.qr((columns.T - columns.mean(axis=1)) / sd, mode="r") / np.sqrt(columns.shape[1])
    cleared, mixing, whitening = scaled.copy(), np.eye(len(sd)), np.eye(len(sd))
    for names in sorted({reads[i] for i in np.flatnonzero(numeric)}, key=len):
        own = np.flatnonzero(numeric & [other == names for other in reads])
        lower = np.setdiff1d(np.flatnonzero([other <= names for other in reads]), own)
        mixing[np.ix_(lower, own)] = shares = np.linalg.lstsq(cleared[:, lower], scaled[:, own])[0]
        cleared[:, own] -= cleared[:, lower] @ shares
        whitening[np.ix_(own, own)] = np.linalg.qr(cleared[:, own], mode="r")
    return whitening @ mixing * sd
