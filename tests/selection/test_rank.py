"""The choice of rank, against probabilistic PCA, separate fits and held-out likelihoods by hand."""

import numpy as np
import pytest
from scipy import special, stats

import jsdm
from jsdm.results.fit import state_of
from tests.support.generators import community, names
from tests.support.models import random_tree, to_long, wide_data

SIX = list("abcdef")
SURVEY = "traits(starts_with('y')) ~ 1 + latent(1|site, unique=False)"


def principal_components(values, rank):
    """The maximum-likelihood normal distribution of probabilistic PCA (Tipping and Bishop 1999)."""
    variances, axes = np.linalg.eigh(np.cov(values.T, bias=True))
    variances[: len(variances) - rank] = variances[: len(variances) - rank].mean()
    return stats.multivariate_normal(values.mean(axis=0), (axes * variances) @ axes.T)


def test_every_criterion_matches_probabilistic_pca():
    data = community(np.random.default_rng(0), 90, 6, "gaussian").assign(fold=np.arange(90) % 3)
    values = data[names(6)].to_numpy()
    found = jsdm.select_lv(SURVEY, data, d=3, criterion="cv", folds="fold", dispersion="shared")
    for rank, row in found.table.iterrows():
        llf, df = principal_components(values, rank).logpdf(values).sum(), 7 + 6 * rank - rank * (rank - 1) // 2
        held = [principal_components(values[data.fold != k], rank).logpdf(values[data.fold == k]) for k in range(3)]
        aic = 2 * df - 2 * llf
        expected = [
            llf,
            df,
            aic,
            aic + 2 * df * (df + 1) / (540 - df - 1),
            np.log(90) * df - 2 * llf,
            -2 * np.sum(held),
        ]
        assert row[["llf", "df", "aic", "aicc", "bic", "cv"]].tolist() == pytest.approx(expected, abs=0.01)
    assert found.rank == found.table.cv.idxmin()
    assert found.fit is found.fits[found.rank]


@pytest.mark.parametrize("criterion", ["bic", "cv"])
def test_the_true_rank_of_counts_is_found(criterion):
    data = community(np.random.default_rng(1), 100, 10, "poisson")
    formula = SURVEY.replace("~ 1", "~ x1 + x2")
    assert jsdm.select_lv(formula, data, d=range(1, 4), criterion=criterion, folds=3, family="poisson").rank == 2


def test_the_held_out_likelihood_of_presences_matches_quadrature():
    data = community(np.random.default_rng(2), 60, 6, "binomial", rank=1).assign(fold=np.arange(60) % 2)
    found = jsdm.select_lv(SURVEY, data, d=[1], criterion="cv", folds="fold", family="binomial")
    (nodes, weights), total = special.roots_hermitenorm(60), 0.0
    for k in range(2):
        fit, y = jsdm.fit(SURVEY, data[data.fold != k], family="binomial"), data[data.fold == k][names(6)].to_numpy()
        p = special.expit(fit.fe_params.to_numpy()[:, None] + fit.extract_ordination().loadings.to_numpy() * nodes)
        total += np.log(stats.bernoulli.pmf(y[..., None], p).prod(axis=1) @ weights / weights.sum()).sum()
    assert found.table.cv[1] == pytest.approx(-2 * total, abs=0.02)


@pytest.mark.parametrize(
    ("right", "family"),
    [
        ("x + latent(1|obs)", "binomial"),
        ("x + latent(1|obs)", "poisson"),
        ("1 + latent(1|obs, lv=~x)", "nbinom2"),
        ("x + phylo_latent(1|species, tree=tree, rho=None) + (1|year)", "gaussian"),
    ],
)
def test_the_objective_never_worsens_with_rank_even_from_one_short_start(right, family):
    data = wide_data(family, species=14, missing=True, traits=SIX)
    tree, control = random_tree(sorted(set(data.species)), np.random.default_rng(0)), jsdm.Control(n_init=1)
    options = {"family": family, "control": control} | ({"tree": tree} if "tree" in right else {})
    found = jsdm.select_lv(f"traits(a:f) ~ {right}", data, d=3, **options)
    assert (np.diff([state_of(fit).estimate.value for fit in found.fits.values()]) <= 1e-6).all()
    assert len({tuple(fit.penalised) for fit in found.fits.values()}) == 1
    assert (
        state_of(found.fits[1]).estimate.value
        <= state_of(jsdm.fit(f"traits(a:f) ~ {right}", data, **options)).estimate.value + 1e-4
    )


