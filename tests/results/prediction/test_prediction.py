"""Predictions against the dense conditional normal, and against Monte Carlo."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import special

import jsdm
from jsdm.engine.predict import response_scale as predictive
from jsdm.engine.predict.augmented_rows import join
from jsdm.engine.predict.forecast import at_targets
from jsdm.results.fit import state_of
from jsdm.results.prediction import newdata as newrows
from tests.support import dense
from tests.support.models import TRAITS, random_tree, to_long, wide_data

rng = np.random.default_rng(3)
tree = random_tree([f"s{i:03}" for i in range(14)], rng, ultrametric=False)
trait_tree = random_tree(TRAITS, rng)
MODELS = [
    "x + latent(1|obs, unique=False)",
    "x + latent(1|obs)",
    "x + phylo_dep(1|species, tree=tree)",
    "x + phylo_dep(1|species, tree=tree, rho=0.5) + latent(1|obs)",
    "x + phylo_latent(1 + x|species, tree=tree, rho=None) + (1|year)",
    "1 + shared(x) + phylo_coef(0 + x|trait, tree=trait_tree, rho=0.7) + dep(1|species) + indep(1|obs)",
    "shared(x) + latent(1|species, lv=~z)",
]


def conditional(right, fit, train, new, given=(), x=None):
    """The mean of eta in `new`, (rows, traits), and each row's covariance, by the dense formulas."""
    everything = pd.concat([train, new], ignore_index=True)
    assembly = jsdm.Model.from_formula(f"traits(a, b, c) ~ {right}", everything.fillna(0.5)).assembly
    problem = dataclasses.replace(
        assembly.problem, predictors=(assembly.problem.predictors[0], *state_of(fit).problem.predictors[1:])
    )
    for term, own, fitted in zip(problem.terms, assembly.spec.terms, state_of(fit).assembly.spec.terms):
        if own.encoding.centres is not None:  # x describes slopes about the means of the training rows
            term.design.features[:] += (own.encoding.centres - fitted.encoding.centres)[:, None]
    x = state_of(fit).x if x is None else x
    mean, covariance = dense.moments(problem, x)
    y = pd.concat([train, new[list(given)]])[TRAITS].to_numpy().T.ravel()
    seen, wanted = ~np.isnan(y), np.tile(everything.index >= len(train), 3)
    noise = np.repeat(state_of(fit).layout.phi(x)[0] ** 2 + state_of(fit).problem.floor, len(everything))
    gain = np.linalg.solve((covariance + np.diag(noise))[np.ix_(seen, seen)], covariance[np.ix_(seen, wanted)]).T
    joint = (covariance[np.ix_(wanted, wanted)] - gain @ covariance[np.ix_(seen, wanted)]).reshape((3, len(new)) * 2)
    return (mean[wanted] + gain @ (y - mean)[seen]).reshape(3, -1).T, np.einsum("tiui->itu", joint)


@pytest.mark.parametrize("given", [(), ("a", "c")])
@pytest.mark.parametrize("right", MODELS)
def test_gaussian_predictions_are_the_conditional_normal(right, given):
    data = wide_data(species=14, missing=True)
    held = (data.species >= "s011") | (data.obs % 9 == 0)
    train, new = data[~held], data[held]
    fit = jsdm.fit(f"traits(a, b, c) ~ {right}", train)
    mean, joint = conditional(right, fit, train, new, given)
    variance, weights = np.einsum("itt->it", joint), np.random.default_rng(0).normal(size=(3, len(new)))
    forecast = at_targets(
        join(state_of(fit).problem, newrows.read_rows(state_of(fit), new, given=given).rows), state_of(fit).x
    )
    assert pytest.approx(variance, abs=1e-6) == forecast.variance.T
    assert forecast.sum_variance(weights) == pytest.approx(np.einsum("ti,itu,ui->i", weights, joint, weights), abs=1e-5)

    predicted = fit.predict(new, given=given or None, se_fit=True)
    slopes = dense.numeric_gradient(lambda x: conditional(right, fit, train, new, given, x)[0].ravel(), state_of(fit).x)
    total = variance.ravel() + np.einsum("ic,ij,jc->c", slopes, state_of(fit).covariance.matrix, slopes)
    assert predicted.index.tolist() == [(row, trait) for row in new.index for trait in TRAITS]
    assert predicted.est.to_numpy() == pytest.approx(mean.ravel(), abs=1e-6)
    assert predicted.se.to_numpy() == pytest.approx(np.sqrt(total), rel=5e-3, abs=1e-3)


