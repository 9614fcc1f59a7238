"""Known sampling variances and covariances."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import linalg, stats

import jsdm

# Berkey et al. (1998): five trials of a periodontal treatment, each with two correlated outcomes.
BERKEY = pd.DataFrame(
    {
        "trial": np.repeat(np.arange(5), 2),
        "trait": ["PD", "AL"] * 5,
        "value": [0.47, -0.32, 0.20, -0.60, 0.40, -0.12, 0.26, -0.31, 0.56, -0.39],
    }
)
BLOCKS = [(75, 30, 77), (57, 9, 8), (21, 7, 14), (29, 9, 15), (148, 72, 304)]
V = linalg.block_diag(*([[a, b], [b, c]] for a, b, c in BLOCKS)) / 1e4
FORMULA = "value ~ 0 + trait + dep(0 + trait | trial) + meta_V(V)"


def studies(seed=0):
    """Four effects from each of 12 studies, whose errors are also correlated between studies."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"study": np.repeat(np.arange(12), 4), "trait": ["a", "b"] * 24, "x": rng.normal(size=48)})
    sd = rng.uniform(0.2, 0.6, 48)
    known = np.outer(sd, sd) * 0.6 ** np.abs(np.subtract.outer(np.arange(48), np.arange(48)))
    value = rng.normal(size=12)[data.study] + rng.multivariate_normal(data.x, known + 0.3 * np.eye(48))
    return data.assign(value=value, v=sd**2).set_axis([f"e{i}" for i in range(48)]), known


@pytest.fixture(scope="module", params=["column", "matrix"])
def case(request):
    """A fit with a missing effect, the cells' means, and the covariances of the studies' effects and of the rest."""
    data, known = studies()
    data.loc["e5", "value"] = np.nan
    formula = "value ~ 0 + trait + x + (1 | study) + meta_V({})"
    if request.param == "column":
        fit, known = jsdm.fit(formula.format("v"), data), np.diag(data.v)
    else:
        fit = pickle.loads(pickle.dumps(jsdm.fit(formula.format("known"), data)))
    mean = np.column_stack([data.trait == "a", data.trait == "b", data.x]) @ fit.fe_params.to_numpy()
    effects = fit.extract_Sigma().Sigma.iloc[0, 0] * np.equal.outer(*[data.study.to_numpy()] * 2)
    return fit, data, mean, effects, known + fit.params["sigma"] ** 2 * np.eye(48)


def test_the_likelihood_is_the_dense_one(case):
    fit, data, mean, effects, errors = case
    seen = data.value.notna().to_numpy()
    expected = stats.multivariate_normal.logpdf(data.value[seen], mean[seen], (effects + errors)[np.ix_(seen, seen)])
    assert fit.llf == pytest.approx(expected, abs=1e-6)
    assert (fit.df_model, fit.n_units) == (5, 12)
    assert np.isfinite(fit.bse).all()
    assert "study" in str(fit.summary())


def test_predictions_leave_the_sampling_errors_out(case):
    fit, data, mean, effects, errors = case
    seen = data.value.notna().to_numpy()
    expected = mean + effects[:, seen] @ linalg.solve((effects + errors)[np.ix_(seen, seen)], (data.value - mean)[seen])
    assert fit.fittedvalues[seen].to_numpy() == pytest.approx(expected[seen], abs=1e-6)
    assert fit.predict().est.to_numpy() == pytest.approx(expected, abs=1e-6)
    assert fit.predict(data[["study", "trait", "x"]][:7]).est.to_numpy() == pytest.approx(expected[:7], abs=1e-6)


def test_residuals_allow_for_the_sampling_errors(case):
    fit, data, mean, effects, errors = case
    seen = data.value.notna().to_numpy()
    precision = linalg.inv((effects + errors)[np.ix_(seen, seen)])
    expected = precision @ (data.value - mean)[seen] / np.sqrt(precision.diagonal())
    assert fit.residuals()[seen].to_numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("conditional", [False, True])
def test_simulations_redraw_the_sampling_errors(case, conditional):
    fit, _, _, effects, errors = case
    expected = errors if conditional else errors + effects
    draws = fit.simulate(1000, seed=1, condition_on_RE=conditional).to_numpy()
    error = np.sqrt((np.outer(expected.diagonal(), expected.diagonal()) + expected**2) / 1000)
    assert np.abs((np.cov(draws) - expected) / error).max() < 4.5


def test_a_bivariate_meta_analysis_has_the_published_estimates():
    fit = jsdm.fit(FORMULA, BERKEY, V=V, reml=True)
    assert fit.fe_params.to_numpy() == pytest.approx([-0.3392, 0.3534], abs=1e-4)
    assert np.diag(fit.extract_Sigma().Sigma) == pytest.approx([0.0327, 0.0117], abs=1e-4)
    assert fit.extract_Sigma().R.iloc[0, 1] == pytest.approx(0.6088, abs=1e-3)


def test_without_sigma_it_is_generalised_least_squares():
    fit = jsdm.fit("value ~ 0 + trait + meta_V(V)", BERKEY, V=V, dispersion=None)
    X = pd.get_dummies(BERKEY.trait).to_numpy(float)
    covariance = linalg.inv(X.T @ linalg.solve(V, X))
    assert fit.fe_params.to_numpy() == pytest.approx(covariance @ X.T @ linalg.solve(V, BERKEY.value), abs=1e-6)
    assert fit.bse_fe.to_numpy() == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-5)


def test_a_labelled_matrix_is_matched_to_the_index_and_a_bare_one_follows_the_rows():
    expected, shuffled = jsdm.fit(FORMULA, BERKEY, V=V).llf, BERKEY.sample(frac=1, random_state=0)
    assert jsdm.fit(FORMULA, shuffled, V=pd.DataFrame(V)).llf == pytest.approx(expected, abs=1e-5)
    bare = sp.csr_array(V[np.ix_(shuffled.index, shuffled.index)])
    assert jsdm.fit(FORMULA, shuffled.set_axis([0] * 10), V=bare).llf == pytest.approx(expected, abs=1e-5)


def test_cross_validation_keeps_each_row_with_its_covariances():
    data, _ = studies()
    column, matrix = (
        jsdm.cross_validate(jsdm.fit(f"value ~ trait + (1 | study) + meta_V({name})", data, **given), folds=3)
        for name, given in (("v", {}), ("V", {"V": np.diag(data.v)}))
    )
    assert matrix.overall.log_score.to_numpy() == pytest.approx(column.overall.log_score.to_numpy(), abs=1e-4)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [(V[:9, :9], "each of its 10 rows"), (np.triu(V), "not symmetric"), (V - 0.0007 * np.eye(10), "semi-definite")],
)
def test_a_wrong_matrix_is_refused(matrix, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.fit(FORMULA, BERKEY, V=matrix)
