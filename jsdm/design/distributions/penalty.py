"""Which traits get the weak prior of ``penalty="auto"``: those for which plain ML has no usable maximum."""

from typing import Any

import numpy as np

from jsdm.arrays import Array
from jsdm.engine import Problem
from jsdm.errors import JsdmError
from jsdm.linalg.batched import weighted_products

DEFAULT_SD = 2.5


def prior_sds(problem: Problem, settings: list[Any]) -> Array:
    """Each trait's prior sd on its link scale, infinite for none, from its `penalty` setting."""
    automatic = np.array([isinstance(setting, str) and setting == "auto" for setting in settings])
    try:
        sd = np.array(
            [DEFAULT_SD if auto else np.inf if s is None else s for s, auto in zip(settings, automatic)], float
        )
    except ValueError as error:
        raise JsdmError("Each value of penalty= must be 'auto', None or a positive prior sd.") from error
    if not (sd > 0).all():
        raise JsdmError("Each value of penalty= must be 'auto', None or a positive prior sd.")
    for family, traits in problem.families:
        chosen = traits[automatic[traits]]
        if not family.categorical and len(chosen):
            exempt = ~_weak(problem, chosen, family.has_trials) if family.has_zeros else slice(None)
            sd[chosen[exempt]] = np.inf
        sd[traits] *= family.link.prior_scale * problem.residual_scale[traits]
    return sd


def separated(problem: Problem, traits: Array, has_trials: bool) -> Array:
    """Whether each trait's own fixed effects can push some zeros to certainty at no cost to its other cells."""
    design = problem.fixed
    observed = problem.observed[traits]
    y = problem.y[traits]
    low = observed & (y == 0)
    high = observed & (y == (problem.size[traits] if np.ndim(problem.size) else 1)) & has_trials
    found = np.zeros(len(traits), bool)
    own = design.weights[(design.weights != 0).sum(axis=1) == 1].any(axis=0)[traits] | (problem.traits == 1)
    if not own.any() or not len(design):
        return found
    features = design.features[np.unique(design.feature[(design.weights != 0).sum(axis=1) == 1])]
    basis = np.linalg.qr(features.T)[0].T
    values, vectors = np.linalg.eigh(weighted_products(basis, observed & ~low & ~high, basis).transpose(2, 0, 1))
    for i in np.flatnonzero(own & (values[:, 0] < 1e-12)):
        from scipy.optimize import linprog

        edge = low[i] | high[i]
        moves = (vectors[i][:, values[i] < 1e-12].T @ basis[:, edge] * np.where(low[i, edge], 1, -1)).T
        moves *= np.sqrt(problem.rows)
        found[i] = (
            edge.any() and (linprog(moves.sum(axis=0), moves, np.zeros(len(moves)), bounds=(-1, 1)).fun or 0) < -1e-3
        )
    return found


def _weak(problem: Problem, traits: Array, has_trials: bool) -> Array:
    """Whether each trait has zeros, and too few other cells for its parameters or none that overlap the zeros."""
    count = np.zeros(problem.traits)
    alone = (problem.fixed.weights != 0).sum(axis=1) == 1
    count += (problem.fixed.weights[alone] != 0).sum(axis=0)
    for term in problem.terms:
        if not term.on_traits:
            own = (term.design.weights != 0).sum(axis=1) == 1
            count += ((term.block.structure.index[:, : term.block.structure.shared] >= 0).sum(axis=1) * own) @ (
                term.design.weights != 0
            )
    observed = problem.observed[traits]
    present = ((problem.y != 0) * problem.observed * np.maximum(problem.weights, 1)).sum(axis=1)[traits]
    weak = ((problem.y[traits] == 0) & observed).any(axis=1) & (present <= count[traits] + 2)
    weak[~weak] = separated(problem, traits[~weak], has_trials) if not weak.all() else False
    return weak
