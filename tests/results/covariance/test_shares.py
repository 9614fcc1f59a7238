"""Communality, repeatability and phylogenetic signal against their definitions."""

import numpy as np
import pytest

import jsdm
from tests.support.models import wide_data


@pytest.fixture(scope="module")
def article():
    return jsdm.datasets.phylo_traits()


def variances(fit, level=None, **options):
    return np.diag(fit.extract_Sigma(level, link_residual="none", **options).Sigma)


def test_repeatability_of_a_balanced_design_is_the_analysis_of_variance_ratio():
    data = wide_data(species=20, replicates=4)
    within, between = data.groupby("species").a.var().mean(), 4 * data.groupby("species").a.mean().var()
    fit = jsdm.fit("a ~ 1 + (1 | species)", data, reml=True)
    assert fit.extract_repeatability().estimate[0] == pytest.approx((between - within) / (between + 3 * within), 1e-4)


def test_communality_counts_the_link_residual_unless_told_not_to():
    fit = jsdm.fit("traits(a, b, c) ~ latent(1 | obs)", wide_data("binomial", species=40), family="binomial")
    shared = variances(fit)
    assert fit.extract_communality().estimate.tolist() == pytest.approx(shared / (shared + np.pi**2 / 3))
    assert fit.extract_communality(link_residual="none").iloc[:, 1:].to_numpy() == pytest.approx(1)


def test_communality_of_replicated_levels_leaves_sigma_out(article):
    fit = jsdm.fit("traits(t1:t6) ~ latent(1 | species)", article.wide)
    assert fit.extract_communality().estimate.tolist() == pytest.approx(variances(fit, part="shared") / variances(fit))


def test_signal_of_a_lone_term_without_its_residual_is_rho_with_its_interval(article):
    fit = jsdm.fit("traits(t1:t3) ~ phylo_dep(1 | species, rho=None)", article.wide, tree=article.tree)
    strength, table = fit.source_strength(), fit.extract_phylo_signal(link_residual="none", method="profile")
    assert table.iloc[:, 1:].to_numpy() == pytest.approx(np.tile([strength.value, *strength.conf_int()], (3, 1)), 1e-3)


def test_signal_is_scaled_by_a_held_rho(article):
    formula = "traits(t1:t3) ~ phylo_dep(1 | species, rho=0.8) + indep(1 | species, name='own')"
    fit = jsdm.fit(formula, article.wide, tree=article.tree)
    related, table = variances(fit, "phy"), fit.extract_phylo_signal()
    total = related + variances(fit, "own") + fit.params["sigma"] ** 2
    assert table.estimate.tolist() == pytest.approx(0.8 * related / total)
    assert (table.lower >= 0).all() and (table.upper <= 0.8 + 1e-9).all()
    with pytest.raises(jsdm.JsdmError, match="rho=None"):
        fit.source_strength().conf_int()


def test_repeatability_needs_repeats():
    with pytest.raises(jsdm.JsdmError, match="measured repeatedly"):
        jsdm.fit("traits(a, b, c) ~ dep(1 | obs)", wide_data()).extract_repeatability()
