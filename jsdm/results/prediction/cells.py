"""Cell-level arrays in the order and with the index of the input."""

from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.data.grid import Placement
from jsdm.results.state import FitState


def cell_index(fit: FitState, frame: pd.DataFrame, wide: bool) -> pd.Index:
    """The frame's index or, if each of its rows stands for every trait, that index by trait."""
    if not wide:
        return frame.index.copy()
    rows = frame.index
    traits = fit.assembly.training.traits
    rows = rows if isinstance(rows, pd.MultiIndex) else pd.MultiIndex.from_arrays([rows])
    codes = [np.repeat(part, len(traits)) for part in rows.codes]
    codes.append(np.tile(np.arange(len(traits), dtype=np.min_scalar_type(-len(traits))), len(rows)))
    return pd.MultiIndex([*rows.levels, traits], codes, names=[*rows.names, fit.traits.name], verify_integrity=False)


def gather(fit: FitState, cells: Array, placement: Placement, trait: Array, constant: Any = None) -> Array:
    """The input's cells, flattened. Traits that never varied get their constant, or `constant` if that is given."""
    values = placement.gather(cells)
    training = fit.assembly.training
    if training.constants:
        shape = np.broadcast_shapes(placement.row.shape, trait.shape)
        for label, value in training.constants.items():
            values[np.broadcast_to(trait == training.traits.get_loc(label), shape).ravel()] = (
                value if constant is None else constant
            )
    return values


def training_series(fit: FitState, cells: Array, name: str, constant: Any = None) -> pd.Series:
    """A (traits, rows) array over the training data, as a series in the data's order."""
    assembly = fit.assembly
    training = fit.assembly.training
    values = gather(fit, cells, training.sheet.placement, training.trait, constant)
    return pd.Series(values, cell_index(fit, assembly.frame, assembly.spec.graph.wide), name=name, copy=False)


def response_mean(fit: FitState, rows: Any, eta: Array, variance: Any = 0.0) -> Array:
    """The mean response of some rows' cells, averaged over a normal distribution of eta."""
    mean = np.empty(eta.shape)
    for family, traits, size, phi in rows.by_family(fit.layout.phi(fit.x)):
        mean[traits] = family.marginal_mean(size, eta[traits], variance[traits] if np.ndim(variance) else variance, phi)
    return mean
