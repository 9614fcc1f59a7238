"""Factor analysis and components on simulated data, against dense formulas."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jsdm
from jsdm.factor.exploratory.discrepancy import Correlations, Likelihood, Residuals
from tests.factor.references import assert_same_axes, simulated

TABLE = simulated()


@pytest.mark.parametrize("kind", [Likelihood, Residuals])
def test_derivatives_equal_differences(kind):
    discrepancy = kind(Correlations(TABLE.corr().to_numpy()), 2)
    x, steps = discrepancy.coordinates(np.linspace(0.3, 0.7, 9)), 1e-5 * np.eye(9)
    (profile, hessian), (up, _), (down, _) = map(discrepancy.with_hessian, (x[None], x + steps, x - steps))
    assert_allclose(profile.gradient[0], (up.value - down.value) / 2e-5, atol=1e-7)
    assert_allclose(hessian[0], (up.gradient - down.gradient) / 2e-5, atol=1e-6)


@pytest.mark.parametrize(("rows", "size"), [(400, 90), (30, 90)])
def test_large_fits_are_fixed_points_of_the_em_algorithm(rows, size):
    found = jsdm.factor_analysis(simulated(rows, size, 3), 3)
    loadings, sample = found.loadings.to_numpy(), found.sample_correlation.to_numpy()
    weights = np.linalg.solve(loadings @ loadings.T + np.diag(found.uniquenesses), loadings)
    updated = sample @ weights @ np.linalg.inv(np.eye(3) - weights.T @ loadings + weights.T @ sample @ weights)
    assert_allclose(updated, loadings, atol=1e-6)
    assert_allclose(1 - (updated * (sample @ weights)).sum(axis=1), found.uniquenesses, atol=1e-6)


@pytest.mark.parametrize("rotation", [None, "varimax", "promax", "oblimin"])
def test_order_units_and_seed_change_nothing(rotation):
    first = jsdm.factor_analysis(TABLE, 2, rotation=rotation)
    other = jsdm.factor_analysis((TABLE * np.logspace(-6, 6, 9) + 1).iloc[::-1, ::-1], 2, rotation=rotation, seed=3)
    assert_allclose(other.loadings[::-1], first.loadings, atol=1e-5)
    assert_allclose(other.scores()[::-1], first.scores(), atol=1e-5)
    shared = (first.loadings @ first.factor_correlation @ first.loadings.T).to_numpy()
    assert_allclose(shared + np.diag(first.uniquenesses), first.correlation, atol=1e-7)


def test_likelihoods_and_scores_use_the_values_that_a_row_has():
    found, row = jsdm.factor_analysis(TABLE, 2), TABLE[:1].assign(y0=np.nan)
    sd, fitted = TABLE.std().to_numpy(), found.correlation.to_numpy()
    covariance, centred = fitted * sd * sd[:, None], (row - TABLE.mean()).to_numpy()[0, 1:]
    assert_allclose(found.llf, stats.multivariate_normal(TABLE.mean(), covariance * 199 / 200).logpdf(TABLE).sum())
    assert_allclose(found.score(row), stats.multivariate_normal(cov=covariance[1:, 1:]).logpdf(centred))
    assert_allclose(found.scores(row).iloc[0], np.linalg.solve(fitted[1:, 1:], centred / sd[1:]) @ found.loadings[1:])


def test_full_likelihood_maximises_that_of_the_observed_cells():
    table = simulated(80, 4, 1, missing=0.1)
    kinds = [(part.to_numpy(), ~np.array(gaps)) for gaps, part in table.groupby([table[c].isna() for c in table])]

    def loss(x):
        covariance = np.outer(x[4:8], x[4:8]) + np.diag(x[8:] ** 2)
        return -sum(
            np.sum(stats.multivariate_normal.logpdf(rows[:, seen], x[:4][seen], covariance[np.ix_(seen, seen)]))
            for rows, seen in kinds
        )

    best = optimize.minimize(loss, np.concatenate([table.mean(), table.std() / 2, table.std()]), tol=1e-3)
    found = jsdm.factor_analysis(table, 1, missing="full")
    assert found.n_obs == 80 and found.llf == pytest.approx(-best.fun, abs=1e-4)
    assert_allclose(found.uniquenesses, best.x[8:] ** 2 / (best.x[8:] ** 2 + best.x[4:8] ** 2), atol=2e-3)
    assert 0 < found.pvalue < 1 and "by full likelihood" in str(found.summary())


@pytest.mark.parametrize("method", ["ml", "minres"])
def test_a_heywood_case_is_bounded_and_named(method):
    matrix = pd.DataFrame([[1, 0.8, 0.8], [0.8, 1, 0.4], [0.8, 0.4, 1]], list("abc"), list("abc"))
    with pytest.warns(jsdm.JsdmWarning, match="'a' no variance"):
        found = jsdm.factor_analysis(cov=matrix, n_obs=50, n_factors=1, method=method)
    assert found.heywood == ["a"] and found.converged and found.loadings.abs().max(axis=None) < 1


@pytest.mark.parametrize(("rows", "size", "count"), [(50, 8, None), (10, 40, None), (400, 400, 2), (30, 200, 3)])
def test_components_equal_the_singular_value_decomposition(rows, size, count):
    values = simulated(rows, size).to_numpy()
    found, (_, lengths, axes) = jsdm.pca(values, count, scale=False), np.linalg.svd(values - values.mean(axis=0))
    assert found.n_components == (count or min(size, rows - 1))
    assert_allclose(found.eigenvalues, lengths[: found.n_components] ** 2 / (rows - 1))
    assert_same_axes(found.loadings, axes[: found.n_components].T, 1e-7)
    assert_allclose(found.transform(values), found.scores, atol=1e-9)


def test_a_large_mean_or_unit_costs_no_digits():
    assert_allclose(jsdm.pca(TABLE + 1e8).eigenvalues, np.linalg.eigvalsh(TABLE.corr())[::-1], rtol=1e-6)
    table = TABLE * np.logspace(-4, 4, 9)
    lengths = np.linalg.svd(table - table.mean(), compute_uv=False)
    assert_allclose(jsdm.pca(table, scale=False).eigenvalues, lengths**2 / 199, rtol=1e-6)


def test_regression_on_all_components_is_least_squares_matched_by_label():
    table, y = TABLE.iloc[:, 1:], TABLE["y0"]
    found, best = jsdm.pca(table).regress(y[::-1]), np.linalg.lstsq(np.insert(table.to_numpy(), 0, 1, axis=1), y)[0]
    assert_allclose([found.intercept, *found.slopes], best)
    assert_allclose(found.predict(table.iloc[:, ::-1]), found.fittedvalues)
    simple = stats.linregress(jsdm.pca(table).scores["PC1"], y)
    assert_allclose(jsdm.pca(table).regress(y, 1).coefficients.loc["PC1", ["se", "p"]], [simple.stderr, simple.pvalue])


@pytest.mark.parametrize("missing", ["complete", "pairwise", "full"])
def test_components_of_data_with_gaps_stay_near_those_without(missing):
    table, whole = simulated(missing=0.03), jsdm.pca(simulated(missing=1e-12), 2)
    found = jsdm.pca(table, 2, missing=missing)
    assert found.n_obs == len(found.scores) == (len(table.dropna()) if missing == "complete" else 200)
    assert found.scores["PC1"].corr(whole.scores["PC1"]) > 0.98


def test_results_pickle_and_summaries_keep_labels_as_text():
    table = pl.DataFrame(TABLE.rename(columns={"y0": "<b>_0"}).to_dict("list"))
    components = jsdm.pca(table)
    for found in (components, components.regress(table["y1"], 2), jsdm.factor_analysis(table, 2, rotation="promax")):
        summary = pickle.loads(pickle.dumps(found)).summary()
        assert "<b>_0" in str(summary) and "&lt;b&gt;_0" in summary.as_html() and r"\_0" in summary.as_latex()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": TABLE.assign(y1=2.0)}, "'y1' never varies"),
        ({"X": TABLE.assign(y1=np.inf)}, "'y1' has infinite"),
        ({"X": TABLE.assign(y1=np.nan)}, "'y1' has no values"),
        ({"X": TABLE.reset_index()}, "'index' must hold numbers.*make it the index"),
        ({"X": TABLE.cov().to_numpy()}, "Pass it as cov="),
        ({"X": TABLE.corr()}, "Pass it as cov="),
        ({"X": TABLE, "n_factors": 6}, "at most 5"),
        ({"X": TABLE, "rotation": "varimx"}, "Did you mean 'varimax'"),
        ({"cov": np.triu(TABLE.corr())}, "not symmetric"),
        ({"cov": 2 * np.eye(9) - 1}, "No data can have this cov"),
        ({}, "Give either"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.factor_analysis(**{"n_factors": 2} | options)
