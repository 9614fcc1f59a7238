"""Each fault gets a reason that names its subject, and a sound fit gets none."""

import pickle

import numpy as np
import pytest

import jsdm
from jsdm.results.fit import state_of
from tests.support.generators import community, landscape, phylogeny

ALL = "traits(starts_with('y')) ~ "


def survey(family, sites=100, species=8, seed=0):
    return community(np.random.default_rng(seed), sites, species, family, rank=1)


def reason(fit, topic):
    (found,) = [reason for reason in fit.check().reasons if reason.topic == topic]
    return found


@pytest.mark.parametrize("family", ["gaussian", "poisson", "nbinom2", "binomial"])
def test_the_true_model_is_good(family):
    # On 15 binary species the Laplace approximation really is off in about one survey of ten, and the verdict says so.
    excused = {"approximation"} if family == "binomial" else set()
    good = 0
    for seed in range(12):
        data = survey(family, species=15, seed=seed)
        verdict = jsdm.fit(ALL + "x1 + x2 + latent(1|site, unique=False)", data, family=family).check()
        assert {reason.topic for reason in verdict.reasons if reason.severity != "note"} <= excused
        good += bool(verdict)
    assert good >= 8
    assert (verdict.approximation.method == "exact") == (family == "gaussian")


def test_an_unfinished_search_is_bad():
    with pytest.warns(jsdm.JsdmWarning, match="did not converge"):
        fit = jsdm.fit(ALL + "latent(1|site, d=2)", survey("gaussian"), control=jsdm.Control(max_iterations=2))
    assert not fit.check()
    assert fit.check().table.iloc[0][["severity", "topic"]].tolist() == ["bad", "convergence"]
    assert "max_iterations" in str(fit.summary())


def test_a_loose_tolerance_does_not_pass_for_convergence():
    fit = jsdm.fit(ALL + "latent(1|site)", survey("nbinom2"), family="nbinom2")
    x = state_of(fit).x + 0.05 * state_of(fit).layout.scale
    moved = jsdm.Fit(
        state_of(fit).with_estimate(x=x, gradient=state_of(fit).optimum.likelihood.objective.evaluate(x).gradient)
    )
    assert moved.converged
    assert "can still rise" in reason(moved, "convergence").message


def test_a_saddle_point_is_bad():
    data = survey("gaussian")
    fit, flat = (jsdm.fit(ALL + right, data) for right in ("latent(1|site, unique=False)", "1"))
    x = np.concatenate([state_of(flat).x[:8], np.full(8, 1e-9), state_of(flat).x[8:]])
    stuck = jsdm.Fit(state_of(fit).with_estimate(x=x, gradient=0 * x))
    assert "saddle point" in reason(stuck, "information").message
    assert stuck.check().status == "bad"


def test_a_saddle_with_nothing_to_gain_is_not_a_fault():
    # The variance exceeds the mean by 0.02, so the Poisson limit is within 0.0001 of the maximum.
    y = np.repeat([90, 109, 110, 111], [50, 1, 48, 1])
    fit = jsdm.fit("y ~ 1", {"y": y}, family="nbinom2")
    x = np.array([np.log(100), 1e-9])
    limit = jsdm.Fit(state_of(fit).with_estimate(x=x, gradient=0 * x))
    assert state_of(limit).covariance.curvature.min() < -0.5
    assert limit.check().status == "good"


def test_an_optimum_that_one_start_found_is_doubted():
    fit = jsdm.fit(ALL + "latent(1|site)", survey("gaussian"))
    lonely = jsdm.Fit(state_of(fit).with_estimate(start_gaps=(4.0, 0.0, 4.0)))
    assert "Only 1 of 3 starts" in reason(lonely, "starts").message


def test_a_heywood_case_names_its_trait():
    rng = np.random.default_rng(0)
    # These correlations need a first loading of sqrt(0.8 * 0.8 / 0.5), which is above 1.
    values = rng.multivariate_normal(np.zeros(3), [[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]], 300)
    fit = jsdm.fit(ALL + "latent(1|.row)", dict(zip(["y0", "y1", "y2"], values.T)))
    assert reason(fit, "heywood").subjects == ("y0",)
    assert np.isfinite(fit.bse_fe).all()


