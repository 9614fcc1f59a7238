"""The mode that a term asks for: which of its coefficients covary, which share a variance, and any pinned loadings.

Left of the bar, the traits are *copies* of one design, as are the levels of a factor that splits every coefficient,
such as f in ``0 + f + f:x``. Within a copy each coefficient has a *role*: the intercept, or one slope.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.covariance.structure import SigmaStructure, make_structure
from jsdm.design.fixed.encoding import Encoding, Feature
from jsdm.errors import JsdmError, listing
from jsdm.formula.graph import CovarianceTerm
from jsdm.inputs.labels import label_text, match_labels

MAX_DEP = 150


def term_mode(
    term: CovarianceTerm,
    settings: dict[str, Any],
    encoding: Encoding,
    labels: pd.Index,
    default_psi: Array,
    constraint: Any,
) -> SigmaStructure:
    """Lay out a term's factor. `default_psi` marks the coefficients that get a Psi by default."""
    copies, roles = _copies_and_roles(encoding)
    kind, sets = _covarying_sets(term, encoding, copies, roles)
    if kind == "dep" and np.bincount(sets).max() > MAX_DEP:
        raise term.node.error(
            f"An unstructured covariance takes at most {MAX_DEP} traits or coefficients. Use latent(..., d=2)."
        )
    rank = int(settings["d"])
    psi = None
    if kind == "latent":
        _refuse_excess_axes(term, rank, sets)
        asked = settings["unique"]
        psi = default_psi & (not term.source) if asked is None else np.full(len(sets), bool(asked))
    if settings["common"]:
        _refuse_idle_common(term, encoding, roles, psi)
    pinned = None
    if constraint is not None:
        if kind != "latent" or sets.any():
            raise JsdmError(f"lambda_constraint applies to latent terms with one set of axes, not to {term}.")
        pinned = _pinned(constraint, labels, rank)
    return make_structure(kind, sets, rank, psi, roles if settings["common"] else None, pinned)


def _covarying_sets(term: CovarianceTerm, encoding: Encoding, copies: Array, roles: Array) -> tuple[str, Array]:
    """The kind of mode, and a number for each coefficient, such that only those with the same number covary."""
    together = np.zeros(len(copies), int)
    if term.mode == "indep" and term.correlated and np.bincount(copies).max() > 1:
        return "dep", copies
    if term.mode == "indep" or (term.mode in ("", "coef") and not term.correlated):
        return "indep", np.arange(len(copies))
    kind = "latent" if term.mode == "latent" else "dep"
    if not term.correlated:
        if len(encoding.features) == 1 and len(copies) > 1:
            raise term.node.error(
                f"'||' separates intercepts from slopes, and has no effect in this {term.keyword}() term. "
                "Write a single bar, or use an indep term for traits that do not covary."
            )
        return kind, encoding.feature
    if kind == "latent" and term.source and copies.any():
        return kind, roles  # as in gllvmTMB, a source gives intercepts and slopes axes of their own
    return kind, together


def _copies_and_roles(encoding: Encoding) -> tuple[Array, Array]:
    """Number each coefficient's copy and its role."""
    splitting = _splitting_levels(encoding)
    copies: list[Hashable] = []
    roles: list[Hashable] = []
    for number, weights in zip(encoding.feature, encoding.weights):
        feature = encoding.features[number]
        picks_traits = np.isin(weights, (0, 1)).all()
        copies.append((weights.tobytes(), feature & splitting))
        roles.append((None if picks_traits else weights.tobytes(), feature - splitting))
    return _numbered(copies), _numbered(roles)


def _splitting_levels(encoding: Encoding) -> Feature:
    """The indicator columns of the factors that every coefficient belongs to one level of."""
    indicators = [
        {(factor, reduced, level) for factor, reduced, level in feature if factor.levels is not None and not reduced}
        for feature in encoding.features
    ]
    everywhere = set.intersection(*({factor for factor, _, _ in some} for some in indicators))
    return frozenset(column for some in indicators for column in some if column[0] in everywhere)


def _numbered(keys: Iterable[Hashable]) -> Array:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _refuse_excess_axes(term: CovarianceTerm, rank: int, sets: Array) -> None:
    most = np.bincount(sets).min()
    if rank > most:
        raise term.node.error(
            f"d={rank} is more than the {most} traits or coefficients of this term. Use at most d={most}."
        )


def _refuse_idle_common(term: CovarianceTerm, encoding: Encoding, roles: Array, psi: Array | None) -> None:
    """A variance can be shared between copies, but not between an intercept and a slope, whose units differ."""
    if psi is not None and not psi.any():
        raise term.node.error(
            "common=True shares one Psi, and this term has none. Add unique=True, or leave common=True out."
        )
    splitting = _splitting_levels(encoding)
    for factor, _, _ in (column for feature in encoding.features for column in feature - splitting):
        if factor.levels is not None:
            raise term.node.error(
                f"For one variance over the levels of {factor.node.label}, write 0 + {factor.node} left of the bar, "
                "and give any intercept or other slope a term of its own."
            )
    if len(roles) > 1 and np.bincount(roles).max() == 1:
        raise term.node.error(
            "One variance can serve several traits, or the levels of a factor, but not an intercept and slopes, "
            "which have different units. Use an indep term without common=True."
        )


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
