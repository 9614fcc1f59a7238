"""Linear hypotheses against statsmodels, on its own estimates and their covariance."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from jsdm import JsdmError
from jsdm.results.inference.hypotheses import wald_statistic

NAMES = ["a", "b", "c", "e", "a:b", "trait[Poa annua]:x", "poly(x, 2, raw=True)[1]", "f[T.a-b]"]
ROWS = np.eye(len(NAMES))
UNBOUNDED = np.zeros(len(NAMES), bool)


@pytest.fixture(scope="module")
def reference():
    rng = np.random.default_rng(0)
    design = pd.DataFrame(rng.normal(size=(200, len(NAMES))), columns=NAMES)
    return sm.GLM(rng.poisson(np.exp(0.2 * design.sum(axis=1))), design, sm.families.Poisson()).fit()


def statistic(fit, hypothesis, covariance=None, bounded=UNBOUNDED):
    covariance = fit.cov_params().to_numpy() if covariance is None else covariance
    return wald_statistic(hypothesis, fit.params, covariance, 3, bounded)


@pytest.mark.parametrize(
    "hypothesis",
    [
        "a = b = c",
        "a = b = c = 0.2",
        "a = -b",
        "a = 1e-3",
        "e = 2e-1",
        "a",
        "a, b - c",
        "(a = b), (c = 2), (e/4 = 1)",
        "2 * (a - 1) = -(b + c) / 3 + .5",
        "a - b - c = a * 2",
        "1 = a",
        "a:b = a",
        "trait[Poa annua]:x = poly(x, 2, raw=True)[1], f[T.a-b]-b",
        ["a = b", "c"],
        ["a", "a:b"],
        {"a": 0.1, "a:b": 0.3},
        ROWS[1],
        ROWS[:3],
        ROWS[:2].tolist(),
        (ROWS[:2], [0.1, 0.3]),
        (ROWS[:2], [[0.1], [0.3]]),
        (ROWS[0], 0.5),
    ],
    ids=str,
)
def test_a_hypothesis_is_read_as_statsmodels_reads_it(reference, hypothesis):
    expected = reference.wald_test(hypothesis, scalar=True)
    assert statistic(reference, hypothesis) == pytest.approx((expected.statistic, expected.df_denom))


@pytest.mark.parametrize(
    ("hypothesis", "same"),
    [
        ("a = b, b = c, a = c", "a = b = c"),
        ("a = 0.1, 3 * a = 0.3", "a = 0.1"),
        ("`a:b` = `a`", "a:b = a"),
        (pd.Index(["a", "b"]), "a, b"),
        (np.array(["a", "b"]), "a, b"),
        ([1, -1, 0], "a = b"),
        ((ROWS[:2], 0.1), "a = b = 0.1"),
    ],
    ids=str,
)
def test_other_spellings_and_implied_restrictions_give_the_same_test(reference, hypothesis, same):
    expected = reference.wald_test(same, scalar=True)
    assert statistic(reference, hypothesis) == pytest.approx((expected.statistic, expected.df_denom))


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("a = 0, a = 1", "contradict"),
        ("a = b, b = c, a = c + 1e-6", "contradict"),
        ("a * b = 0", "not linear"),
        ("1 / a = 2", "not linear"),
        ("a = a", "cancel out"),
        ("1 = 2", "cancel out"),
        ("a / 0 = 1", "infinite"),
        ("a = 1e999", "must be linear"),
        ("a ** 2 = 1", "must be linear"),
        ("a == b", "must be linear"),
        ("2 a = b", "must be linear"),
        ("a (b)", "must be linear"),
        ("", "must be linear"),
        ("a > 0", "Cannot read '>'"),
        ("a:c = 0", "Cannot read 'a:c'"),
        ("b0 = 0", "Cannot read 'b0'"),
        ({"z": 0}, "no parameter 'z'"),
        ({}, "empty"),
        ([], "need 3 columns"),
        (["a", 1], "Cannot read the restrictions"),
        ((1, -1, 0), "the pair"),
        ((ROWS[0], [0, 1]), "one for each row"),
        ([0, 0, 0], "empty"),
        ([1, np.nan, 0], "missing or infinite"),
        (pd.Series({"c": 1, "b": 0, "a": 0}), "another order"),
    ],
    ids=str,
)
def test_a_hypothesis_without_one_meaning_is_refused(reference, hypothesis, message):
    with pytest.raises(JsdmError, match=message):
        statistic(reference, hypothesis)


@pytest.mark.parametrize("variance", [0, np.nan])
def test_a_parameter_without_a_standard_error_affects_only_its_own_tests(reference, variance):
    covariance = reference.cov_params().to_numpy(copy=True)
    covariance[2] = variance
    covariance[:, 2] = variance
    assert statistic(reference, "a", covariance)[0] == pytest.approx(reference.tvalues["a"] ** 2)
    with pytest.raises(JsdmError, match="no standard error"):
        statistic(reference, "a, c", covariance)


@pytest.mark.parametrize(
    ("hypothesis", "on_boundary"), [("c", True), ("c = a = 0", True), ("c = a", False), ("c = 1", False)]
)
def test_a_variance_is_not_tested_against_its_boundary(reference, hypothesis, on_boundary):
    found = statistic(reference, hypothesis, bounded=np.array(NAMES) == "c")[0]
    expected = np.nan if on_boundary else reference.wald_test(hypothesis, scalar=True).statistic
    assert found == pytest.approx(expected, nan_ok=True)
