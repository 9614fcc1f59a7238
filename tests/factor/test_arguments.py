"""Every option takes effect or is refused, and only the likelihood needs a definite matrix."""

import numpy as np
import pandas as pd
import pytest

import jsdm
from tests.factor.references import simulated

TABLE = simulated()
INDEFINITE = np.array(
    [
        [1.0, 0.6, 0.7, 0.1, -0.3, 0.3],
        [0.6, 1.0, 0.6, -0.3, 0.3, 0.0],
        [0.7, 0.6, 1.0, 0.3, 0.0, -0.3],
        [0.1, -0.3, 0.3, 1.0, 0.7, 0.6],
        [-0.3, 0.3, 0.0, 0.7, 1.0, 0.7],
        [0.3, 0.0, -0.3, 0.6, 0.7, 1.0],
    ]
)


@pytest.mark.parametrize(
    ("method", "communalities", "shares"),
    [
        ("minres", [0.7126, 0.4598, 0.7516, 0.5935, 0.821, 0.6107], [0.3367, 0.3216]),
        ("principal", [0.788, 0.6819, 0.7983, 0.7537, 0.8203, 0.7629], [0.3892, 0.3783]),
    ],
)
def test_an_indefinite_matrix_gives_psychs_oblique_solution(method, communalities, shares):
    with pytest.warns(jsdm.JsdmWarning, match="not positive definite"):
        found = jsdm.factor_analysis(cov=INDEFINITE, n_obs=60, n_factors=2, method=method, rotation="oblimin")
    assert found.communalities.tolist() == pytest.approx(communalities, abs=1e-3)
    assert found.explained_variance_ratio.tolist() == pytest.approx(shares, abs=1e-3)
    assert found.eigenvalues.sum() == pytest.approx(6)
    assert np.isnan([found.llf, found.pvalue, found.bartlett.pvalue, found.kmo.overall]).all()
    assert "not positive definite" in str(found.summary())


def test_pca_keeps_the_positive_eigenvalues_of_an_indefinite_matrix():
    with pytest.warns(jsdm.JsdmWarning, match="not positive definite"):
        found = jsdm.pca(cov=INDEFINITE)
    values = np.linalg.eigvalsh(INDEFINITE)[::-1]
    assert found.explained_variance_ratio.tolist() == pytest.approx(values[values > 0] / 6)


@pytest.mark.filterwarnings("ignore::jsdm.JsdmWarning")
def test_only_the_likelihood_mends_pairwise_correlations():
    table = simulated(rows=40, missing=0.4)
    assert np.linalg.eigvalsh(table.corr())[0] < 0
    found = jsdm.factor_analysis(table, 2, "minres", missing="pairwise")
    np.testing.assert_allclose(found.sample_correlation, table.corr(), atol=1e-12)
    assert np.isfinite(found.scores()).all(axis=None)
    assert np.isfinite(jsdm.pca(table, missing="pairwise").scores).all(axis=None)
    with pytest.warns(jsdm.JsdmWarning, match="set to zero"):
        jsdm.factor_analysis(table, 2, missing="pairwise")


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (jsdm.factor_analysis, {"cov": INDEFINITE, "n_factors": 2}, "method='minres'"),
        (jsdm.pca, {"cov": [[1, 2], [2, 1]]}, "beyond 1"),
        (jsdm.pca, {"cov": TABLE.cov(), "missing": "full"}, "missing= would have no effect"),
        (jsdm.pca, {"X": TABLE, "scale": "no"}, "one of True, False"),
        (jsdm.factor_analysis, {"X": TABLE, "n_factors": 2, "method": "principal", "n_init": 3}, "n_init="),
        (jsdm.factor_analysis, {"X": TABLE, "n_factors": 2, "method": "principal", "min_uniqueness": 0.3}, "no effect"),
        (
            jsdm.factor_analysis,
            {"X": simulated(missing=0.05), "n_factors": 2, "missing": "full", "min_uniqueness": 0.6},
            "cannot hold",
        ),
        (jsdm.select_rank, {"data": TABLE, "criterion": "bic", "folds": 3, "alpha": 0.1}, "folds= and alpha="),
        (jsdm.select_rank, {"data": TABLE, "criterion": "lrt", "metric": "frobenius"}, "metric="),
        (jsdm.select_rank, {"data": TABLE, "n_permutations": 500}, "n_permutations="),
    ],
)
def test_what_cannot_take_effect_is_refused(function, options, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        function(**options)


def test_parallel_analysis_chooses_among_the_candidates():
    with pytest.warns(jsdm.JsdmWarning, match="finds 2 components"):
        assert jsdm.select_rank(TABLE, [1, 5], criterion="parallel").rank == 1


def test_folds_follow_their_index_when_rows_are_numbered():
    table = TABLE.reset_index(drop=True)
    folds = pd.Series(np.arange(len(table)) % 3)
    found = jsdm.select_rank(table, [1, 2, 3], folds=folds.sort_values())
    assert found.diagnostics["folds"].tolist() == folds.tolist()
