"""Turn one fit's latent axes to match another's, so that their loadings can be averaged."""

from dataclasses import replace

import numpy as np
from scipy.linalg import orthogonal_procrustes

from jsdm.arrays import Array
from jsdm.covariance.structure import SigmaStructure
from jsdm.results.inference.parameters import reported
from jsdm.results.inference.quantities import Quantity
from jsdm.results.state import FitState


def aligned_parameters(fit: FitState, reference: FitState) -> list[Quantity]:
    """`reported(Fit)`, with loadings and ``lv=`` effects on the reference's axes."""
    found = list(reported(fit))
    for term, labels, _, _ in fit.terms:
        structure = term.block.structure
        for i in (i for i, quantity in enumerate(found) if quantity.index[0].startswith(f"{labels.name}.Lambda[")):
            free = structure.index[:, : structure.shared] >= 0
            own, target = (_table(reported(one)[i].value(one.x), free) for one in (fit, reference))
            turn = _best_turn(structure, own, target)
            found[i] = _turned(found[i], free, turn)
            if labels.lv_covariates is not None:
                found[i + 1] = _turned(found[i + 1], np.ones((len(term.lv_covariates), structure.shared), bool), turn)
    return found


def _best_turn(structure: SigmaStructure, loadings: Array, target: Array) -> Array:
    """Among the changes of axes that leave the model as it is, the one that brings the loadings closest."""
    if not structure.rotates:
        unpinned = ~structure.pinned[:, : structure.shared].any(axis=0)
        return np.diag(np.where(unpinned & ((loadings * target).sum(axis=0) < 0), -1.0, 1.0))
    turn = np.eye(structure.shared)
    for _, columns in structure.blocks:
        turn[np.ix_(columns, columns)] = orthogonal_procrustes(loadings[:, columns], target[:, columns])[0]
    return turn


def _turned(quantity: Quantity, free: Array, turn: Array) -> Quantity:
    return replace(quantity, value=lambda x: (_table(quantity.value(x), free) @ turn)[free])


def _table(values: Array, free: Array) -> Array:
    table = np.zeros(free.shape)
    table[free] = values
    return table