@pytest.mark.parametrize("right", MODELS)
def test_missing_cells_and_training_rows_as_new_data(right):
    data = wide_data(species=14, missing=True)
    data.loc[[4, 39, 40, 41], TRAITS] = np.nan
    fit = jsdm.fit(f"traits(a, b, c) ~ {right}", data)
    own, again = (
        fit.predict(se_fit=True),
        fit.predict(to_long(data).drop(columns=["trait", "value"])[: len(data)], se_fit=True),
    )
    assert np.isfinite(own.se).all()
    assert own[["est", "se"]].to_numpy() == pytest.approx(again[["est", "se"]].to_numpy(), abs=1e-4)
    fitted = fit.fittedvalues.dropna()
    assert own.est[fitted.index].to_numpy() == pytest.approx(fitted.to_numpy(), abs=1e-6)


@pytest.mark.parametrize("right", MODELS[:6])
def test_random_effects_add_up_to_the_fitted_values(right):
    data = wide_data(species=14)
    fit = jsdm.fit(f"traits(a, b, c) ~ {right}", data)
    total = fit.predict(re_form=None).est.to_numpy().reshape(-1, 3).copy()
    for labels, effects in zip(state_of(fit).assembly.spec.terms, fit.random_effects.values()):
        if labels.grouping == "trait":
            total += np.outer(data.x, effects.iloc[:, 0])
            continue
        values = effects.loc[data[labels.grouping]].to_numpy()
        total += values[:, :3] + (values[:, 3:] * data[["x"]].to_numpy() if values.shape[1] > 3 else 0)
    assert total.ravel() == pytest.approx(fit.fittedvalues.to_numpy(), abs=1e-6)


def test_ancestors_are_predicted_from_their_tips():
    data = wide_data(species=14)
    fit = jsdm.fit("a ~ 1 + phylo_dep(1|species)", data, tree=tree)
    parsed = state_of(fit).assembly.spec.terms[0].origin.tree
    K, n = dense.brownian(parsed, [*data.species, *parsed.ancestors]) * fit.params.iloc[1], len(data)
    mean = fit.fe_params.iloc[0]
    expected = mean + K[n:, :n] @ np.linalg.solve(K[:n, :n] + fit.params["sigma"] ** 2 * np.eye(n), data.a - mean)
    assert fit.predict({"species": parsed.ancestors}).est.to_numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("family", "inverse"), [("binomial", special.expit), ("poisson", np.exp)])
def test_new_sites_are_integrated_over_and_given_traits_conditioned_on(family, inverse):
    traits = list("abcdefgh")
    data = wide_data(family, species=60, traits=traits)
    fit = jsdm.fit("traits(a:h) ~ x + latent(1|obs, unique=False)", data, family=family)
    new, loadings = data[:6].assign(obs=np.arange(1000, 1006)), fit.extract_ordination().loadings.to_numpy()
    base = np.column_stack([np.ones(6), new.x]) @ fit.fe_params.to_numpy().reshape(2, -1)
    means = inverse(base + np.random.default_rng(0).normal(size=(200_000, 1, 1)) * loadings.T)
    for predicted in (fit.predict(new), fit.predict(new[["x"]]), fit.predict(data[:6], re_form=None)):
        assert predicted.est.to_numpy() == pytest.approx(means.mean(axis=0).ravel(), rel=0.01)

    y, p = new[traits[1:]].to_numpy(), means[..., 1:]
    weight = np.exp((y * np.log(p) + (np.log1p(-p) * (1 - y) if family == "binomial" else -p)).sum(axis=2))
    expected = (weight * means[..., 0]).sum(axis=0) / weight.sum(axis=0)
    for sites in (new, data[:6]):
        assert fit.predict(sites, given=traits[1:]).est.xs("a", level=1).to_numpy() == pytest.approx(expected, rel=0.02)


def test_the_error_of_a_marginal_mean_covers_the_variance_too():
    data = wide_data("poisson", species=40)
    fit = jsdm.fit("a ~ x + (1|species)", data, family="poisson")
    (intercept, slope, variance), gradient = fit.params, np.array([1, 0.5, 0.5])
    mean = np.exp(intercept + 0.5 * slope + variance / 2)
    predicted = fit.predict({"x": [0.5]}, re_form=None, se_fit=True)
    assert predicted.est[0] == pytest.approx(mean)
    assert predicted.se[0] == pytest.approx(mean * np.sqrt(gradient @ fit.cov_params() @ gradient), rel=2e-3)


