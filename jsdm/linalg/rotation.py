"""Rotations of a loading matrix."""

import numpy as np

from jsdm.arrays import Array


def axis_signs(loadings: Array) -> Array:
    """The sign for each column that makes its largest loading positive."""
    largest = loadings[np.abs(loadings).argmax(axis=0), np.arange(loadings.shape[1])]
    return np.where(largest < 0, -1.0, 1.0)


def principal_rotation(loadings: Array) -> Array:
    """The orthogonal matrix that turns loadings onto their principal axes, largest first, signs fixed."""
    rotation = np.linalg.eigh(loadings.T @ loadings)[1][:, ::-1]
    return rotation * axis_signs(loadings @ rotation)
