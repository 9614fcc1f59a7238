"""The figures of the article on source strength, and Pagel's lambda against phylolm."""

import pickle

import numpy as np
import pytest
from scipy import optimize

import jsdm
from tests.support import dense, shared

long, wide, tree = jsdm.datasets.phylo_traits()
NAMES = [f"t{i}" for i in range(1, 7)]
SIGMA = [
    [0.424, 0.302, -0.212, 0.342, -0.354, 0.373],
    [0.302, 0.435, -0.204, 0.340, -0.245, 0.316],
    [-0.212, -0.204, 0.431, -0.312, 0.307, -0.324],
    [0.342, 0.340, -0.312, 0.598, -0.379, 0.452],
    [-0.354, -0.245, 0.307, -0.379, 0.520, -0.365],
    [0.373, 0.316, -0.324, 0.452, -0.365, 0.545],
]
PREDICTIONS = [0.3756947, 0.2276862, 0.3654534, 0.6733256, -0.6990291, -0.0122461]
CALLS = {
    "long": ("value ~ 0+trait+phylo_dep(0+trait|species, tree=tree, rho=NULL)", long),
    "wide": ("traits(t1,t2,t3,t4,t5,t6) ~ 1+phylo_dep(1|species, tree=tree, rho=None)", wide),
}


@pytest.mark.parametrize("form", CALLS)
def test_the_printed_figures(form):
    fit = jsdm.fit(*CALLS[form], unit="obs", cluster="species")
    result = fit.extract_Sigma(level="phy", link_residual="none")
    assert fit.llf == pytest.approx(-1536.038901, abs=1e-5)
    assert result.source_strength.value == pytest.approx(0.3376, abs=1e-4)
    assert result.Sigma.to_numpy() == pytest.approx(np.array(SIGMA), abs=5.01e-4)
    assert fit.params["sigma"] == pytest.approx(0.590617, abs=1e-5)
    for newdata in (None, CALLS[form][1].copy()):
        assert fit.predict(newdata).est[:6].to_numpy() == pytest.approx(PREDICTIONS, abs=1e-4)
    strength = fit.source_strength()
    assert (strength.source, strength.grouping, strength.status) == ("phylo", "species", "estimated")
    assert not strength.boundary and not strength.diagnostics.weak_total_source and not strength.diagnostics.messages
    assert strength.nll_score_rho == pytest.approx(0, abs=1e-2)


def dense_loglik(fit, rho):
    species, level = np.unique(wide.species, return_inverse=True)
    Sigma, K = fit.extract_Sigma().Sigma.to_numpy(), dense.brownian(tree, species)
    return dense.kronecker_loglik(
        wide[NAMES].to_numpy(), fit.fe_params.to_numpy(), K, rho, Sigma, fit.params["sigma"], level
    )


def test_a_fixed_rho_agrees_with_the_dense_likelihood():
    fit = jsdm.fit("value ~ 0+trait+phylo_dep(0+trait|species, rho=.6)", long, tree=tree)
    assert fit.llf == pytest.approx(dense_loglik(fit, 0.6), abs=1e-5)
    slope = (dense_loglik(fit, 0.599) - dense_loglik(fit, 0.601)) / 0.002
    assert fit.source_strength().nll_score_rho == pytest.approx(slope, rel=1e-3)
    assert fit.source_strength().nll_score_logit == pytest.approx(0.24 * slope, rel=1e-3)


def test_the_latent_form_agrees_with_the_dense_likelihood():
    fit = jsdm.fit("value ~ 0+trait+phylo_latent(species, tree=tree, d=1, unique=True, rho=None)", long)
    strength = fit.source_strength()
    assert fit.llf == pytest.approx(dense_loglik(fit, strength.value), abs=1e-5)
    assert fit.llf > max(dense_loglik(fit, strength.value + step) for step in (-0.01, 0.01))
    parts = [fit.extract_Sigma(part=part).Sigma.to_numpy().diagonal() for part in ("shared", "unique")]
    assert strength.diagnostics.standardized_loadings.to_numpy() == pytest.approx(np.sqrt(parts[0] / sum(parts)))
    assert strength.diagnostics.informative_loadings == 6 and not strength.diagnostics.weak_loading_psi_separation


def test_unconditional_draws_have_the_model_covariance():
    fit = jsdm.fit("value ~ 0+trait+phylo_latent(species, unique=True, rho=None)", long, tree=tree)
    some = long[long.species.isin(["sp001", "sp002", "sp040", "sp080"])]
    draws = fit.simulate(nsim=40_000, seed=8501, newdata=some)
    K, rho = dense.brownian(tree, some.species), fit.source_strength().value
    same = some.species.to_numpy()[:, None] == some.species.to_numpy()
    Sigma = fit.extract_Sigma().Sigma.loc[some.trait, some.trait].to_numpy()
    expected = np.where(same, K, rho * K) * Sigma + fit.params["sigma"] ** 2 * np.eye(len(some))
    assert draws.index.equals(some.index)
    assert np.cov(draws) == pytest.approx(expected, abs=0.03)
    assert draws.mean(axis=1).to_numpy() == pytest.approx(
        fit.fe_params["trait[" + some.trait + "]"].to_numpy(), abs=0.025
    )


def test_conditional_draws_scatter_around_the_fitted_values():
    fit = jsdm.fit(*CALLS["wide"])
    noise = fit.simulate(nsim=200, seed=1, condition_on_RE=True).sub(fit.fittedvalues, axis=0).to_numpy()
    assert noise.std() == pytest.approx(fit.params["sigma"], rel=0.01)


def test_a_fit_survives_a_pickle():
    fit = jsdm.fit(*CALLS["long"])
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.bse.to_numpy() == pytest.approx(fit.bse.to_numpy(), rel=1e-4)
    assert str(copy.summary()) == str(fit.summary())
    assert copy.predict(long[:6]).est.to_numpy() == pytest.approx(PREDICTIONS, abs=1e-4)


def test_standard_errors_are_the_curvature_of_the_dense_likelihood():
    one = wide[["species", "t1"]]
    fit = jsdm.fit("t1 ~ 1 + phylo_dep(1|species, rho=None)", one, tree=tree)
    species, level = np.unique(one.species, return_inverse=True)
    K = dense.brownian(tree, species)

    def loglik(p):
        return dense.kronecker_loglik(one[["t1"]].to_numpy(), p[0], K, p[2], np.array([[p[1]]]), p[3], level)

    at = fit.params.to_numpy()
    hessian = dense.numeric_gradient(lambda p: optimize.approx_fprime(p, loglik, 1e-5), at, 1e-3)
    assert fit.cov_params().to_numpy() == pytest.approx(np.linalg.inv(-hessian), rel=0.01, abs=1e-5)


@pytest.mark.parametrize(
    ("formula", "llf", "rho", "coefficients"),
    [
        ("log(size) ~ 1", -106.35785, 0.943608, [2.120629]),
        ("range ~ log(size)", -250.21581, 0.262693, [8.72088, 2.020907]),
    ],
)
def test_carnivores_match_phylolm(formula, llf, rho, coefficients):
    data, carnivores = shared.table("carnivores/traits.csv"), shared.path("carnivores/tree.nwk")
    fit = jsdm.fit(formula + " + phylo_dep(1|species, rho=None)", data, tree=carnivores)
    assert fit.llf == pytest.approx(llf, abs=1e-4)
    assert fit.source_strength().value == pytest.approx(rho, abs=1e-4)
    assert fit.fe_params.to_numpy() == pytest.approx(coefficients, abs=1e-3)