def test_rank_zero_keeps_psi_and_long_data_agree():
    data = wide_data(species=16, traits=SIX).assign(f=wide_data("poisson", 16).a)
    options = {"family": dict.fromkeys("abcde", "gaussian") | {"f": "poisson"}}
    wide = jsdm.select_lv("traits(a:f) ~ x + latent(1|obs)", data, d=1, **options).table
    long = jsdm.select_lv("value ~ 0+trait + trait:x + latent(0+trait|obs)", to_long(data, SIX), d=1, **options).table
    assert long.bic.to_numpy() == pytest.approx(wide.bic, abs=1e-3)
    assert wide.bic[0] == pytest.approx(jsdm.fit("traits(a:f) ~ x + indep(1|obs)", data, **options).bic, abs=1e-3)


def test_level_picks_the_term_to_vary():
    data, formula = wide_data(species=16, traits=SIX), "traits(a:f) ~ x + latent(1|species) + latent(1|obs)"
    fit = jsdm.select_lv(formula, data, d=[2], level="obs").fit
    assert [fit.extract_ordination(level).loadings.shape[1] for level in ("species", "obs")] == [1, 2]
    with pytest.raises(jsdm.JsdmError, match="Pass level="):
        jsdm.select_lv(formula, data)


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ("x", {}, "needs a latent term"),
        ("latent(1|obs)", {"d": [-1, 1]}, "whole numbers from 0"),
        ("latent(1|obs)", {"criterion": "waic"}, "is not one of"),
    ],
)
def test_bad_options_are_named(right, options, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.select_lv(f"traits(a, b, c) ~ {right}", wide_data(), **options)


@pytest.fixture(scope="module")
def clumped():
    """Counts whose Psi is so large that `fit` turns from the Laplace approximation to quadrature."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(-2.5 + 0.7 * rng.normal(size=(300, 1)) + 2.2 * rng.normal(size=(300, 4))))
    table = {"site": range(300)} | dict(zip("abcd", counts.T))
    return table, jsdm.fit("traits(a:d) ~ 1 + latent(1 | site)", table, family="poisson")


def test_a_rank_is_fitted_as_fit_would_fit_it(clumped):
    table, fit = clumped
    assert "quadrature" in str(fit.summary())
    assert jsdm.select_lv(fit.formula, table, d=[0, 1], family="poisson").fits[1].llf == pytest.approx(
        fit.llf, abs=0.05
    )


@pytest.mark.parametrize(("integration", "said"), [("auto", "aghq"), ("laplace", "laplace")])
def test_anova_reports_the_integration_that_it_names(clumped, integration, said):
    table, larger = clumped
    formula = "traits(a:d) ~ 1 + latent(1 | site, unique=False)"
    smaller = jsdm.fit(formula, table, family="poisson", integration=integration)
    with pytest.warns(jsdm.JsdmWarning, match="by quadrature" if said == "aghq" else "by the Laplace"):
        found = jsdm.anova(smaller, larger)
    expected = [jsdm.fit(text, table, family="poisson", integration=said).llf for text in (formula, larger.formula)]
    assert found.llf.tolist() == pytest.approx(expected, abs=1e-3)


def test_ranks_that_fit_refuses_are_left_out():
    data = community(np.random.default_rng(0), 90, 4, "gaussian")
    with pytest.warns(jsdm.JsdmWarning, match="ranks '2', '3' are more than"):
        assert list(jsdm.select_lv("traits(starts_with('y')) ~ latent(1 | site)", data, d=3).fits) == [0, 1]
