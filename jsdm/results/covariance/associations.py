"""Correlations and shares of variance, with intervals."""

import numpy as np
import pandas as pd

from jsdm.inputs.labels import Labels
from jsdm.results.covariance.pairs import Pairs
from jsdm.results.covariance.shares import communality, phylo_signal, repeatability
from jsdm.results.inference.intervals import IntervalOptions, intervals
from jsdm.results.state import FitState


def extract_correlations(
    fit: FitState, level: str | None, partial: bool, link_residual: str, traits: Labels, options: IntervalOptions
) -> pd.DataFrame:
    """See `Fit.extract_correlations`."""
    pairs = Pairs(fit, level, "total", link_residual, traits)
    quantity = pairs.partial_correlations() if partial else pairs.correlations()
    return intervals(fit, [quantity], options).reset_index()


def extract_covariances(
    fit: FitState, level: str | None, part: str, link_residual: str, traits: Labels, options: IntervalOptions
) -> pd.DataFrame:
    """See `Fit.extract_covariances`."""
    pairs = Pairs(fit, level, part, link_residual, traits)
    table = intervals(fit, [pairs.variances(), pairs.covariances()], options).reset_index()
    order = np.lexsort([pairs.labels.get_indexer(table[name]) for name in ("trait_2", "trait_1")])
    return table.iloc[order].reset_index(drop=True)


def extract_communality(fit: FitState, level: str | None, link_residual: str, options: IntervalOptions) -> pd.DataFrame:
    """See `Fit.extract_communality`."""
    return intervals(fit, [communality(fit, level, link_residual)], options).reset_index()


def extract_repeatability(fit: FitState, level: str | None, options: IntervalOptions) -> pd.DataFrame:
    """See `Fit.extract_repeatability`."""
    return intervals(fit, [repeatability(fit, level)], options).reset_index()


def extract_phylo_signal(
    fit: FitState, level: str | None, link_residual: str, options: IntervalOptions
) -> pd.DataFrame:
    """See `Fit.extract_phylo_signal`."""
    return intervals(fit, [phylo_signal(fit, level, link_residual)], options).reset_index()
