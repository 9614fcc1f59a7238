"""What groups of variables tell of the factors, and of each other."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError
from jsdm.factor.groups.variational import VariationalPosterior, score_covariance
from jsdm.factor.tables import Numbers, patterns

_MOST_LISTED = 4  # up to this many groups, every subset is listed


@dataclass(frozen=True, eq=False)
class LeaveGroupOut:
    """How well each group is predicted from the others.

    Attributes
    ----------
    r2, mse
        Over all observed cells, in their own units. `r2` is below 0 if the rows' own means would predict better.
    by_group
        The same two for each group.
    predictions
        A table for each group, including any that was left out.
    """

    r2: float
    mse: float
    by_group: pd.DataFrame = field(repr=False)
    predictions: dict[Any, pd.DataFrame] = field(repr=False)


def expected_scores(posterior: VariationalPosterior, table: Numbers, allowed: Array | bool = True) -> Array:
    """The scores of centred rows, given the values that they have among the allowed columns."""
    scores = np.empty((len(table.rows), posterior.factors))
    for rows, seen in patterns(table):
        precision = posterior.precision * (seen & allowed)
        covariance = score_covariance(posterior.second_moments(precision).sum(axis=0))
        values = table.values[rows] if seen.all() else np.nan_to_num(table.values[rows])
        scores[rows] = values @ (precision[:, None] * posterior.loadings @ covariance)
    return scores


def leave_group_out(
    posterior: VariationalPosterior, table: Numbers, groups: pd.Index, means: pd.Series, unit: Array
) -> LeaveGroupOut:
    """Score a table that has been centred on the fit's means and divided by `unit`."""
    if len(groups) < 2:
        raise JsdmError("The fit has one group, so none is left to predict it from. Fit two or more.")
    predictions = {}
    sums = np.empty((len(groups), 3))
    for number, (name, at) in enumerate(zip(groups, posterior.data.slices)):
        scores = expected_scores(posterior, table, posterior.data.group != number)
        predicted = scores @ posterior.loadings[at].T * unit[at]
        observed = pd.DataFrame(table.values[:, at] * unit[at])
        errors = observed - predicted
        deviations = observed - observed.mean()
        sums[number] = np.nansum(errors**2), np.nansum(deviations**2), observed.count().sum()
        variables = table.columns[at].get_level_values("variable").rename(None)
        predictions[name] = pd.DataFrame(predicted + means.to_numpy()[at], table.rows, variables)
    error, total, cells = np.vstack([sums, sums.sum(axis=0)]).T
    r2 = 1 - error / np.where(total > 0, total, np.nan)
    mse = error / np.where(cells > 0, cells, np.nan)
    by_group = pd.DataFrame({"r2": r2[:-1], "mse": mse[:-1]}, groups)
    return LeaveGroupOut(float(r2[-1]), float(mse[-1]), by_group, predictions)


def subsets(significant: pd.DataFrame, shares: pd.DataFrame) -> pd.DataFrame:
    """The number of factors in each subset of groups, largest first, and the sums of their shares."""
    groups = range(len(shares))
    found = [tuple(np.flatnonzero(column)) for column in significant.to_numpy().T]
    every = [one for size in groups for one in combinations(groups, size + 1)] if len(groups) <= _MOST_LISTED else []
    listed = sorted({*every, *found}, key=lambda subset: (-len(subset), subset))
    member = np.array([[one == subset for one in found] for subset in listed], float).reshape(len(listed), len(found))
    names = [" + ".join(str(shares.index[group]) for group in subset) or "none" for subset in listed]
    table = pd.DataFrame(member @ shares.to_numpy().T, pd.Index(names, name="subset"), shares.index.rename(None))
    table.insert(0, "n_factors", member.sum(axis=1).astype(int), allow_duplicates=True)
    return table
