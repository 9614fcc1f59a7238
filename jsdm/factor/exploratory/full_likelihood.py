"""The full likelihood of data with gaps, by way of the formula engine."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.engine import Control
from jsdm.errors import JsdmError, listing
from jsdm.factor.tables import Numbers
from jsdm.model import fit


class Estimates(NamedTuple):
    """Means, standard deviations (divisor n - 1), and the part of the correlations that the variables share."""

    mean: Array
    sd: Array
    shared: Array
    loglik: float
    converged: bool


def check_overlap(table: Numbers) -> None:
    """Refuse variables that are too seldom observed together to have a correlation."""
    present = (~np.isnan(table.values)).astype(float)
    together = present.T @ present
    if together.min() < 3:
        scarce = together.diagonal() < 3
        columns = table.columns[scarce if scarce.any() else np.argwhere(together < 3)[0]]
        raise JsdmError(f"Fewer than 3 rows have {listing(columns)}. Leave out the column with most gaps.")


def full_likelihood(table: Numbers, n_factors: int | None = None, control: Control | None = None) -> Estimates:
    """Fit a factor model, or without `n_factors` an unstructured covariance, to all the observed cells."""
    rows, size = table.values.shape
    if rows <= size:
        raise JsdmError(f"missing='full' needs more rows than the {size} variables. Use missing='pairwise'.")
    centre = np.nanmean(table.values, axis=0)
    spread = np.nanstd(table.values, axis=0)
    names = [f"v{number}" for number in range(size)]
    term = "dep(1 | .row)" if n_factors is None else f"latent(1 | .row, d={n_factors}, unique=True)"
    standard = pd.DataFrame((table.values - centre) / spread, columns=names)
    found = fit(f"traits(v0:{names[-1]}) ~ 1 + {term}", standard, control=control)
    total, shared = (found.extract_Sigma(part=part).Sigma.to_numpy() for part in ("total", "shared"))
    sd = np.sqrt(total.diagonal())
    return Estimates(
        centre + spread * found.fe_params.to_numpy(),
        spread * sd * np.sqrt(rows / (rows - 1)),
        (total if n_factors is None else shared) / sd / sd[:, None],
        found.llf - standard.count().to_numpy() @ np.log(spread),
        found.converged,
    )
