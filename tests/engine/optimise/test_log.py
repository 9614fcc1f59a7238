"""The log of a search says what was tried and why each run stopped."""

import pickle

import pytest

import jsdm
from tests.support.models import wide_data

LATENT = "traits(a, b, c) ~ x + latent(1 | obs, unique=False)"


def test_every_start_is_logged_and_the_last_run_gives_the_estimates():
    fit = jsdm.fit(LATENT, wide_data("poisson"), family="poisson", penalty=None, control=jsdm.Control(n_init=3))
    log = fit.search_log
    assert [descent.stage for descent in log.descents] == ["start 1", "start 2", "start 3", "finish"]
    assert log.descents[-1].value == pytest.approx(-fit.llf)
    assert all(descent.evaluations > descent.iterations > 0 for descent in log.descents)
    assert repr(log).endswith("No more starts: as many were tried as planned. The best run stopped: converged.")
    assert pickle.loads(pickle.dumps(fit)).search_log == log


def test_starts_end_because_they_agree():
    log = jsdm.fit(LATENT, wide_data("poisson", species=30), family="poisson").search_log
    assert log.starts_ended == "they agree"
    assert "joined a known optimum" in {descent.stop for descent in log.descents}


def test_a_search_that_runs_out_of_iterations_says_so():
    with pytest.warns(jsdm.JsdmWarning, match="did not converge"):
        fit = jsdm.fit(LATENT, wide_data("poisson"), family="poisson", control=jsdm.Control(max_iterations=1))
    assert fit.search_log.stop == "iteration limit"
