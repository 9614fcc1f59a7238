"""The covariance of the estimates, from the observed information."""

from dataclasses import dataclass, replace

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.inference.information import observed_information
from jsdm.engine.likelihood.objective import Objective, Point
from jsdm.engine.optimise.lv_centring import centred
from jsdm.linalg.dense import Cholesky, ridged
from jsdm.parallel import engine_context, wide_blas

_FLAT = 1e-5
_SHARPEST = 300.0  # so that a direction with a standard error under one typical unit is never flat


@dataclass(frozen=True, eq=False)
class Covariance:
    """A generalised inverse of the information, valid for every quantity that the data identify.

    Attributes
    ----------
    flat
        Directions in x, as rows in typical units, along which the likelihood is flat or curves the wrong way.
    curvature
        The curvature along each, relative to the diagonal of the information.
    """

    matrix: Array
    flat: Array
    curvature: Array


def covariance(objective: Objective, point: Point) -> Covariance:
    """Invert the information at an optimum, leaving out the rotations of loadings and any flat direction."""
    layout = objective.layout
    with engine_context():
        if other := centred(objective):
            found = covariance(other.objective, other.objective.evaluate(point.x + other.shift(point.x)))
            return replace(found, matrix=other.original_covariance(point.x, found.matrix))
        information = np.nan_to_num(observed_information(objective, point), copy=False)
    with engine_context(), wide_blas(layout.size):
        scale = np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-6 / layout.scale**2))
        if not objective.problem.gaussian:
            # Huge counts fix the loadings' ratios so well that their length would seem flat beside them.
            scale = np.minimum(scale, _SHARPEST / layout.scale)
        information /= scale
        information /= scale[:, None]
        # Giving the rotations any curvature changes nothing for quantities that they leave alone.
        turns = layout.rotations(point.x) * scale
        turns /= np.linalg.norm(turns, axis=1, keepdims=True) + 1e-300
        information += turns.T @ turns
        factor = Cholesky(information)
        rest = slice(layout.fixed.stop, None)
        flat = np.empty((0, layout.size))
        curvature = np.empty(0)
        if np.isfinite(factor.logdet) and (factor.upper.diagonal()[rest] ** 2 > _FLAT).all():
            inverse = factor.inverse()
        else:
            inverse, flat, curvature = _pseudo_inverse(information, layout.fixed.stop)
        inverse /= scale
        inverse /= scale[:, None]
    return Covariance(inverse, flat / scale / layout.scale, curvature)


def _pseudo_inverse(information: Array, fixed: int) -> tuple[Array, Array, Array]:
    """Eliminate the fixed effects, which may be collinear but are never flat, then drop the flat directions."""
    factor = ridged(information[:fixed, :fixed])
    slope = factor.solve(information[:fixed, fixed:])
    values, vectors = np.linalg.eigh(information[fixed:, fixed:] - information[fixed:, :fixed] @ slope)
    directions = np.vstack([-slope @ vectors, vectors])
    curved = values > _FLAT
    root = directions[:, curved] / np.sqrt(values[curved])
    inverse = root @ root.T
    inverse[:fixed, :fixed] += factor.inverse()
    return inverse, directions[:, ~curved].T, values[~curved]
