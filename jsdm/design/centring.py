"""Fit correlated random slopes about their covariates' means.

The model is the same, but with a covariate such as the year, an intercept at zero is all but perfectly correlated with
its slope. That strands the search, and a prior on that intercept would crush the slope.
"""

from dataclasses import replace

import numpy as np

from jsdm.arrays import Array
from jsdm.design.encoding import Encoding
from jsdm.engine.problem import Design


def centre_slopes(encoding: Encoding, design: Design) -> tuple[Encoding, Array | None]:
    """Centre each covariate whose slopes all have an intercept beside them. Also give the `Block.uncentring`."""
    constant = [c for c, feature in enumerate(encoding.feature) if not encoding.features[feature]]
    intercepts = {encoding.weights[c].tobytes(): c for c in constant}
    partner = np.array([intercepts.get(weights.tobytes(), -1) for weights in encoding.weights])
    centres, uncentring = np.zeros(len(encoding.features)), np.eye(len(partner))
    for number, feature in enumerate(encoding.features):
        slopes = np.flatnonzero(encoding.feature == number)
        if any(factor.levels is None for factor, _, _ in feature) and (partner[slopes] >= 0).all():
            centres[number] = design.features[number].mean()
            uncentring[partner[slopes], slopes] = -centres[number]
    return (replace(encoding, centres=centres), uncentring) if centres.any() else (encoding, None)
