"""R's results on the classical data sets, and simulated factor data."""

import json

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from tests.support import shared

TABLES = ["audiometric", "food_prices", "energy_survey", "usarrests", "bfi_complete_cases"]
CLASSICAL = [*TABLES, "ability_cov", "harman74_cor", "bfi_pairwise"]


def expected(name):
    return json.loads(shared.path(f"{name}.json").read_text())


def classical(name):
    """The arguments that give a data set to `pca` or `factor_analysis`, and R's results."""
    reference = expected(f"classical/{name}")
    table = shared.table(f"classical/{'bfi' if name.startswith('bfi') else name}.csv")[reference["variables"]]
    if name.endswith(("_cov", "_cor")):
        return {"cov": table, "n_obs": reference["n_obs"]}, reference
    return {"X": table, "missing": "pairwise" if name == "bfi_pairwise" else "complete"}, reference


def matching(ours, theirs):
    """The signed permutation that brings our columns nearest to theirs."""
    products = np.asarray(ours).T @ np.asarray(theirs)
    rows, columns = linear_sum_assignment(-np.abs(products))
    turn = np.zeros(products.shape)
    turn[rows, columns] = np.sign(products[rows, columns])
    return turn


def assert_same_axes(ours, theirs, atol):
    np.testing.assert_allclose(np.asarray(ours) @ matching(ours, theirs), theirs, atol=atol, rtol=0)


def simulated(rows=200, size=9, rank=2, seed=0, missing=0.0):
    """A labelled table from a factor model, in unequal units."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, size)) + rng.normal(size=(rows, size))
    values = np.where(rng.random(values.shape) < missing, np.nan, 3 + values * rng.uniform(0.5, 2, size))
    return pd.DataFrame(values, [f"site{i}" for i in range(rows)], [f"y{j}" for j in range(size)])
