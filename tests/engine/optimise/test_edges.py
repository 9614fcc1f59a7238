"""Second peaks, against the dense profile likelihood of one response on a small tree."""

import numpy as np
import pandas as pd
import pytest

import jsdm
from jsdm.inputs.trees.tree import as_tree
from jsdm.results.fit import state_of
from tests.support import dense
from tests.support.models import random_tree

LABELS = [f"s{i}" for i in range(18)]
RHOS = np.sin(np.linspace(0, np.pi / 2, 201)) ** 2


def study(seed):
    """A table, its tree, and the log-likelihood at each of RHOS by generalised least squares."""
    rng = np.random.default_rng(seed)
    tree = as_tree(random_tree(LABELS, rng))
    K, rho = dense.brownian(tree, LABELS), rng.choice([0, 0.5, 0.9, 1])
    x, y = (np.linalg.cholesky(rho * K + (1 - rho + 1e-10) * np.eye(18)) @ rng.normal(size=(18, 2))).T
    logliks = []
    for value in RHOS:
        root = np.linalg.cholesky(value * K + (1 - value) * np.eye(18))
        squares = np.linalg.lstsq(np.linalg.solve(root, np.column_stack([x**0, x])), np.linalg.solve(root, y))[1][0]
        logliks.append(-9 * np.log(2 * np.pi * np.e * squares / 18) - np.log(root.diagonal()).sum())
    return pd.DataFrame({"species": LABELS, "x": x, "y": y}), tree, np.array(logliks)


def peaks(logliks):
    padded = np.pad(logliks, 1, constant_values=-np.inf)
    return np.flatnonzero((logliks > padded[:-2]) & (logliks > padded[2:]))


@pytest.fixture(scope="module")
def two_peaked():
    """Every one of 250 studies that has a second peak within the 95% interval."""
    studies = map(study, range(250))
    return [one for one in studies if (one[2][peaks(one[2])] > one[2].max() - 1.9).sum() > 1]


@pytest.mark.parametrize("rho", ["None", "1"])
def test_the_highest_peak_is_found(two_peaked, rho):
    """With rho fixed, the residual stands for its independent part."""
    assert len(two_peaked) >= 10
    for table, tree, logliks in two_peaked:
        fit = jsdm.fit(f"y ~ x + phylo_indep(1 | species, rho={rho})", table, tree=tree)
        assert fit.llf == pytest.approx(logliks.max(), abs=2e-3)


def test_intervals_and_the_verdict_notice_the_other_peak(two_peaked):
    for table, tree, logliks in two_peaked:
        fit = jsdm.fit("y ~ x + phylo_indep(1 | species, rho=None)", table, tree=tree)
        supported = RHOS[logliks > logliks.max() - 1.9207]
        assert fit.source_strength().conf_int(reml=False) == pytest.approx((supported[0], supported[-1]), abs=0.02)
        first, *_, last = peaks(logliks)
        if logliks[first:last].min() < logliks[[first, last]].min() - 0.02:
            assert "peaks" in set(fit.check().table.topic)


def test_n_init_is_obeyed_without_axes_or_a_range():
    table, tree, _ = study(0)
    fit = jsdm.fit("y ~ x + phylo_indep(1 | species, rho=None)", table, tree=tree, control=jsdm.Control(n_init=7))
    assert len(state_of(fit).estimate.start_gaps) == 7
