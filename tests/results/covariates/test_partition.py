"""Variance partitioning, environmental correlations, richness and ordination scores, against formulas by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jsdm
from jsdm.results.fit import state_of
from tests.support import dense
from tests.support.models import TRAITS, random_tree, to_long, wide_data

trait_tree = random_tree(TRAITS, np.random.default_rng(3))


def by_trait(table, column="variance"):
    return table.pivot(index="trait", columns="component", values=column)


def predictors(fit, **options):
    return fit.predict(type="link", **options).est.unstack()


@pytest.fixture(scope="module")
def data():
    data = wide_data("binomial", species=30)
    return data.assign(w=data.x + data.z, kind=np.array(list("pqrs"))[data.year])


@pytest.fixture(scope="module")
def fit(data):
    return jsdm.fit("traits(a, b, c) ~ x + w + kind + latent(1|species)", data, family="binomial")


def test_correlated_covariates_share_their_joint_variance(fit, data):
    table, slopes = fit.extract_proportions(), fit.fe_params
    assert table.component.unique().tolist() == ["x", "w", "kind", "species", "residual"]
    variance = by_trait(table)
    assert variance[["x", "w", "kind"]].sum(axis=1).to_numpy() == pytest.approx(
        predictors(fit, re_form=None).var(ddof=0)
    )
    alone = [(data[name] * slopes[f"trait[b]:{name}"]).var() for name in "xw"]
    assert variance.x["b"] / variance.w["b"] == pytest.approx(alone[0] / alone[1])
    assert variance.species.to_numpy() == pytest.approx(np.diag(fit.extract_Sigma(link_residual="none").Sigma))
    assert variance.residual.to_numpy() == pytest.approx(np.pi**2 / 3)
    assert by_trait(table, "proportion").to_numpy() == pytest.approx(variance.div(variance.sum(axis=1), axis=0))
    assert "residual" not in fit.extract_proportions(link_residual="none").component.tolist()


def test_groups_take_columns_or_terms(data):
    fit = jsdm.fit("traits(a, b, c) ~ x + I(x^2) + z + x:z + kind", data, family="binomial")
    table = fit.extract_proportions({"species": ["z", "x:z"], "climate": "x"})
    assert table.component.unique().tolist() == ["species", "climate", "kind", "residual"]
    together = by_trait(fit.extract_proportions({"all": ["x", "z", "kind"]}))["all"]
    assert together.to_numpy() == pytest.approx(predictors(fit).var(ddof=0))
    for groups, message in [
        ({"one": "x", "two": "z"}, "'x:z' falls in the groups 'one', 'two'"),
        ({"one": "kinds"}, "Did you mean 'kind'"),
        ({"kind": "z"}, "Rename the group"),
        (["x"], "must be a dict"),
    ]:
        with pytest.raises(jsdm.JsdmError, match=message):
            fit.extract_proportions(groups)


@pytest.mark.parametrize(
    "right",
    ["shared(x) + x:size", "shared(x) + phylo_coef(0 + x|trait, tree=trait_tree, rho=0.5)", "latent(1|obs, lv=~x)"],
)
def test_every_kind_of_slope_counts_with_its_covariate(right):
    data, sizes = wide_data(species=20), pd.DataFrame({"size": [1.0, 2.0, 5.0]}, TRAITS)
    data["a"] += data.x
    fit = jsdm.fit(f"traits(a, b, c) ~ {right}", data, column_data=sizes)
    expected = predictors(fit, newdata=data[["x"]]).var(ddof=0)
    assert by_trait(fit.extract_proportions()).x.to_numpy() == pytest.approx(expected)


def test_gaussian_components_add_up_to_the_variance_of_the_response():
    data = wide_data(species=20)
    for table, formula in [(data, "traits(a, b, c) ~ x"), (to_long(data), "value ~ 0 + trait + trait:x")]:
        found = jsdm.fit(formula, table, dispersion="trait").extract_proportions(link_residual="none")
        assert by_trait(found).sum(axis=1).to_numpy() == pytest.approx(data[TRAITS].var(ddof=0), rel=1e-4)
        assert by_trait(found, "proportion").x.to_numpy() == pytest.approx(data[TRAITS].corrwith(data.x) ** 2, rel=1e-4)


def test_known_sampling_variance_is_no_component():
    data, V = wide_data(), 0.1 * np.eye(24) + 0.02
    fit = jsdm.fit("a ~ x + (1|species) + meta_V(V)", data, V=V)
    assert fit.extract_proportions().component.tolist() == ["x", "species", "residual"]


def test_environmental_correlations_stand_beside_residual_ones(fit, data):
    table, pairs = fit.extract_environment_correlations(nsim=20_000), np.triu_indices(3, 1)
    assert table.estimate.to_numpy() == pytest.approx(predictors(fit, re_form=None).corr().to_numpy()[pairs])
    assert table.residual.to_numpy() == pytest.approx(fit.extract_Sigma().R.to_numpy()[pairs])
    assert table.residual_lower.to_numpy() == pytest.approx(fit.extract_correlations().lower)

    names = fit.fe_params.index
    draws = np.random.default_rng(1).multivariate_normal(fit.fe_params, fit.cov_params().loc[names, names], 20_000)
    eta = (draws @ dense.design_matrix(state_of(fit).problem.fixed).T).reshape(-1, 3, len(data))
    ends = np.quantile(stats.pearsonr(eta[:, 0], eta[:, 2], axis=1).statistic, [0.025, 0.975])
    assert table.loc[1, ["lower", "upper"]].tolist() == pytest.approx(ends, abs=0.02)
    some = fit.extract_environment_correlations(traits=["c", "a"], nsim=20_000)
    pd.testing.assert_frame_equal(some, table.iloc[[1]].reset_index(drop=True))


def test_the_sign_of_a_correlation_is_as_uncertain_as_the_slopes():
    data = wide_data(species=30)
    data = data.assign(
        a=data.a + 3 * data.x, b=data.b - 3 * data.x, c=data.c - np.polyfit(data.x, data.c, 1)[0] * data.x
    )
    for right in ("x", "shared(x) + column_coef(0 + x|trait)"):
        table = jsdm.fit(f"traits(a, b, c) ~ {right}", data).extract_environment_correlations()
        assert table[["lower", "upper"]].to_numpy() == pytest.approx(np.array([[-1, -1], [-1, 1], [-1, 1]]))
    with pytest.raises(jsdm.JsdmError, match="no covariates"):
        jsdm.fit("traits(a, b, c) ~ 1", data).extract_environment_correlations()


def test_a_gradient_holds_the_other_covariates_at_typical_values(data):
    data = data.assign(effort=1 + data.obs % 2)[data.obs != 0]
    long = to_long(data).iloc[20:]
    formula = "value ~ trait + log(x + 9) + z + factor(year) + offset(log(effort))"
    fit = jsdm.fit(formula, long, family="poisson")
    table = fit.gradient("x", 3)
    assert table.x.tolist() == pytest.approx(np.linspace(data.x.min(), data.x.max(), 3))
    assert table.loc[0, ["z", "effort"]].tolist() == pytest.approx(data[["z", "effort"]].mean().tolist())
    assert table.year[0] == data.year.mode()[0]
    assert fit.gradient("year").year.tolist() == [0, 1, 2, 3]
    with pytest.raises(jsdm.JsdmError, match="'obs' is not a covariate"):
        fit.gradient("obs")


def test_richness_is_the_sum_of_the_probabilities_of_presence(fit, data):
    for options in ({}, {"re_form": None}, {"newdata": data.assign(species="new")[:5]}):
        cells = fit.predict(se_fit=True, **options)
        assert fit.predict_richness(**options).est.to_numpy() == pytest.approx(cells.est.unstack().sum(axis=1), 1e-4)
        one = fit.predict_richness(traits="b", **options)
        assert one.se.to_numpy() == pytest.approx(cells.se.xs("b", level=1), rel=5e-3)
    with pytest.raises(jsdm.JsdmError, match="can be absent"):
        jsdm.fit("traits(a, b, c) ~ x", data).predict_richness()


def test_richness_along_a_gradient_has_the_error_of_every_parameter():
    data = wide_data("nbinom2", species=60)
    fit = jsdm.fit("traits(a, b, c) ~ x + (1|species)", data, family="nbinom2", dispersion="shared")
    table, (nodes, weights) = fit.predict_richness(along="x"), special.roots_hermitenorm(40)

    def expected(params):
        mean = np.exp((params[:3] + np.outer(table.x, params[3:6]))[..., None] + np.sqrt(params[6]) * nodes)
        return (stats.nbinom.sf(0, params[7], params[7] / (params[7] + mean)) @ weights).sum(axis=1) / weights.sum()

    slopes = dense.numeric_gradient(expected, fit.params.to_numpy())
    assert table.est.to_numpy() == pytest.approx(expected(fit.params.to_numpy()), rel=1e-4)
    assert table.se.to_numpy() ** 2 == pytest.approx(np.diag(slopes.T @ fit.cov_params() @ slopes), rel=5e-3)
    assert ((table.lower > 0) & (table.lower < table.est) & (table.est < table.upper) & (table.upper < 3)).all()


def test_richness_counts_constant_species_and_reads_long_data(data):
    with pytest.warns(jsdm.JsdmWarning, match="never vary"):
        long = to_long(data.assign(d=1, e=0), [*TRAITS, "d", "e"])
        fit = jsdm.fit("value ~ 0 + trait + trait:x + (1|obs)", long, family="binomial")
    expected = fit.fittedvalues.groupby(long.obs).sum()
    assert fit.predict_richness().est.to_numpy() == pytest.approx(expected)


def test_richness_uses_each_cells_number_of_trials():
    long = (
        to_long(wide_data("poisson")).assign(failures=lambda table: 3 + table.index % 5).sample(frac=1, random_state=0)
    )
    fit = jsdm.fit("cbind(value, failures) ~ 0 + trait + x + (1|obs)", long, family="binomial")
    expected = (1 - (1 - fit.fittedvalues) ** (long.value + long.failures)).groupby(long.obs).sum()
    found = fit.predict_richness()
    assert found.est.to_numpy() == pytest.approx(expected[found.obs])


def test_ordination_scores_have_the_errors_of_factor_analysis():
    traits = list("abcdef")
    data = wide_data(species=20, traits=traits)
    fit = jsdm.fit("traits(a:f) ~ 1 + latent(1|obs, d=2, unique=False)", data)
    found, noise = fit.extract_ordination(), fit.params["sigma"] ** 2
    loadings = found.loadings.to_numpy()
    covariance = np.linalg.inv(np.eye(2) + loadings.T @ loadings / noise)
    centred = data[traits].to_numpy() - fit.fe_params.to_numpy()
    assert found.scores.to_numpy() == pytest.approx(centred @ loadings @ covariance / noise, abs=1e-5)
    assert found.scores_covariance[7] == pytest.approx(covariance, abs=1e-6)
    assert found.scores_se.iloc[7].to_numpy() == pytest.approx(np.sqrt(covariance.diagonal()), abs=1e-6)
