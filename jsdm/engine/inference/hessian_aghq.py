"""The information under quadrature, for units of one row, by Louis's identity.

It is the posterior mean of the joint density's information, which is a block for each trait, less the posterior
variance of its gradient. Both are sums over the nodes. See equation (14) of `docs/derivations.md`.
"""

from functools import partial

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.inference.hessian_rows import cell_slopes
from jsdm.engine.likelihood.laplace.inner_newton import ConditionalMode
from jsdm.engine.likelihood.quadrature.aghq import Batch, Units, integrated


def add_information(units: Units, mode: ConditionalMode, information: Array) -> None:
    """Add a shard's information in the flattened coefficients."""
    plan = units.plan
    centre, root, _, _ = units.place(mode)
    coefficient_map = plan.coefficient_map
    height, traits = plan.coefficient_map.shape
    parameters = mode.precision.random_design.coefficients[coefficient_map.cell_effect.start :]
    # Each row of the coefficients is a feature times a derivative in eta, or is one of the cell's parameters.
    position = np.maximum(np.arange(height) - coefficient_map.cell_effect.start + 1, 0)
    mass = sum(batch.share.sum(axis=0) for batch in units.visit(mode, centre, root))
    blocks = np.zeros((height, height, traits))
    mean = np.zeros((height * traits, plan.problem.rows))
    for batch in units.visit(mode, centre, root):
        share = (batch.share / mass).ravel()
        scores = units.spread(batch.scores).reshape(-1, len(share))
        features = np.vstack([np.tile(plan.features, units.width), scores, np.ones((len(parameters), len(share)))])
        second = np.nan_to_num(cell_slopes(coefficient_map, partial(_gradient, units, batch, parameters)) * share)
        for row in range(height):
            blocks[row] += np.einsum("kti,ki->kt", second[position[row], position], features * features[row])
        first = np.array(np.broadcast_arrays(batch.in_eta, *batch.in_parameters))
        gradient = np.nan_to_num(first[position] * (features * np.sqrt(share))[:, None]).reshape(len(mean), -1)
        information -= gradient @ gradient.T
        mean += (gradient * np.sqrt(share)).reshape(len(mean), units.width, -1).sum(axis=1)
    information += mean @ mean.T
    blocks[coefficient_map.phi, coefficient_map.phi] += _constant_curvature(units, parameters)
    each = np.arange(traits)
    information.reshape(height, traits, height, traits)[:, each, :, each] -= 0.5 * (
        blocks.T + blocks.transpose(2, 0, 1)
    )


def _gradient(units: Units, batch: Batch, parameters: Array, position: int, step: Array) -> Array:
    """Each cell's derivatives in eta and its parameters, after a step in one of those."""
    coefficient_map = units.plan.coefficient_map
    shift = (np.arange(1 + len(parameters)) == position)[:, None] * step
    cell_sd, phi = np.split(parameters + shift[1:], [coefficient_map.phi.start - coefficient_map.cell_effect.start])
    _, in_eta, in_parameters = integrated(units.cells, batch.eta + shift[0, :, None], cell_sd, phi)
    return np.array(np.broadcast_arrays(in_eta, *in_parameters))


def _constant_curvature(units: Units, parameters: Array) -> Array:
    """The second derivatives, in the families' parameters, of the part of the density that is free of eta."""
    coefficient_map = units.plan.coefficient_map
    first = 1 + coefficient_map.phi.start - coefficient_map.cell_effect.start

    def gradient(position: int, step: Array) -> Array:
        shift = (np.arange(first, 1 + len(parameters)) == position)[:, None] * step
        return units.plan.cells.constant(parameters[first - 1 :] + shift)[1][..., None]

    return cell_slopes(coefficient_map, gradient)[first:, ..., 0]
