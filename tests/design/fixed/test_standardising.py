"""The default prior does not depend on a covariate's zero, or on how its powers are written."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import jsdm


@pytest.fixture(scope="module")
def presences():
    rng = np.random.default_rng(0)
    z, w = rng.normal(size=(2, 150))
    eta = 1 - z**2 + np.outer([1.0, -1.0, 0.8], rng.normal(size=150) + 0.5 * z * w)
    table = pd.DataFrame(rng.binomial(1, special.expit(eta)).T, columns=list("abc"))
    return table.assign(x=z, w=w, f=rng.choice(list("pqr"), 150))


def test_a_raw_quadratic_gets_the_prior_of_orthonormal_columns(presences):
    x, y = 6 + 0.7 * presences.x, presences.a.to_numpy()
    basis = np.linalg.qr(np.vander(x, 3, increasing=True))[0] * np.sqrt(len(x))

    def objective(beta):
        return np.logaddexp(0, basis @ beta).sum() - y @ basis @ beta + 0.5 * (beta[1:] ** 2).sum() / 2.5**2

    p = special.expit(basis @ optimize.minimize(objective, np.zeros(3)).x)
    covariance = np.linalg.inv(basis.T * p * (1 - p) @ basis + np.diag([0, 1, 1]) / 2.5**2)
    found = jsdm.fit("a ~ x + I(x^2)", presences.assign(x=x), family="binomial").predict(type="link", se_fit=True)
    np.testing.assert_allclose(found.est, special.logit(p), atol=1e-3)
    np.testing.assert_allclose(found.se, np.sqrt((basis @ covariance * basis).sum(axis=1)), rtol=1e-3)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("poly(x, 2)", "I(x^2) + x"),
        ("x * w", "w * x"),
        ("x * f", "x * f"),
        ("f * ns(x, 2)", "f * ns(x, 2)"),
        ("f * poly(x, 2)", "f * (x + I(x^2))"),
    ],
)
def test_moving_a_covariate_changes_nothing(presences, first, second):
    moved = presences.assign(x=280 + 4 * presences.x, w=presences.w - 9)
    one, other = (
        jsdm.fit(f"traits(a, b, c) ~ {fixed} + latent(1 | .row)", data, family="binomial")
        for fixed, data in ((first, presences), (second, moved))
    )
    assert other.llf == pytest.approx(one.llf, abs=1e-3)
    np.testing.assert_allclose(*(fit.predict(se_fit=True)[["est", "se"]] for fit in (one, other)), atol=1e-3)


def test_separation_is_still_named_beside_an_interaction(presences):
    absent = presences.assign(a=presences.a.where(presences.f != "q", 0))
    centred, fit = (
        jsdm.fit("traits(a, b, c) ~ x * f", absent.assign(x=absent.x + zero), family="binomial") for zero in (0, 2000)
    )
    np.testing.assert_allclose(*(f.predict(type="link", se_fit=True).se for f in (centred, fit)), rtol=1e-3)
    assert "separate the responses of 'a'" in str(fit.check()).replace("\n  ", " ")


@pytest.mark.parametrize("fixed", ["1 + shared(x) + x:size", "0 + shared(1) + size + shared(x) + x:size"])
def test_moving_an_attribute_leaves_the_fourth_corner_alone(presences, fixed):
    sizes = pd.DataFrame({"size": [1.0, -1.0, 0.5]}, list("abc"))
    near, far = (
        jsdm.fit(
            f"traits(a, b, c) ~ {fixed}",
            presences.assign(x=presences.x + zero),
            family="binomial",
            column_data=sizes + zero,
        )
        for zero in (0, 30)
    )
    assert far.params["x:size"] == pytest.approx(near.params["x:size"], abs=1e-4)
    assert far.bse["x:size"] == pytest.approx(near.bse["x:size"], rel=1e-3)
