"""Data drawn from a group factor model."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jsdm.errors import JsdmError, listing, suggestion
from jsdm.factor.tables import numbered
from jsdm.validation import generator, whole_number


class SimulatedGroups(NamedTuple):
    """A table for each group, and the truth behind them, labelled as in a fit."""

    groups: dict[Any, pd.DataFrame]
    scores: pd.DataFrame
    loadings: pd.DataFrame
    means: pd.Series
    noise_variances: pd.Series


def simulate_groups(
    n_rows: int,
    sizes: Mapping[str, int],
    factors: Sequence[Sequence[str]],
    signal_to_noise: float = 1.0,
    seed: int | None = None,
) -> SimulatedGroups:
    """Simulate groups of variables that share factors, with normal loadings and unequal noise.

    Parameters
    ----------
    n_rows
        The number of samples.
    sizes
        The number of variables in each group, by name.
    factors
        For each factor, the groups that it involves: ``[["A", "B"], ["B"]]`` is a shared factor and one of B alone.
    signal_to_noise
        The variance that the factors give to a group, over that of its noise.
    seed
        None draws afresh each time.

    Returns
    -------
    SimulatedGroups
    """
    if not isinstance(sizes, Mapping) or not sizes:
        raise JsdmError("sizes must give the number of variables in each group, as in {'A': 10, 'B': 5}.")
    if not (isinstance(signal_to_noise, int | float) and 0 < signal_to_noise < np.inf):
        raise JsdmError(f"signal_to_noise={signal_to_noise!r}: use a positive number.")
    if not isinstance(factors, Sequence):
        raise JsdmError("factors must list the groups of each factor, as in [['A', 'B'], ['B']].")
    members = [[one] if isinstance(one, str) else list(one) for one in factors]
    if unknown := [name for one in members for name in one if name not in sizes]:
        raise JsdmError(f"factors names {listing(unknown)}, which sizes lacks. {suggestion(unknown[0], sizes)}")
    labels = [(name, one) for name, size in sizes.items() for one in numbered(str(name), whole_number("sizes", size))]
    index = pd.MultiIndex.from_tuples(labels, names=["group", "variable"])
    random = generator(seed)
    involved = np.array([[name in one for one in members] for name, _ in labels])
    loadings = pd.DataFrame(random.standard_normal(involved.shape) * involved, index, numbered("F", len(members)))
    signal = (loadings**2).sum(axis=1).groupby("group").transform("sum")
    noise = pd.Series(random.uniform(0.5, 1.5, len(index)), index, name="noise")
    noise *= (signal / signal_to_noise / noise.groupby("group").transform("sum")).where(signal > 0, 1.0)
    means = pd.Series(random.standard_normal(len(index)), index, name="mean")
    groups, scores = draw_groups(whole_number("n_rows", n_rows), loadings, means, noise, random)
    return SimulatedGroups(groups, scores, loadings, means, noise)


def draw_groups(
    rows: int, loadings: pd.DataFrame, means: pd.Series, noise: pd.Series, random: np.random.Generator
) -> tuple[dict[Any, pd.DataFrame], pd.DataFrame]:
    """Each group's table, and the scores behind them."""
    scores = pd.DataFrame(random.standard_normal((rows, loadings.shape[1])), columns=loadings.columns)
    values = random.normal(scores.to_numpy() @ loadings.to_numpy().T + means.to_numpy(), np.sqrt(noise.to_numpy()))
    group, variable = (loadings.index.get_level_values(level).rename(None) for level in (0, 1))
    tables = {name: pd.DataFrame(values[:, group == name], columns=variable[group == name]) for name in group.unique()}
    return tables, scores