def test_a_zero_variance_leaves_the_standard_errors_of_the_model_without_it():
    data = survey("gaussian").assign(g=np.arange(100) % 5)
    data["y0000"] -= data.groupby("g")["y0000"].transform("mean")
    fit, plain = (jsdm.fit(formula, data) for formula in ("y0000 ~ x1 + (1|g)", "y0000 ~ x1"))
    assert (reason(fit, "boundary").subjects, fit.check().status) == (("g",), "good")
    np.testing.assert_allclose(fit.bse_fe, plain.bse_fe, rtol=1e-4)


def test_rho_at_its_boundary_is_noted():
    data, tree = phylogeny(np.random.default_rng(0), 100, 1, missing=0)
    data["y0000"] = np.random.default_rng(1).normal(size=100)
    fit = jsdm.fit("y0000 ~ phylo_dep(1|species, tree=tree, rho=None)", data, tree=tree)
    assert fit.summary().frames["Sources"].loc["phy.rho"].tolist() == ["0.000", ""]
    assert "boundary of 0" in reason(fit, "boundary").message
    assert fit.bse_fe.iloc[0] == pytest.approx(data["y0000"].std(ddof=0) / 10, rel=1e-3)


def test_a_mesh_too_coarse_for_the_range_is_flagged():
    data = landscape(np.random.default_rng(0), 200, 2, "gaussian")
    mesh = jsdm.make_mesh(data, ["east", "north"], n_knots=12)
    assert "more knots" in reason(jsdm.fit("y0000 ~ x1 + x2 + spatial_indep(1|site)", data, mesh=mesh), "mesh").message


def test_a_singular_covariance_is_named():
    data = survey("gaussian").assign(g=np.arange(100) % 4)
    assert "'g' is singular" in reason(jsdm.fit(ALL + "dep(1|g)", data), "boundary").message


@pytest.mark.parametrize(("factor", "dispersion"), [(3, "shared"), (1000, "shared")])
def test_one_sigma_for_unlike_scales_is_flagged(factor, dispersion):
    data, formula = survey("gaussian").assign(y0003=lambda d: d.y0003 * factor), ALL + "latent(1|site, unique=False)"
    assert reason(jsdm.fit(formula, data, dispersion=dispersion), "scale").subjects[0] == "y0003"
    assert jsdm.fit(formula, data, dispersion="trait").check()
    assert jsdm.fit(formula, data).check()


def test_large_loadings_are_not_taken_for_unlike_scales():
    rng = np.random.default_rng(0)
    values = np.outer([7, 3, 1, 0.5], rng.normal(size=200)) + rng.normal(size=(4, 200))
    assert jsdm.fit(ALL + "latent(1|.row, unique=False)", dict(zip(["y0", "y1", "y2", "y3"], values))).check()


def test_overdispersed_counts_are_sent_to_the_negative_binomial():
    fit = jsdm.fit(ALL + "x1 + x2", survey("nbinom2"), family="poisson")
    assert "family='nbinom2'" in reason(fit, "overdispersion").message


def test_a_variance_for_each_binary_response_is_flagged():
    fit = jsdm.fit(ALL + "indep(1|site)", survey("binomial", species=2), family="binomial")
    assert any("only stretches" in reason.message for reason in fit.check().reasons)


def test_the_summary_does_not_call_a_biased_approximation_good():
    rng = np.random.default_rng(0)
    counts = {"y": rng.poisson(np.exp(rng.normal(-4, 3, 1000)))}
    fit = jsdm.fit("y ~ indep(1|.row)", counts, family="poisson", integration="laplace")
    assert "inflates" in reason(fit, "approximation").message
    assert "do not use this fit" in str(fit.summary())


def test_a_pickled_fit_gives_the_same_verdict():
    fit = jsdm.fit(ALL + "latent(1|site, d=4, unique=False)", survey("poisson", 40), family="poisson")
    assert str(pickle.loads(pickle.dumps(fit)).check()) == str(fit.check())