@pytest.mark.parametrize(("right", "given"), [(MODELS[3], None), (MODELS[0], "a"), ("x + latent(1|species)", "a")])
def test_chunks_change_nothing(monkeypatch, right, given):
    data = wide_data("poisson", species=14)
    fit = jsdm.fit(f"traits(a, b, c) ~ {right}", data[:20], family="poisson")
    whole = fit.predict(data, se_fit=True, given=given)
    monkeypatch.setattr(newrows, "_CHUNK_VALUES", 10)
    monkeypatch.setattr(predictive, "_BLOCK_CELLS", 20)
    pd.testing.assert_frame_equal(fit.predict(data, se_fit=True, given=given), whole, rtol=1e-4)


def test_a_long_fit_predicts_shuffled_rows_and_site_tables(monkeypatch):
    monkeypatch.setattr(newrows, "_CHUNK_VALUES", 10)
    long = to_long(wide_data("poisson")).sample(frac=1, random_state=0)
    fit = jsdm.fit("value ~ 0 + trait + trait:x + latent(0+trait|obs)", long, family="poisson")
    some = long.iloc[5:].sort_values("obs")
    assert fit.predict(some).est.to_numpy() == pytest.approx(fit.fittedvalues[some.index].to_numpy())
    by_site = fit.predict(long.drop_duplicates("obs").set_index("obs", drop=False)[["obs", "x"]]).est
    assert by_site.loc[list(zip(long.obs, long.trait))].to_numpy() == pytest.approx(fit.fittedvalues.to_numpy())


def test_a_constant_trait_is_predicted_as_its_constant():
    with pytest.warns(jsdm.JsdmWarning, match="'b'"):
        fit = jsdm.fit("traits(a, b, c) ~ x", wide_data("binomial").assign(b=1), family="binomial")
    assert (fit.predict({"x": [0.0, 1.0]}).est.xs("b", level=1) == 1).all()
    assert (fit.simulate(2, seed=0).xs("b", level=1) == 1).all(axis=None)


def test_an_unseen_fixed_level_or_absent_covariate_is_named():
    fit = jsdm.fit("traits(a, b, c) ~ x + factor(year)", wide_data())
    assert len(fit.predict({"x": [0.0], "year": [2]})) == 3
    with pytest.raises(jsdm.JsdmError, match="level '9'"):
        fit.predict({"x": [0.0], "year": [9]})
    with pytest.raises(jsdm.JsdmError, match="lacks the columns 'x'"):
        fit.predict({"year": [1]})


def test_a_spline_is_extrapolated_as_in_r():
    """The values are R's, from predict(lm(sin(x) ~ splines::bs(x, df=5)))."""
    x = np.arange(1.0, 11)
    fit = jsdm.fit("y ~ bs(x, df=5)", {"x": x, "y": np.sin(x)})
    with pytest.warns(jsdm.JsdmWarning, match="extrapolated"):
        assert fit.predict({"x": [-1, 5, 12]}).est.tolist() == pytest.approx([-7.894545968, -0.846336335, -5.664053777])


@pytest.mark.parametrize("family", ["poisson", "zi_nbinom2", "tweedie", "student"])
def test_the_predictive_density_matches_a_fine_grid_for_zeros_and_large_counts(family):
    data = {"y": [0, 0, 1, 2, 5, 30, 400]}
    problem = jsdm.Model.from_formula("y ~ 1", data, family=family).assembly.problem
    phi, z = np.full((2, 1), 0.7), np.linspace(-9, 9, 9001)[:, None]
    ((kind, _, size, parameters),) = problem.by_family(phi)
    expected = special.logsumexp(
        kind.logpdf(np.tile(problem.y, (len(z), 1)), size, 1 + 2 * z, parameters) - z**2 / 2, 0
    )
    found = predictive.log_density(problem, phi, np.ones((1, 7)), 4.0)
    assert found[0] == pytest.approx(expected + np.log(0.002 / np.sqrt(2 * np.pi)), abs=1e-5)


def test_a_wide_fit_refuses_long_newdata():
    data = wide_data(species=14)
    fit = jsdm.fit("traits(a, b, c) ~ x", data)
    with pytest.raises(jsdm.JsdmError, match="fitted to wide data"):
        fit.predict(data.melt("x", list("abc"), "trait"))
