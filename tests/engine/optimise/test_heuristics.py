"""Each mechanism of the search, on data where the search fails without it.

Such data are rare, so most seeds here were found by looking for them. Each test shows both halves: the default settings
succeed, and the same search with that one mechanism switched off does not.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jsdm
from jsdm.engine import Control, Likelihood
from jsdm.engine.likelihood import marginal
from jsdm.engine.optimise.settings import SETTINGS
from tests.support import dense, designs


def likelihood_of(values, right, **options):
    table = pd.DataFrame(values).add_prefix("y").assign(site=range(len(values)))
    return Likelihood(jsdm.Model.from_formula(f"traits(starts_with('y')) ~ {right}", table, **options).assembly.problem)


def best(likelihood, start=None, n_init=None, **switched):
    return likelihood.maximise(Control(n_init=n_init), start, replace(SETTINGS, **switched)).estimate


def two_guilds(seed, rows):
    """Counts of two sets of six species, each with an axis of its own, so that one axis has two rival optima."""
    rng = np.random.default_rng(seed)
    return rng.poisson(np.exp(0.5 + 0.6 * rng.normal(size=(rows, 2)).repeat(6, axis=1)))


def test_a_search_leaves_a_vanished_variance_that_is_a_saddle():
    likelihood = likelihood_of(two_guilds(0, 100), "latent(1|site, d=2)", family="poisson")
    top = best(likelihood)
    start = top.x.copy()
    start[likelihood.layout.terms[0].psi] = 1e-9
    assert best(likelihood, start).loglik == pytest.approx(top.loglik, abs=1e-4)
    assert best(likelihood, start, saddle_escapes=0).loglik < top.loglik - 0.1


def test_starts_are_added_while_they_disagree():
    rng = np.random.default_rng(277)
    values = rng.normal(0.5 + rng.normal(size=(40, 4)) @ rng.normal(0, 0.6, (4, 10)), 0.7)
    likelihood = likelihood_of(values, "latent(1|site, d=2)")
    top = best(likelihood, n_init=100).loglik
    assert best(likelihood).loglik == pytest.approx(top, abs=1e-3)
    first_round = best(likelihood, most_starts=SETTINGS.first_round + 1)
    assert first_round.loglik < top - 0.1
    assert "still disagree" in first_round.log.starts_ended


def test_optima_that_a_subsample_misranks_are_tried_on_all_the_rows():
    likelihood = likelihood_of(two_guilds(0, 2600), "latent(1|site)", family="poisson")
    top = best(likelihood, subsample_rows=2600).loglik
    assert best(likelihood).loglik == pytest.approx(top, abs=1e-3)
    assert best(likelihood, misranking=0).loglik < top - 10


def test_a_close_rival_is_finished_so_that_intervals_know_its_peak():
    case = designs.phylogeny(np.random.default_rng(229), 0.7)
    problem = jsdm.Model.from_formula(case.formula, case.data, **case.options).assembly.problem
    found = best(Likelihood(problem))
    (peak,) = found.other_peaks
    assert found.loglik - dense.gaussian_loglik(problem, peak.x) == pytest.approx(peak.gap, abs=1e-4)
    assert dense.numeric_gradient(lambda x: dense.gaussian_loglik(problem, x), peak.x) == pytest.approx(0, abs=0.01)
    assert not best(Likelihood(problem), close_rivals=False).other_peaks


def test_joint_moves_save_most_iterations_with_many_species(monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.poisson(np.exp(1 + rng.normal(size=(60, 2)) @ rng.normal(0, 0.6, (2, 300))))
    likelihood = likelihood_of(values, "latent(1|site, d=2, unique=False)", family="poisson")
    corrected = best(likelihood, n_init=1)
    monkeypatch.setattr(marginal, "with_joint_moves", lambda by_trait, *_: by_trait)
    plain = best(likelihood, n_init=1)
    assert corrected.loglik == pytest.approx(plain.loglik, abs=1e-4)
    assert 2 * corrected.iterations < plain.iterations
