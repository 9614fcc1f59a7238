"""Scores of held-out predictions."""

import numpy as np
import pandas as pd

from jsdm.arrays import Array

SCORES = ["auc", "tjur_r2", "rmse", "log_score"]


def trait_scores(cells: pd.DataFrame, kind: str, trait: Array, traits: pd.Index) -> pd.DataFrame:
    """Each trait's scores from `CrossValidation.predictions`, in which `trait` numbers each cell's trait."""
    names = ["observed", "weight", kind, f"{kind}_presence", f"{kind}_log_score"]
    values = cells[names].to_numpy(float).T
    usable = ~np.isnan(values[:3]).any(axis=0)
    members = pd.Series(trait).groupby(np.where(usable, trait, -1)).indices
    rows = [_scores(*values[:, members.get(i, [])]) for i in range(len(traits))]
    return pd.DataFrame(rows, traits, [*SCORES, "cells"])


def average(values: Array, weights: Array) -> float:
    """The weighted mean of the values that are not NaN; NaN if there are none."""
    kept = ~np.isnan(values)
    return float(np.average(values[kept], weights=weights[kept])) if weights[kept].any() else np.nan


def _scores(observed: Array, weight: Array, mean: Array, presence: Array, log_score: Array) -> list[float]:
    present = observed != 0
    tjur = average(presence[present], weight[present]) - average(presence[~present], weight[~present])
    auc = np.nan if np.isnan(tjur) else _auc(presence, weight * present, weight * ~present)
    return [auc, tjur, np.sqrt(average((observed - mean) ** 2, weight)), average(log_score, weight), len(observed)]


def _auc(probability: Array, present: Array, absent: Array) -> float:
    """The chance that a presence has a higher probability than an absence, with ties counted as half."""
    rank = np.unique(probability, return_inverse=True)[1]
    above = np.bincount(rank, present)
    level = np.bincount(rank, absent)
    return float(above @ (np.cumsum(level) - 0.5 * level) / (above.sum() * level.sum()))
