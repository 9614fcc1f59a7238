"""The choice of rank against scikit-learn's held-out likelihoods, and against simulated truths."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jsdm
from tests.factor.references import expected, simulated
from tests.support import shared

pytestmark = pytest.mark.filterwarnings("ignore:The highest candidate")
NOISES = ["isotropic", "heteroscedastic"]


def subjects(noise):
    """A table for each subject, their fixed folds, and the reference values."""
    by_subject = shared.table(f"rank_selection/subjects_{noise}.csv").groupby("subject")
    tables = [table.filter(like="ch") for _, table in by_subject]
    return tables, list(by_subject["fold"].first()), expected("rank_selection/expected")[noise]


@pytest.mark.parametrize("noise", NOISES)
def test_factor_models_score_as_in_scikit_learn_and_choose_three(noise):
    tables, folds, r = subjects(noise)
    choice, r = jsdm.select_rank(tables, folds=folds), r["cv"]["fa_ml_sklearn_negloglik_per_row"]
    assert choice.rank == 3
    # scikit-learn converged in every fold only at ranks 1 and 3.
    assert_allclose(choice.diagnostics["fold_errors"].loc[[1, 3]], np.array(r["rank_by_fold"])[[0, 2]], atol=1e-5)


@pytest.mark.parametrize("noise", NOISES)
def test_probabilistic_components_score_as_in_scikit_learn(noise):
    tables, folds, reference = subjects(noise)
    choice, r = (
        jsdm.select_rank(tables, model="ppca", folds=folds),
        reference["cv"]["ppca_ml_divisor_n_negloglik_per_row"],
    )
    assert_allclose(choice.diagnostics["fold_errors"], r["rank_by_fold"])
    assert_allclose(choice.summary.T, [r["cv_mean"], r["cv_se"], reference["pca_vaf_by_rank"]])
    assert (choice.rank, choice.diagnostics["rank_at_minimum"]) == (r["rank_one_se"], r["rank_at_minimum"])


@pytest.mark.parametrize(("noise", "model"), [("isotropic", "fa"), ("isotropic", "ppca"), ("heteroscedastic", "fa")])
def test_the_error_of_held_out_cells_chooses_three(noise, model):
    assert jsdm.select_rank(subjects(noise)[0], model=model, metric="frobenius").rank == 3


@pytest.mark.parametrize("noise", NOISES)
def test_parallel_analysis_agrees_with_5000_permutations(noise):
    tables, _, reference = subjects(noise)
    choice, r = jsdm.select_rank(tables, model="ppca", criterion="parallel"), reference["parallel_analysis"]
    assert choice.rank == jsdm.select_rank(tables, criterion="parallel").rank == 3
    assert_allclose(choice.summary["eigenvalue"], r["eigenvalue_obs"])
    errors = (choice.summary["threshold"] - r["eigenvalue_perm_95"]) / r["sd_of_95th_percentile_with_100_permutations"]
    assert errors.abs().max() < 4


def test_each_cell_is_predicted_from_the_other_variables():
    table, folds = simulated(60, 5), np.arange(60) % 2
    choice = jsdm.select_rank(table, [0, 4], "ppca", folds=folds, metric="frobenius")
    # At full rank the model is unstructured, so this is the regression of each variable on the rest.
    train, test = (np.insert(table[folds == fold].to_numpy(), 5, 1, axis=1) for fold in (1, 0))
    errors = [
        test[:, j] - np.delete(test, j, 1) @ np.linalg.lstsq(np.delete(train, j, 1), train[:, j])[0] for j in range(5)
    ]
    assert choice.diagnostics["fold_errors"].loc[4, 0] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


@pytest.mark.parametrize("criterion", ["cv", "parallel", "lrt", "bic"])
def test_every_criterion_finds_the_rank_whatever_the_units(criterion):
    choice = jsdm.select_rank(simulated(300) * np.logspace(-4, 4, 9), range(4), criterion=criterion)
    assert pickle.loads(pickle.dumps(choice)).rank == 2 and repr(choice).startswith("Rank 2")
    assert jsdm.select_rank(simulated(300, rank=0), range(2), criterion=criterion).rank == 0


def test_the_tests_are_those_of_factor_analysis():
    table = simulated()
    row, fit = jsdm.select_rank(table, [1, 2, 3], criterion="lrt").summary.loc[2], jsdm.factor_analysis(table, 2)
    assert_allclose(row[["llf", "statistic", "df", "pvalue"]], [fit.llf, fit.statistic, fit.df, fit.pvalue], rtol=1e-6)
    assert row["bic"] == pytest.approx(-2 * fit.llf + (9 + 9 + 17) * np.log(200))


def test_subjects_stay_whole_in_any_form_and_order():
    table = simulated(120).assign(who=np.repeat(list("abcdefgh"), 15))
    parts = {name: part.drop(columns="who") for name, part in table.groupby("who")}
    first = jsdm.select_rank(parts, model="ppca", folds=4)
    assert list(first.diagnostics["folds"].value_counts()) == [2] * 4
    for data, options in [
        (table.sample(frac=1, random_state=0), {"by": "who", "folds": 4}),
        (dict(reversed(parts.items())) | {"b": parts["b"].iloc[:, ::-1]}, {"folds": first.diagnostics["folds"]}),
        (np.array(list(parts.values())), {"folds": 4}),
    ]:
        pd.testing.assert_frame_equal(jsdm.select_rank(data, model="ppca", **options).summary, first.summary)


def test_limits_that_bind_are_reported():
    with pytest.warns(jsdm.JsdmWarning, match="highest candidate, 1"):
        jsdm.select_rank(simulated(), [0, 1], criterion="bic")
    with pytest.warns(jsdm.JsdmWarning, match="no rank above 1"):
        assert list(jsdm.select_rank(simulated(size=4), range(4), criterion="bic").summary.index) == [0, 1]
    with pytest.warns(jsdm.JsdmWarning, match="finds 2 components"):
        assert jsdm.select_rank(simulated(), [4, 5], criterion="parallel").rank == 4


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([simulated(20)] * 3, {}, "3 subjects to hold out"),
        ([simulated(20), simulated(20, 8)], {}, "not in subject 1: 'y8'"),
        ([simulated(20, 8), simulated(20)], {}, "subject 1 has more columns"),
        (simulated(), {"ranks": 3}, "at least two"),
        (simulated(), {"metric": "frobenious"}, "Did you mean 'frobenius'"),
        (simulated(), {"by": "who"}, "not a column"),
        (simulated(), {"folds": [1, 2]}, "each of the 200 subjects"),
        (simulated(8), {"criterion": "lrt", "ranks": [1, 2]}, "more rows than variables"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.select_rank(data, **options)
