"""The choice of families, the checks on responses, and which parameters traits share."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.genmod import families as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

import jsdm
from jsdm.families import get_family

rng = np.random.default_rng(0)
X = rng.normal(size=200)
POSITIVE = pd.DataFrame({"x": X, "a": rng.gamma(2, np.exp(X / 2)), "b": rng.gamma(4, 1, 200)})


def classes(*cutpoints, centre=0.0):
    return np.searchsorted(cutpoints, centre + X + rng.normal(size=200))


def family_parameters(data, **options):
    fit = jsdm.fit("traits(-x) ~ x", data, **options)
    return fit.params.iloc[len(fit.fe_params) :]


@pytest.mark.parametrize(
    ("family", "values", "fitting"),
    [
        ("poisson", [1, 2, 2.5], "gamma"),
        ("nbinom2", [1, 2, -1], "gaussian"),
        ("binomial", [0, 1, 3], "poisson"),
        ("binomial", [0, 1, 0.25], "ordered_beta"),
        ("truncated_poisson", [1, 2, 0], "poisson"),
        ("zi_nbinom2", [0, 2, 2.9999999999999996], "tweedie"),
        ("gamma", [1.5, 2.5, 0], "tweedie"),
        ("lognormal", [1.5, 2.5, -2], "student"),
        ("beta", [0.2, 0.4, 1], "ordered_beta"),
        ("ordered_beta", [0, 0.5, 45], "tweedie"),
        ("delta_gamma", [0, 1, -0.5], "gaussian"),
    ],
)
@pytest.mark.parametrize("wide", [True, False])
def test_a_response_out_of_range_names_its_trait_its_row_and_a_family_that_fits(family, values, fitting, wide):
    data = pd.DataFrame({"fine": [0.1, 3, 2, -1], "odd": [np.nan, *values]}, ["p", "q", "r", "s"])
    data = data if wide else data.melt(var_name="trait").set_axis([*"abcdpqrs"]).iloc[::-1]
    formula = "traits(fine, odd) ~ 1" if wide else "value ~ 0 + trait"
    with pytest.raises(jsdm.JsdmError, match=rf"'odd' has the value {float(values[2])} in row s.*fits: .*{fitting}"):
        jsdm.fit(formula, data, family={"fine": "gaussian", "odd": family})
    jsdm.Model.from_formula(formula, data, family={"fine": "gaussian", "odd": fitting})


def test_bad_trials_are_named():
    data = pd.DataFrame({"s": [1, 2, 3], "f": [4, -1, 2]})
    with pytest.raises(jsdm.JsdmError, match=r"2\.0 successes and -1\.0 failures in row 1"):
        jsdm.fit("cbind(s, f) ~ 1", data, family="betabinomial")
    with pytest.raises(jsdm.JsdmError, match=r"'seeds' has trials.*not 'poisson'"):
        jsdm.fit("traits(seeds=cbind(s, f)) ~ 1", data.abs(), family="poisson")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "gama"}, "gamma"),
        ({"family": "gamma", "link": "logit"}, "no 'logit' link"),
        ({"family": sm.Gamma()}, "no 'inversepower' link"),
        ({"family": {"a": "gamma"}}, "no entry for the traits 'b'"),
        ({"family": "ordinal"}, "classes, and the limit is 30.*gamma"),
        ({"family": "gamma", "dispersion": None}, "no trait is Gaussian"),
        ({"family": "gamma", "reml": True}, "every trait is Gaussian"),
    ],
)
def test_unusable_options_are_explained(options, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.fit("traits(a, b) ~ x", POSITIVE, **options)


@pytest.mark.parametrize(
    ("given", "name", "link"),
    [
        (sm.Gaussian(), "gaussian", None),
        (sm.Poisson(), "poisson", None),
        (sm.NegativeBinomial(alpha=2), "nbinom2", None),
        (sm.Binomial(sm.links.CLogLog()), "binomial", "cloglog"),
        (sm.Binomial(sm.links.Probit()), "binomial", "probit"),
        (sm.Gamma(sm.links.Log()), "gamma", None),
        (sm.Tweedie(var_power=1.5), "tweedie", None),
    ],
)
def test_a_statsmodels_family_supplies_its_name_and_link(given, name, link):
    assert get_family(given) == get_family(name, link)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"family": "tweedie"}, ["phi[a]", "phi[b]", "power"]),
        ({"family": "student"}, ["sigma[a]", "sigma[b]", "df"]),
        ({"family": "student", "dispersion": "shared"}, ["sigma", "df"]),
        ({"family": "lognormal"}, ["sigma[a]", "sigma[b]"]),
        ({"family": {"a": sm.Gamma(sm.links.Log()), "b": "gaussian"}}, ["phi[a]", "sigma[b]"]),
    ],
)
def test_traits_share_only_what_they_should(options, names):
    assert family_parameters(POSITIVE, **options).index.tolist() == names


def test_cutpoints_are_shared_by_species_on_one_scale_even_if_rare():
    cover = pd.DataFrame({"x": X} | {f"s{i}": classes(0, 1, 2, centre=1 - 0.8 * i) for i in range(6)})
    assert cover.s5.max() < 3
    assert family_parameters(cover, family="ordinal").index.tolist() == ["cut2", "cut3"]
    own = family_parameters(cover, family="ordinal", dispersion="trait")
    assert len(own) == (cover.drop(columns="x").nunique() - 2).sum()


def test_traits_on_their_own_scales_have_their_own_cutpoints():
    data = pd.DataFrame({"x": X, "a": classes(-0.5, 0.5), "b": classes(-1.5, -0.5, 0.5, 1.5)})
    names = family_parameters(data, family="ordinal").index.tolist()
    assert names == ["cut2[a]", "cut2[b]", "cut3[b]", "cut4[b]"]


@pytest.mark.parametrize("link", ["probit", "logit"])
def test_ordered_labels_give_the_cutpoints_of_statsmodels(link):
    y = pd.Categorical.from_codes(classes(-1, 0, 1.5), ["r", "+", "1", "2"], ordered=True)
    fit = jsdm.fit("y ~ x", {"y": y, "x": X}, family="ordinal", link=link, penalty=None)
    peer = OrderedModel(y.codes, X[:, None], distr=link).fit(method="newton", disp=False)
    cutpoints = peer.model.transform_threshold_params(peer.params)[1:-1]
    assert fit.llf == pytest.approx(peer.llf)
    assert fit.params.to_numpy() == pytest.approx([-cutpoints[0], peer.params[0], *cutpoints[1:] - cutpoints[0]], 1e-3)
    gaps = np.tril(np.ones((2, 2))) * np.exp(peer.params[2:])
    assert fit.bse.to_numpy()[2:] ** 2 == pytest.approx(np.diag(gaps @ peer.cov_params()[2:, 2:] @ gaps.T), rel=1e-3)


@pytest.mark.parametrize("family", ["zi_poisson", "nbinom1", "tweedie", "delta_gamma", "ordered_beta"])
def test_a_species_absent_from_one_treatment_is_penalised_and_finite(family):
    counts = np.random.default_rng(1).poisson(2.0, (2, 60)) / (20 if family == "ordered_beta" else 1)
    treated = np.arange(60) % 2
    data = {"common": counts[0], "picky": counts[1] * treated, "treated": treated}
    fit = jsdm.fit("traits(common, picky) ~ treated", data, family=family)
    assert list(fit.penalised) == ["picky"]
    assert fit.bse_fe.max() < 10


@pytest.mark.parametrize("family", ["delta_gamma", "delta_lognormal", "ordered_beta"])
def test_species_with_too_few_amounts_borrow_a_dispersion(family):
    amounts = np.random.default_rng(2).beta(2, 5, (2, 40)) * (np.arange(40) < [[30], [12]])
    data = {
        "common": amounts[0],
        "patchy": amounts[1],
        "once": np.eye(40)[3] / 5,
        "alike": (np.arange(40) % 9 == 0) / 4,
    }
    with pytest.warns(UserWarning, match="'patchy', 'once'.* 'alike' share one dispersion"):
        fit = jsdm.fit("traits(common, patchy, once, alike) ~ 1", data, family=family)
    assert fit.converged
    assert fit.params.filter(like="[patchy,once,alike]").item() < 100
    assert fit.bse_fe.between(0.03, 2).all()
