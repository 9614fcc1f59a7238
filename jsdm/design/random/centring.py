"""Fit correlated random slopes about their covariates' means.

The model is the same, but with a covariate such as the year, an intercept at zero is all but perfectly correlated with
its slope. That strands the search, and a prior on that intercept would crush the slope.
"""

from dataclasses import replace

import numpy as np

from jsdm.arrays import Array
from jsdm.design.fixed.encoding import Encoding
from jsdm.engine import Design


def centre_slopes(encoding: Encoding, design: Design, sets: Array) -> tuple[Encoding, Array | None]:
    """Centre each covariate whose slopes all covary with an intercept. Also give the `Block.uncentring`.

    Only coefficients with the same number in `sets` covary.
    """
    keys = [(number, weights.tobytes()) for number, weights in zip(sets, encoding.weights)]
    intercepts = {keys[c]: c for c, feature in enumerate(encoding.feature) if not encoding.features[feature]}
    partner = np.array([intercepts.get(key, -1) for key in keys])
    centres = np.zeros(len(encoding.features))
    uncentring = np.eye(len(partner))
    for number, feature in enumerate(encoding.features):
        slopes = np.flatnonzero(encoding.feature == number)
        if any(factor.levels is None for factor, _, _ in feature) and (partner[slopes] >= 0).all():
            centres[number] = design.features[number].mean()
            uncentring[partner[slopes], slopes] = -centres[number]
    return (replace(encoding, centres=centres), uncentring) if centres.any() else (encoding, None)
