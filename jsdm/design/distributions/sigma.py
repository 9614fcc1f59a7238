"""The scale of each trait's residual, and which Gaussian traits go without a sigma."""

from typing import Any

import numpy as np

from jsdm.arrays import Array
from jsdm.design.options import Options
from jsdm.design.random.terms import once_per_level
from jsdm.engine import Problem, least_squares
from jsdm.errors import JsdmError, listing


def residual_scales(problem: Problem, names: list[str]) -> Array:
    """The standard deviation that the fixed effects leave in traits that have units, and 1 for the others."""
    scale = np.ones(problem.traits)
    spread = np.ones(problem.traits)
    measured = problem.traits_where(lambda family: family.link_name == "identity")
    if measured.any():
        residuals = least_squares(problem, problem.y - problem.offset)[1][measured]
        observed = problem.observed[measured]
        spread[measured] = problem.y[measured].std(axis=1, where=observed)
        scale[measured] = np.sqrt((residuals**2).sum(axis=1) / observed.sum(axis=1))
        if (exact := scale < 1e-9 * spread).all():
            raise JsdmError(
                f"The fixed effects fit {listing(names)} exactly, leaving no variance. Use fewer of them, or more rows."
            )
        scale[exact] = spread[exact]
    return scale


def without_sigma(problem: Problem, options: Options, names: list[str]) -> Array:
    """The Gaussian traits whose sigma is removed, on request or because a term gives each cell its own variance."""
    gaussian = problem.traits_where(lambda family: family.normal)
    if not gaussian.any():
        return gaussian
    covered = np.zeros(problem.traits, bool)
    replaced = np.zeros(problem.traits, bool)
    for term in problem.terms:
        structure = term.block.structure
        design = term.design
        if term.on_traits or not once_per_level(term.level, problem.observed)[gaussian].all():
            continue
        full_rank: Any = (structure.index[:, structure.shared :] >= 0).any(axis=1)
        for rows, columns in structure.blocks:
            full_rank[rows] |= len(columns) >= len(rows)
        own = design.is_intercept & ((design.weights != 0).sum(axis=1) == 1)
        reached = design.weights[own & full_rank].any(axis=0)
        covered |= reached
        replaced |= reached & (term.block.source is None or term.block.rho != 1)
    if options.dispersion is not None:
        # Precisions act through sigma, and their differences tell it from the term.
        weighted = np.ptp(problem.size, axis=1) > 0 if np.ndim(problem.size) else False
        return gaussian & replaced & ~np.asarray(weighted)
    if np.ndim(problem.variance) == 0 and (bare := gaussian & ~covered).any():
        raise JsdmError(
            f"dispersion=None leaves {listing(np.array(names)[bare])} with no variance for each row. It needs one row "
            "for each trait and level of a dep or indep term, or meta_V. Leave the option out."
        )
    return gaussian
