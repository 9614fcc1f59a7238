"""Sequencing counts, millions of trials and tiny proportions fit as well as ordinary data."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jsdm
from jsdm.families.proportions.betabinomial_cdf import betabinomial_cdf

ROWS = 80
GOLDEN = (np.sqrt(5) - 1) / 2


def table(family, magnitude, rows=ROWS):
    """Evenly spread quantiles in place of random draws, so that R's figures hold under any NumPy."""
    x = np.linspace(-1, 1, rows)
    group = np.arange(rows) % 8
    quantile = (np.arange(1, rows + 1) * GOLDEN) % 1
    mean = np.exp(0.5 * x + 0.6 * np.sin(group))
    shape = 2 * mean if family in ("nbinom1", "beta") else 2
    y = magnitude * mean * stats.gamma.ppf(quantile, shape) / shape
    if family in ("poisson", "binomial"):
        y = magnitude * mean + np.sqrt(magnitude * mean) * special.ndtri(quantile)
    return pd.DataFrame({"y": y if family == "beta" else y.round(), "x": x, "group": group, "trials": 1e9})


def fit(family, data, term=""):
    response = "cbind(y, trials - y)" if family.endswith("binomial") else "y"
    return jsdm.fit(f"{response} ~ x {term}", data, family=family, penalty=None)


# glmmTMB's log-likelihood, standard error of the slope and phi, from starts of the right magnitude
REFERENCES = {
    ("beta", 1e-6, ""): (1019.7767, 0.1307, 1.359e06),
    ("beta", 1e-6, "+ (1 | group)"): (1029.6905, 0.1152, 2.195e06),
    ("beta", 1e-9, ""): (1572.3973, 0.1307, 1.36e09),
    ("beta", 1e-9, "+ (1 | group)"): (1582.3113, 0.1152, 2.194e09),
    ("betabinomial", 100, ""): (-456.0565, 0.132, 1.37e07),
    ("betabinomial", 100, "+ (1 | group)"): (-449.5055, 0.1214, 1.973e07),
    ("betabinomial", 1e7, ""): (-1376.9352, 0.1329, 133.4),
    ("betabinomial", 1e7, "+ (1 | group)"): (-1370.4896, 0.1226, 190),
    ("nbinom1", 1e6, ""): (-1190.7050, 0.1307, 7.356e05),
    ("nbinom1", 1e6, "+ (1 | group)"): (-1180.7912, 0.1152, 4.556e05),
    ("nbinom1", 1e9, ""): (-1743.3253, 0.1307, 7.356e08),
    ("nbinom1", 1e9, "+ (1 | group)"): (-1733.4115, 0.1152, 4.55e08),
    ("nbinom2", 1e9, ""): (-1744.0857, 0.1497, 1.614),
    ("nbinom2", 1e9, "+ (1 | group)"): (-1735.6397, 0.1334, 2.243),
}


@pytest.mark.parametrize(("family", "magnitude", "term"), REFERENCES)
def test_extreme_magnitudes_give_glmmtmbs_fit(family, magnitude, term):
    llf, se, phi = REFERENCES[family, magnitude, term]
    found = fit(family, table(family, magnitude), term)
    assert found.llf == pytest.approx(llf, abs=1e-3)
    assert found.bse["x"] == pytest.approx(se, rel=0.01)
    assert found.params["phi"] == pytest.approx(phi, rel=0.01)
    assert found.check().table.empty
    assert found.residuals(seed=0).std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("family", ["poisson", "nbinom2", "truncated_nbinom2"])
def test_thousands_of_counts_in_the_billions_converge_to_the_poisson_fit(family):
    data = table("poisson", 1e9, rows=4000)
    found = jsdm.fit("y ~ x + factor(group)", data, family=family, penalty=None)
    mean = found.fittedvalues.to_numpy()
    # At such means the saddlepoint approximation is exact to 1e-10.
    deviance = data.y * np.log1p((data.y - mean) / mean) - (data.y - mean)
    assert found.converged
    assert found.llf == pytest.approx((-deviance - 0.5 * np.log(2 * np.pi * data.y)).sum(), abs=0.01)


@pytest.mark.parametrize("family", ["nbinom1", "betabinomial", "beta"])
def test_traits_of_very_different_magnitudes_get_the_fits_that_they_have_alone(family):
    magnitudes = np.geomspace(1e-9, 1e-2, 4) * (1 if family == "beta" else 1e10)
    tables = [table(family, magnitude).assign(trait=f"t{i}") for i, magnitude in enumerate(magnitudes)]
    response = "cbind(y, trials - y)" if family == "betabinomial" else "y"
    joint = jsdm.fit(f"{response} ~ 0 + trait + trait:x", pd.concat(tables), family=family, penalty=None)
    assert joint.llf == pytest.approx(sum(fit(family, data).llf for data in tables), abs=1e-5)


@pytest.mark.parametrize("size", [1, 199, 201, 20_000])
@pytest.mark.parametrize("phi", [0.01, 30, 1e3, 1e6, 1e14])
@pytest.mark.parametrize("mean", [1e-4, 0.3, 0.98])
def test_the_betabinomial_cdf_is_the_sum_of_its_probabilities(size, phi, mean):
    a = mean * phi
    b = phi - a
    k = np.arange(size)
    logs = np.append(0, np.cumsum(np.log((size - k) * (k + a) / ((k + 1) * (size - k - 1 + b)))))
    expected = special.softmax(logs).cumsum()
    y = np.append(np.searchsorted(expected, np.linspace(1e-6, 1 - 1e-6, 20)), [0, size // 2, size - 1, size])
    assert betabinomial_cdf(y, size, a, b) == pytest.approx(expected[y], abs=1e-8)


def test_the_betabinomial_of_very_many_trials_is_the_beta():
    share = np.linspace(0.01, 0.99, 9)
    assert betabinomial_cdf(share * 1e12, 1e12, 2.0, 5.0) == pytest.approx(stats.beta.cdf(share, 2, 5), abs=1e-9)


def test_the_length_of_an_axis_has_its_standard_error_when_counts_fix_its_scores_exactly():
    scores = special.ndtri((np.arange(ROWS) + 0.5) / ROWS)
    data = pd.DataFrame(np.round(1e8 * np.exp(np.outer(scores, [0.3, 0.5, 0.8]))), columns=list("abc"))
    found = jsdm.fit("traits(a, b, c) ~ latent(1 | .row, unique=False)", data, family="poisson", penalty=None)
    assert (found.bse / found.params.abs()).iloc[3:].tolist() == pytest.approx([(2 * ROWS) ** -0.5] * 3, rel=0.01)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_of_tweedie_amounts_change_only_the_jacobian(unit, seed):
    rng = np.random.default_rng(seed)
    eta = np.linspace(-1, 1, 4) + np.outer(rng.normal(size=60), [0.3, 0.5, -0.8, 0.2]) + rng.normal(0, 0.5, (60, 4))
    data = pd.DataFrame(rng.gamma(rng.poisson(30 * np.exp(eta / 2)), np.exp(eta / 2) / 30), columns=list("abcd"))
    x = rng.normal(size=len(data))
    formula = "traits(a:d) ~ x + latent(1 | .row, d=1)"
    plain, scaled = (jsdm.fit(formula, (data * u).assign(x=x), family="tweedie") for u in (1, unit))
    assert scaled.llf + data.size * np.log(unit) == pytest.approx(plain.llf, abs=1e-3)
