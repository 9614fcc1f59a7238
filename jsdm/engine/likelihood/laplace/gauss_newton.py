"""A cheap approximation to the information, from which the optimiser's preconditioner is made.

It is Gauss-Newton in the linear coefficients and the loadings, with the scores held at their mode, and the summed
squares of the cells' derivatives in their other parameters. See equation (11) of `docs/derivations.md`.
"""

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.laplace.elimination import PrecisionFactor
from jsdm.engine.likelihood.laplace.gradient import Solution
from jsdm.linalg.batched import weighted_products

# Costs, in units of the time that an evaluation spends on one cell
_FIXED_COST = 4000
_MULTIPLICATIONS_IN_UNIT = 400 * 60
_ENTRIES_IN_UNIT = 12
_MOST_ENTRIES = 5e7


def couples_traits(coefficient_map: CoefficientMap, independent_rows: bool) -> bool:
    """Whether the whole matrix, rather than a block for each trait, costs no more than the iterations that it saves."""
    problem = coefficient_map.layout.problem
    cells = problem.y.size
    size = coefficient_map.slots.stop * problem.traits
    scores = (coefficient_map.slots.stop - coefficient_map.slots.start) * problem.rows
    cost = size**2 * (scores + size / 2) / _MULTIPLICATIONS_IN_UNIT + size * (scores + 2 * size) / _ENTRIES_IN_UNIT
    saving = 60.0 * (_FIXED_COST + cells)
    if independent_rows:
        # Many independent rows leave traits little to say about each other, so it saves fewer iterations there.
        saving = 3 * (_FIXED_COST + min(cells, 20_000)) + cells / 2
    return bool(cost < saving and size * scores < _MOST_ENTRIES)


def gauss_newton(
    coefficient_map: CoefficientMap, x: Array, solutions: Iterable[Solution], coupled: bool
) -> Array | sp.csr_array:
    """The approximate information in x, summed over shards: dense if traits are `coupled`, and otherwise sparse."""
    traits = coefficient_map.traits
    height = coefficient_map.slots.stop
    count = coefficient_map.shape[0] - height
    of_eta = np.zeros((height * traits, height * traits) if coupled else (height, height, traits))
    # Whole blocks, since a trait's parameters can trade off, as the Tweedie phi and power do for amounts far from 1.
    of_parameters = np.zeros((count, count, traits))
    for solution in solutions:
        of_eta += _of_eta(solution, coupled)
        if count:
            of_parameters += _of_parameters(solution)

    size = coefficient_map.shape[0] * traits
    rows, columns = _block_positions(of_parameters, height)
    if coupled:
        matrix = np.zeros((size, size))
        matrix[: len(of_eta), : len(of_eta)] = of_eta
        matrix[rows, columns] = of_parameters.ravel()
        return coefficient_map.project(x, matrix)
    eta_rows, eta_columns = _block_positions(of_eta, 0)
    at = np.append(eta_rows, rows), np.append(eta_columns, columns)
    jacobian = coefficient_map.jacobian(x)
    return jacobian @ sp.csr_array((np.append(of_eta, of_parameters), at), shape=(size, size)) @ jacobian.T


def _of_eta(solution: Solution, coupled: bool) -> Array:
    """The information in the coefficients that multiply features and scores."""
    mode = solution.mode
    precision = mode.precision
    random_design = precision.random_design
    curvature = precision.curvature
    features = np.vstack([random_design.plan.features, random_design.scores(mode.effects + mode.step)])
    if not coupled:
        marginal = np.maximum(curvature - curvature * curvature * solution.moments.eta, 0)
        return weighted_products(features, marginal, features)
    if curvature.min() < 0:
        precision = PrecisionFactor(random_design, np.maximum(curvature, 0))
    return precision.information(features)


def _of_parameters(solution: Solution) -> Array:
    """The outer product of the cells' derivatives in their parameters, (parameters, parameters, traits)."""
    random_design = solution.mode.precision.random_design
    derivatives = np.array(solution.in_parameters)
    first_phi = len(derivatives) - len(random_design.phi)
    derivatives[first_phi:] += random_design.plan.cells.constant_slopes(random_design.phi)
    return np.einsum("pti,qti->pqt", derivatives, derivatives)


def _block_positions(blocks: Array, first: int) -> tuple[Array, Array]:
    """Where a block for each trait lies in a matrix over the flattened coefficients, from their row `first` on."""
    traits = blocks.shape[2]
    row, column, trait = np.indices(blocks.shape).reshape(3, -1)
    return (first + row) * traits + trait, (first + column) * traits + trait
