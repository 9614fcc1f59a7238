"""The Laplace Hessian for independent rows: analytic, except that each cell's second derivatives are differenced.

Freeze a row's ``C = H^-1`` and its adjoint a, and let ``k = logp - w l'C l / 2 + g l'a`` for a cell with loadings l.
The Hessian is that of ``sum(k) - u'u / 2`` along the path of the mode u, plus ``tr(C dH C dH) / 2``. A cell depends
only on its own trait's parameters and on u, so this is a block for each trait plus a low-rank term for each row.

Derivatives are first taken in a cell's *coordinates* (eta, its loadings, its other parameters), with u whitened by the
root of C, and expanded to the rows of the coefficients last. See equation (12) of `docs/derivations.md`.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.laplace.elimination import Moments
from jsdm.engine.likelihood.laplace.inner_newton import ConditionalMode
from jsdm.engine.likelihood.objective import TIGHT
from jsdm.engine.likelihood.observations import ThirdOrder
from jsdm.linalg.batched import weighted_products
from jsdm.parallel import wide_blas

_STEP = 1e-4
_WORK = 2_000_000  # entries in one expanded array


class RowHessian:
    """Sums the Hessian in the flattened coefficients over shards."""

    def __init__(self, coefficient_map: CoefficientMap) -> None:
        self.coefficient_map = coefficient_map
        height, traits = coefficient_map.shape
        self.blocks = np.zeros((height, height, traits))
        self.lower = np.zeros((height * traits, height * traits), order="F")

    def information(self) -> Array:
        """The negated Hessian."""
        height, traits = self.coefficient_map.shape
        whole = np.negative(self.lower.T)
        whole -= self.lower
        whole[np.diag_indices(len(whole))] *= 0.5
        each = np.arange(traits)
        whole = np.ascontiguousarray(whole).reshape(height, traits, height, traits)
        whole[:, each, :, each] -= self.blocks.transpose(2, 0, 1)
        return whole.reshape(self.lower.shape)

    def add(self, mode: ConditionalMode, moments: Moments, third_order: ThirdOrder, adjoint: Array) -> None:
        """Add a shard's rows."""
        random_design = mode.precision.random_design
        density = mode.density
        coefficient_map = self.coefficient_map
        loadings = random_design.loadings
        curvature = density.curvature
        d_logp = density.d_logp
        rank = len(loadings)
        shape = curvature.shape
        features = np.vstack([random_design.plan.features, random_design.scores(mode.effects)])
        a = random_design.scores(adjoint)
        moved = random_design.apply(adjoint)
        second = self._second_derivatives(mode, moments.eta, moved)

        def by_parameter(part: str) -> Array:
            return np.reshape([np.broadcast_to(getattr(d, part), shape) for d in third_order.parameters], (-1, *shape))

        in_d_logp = by_parameter("d_logp")
        in_curvature = by_parameter("curvature")
        slope = np.broadcast_to(third_order.slope, shape)
        q = np.einsum("jki,kt->jti", moments.scores, loadings)
        with_eta = np.concatenate([-slope * q - curvature * a[:, None], second[0, 1:]])
        first = coefficient_map.slots.start
        after = coefficient_map.slots.stop
        blocks = self.blocks
        blocks[:after, :after] += weighted_products(features, second[0, 0], features)
        across = np.tensordot(features, with_eta, (1, 2))
        blocks[:after, first:] += across
        blocks[first:, :after] += across.swapaxes(0, 1)
        blocks[first:after, first:after] -= moments.scores @ curvature.T
        across = np.einsum("pti,ji->jpt", in_d_logp, a) - np.einsum("pti,jti->jpt", in_curvature, q)
        blocks[first:after, after:] += across
        blocks[after:, first:after] += across.swapaxes(0, 1)
        blocks[after:, after:] += second[1:, 1:].sum(axis=3)
        if not rank:
            return

        in_eta = third_order.gradient(d_logp, curvature, moments.eta, moved)[0]
        zeros = np.zeros((rank, *shape))
        along = [
            np.concatenate([-curvature[None], zeros, in_d_logp]),
            np.concatenate([second[0, :1], with_eta]),
            np.concatenate([slope[None], zeros, in_curvature]),
        ]
        count = max(1, _WORK // (len(self.lower) * rank * (rank + 1) // 2))
        for begin in range(0, shape[1], count):
            rows = slice(begin, begin + count)
            cut = [np.moveaxis(part[..., rows], -1, 0) for part in (*along, d_logp, in_eta, curvature)]
            self._add_rows(mode.precision.root[..., rows].transpose(2, 0, 1), loadings, features[:, rows].T, *cut)

    def _add_rows(self, root: Array, loadings: Array, features: Array, *cells: Array) -> None:
        """Add the low-rank terms; arrays are shaped (rows, whitened scores, coordinates, traits)."""
        in_d_logp, in_total, in_curvature, d_logp, total, curvature = cells
        rank = len(loadings)
        rows = len(root)
        white = root @ loadings
        own = slice(1, 1 + rank)
        path = white[:, :, None] * in_d_logp[:, None]
        path[:, :, own] += root[..., None] * d_logp[:, None, None]
        mixed = white[:, :, None] * in_total[:, None]
        mixed[:, :, own] += root[..., None] * total[:, None, None]
        inner = (white * in_total[:, :1]) @ white.swapaxes(1, 2) - root @ root.swapaxes(1, 2)
        flat = path.reshape(rows, rank, -1)
        mixed += (0.5 * inner @ flat).reshape(path.shape)
        left = self._expand(path, features)
        right = self._expand(mixed, features)

        a, b = np.tril_indices(rank)
        pairs = white[:, a] * white[:, b]
        change = pairs[:, :, None] * in_curvature[:, None]
        direct = root[:, a, :, None] * white[:, b, None] + root[:, b, :, None] * white[:, a, None]
        change[:, :, own] += direct * curvature[:, None, None]
        change += ((pairs * in_curvature[:, :1]) @ white.swapaxes(1, 2) @ flat).reshape(change.shape)
        change[:, a == b] *= np.sqrt(0.5)
        changes = self._expand(change, features)
        with wide_blas(len(self.lower)):
            blas.dsyr2k(1.0, left.T, right.T, 1.0, self.lower, lower=True, overwrite_c=True)
            blas.dsyrk(1.0, changes.T, 1.0, self.lower, lower=True, overwrite_c=True)

    def _expand(self, coordinates: Array, features: Array) -> Array:
        """From a cell's coordinates to the rows of the coefficients."""
        slots = self.coefficient_map.slots
        out = np.zeros((*coordinates.shape[:2], *self.coefficient_map.shape))
        np.multiply(coordinates[:, :, :1], features[:, None, :, None], out=out[:, :, : slots.stop])
        out[:, :, slots.start :] += coordinates[:, :, 1:]
        return out.reshape(-1, len(self.lower))

    def _second_derivatives(self, mode: ConditionalMode, variance: Array, moved: Array) -> Array:
        """The second derivatives of k in eta and the parameters, by differencing each cell's analytic gradient."""
        random_design = mode.precision.random_design
        coefficient_map = self.coefficient_map
        cells = random_design.plan.cells
        parameters = random_design.coefficients[coefficient_map.cell_effect.start :]
        owned = coefficient_map.phi.start - coefficient_map.cell_effect.start

        def gradient(position: int, step: Array) -> Array:
            eta = mode.density.eta
            shifted = parameters.copy()
            if position:
                shifted[position - 1] += step
            else:
                eta = eta + step[:, None]
            density = cells.density(eta, shifted[:owned], shifted[owned:], mode.density, 0.01 * TIGHT)
            in_eta, in_parameters = density.third_order().gradient(density.d_logp, density.curvature, variance, moved)
            found = np.array([in_eta, *in_parameters])
            if position > owned:
                found[1 + owned :, :, 0] += cells.constant(shifted[owned:])[1]  # only its sum over rows is used
            return found

        second = cell_slopes(coefficient_map, gradient)
        second[1:, 1:] = 0.5 * (second[1:, 1:] + second[1:, 1:].swapaxes(0, 1))
        return second


def cell_slopes(coefficient_map: CoefficientMap, function: Callable[[int, Array], Array]) -> Array:
    """Central differences of cell arrays in eta, at position 0, and then in each of a cell's parameters.

    `function` takes the position and a step for each trait.
    """
    problem = coefficient_map.layout.problem
    owned = coefficient_map.phi.start - coefficient_map.cell_effect.start
    units = [problem.residual_scale] * (1 + owned) + [np.ones(problem.traits) for _ in problem.phi_index]
    for family, traits in problem.families:
        for unit, parameter in zip(units[1 + owned :], family.parameters):
            unit[traits] = problem.residual_scale[traits] if parameter.has_units else 1.0
    steps = [_STEP * unit for unit in units]
    return np.array([(function(i, h) - function(i, -h)) / (2 * h[:, None]) for i, h in enumerate(steps)])
