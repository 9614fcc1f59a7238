"""Group factor analysis against latents 0.0.5 and against simulated truths."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jsdm
from jsdm.factor.groups.variational import FactorMoments, Grouped, lower_bound
from tests.factor.references import expected, matching
from tests.support import shared

SUBSETS = [subset for size in (1, 2, 3) for subset in combinations("ABC", size)]


def reference_groups(name):
    return {group: shared.table(f"gfa/{name}.csv").filter(regex=f"^{group}") for group in "ABC"}


@pytest.fixture(scope="module")
def truth():
    return jsdm.simulate_groups(400, {"A": 8, "B": 6, "C": 7}, ["A", ("A", "B"), ("A", "B", "C")], 2, seed=1)


@pytest.fixture(scope="module")
def fit(truth):
    return jsdm.gfa(truth.groups)


def test_every_seed_finds_the_seven_factors_and_their_groups():
    train, test = reference_groups("train"), reference_groups("test")
    for seed in range(20):
        fit = jsdm.gfa(train, seed=seed)
        assert sorted(tuple(fit.significant.index[fit.significant[name]]) for name in fit.scores) == sorted(SUBSETS)
        assert fit.leave_group_out(test).r2 >= 0.229
        assert fit.elbo == pytest.approx(-23339.11, abs=0.05)


@pytest.mark.parametrize("when", ["after_iteration_5", "after_iteration_6", "converged"])
def test_the_bound_of_a_stored_posterior_equals_the_stored_elbo(when):
    q = {name: np.array(value) for name, value in expected("gfa/posterior_state")[when].items()}
    centred, x = shared.table("gfa/train.csv").to_numpy() - q["d_mean"], q["X_mean_sample_by_latent"]
    data, scores = (
        Grouped(centred, np.full(3, 10)),
        FactorMoments(centred.T @ x, 300 * q["X_cov"] + x.T @ x, q["X_cov"]),
    )
    moments = q["C_cov"] + q["C_mean"][:, :, None] * q["C_mean"][:, None]
    misfit = data.squares + 300 * q["d_var"] - 2 * (q["C_mean"] * scores.cross).sum(axis=1)
    misfit += (moments * scores.second).sum(axis=(1, 2))
    precision, relevance = q["phi_shape"] / q["phi_rate"], q["alpha_shape"][:, None] / q["alpha_rate"]
    power, logdet = data.by_group(moments.diagonal(axis1=1, axis2=2)), np.linalg.slogdet(q["C_cov"])[1].sum()
    found = lower_bound(data, scores, precision, misfit, relevance, power, logdet, q["d_var"])
    assert found == pytest.approx(q["elbo"], abs=1e-7)


def test_the_fit_equals_the_tight_fit_of_latents():
    train, test, r = reference_groups("train"), reference_groups("test"), expected("gfa/expected")["tight_fit"]
    fit = jsdm.gfa(train)
    turn = matching(fit.loadings, r["loadings_mean"])
    assert r["final_elbo"] <= fit.elbo < r["final_elbo"] + 0.01
    assert_allclose(fit.loadings @ turn, r["loadings_mean"], atol=0.02)
    assert_allclose(fit.transform(test)[:5] @ turn, r["test_latent_means_first5_rows"], atol=0.02)
    assert_allclose(fit.variance_explained @ abs(turn), r["shared_variance_fraction_group_by_latent"], atol=2e-3)
    assert_allclose(fit.noise_variances, r["noise_variance_one_over_mean_phi"], rtol=2e-3)
    assert_allclose(fit.signal_to_noise, r["snr_by_group"], rtol=1e-3)
    table = fit.dimensionalities().loc[["C", "B", "B + C", "A", "A + C", "A + B", "A + B + C"]]
    assert_allclose(table[["A", "B", "C"]].T, np.array(r["var_exp_group_by_type"])[:, 1:], atol=2e-3)
    for name, groups in (("train", train), ("test", test)):
        left = fit.leave_group_out(groups)
        assert left.r2 == pytest.approx(r[f"{name}_leave_group_out_r2"], abs=1e-4)
        assert left.mse == pytest.approx(r[f"{name}_leave_group_out_mse"], abs=1e-3)


def test_a_simulated_truth_is_recovered_and_the_bound_never_falls(truth, fit):
    counts = fit.dimensionalities()["n_factors"]
    assert counts[counts > 0].to_dict() == {"A + B + C": 1, "A + B": 1, "A": 1}
    assert_allclose(fit.loadings @ fit.loadings.T, truth.loadings @ truth.loadings.T, atol=0.5, rtol=0.2)
    assert_allclose(fit.noise_variances, truth.noise_variances, rtol=0.3)
    assert (np.diff(fit.elbo_trace) > 0).all() and list(fit.rank_trace.iloc[[0, -1]]) == [10, 3]
    assert_allclose(fit.scores, fit.transform(truth.groups), atol=1e-12)


def test_rows_and_columns_are_matched_by_label(truth, fit):
    shuffled = {name: truth.groups[name].sample(frac=1, random_state=k).iloc[:, ::-1] for k, name in enumerate("CAB")}
    assert_allclose(fit.transform(shuffled).sort_index(), fit.scores, atol=1e-12)
    again = jsdm.gfa(shuffled)
    assert again.elbo == pytest.approx(fit.elbo, abs=0.01)
    assert_allclose(again.loadings.loc[fit.loadings.index], fit.loadings, atol=0.02)


def test_units_change_nothing(truth, fit):
    tiny = jsdm.gfa(truth.groups | {"B": truth.groups["B"] * 1e-9 + 1e-6})
    assert_allclose(tiny.scores, fit.scores, atol=1e-4)
    mixed = jsdm.gfa(truth.groups | {"A": truth.groups["A"] * np.logspace(-3, 3, 8)})
    assert mixed.significant.equals(fit.significant)


def test_a_group_that_is_left_out_is_predicted_from_the_others(truth, fit):
    whole, part = fit.leave_group_out(truth.groups), fit.leave_group_out({name: truth.groups[name] for name in "AC"})
    assert_allclose(part.predictions["B"], whole.predictions["B"])
    errors, observed = whole.predictions["B"] - truth.groups["B"], truth.groups["B"]
    assert_allclose(whole.by_group.loc["B", "mse"], (errors**2).mean(axis=None))
    assert_allclose(whole.by_group.loc["B", "r2"], 1 - (errors**2).mean().sum() / observed.var(ddof=0).sum())
    assert part.by_group.loc["B"].isna().all() and np.isfinite(part.r2)


def test_rows_with_gaps_are_reported_and_can_still_be_scored(truth):
    groups = truth.groups | {"A": truth.groups["A"].mask(np.eye(400, 8, dtype=bool))}
    with pytest.warns(jsdm.JsdmWarning, match="8 of 400 rows"):
        fit = jsdm.gfa(groups)
    assert fit.n_obs == 392 and "392 of 400" in str(fit.summary())
    assert_allclose(fit.transform(groups)[:8], fit.transform(truth.groups)[:8], atol=1.0)


def test_noise_has_no_factors():
    groups = jsdm.simulate_groups(200, {"A": 5, "B": 5}, [], seed=0).groups
    fit = jsdm.gfa(groups)
    assert fit.n_factors == fit.dimensionalities()["n_factors"].sum() == 0 and fit.converged
    assert fit.leave_group_out(groups).r2 == pytest.approx(0) and "Factors:   0" in str(fit.summary())


def test_more_variables_than_rows():
    groups = jsdm.simulate_groups(40, {"A": 100, "B": 120}, ["A", "B", ("A", "B")], seed=0).groups
    assert list(jsdm.gfa([table.to_numpy() for table in groups.values()]).dimensionalities()["n_factors"]) == [1, 1, 1]


def test_simulations_have_the_fitted_moments(fit):
    drawn = pd.concat(pickle.loads(pickle.dumps(fit)).simulate(40_000, seed=0), axis=1)
    assert_allclose(drawn.mean(), fit.means, atol=0.05)
    assert_allclose(drawn.cov(), fit.loadings @ fit.loadings.T + np.diag(fit.noise_variances), atol=0.1, rtol=0.03)


def test_limits_that_bind_are_reported(truth):
    with pytest.warns(jsdm.JsdmWarning, match="Raise n_factors"):
        jsdm.gfa(truth.groups, 2)
    with pytest.warns(jsdm.JsdmWarning, match="Raise max_iterations"):
        assert not jsdm.gfa(truth.groups, max_iterations=3).converged


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda groups: groups["A"], "must be a dict"),
        (lambda groups: groups | {"B": groups["B"][1:]}, "Rows '0' are in only one of group 'B' and group 'A'"),
        (lambda groups: groups | {"B": groups["B"].to_numpy().T}, "group 'B' has 6 rows"),
        (lambda groups: groups | {"B": groups["B"].assign(B2=1.0)}, "'B2 of B' never varies"),
        (lambda groups: groups | {"B": groups["B"].assign(B2="x")}, "'B2' must hold numbers"),
    ],
)
def test_bad_groups_are_named(truth, change, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.gfa(change(truth.groups))
