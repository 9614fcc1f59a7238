"""Requests that users make without a second thought, and that must simply work."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import jsdm
from jsdm.results.checks.reason import figure
from tests.support.models import TRAITS, as_family, wide_data
from tests.support.sources import EXAMPLES


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_regression_for_each_of_many_species_on_its_own_rows(family):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"trait": np.arange(1000) % 100, "x": rng.normal(size=1000), "value": rng.poisson(9, 1000)})
    fit = jsdm.fit("value ~ 0 + trait + trait:x", table, family=family)
    alone = jsdm.fit("value ~ x", table[table.trait == 7].drop(columns="trait"), family=family)
    assert fit.converged
    assert fit.params["trait[7]:x"] == pytest.approx(alone.params["x"], abs=1e-4)


@pytest.mark.parametrize("words", [("no", "yes"), ("N", "Y"), ("Absent", "present"), ("FALSE", "TRUE")])
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_response_in_words(words, dtype):
    seen = pd.Series([words[0]] * 30 + [words[1]] * 10 + [None], dtype=dtype)
    fit = jsdm.fit("seen ~ 1", {"seen": seen}, family="binomial")
    assert (fit.nobs, fit.predict().est[0]) == (40, pytest.approx(0.25, abs=1e-4))


def test_other_words_are_refused_with_the_way_to_say_which_counts():
    table = {"fate": ["alive"] * 30 + ["dead"] * 10}
    with pytest.raises(jsdm.JsdmError, match=r"I\(fate == 'dead'\)"):
        jsdm.fit("fate ~ 1", table, family="binomial")
    assert jsdm.fit("I(fate == 'dead') ~ 1", table, family="binomial").predict().est[0] == pytest.approx(0.25, abs=1e-4)


@pytest.mark.parametrize("family", ["poisson", "tweedie", "ordered_beta", "delta_gamma"])
@pytest.mark.parametrize("form", ["long", "wide"])
def test_a_list_of_presences_is_noticed_in_every_family_with_zeros(family, form):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(1, (30, 3)), columns=TRAITS)
    seen = counts.where(counts > 0) * (1 if family == "poisson" else 0.07)
    request = ("traits(a:c) ~ 1", seen) if form == "wide" else ("value ~ trait", seen.melt(var_name="trait").dropna())
    with pytest.raises(jsdm.JsdmError, match="fill=0"):
        jsdm.fit(request[0] + " + (1 | site)", request[1].assign(site=request[1].index % 30), family=family)


def test_a_range_has_an_interval_under_the_name_that_the_summary_prints():
    fit = jsdm.fit("t1 ~ 1 + spatial_indep(1 | location, coords=[x, ycoord])", jsdm.datasets.spatial_traits().wide)
    ends = fit.conf_int(parm=["spatial.range", "spatial.kappa"]).to_numpy()
    assert ends[0] == pytest.approx(np.sqrt(8) / ends[1, ::-1], rel=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_default_intervals_of_driven_axes(seed):
    """In some of these the covariate explains the axis wholly, and the loadings all but vanish."""
    data = wide_data(species=12, replicates=4, seed=seed)
    data[TRAITS] = as_family(data[TRAITS].to_numpy(), "tweedie")
    fit = jsdm.fit(
        "traits(a, b, c) ~ x + phylo_latent(species, lv=~z)", data, family="tweedie", **EXAMPLES["tree"].options
    )
    ends = fit.conf_int()
    assert ((ends.lower <= fit.params) & (fit.params <= ends.upper)).all()


@pytest.mark.filterwarnings("ignore::jsdm.JsdmWarning")
def test_a_profile_that_loses_the_mode_gives_no_traceback():
    data = wide_data(species=12, replicates=4)
    data[TRAITS] = as_family(1.5 * data[TRAITS].to_numpy(), "poisson") * (
        np.random.default_rng(0).random((48, 3)) > 0.3
    )
    fit = jsdm.fit("traits(a, b, c) ~ x + latent(1 | obs, unique=False) + (1 | species)", data, family="zi_poisson")
    names = fit.params.index[[0, 6]]
    ends = fit.conf_int(method="profile", parm=list(names))
    assert not ((ends.lower > fit.params[names]) | (ends.upper < fit.params[names])).any()


def test_a_heywood_fit_with_gaps_is_at_the_dense_maximum_and_is_not_called_flat():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 1)) + rng.normal(0, [0, 0.8, 0.8, 0.8], (60, 4))
    values[:, 1:3] += 0.5 * np.outer(rng.normal(size=60), [1, -1])
    values[rng.random(values.shape) < 0.2] = np.nan
    fit = jsdm.fit("traits(V1:V4) ~ 0 + latent(1 | .row)", values)

    def deviance(parameters):
        covariance = np.outer(parameters[:4], parameters[:4]) + np.diag(parameters[4:] ** 2)
        total = 0
        for seen in np.unique(~np.isnan(values), axis=0):
            rows = values[(~np.isnan(values) == seen).all(axis=1)][:, seen]
            total += (
                np.sum(stats.multivariate_normal.logpdf(rows, cov=covariance[np.ix_(seen, seen)])) if seen.any() else 0
            )
        return -total

    assert fit.llf == pytest.approx(-optimize.minimize(deviance, np.full(8, 0.7)).fun, abs=1e-4)
    assert set(fit.check().table.topic) == {"heywood"}


def test_numbers_in_a_verdict_are_short():
    assert [figure(value) for value in (2.345, 1238.4, 3e200)] == ["2.35", "1,238", "3e+200"]
