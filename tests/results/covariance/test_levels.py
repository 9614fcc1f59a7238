"""What a level means: its name, its terms, the scale of its Sigma, and which grouping is the unit."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import jsdm
from tests.support import shared
from tests.support.models import wide_data
from tests.support.sources import EXAMPLES, located_data

PEDIGREE = EXAMPLES["pedigree"]


def test_a_levels_sigma_sums_its_terms():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(300, 1)) + np.outer(rng.normal(size=300), [0.6, 0.5, -0.5, -0.6, 0.1])
    table = pd.DataFrame(values + rng.normal(0, 0.3, values.shape), columns=list("abcde")).assign(site=range(300))
    fit = jsdm.fit("traits(a:e) ~ 1 + (1 | site) + latent(1 | site, unique=False)", table)
    loadings, sigma = fit.extract_ordination().loadings.to_numpy(), fit.params["sigma"]
    expected = loadings @ loadings.T + fit.params["site_bar.Sigma[Intercept,Intercept]"]
    for level in (None, "unit", "site"):
        assert fit.extract_Sigma(level).Sigma.to_numpy() == pytest.approx(expected)
    assert fit.extract_Sigma("site_latent").Sigma.to_numpy() == pytest.approx(loadings @ loadings.T)
    assert fit.extract_correlations().estimate[1] == pytest.approx(0.7 / np.sqrt(1.36 * 1.25), abs=0.1)
    share = loadings[:, 0] ** 2 / (expected.diagonal() + sigma**2)
    assert fit.extract_communality().estimate.to_numpy() == pytest.approx(share)


def test_a_sources_terms_add_up_at_a_typical_level():
    example = EXAMPLES["vcv"]
    fit = jsdm.fit("traits(a, b, c) ~ phylo_latent(species) + phylo_indep(species)", located_data(), **example.options)
    parts = [fit.extract_Sigma(name).Sigma.to_numpy() for name in ("phy_latent", "phy_indep")]
    assert fit.extract_Sigma("phy").Sigma.to_numpy() == pytest.approx(
        sum(parts) * example.covariance().diagonal().mean()
    )
    shares = fit.extract_proportions().query("component != 'residual'").groupby("trait").proportion.sum()
    assert fit.extract_phylo_signal().estimate.to_numpy() == pytest.approx(shares.to_numpy())


def test_a_slope_beside_a_latent_term_counts_with_its_covariates_mean_square():
    data = wide_data(species=20, replicates=5)
    fit = jsdm.fit("traits(a, b, c) ~ latent(1 | species) + (0 + x || species)", data, dispersion="shared")
    slope = fit.params["species_bar.Sigma[x]"] * np.mean(data.x**2)
    assert fit.extract_Sigma().Sigma.to_numpy() == pytest.approx(fit.extract_Sigma("species_latent").Sigma + slope)


def test_a_link_residual_meets_a_source_at_a_typical_level():
    data, example = located_data("binomial", replicates=8), EXAMPLES["vcv"]
    fit = jsdm.fit("traits(a, b, c) ~ phylo_latent(species)", data, family="binomial", **example.options)
    loadings = fit.extract_ordination().loadings.to_numpy()
    assert fit.extract_Sigma(link_residual="none").Sigma.to_numpy() == pytest.approx(loadings @ loadings.T)
    expected = loadings @ loadings.T * example.covariance().diagonal().mean() + np.pi**2 / 3 * np.eye(3)
    assert fit.extract_Sigma().Sigma.to_numpy() == pytest.approx(expected)


def test_heritability_is_over_every_term_and_the_residual():
    data = located_data(replicates=6).assign(herd=np.arange(72) % 5)
    data["a"] += np.array([1, -1, 0.5, 0, -0.5])[data.herd]
    fit = jsdm.fit("a ~ 1 + animal_indep(1 | species) + (1 | herd)", data, **PEDIGREE.options)
    _, additive, herd, sigma = fit.params
    additive *= PEDIGREE.covariance().diagonal().mean()
    assert fit.extract_phylo_signal().estimate[0] == pytest.approx(additive / (additive + herd + sigma**2))


def test_the_gryphons_laying_dates_give_asremls_heritability_and_repeatability():
    formula = "laydate ~ factor(age) + animal_indep(1 | animal) + (1 | animal)"
    fit = jsdm.fit(
        formula, shared.table("gryphon/repeated.csv"), pedigree=shared.path("gryphon/pedigree.csv"), reml=True
    )
    found = fit.extract_phylo_signal().estimate[0], fit.extract_repeatability().estimate[0]
    assert found == pytest.approx((0.170, 0.428), abs=1e-3)


def test_a_source_keeps_its_name_when_a_column_has_it_too():
    data = located_data(replicates=4)
    fits = [
        jsdm.fit(
            f"a ~ 1 + animal_indep(1 | {name}) + (1 | {name})",
            data.rename(columns={"species": name}),
            **PEDIGREE.options,
        )
        for name in ("animal", "id")
    ]
    assert list(fits[0].random_effects) == ["animal", "plain_animal"]
    genetic = [fit.predict(re_form=["animal"], se_fit=True)[["est", "se"]].to_numpy() for fit in fits]
    assert genetic[0] == pytest.approx(genetic[1])
    with pytest.raises(jsdm.JsdmError, match="name='animal'"):
        jsdm.fit("a ~ animal_indep(1 | species) + indep(1 | plot, name='animal')", data, **PEDIGREE.options)


@pytest.mark.parametrize(
    ("terms", "unit"),
    [
        (["indep(1 | species)", "indep(1 | year)"], "species"),
        (["(1 | obs)", "(1 | species)", "(1 | year)"], "species"),
        (["latent(1 | species)", "latent(1 | obs)"], "species"),
        (["latent(1 | obs)", "indep(1 | species)"], "obs"),
    ],
)
def test_the_unit_does_not_depend_on_the_order_of_terms(terms, unit):
    data = wide_data("poisson", species=12)
    fits = [jsdm.fit(f"traits(a, b, c) ~ {' + '.join(order)}", data, family="poisson") for order in permutations(terms)]
    assert {fit.n_units for fit in fits} == {data[unit].nunique()}
    scores = [jsdm.cross_validate(fit, 2, conditional=False) for fit in (fits[0], fits[-1])]
    assert scores[0].folds.equals(scores[1].folds)
    assert f"whole levels of {unit!r}" in str(scores[0])


def test_re_form_takes_levels_and_nothing_else():
    with pytest.raises(jsdm.JsdmError, match="None for no random effects"):
        jsdm.fit("a ~ (1 | species)", wide_data()).predict(re_form=False)


@pytest.mark.parametrize("year", ["(1 | year)", "indep(1 | year)", "dep(1 | year)"])
def test_the_unit_of_one_response_does_not_depend_on_how_a_term_is_spelt(year):
    assert jsdm.fit(f"a ~ (1 | species) + {year}", wide_data(species=12)).n_units == 12
