"""The interval for a single new observation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import jsdm
from jsdm.families import FAMILIES
from tests.support.models import as_family, wide_data


def test_it_is_the_prediction_interval_of_least_squares():
    data = wide_data(species=400)
    found = jsdm.fit("a ~ x", data, reml=True).predict({"x": [0, 3]}, se_fit=True)
    expected = smf.ols("a ~ x", data).fit().get_prediction({"x": [0, 3]}).conf_int(obs=True)
    assert found[["obs_lower", "obs_upper"]].to_numpy() == pytest.approx(expected, abs=0.005)  # t against z


def test_imputed_traits_are_covered():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(600, 1)) * [1, 0.8, 0.6, -0.7] + rng.normal(0, 0.7, (600, 4))
    hidden = rng.random(truth.shape) < 0.25
    fit = jsdm.fit("traits(V1:V4) ~ 1 + latent(1 | .row, unique=False)", np.where(hidden, np.nan, truth))
    found = fit.predict(se_fit=True)[hidden.ravel()]
    covered = (found.obs_lower < truth[hidden]) & (truth[hidden] < found.obs_upper)
    assert covered.mean() == pytest.approx(0.95, abs=0.025)


def test_counts_get_their_own_quantiles():
    table = pd.DataFrame({"y": np.random.default_rng(0).poisson(6, 20_000)})
    found = jsdm.fit("y ~ 1", table, family="poisson").predict(table[:1], observation=True)
    assert found[["obs_lower", "obs_upper"]].iloc[0].tolist() == list(stats.poisson.interval(0.95, table.y.mean()))


@pytest.mark.parametrize("family", FAMILIES)
def test_it_holds_the_simulations_of_every_family(family):
    data = wide_data(species=200, replicates=5)
    data["a"] = as_family(data.a.to_numpy(), family)
    response = "cbind(a, 6 - a)" if family == "betabinomial" else "a"
    fit = jsdm.fit(f"{response} ~ x + (1 | species)", data, family=family)
    new = {"x": [0.5], "a": [3]}
    lower, upper = fit.predict(new, observation=True, alpha=0.2)[["obs_lower", "obs_upper"]].iloc[0]
    draws = fit.simulate(20_000, seed=0, newdata=new).iloc[0] / (6 if family == "betabinomial" else 1)
    assert max((draws < lower).mean(), (draws > upper).mean()) < 0.11
    assert min((draws <= lower).mean(), (draws >= upper).mean()) > 0.09


def test_it_has_no_link_scale():
    with pytest.raises(jsdm.JsdmError, match="type='response'"):
        jsdm.fit("a ~ x", wide_data("poisson"), family="poisson").predict(type="link", observation=True)
