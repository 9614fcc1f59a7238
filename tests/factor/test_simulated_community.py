"""The figures of "Latent variables and species correlations" (Tidy Ecology, 2026), from its simulated community."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jsdm
from jsdm.linalg.dense import correlation
from tests.factor.references import expected
from tests.support import shared

pytestmark = pytest.mark.filterwarnings("ignore:.*Heywood")
DATA = Path(__file__).parents[2] / "vignettes" / "data"
COMMUNITY, TRUTH = pd.read_csv(DATA / "simulated_community.csv"), pd.read_csv(DATA / "simulated_community_truth.csv")
LOADINGS = TRUTH[["loading1", "loading2"]].to_numpy()
SIGMA = LOADINGS @ LOADINGS.T + np.diag(TRUTH["uniqueness"])
LOWER = np.tril_indices(12, -1)


def residuals(table):
    design, species = np.insert(table[["moisture", "openness"]].to_numpy(), 0, 1, axis=1), table.filter(like="sp")
    return species - design @ np.linalg.lstsq(design, species)[0]


def rmse(one, other=None):
    return np.sqrt(np.mean((np.asarray(one) - np.asarray(correlation(SIGMA) if other is None else other))[LOWER] ** 2))


@pytest.fixture(scope="module")
def fits():
    return {rank: jsdm.factor_analysis(residuals(COMMUNITY), rank) for rank in range(1, 7)}


def test_the_likelihood_ratio_rejects_one_factor_and_not_two(fits):
    assert (round(fits[1].statistic, 1), fits[1].df) == (879.2, 54) and fits[1].pvalue < 1e-4
    assert (round(fits[2].statistic, 1), fits[2].df, round(fits[2].pvalue, 3)) == (51.8, 43, 0.167)


def test_more_factors_fit_the_sample_better_and_the_truth_worse(fits):
    sample = fits[2].sample_correlation
    assert round(rmse(sample), 4) == 0.0402
    assert [round(rmse(fits[rank].correlation), 4) for rank in (2, 6)] == [0.0351, 0.0401]
    assert [round(rmse(fits[rank].correlation, sample), 4) for rank in (2, 6)] == [0.0207, 0.0052]
    assert round(np.abs(fits[2].correlation - correlation(SIGMA)).max(axis=None), 3) == 0.071
    assert min(fits, key=lambda rank: rmse(fits[rank].correlation)) == 2


def test_no_objective_is_worse_than_the_best_of_300_starts_in_r(fits):
    for r in expected("factor_tutorial/expected")["factanal_300_starts_tight_lower1e_4"]:
        assert fits[r["k"]].objective <= r["objective"] + 1e-6
        if r["k"] <= 2:
            assert_allclose(fits[r["k"]].uniquenesses, r["uniquenesses"], atol=1e-6)


def test_the_held_out_likelihood_peaks_at_two_factors():
    held, r = shared.table("factor_tutorial/heldout_rows.csv")["row_0based"], expected("factor_tutorial/expected")
    trained = [jsdm.factor_analysis(residuals(COMMUNITY.drop(held)), rank) for rank in range(1, 7)]
    best = np.array(r["factanal_training_rows_objective_k1_to_6"]["starts300_tight"])
    assert ([fit.objective for fit in trained] <= best + 1e-6).all()
    loglik = np.array([70 * fit.score(residuals(COMMUNITY.loc[held])) for fit in trained])
    assert_allclose(loglik[:2], r["heldout_loglik_with_2pi_constant_k1_to_6"][:2], atol=1e-2)
    assert list(np.round(loglik[:2] + 70 * 6 * np.log(2 * np.pi))) == [-354, -155]
    assert loglik.argmax() == 1


def test_a_rotation_moves_the_loadings_and_leaves_the_fit():
    turned = LOADINGS @ [[np.cos(0.7), np.sin(0.7)], [-np.sin(0.7), np.cos(0.7)]]
    assert list(turned[[0, 7], 0].round(2)) == [0.56, 0.59]
    found = jsdm.factor_analysis(cov=turned @ turned.T + np.diag(TRUTH["uniqueness"]), n_factors=2, rotation="promax")
    assert_allclose(found.correlation, correlation(SIGMA), atol=1e-7)


@pytest.mark.parametrize(("rows", "ratio"), [(40, 1.07), (400, 1.08)])
def test_two_factors_gain_little_precision(rows, ratio):
    # A line for each of the tutorial's surveys, redrawn in R from its seed: the plots, then the lower triangle.
    surveys, errors = np.loadtxt(Path(__file__).with_name("sweep_correlations.csv"), delimiter=","), []
    for survey in surveys[surveys[:, 0] == rows]:
        sample = np.eye(12)
        sample[LOWER] = sample.T[LOWER] = survey[1:]
        errors.append([rmse(sample), rmse(jsdm.factor_analysis(cov=sample, n_factors=2, n_init=4).correlation)])
    assert round(np.divide(*np.mean(errors, axis=0)), 2) == ratio


@pytest.mark.parametrize(("rows", "rank"), [(10, 7), (14, 11)])
def test_the_fit_is_positive_definite_where_the_sample_is_singular(rows, rank):
    table = residuals(shared.table(f"factor_tutorial/community_n{rows}.csv"))
    found = jsdm.factor_analysis(table, 2)
    assert jsdm.pca(table).n_components == np.linalg.matrix_rank(found.sample_correlation, 1e-9) == rank
    assert found.converged and np.linalg.eigvalsh(found.correlation)[0] > 1e-5
    assert np.isnan(found.statistic) and np.isfinite(found.llf)


def test_the_formula_gives_the_same_correlations(fits):
    fit = jsdm.fit("traits(sp01:sp12) ~ 1 + moisture + openness + latent(1 | .row, d=2, unique=True)", COMMUNITY)
    assert_allclose(fit.extract_Sigma().R, fits[2].correlation, atol=1e-5)
    assert fit.llf == pytest.approx(fits[2].llf, abs=1e-6)
