"""The mode that a term asks for, with any pinned loadings."""

from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.covariance.mode import Mode, make_mode
from jsdm.engine.problem import Design
from jsdm.errors import JsdmError, listing
from jsdm.formula.graph import CovarianceTerm
from jsdm.inputs.labels import label_text, match_labels

MAX_DEP = 150


def term_mode(
    term: CovarianceTerm,
    settings: dict[str, Any],
    design: Design,
    labels: pd.Index,
    default_psi: Array,
    constraint: Any,
) -> Mode:
    """Lay out a term's factor. `default_psi` marks the coefficients that get a Psi by default."""
    kind = term.mode if term.mode in ("indep", "dep", "latent") else "dep" if term.correlated else "indep"
    sets = design.feature if not term.correlated or kind == "indep" else np.zeros(len(design), int)
    if kind == "dep" and np.bincount(sets).max() > MAX_DEP:
        raise term.node.error(
            f"An unstructured covariance takes at most {MAX_DEP} traits or coefficients. Use latent(..., d=2)."
        )
    rank, unique = int(settings["d"]), settings["unique"]
    if kind == "latent" and rank > (most := np.bincount(sets).min()):
        raise term.node.error(
            f"d={rank} is more than the {most} traits or coefficients of this term. Use at most d={most}."
        )
    own = default_psi & (not term.source) if unique is None else np.full(len(design), bool(unique))
    pinned = None
    if constraint is not None:
        if kind != "latent" or not term.correlated:
            raise JsdmError(f"lambda_constraint applies to latent terms with one bar, not to {term}.")
        pinned = _pinned(constraint, labels, rank)
    return make_mode(kind, sets, rank, own if kind == "latent" else None, settings["common"], pinned)


def _pinned(constraint: Any, labels: pd.Index, rank: int) -> Array:
    if isinstance(constraint, pd.DataFrame) and not isinstance(constraint.index, pd.RangeIndex):
        constraint = constraint.iloc[match_labels(labels, constraint.index, "the traits", "lambda_constraint")]
    pinned = pd.DataFrame(constraint).to_numpy(float, na_value=np.nan)
    if pinned.shape != (len(labels), rank) or np.isinf(pinned).any():
        raise JsdmError(
            f"lambda_constraint needs a row for each of {listing(map(label_text, labels))} and {rank} columns, "
            f"holding numbers or NaN, but its shape is {pinned.shape}."
        )
    return pinned
