"""Species' slopes as tables, and community models that fit well and still mislead."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress

import jsdm

SPECIES = [f"y{j}" for j in range(20)]
ALL = "traits(starts_with('y')) ~ "
SIZES = pd.DataFrame({"species": SPECIES, "size": np.random.default_rng(9).normal(size=20)})


def survey(spread=0.5, loadings=0.0, sites=60, seed=0):
    """Counts whose slopes on x rise with size, and differ by `spread` besides."""
    rng = np.random.default_rng(seed)
    x, scores = rng.normal(size=(2, sites, 1))
    eta = 1 + x * (0.3 * SIZES["size"].to_numpy() + spread * rng.normal(size=20)) + scores * loadings
    return pd.DataFrame(rng.poisson(np.exp(eta)), columns=SPECIES).assign(x=x, site=range(sites))


def corner(right, data, **options):
    return jsdm.fit(ALL + "shared(x) + x:size" + right, data, family="poisson", column_data=SIZES, **options)


def reasons(fit, topic):
    return [reason for reason in fit.check(thorough=False).reasons if reason.topic == topic]


def test_coefficients_are_those_of_separate_regressions():
    import statsmodels.api as sm

    data = survey()
    table = jsdm.fit(ALL + "x", data, family="poisson").extract_coefficients(alpha=0.1)
    own = sm.GLM(data["y3"], sm.add_constant(data["x"]), sm.families.Poisson()).fit()
    expected = np.column_stack([own.params, own.bse, own.conf_int(0.1)])
    np.testing.assert_allclose(table[table["trait"] == "y3"].iloc[:, 2:], expected, atol=1e-3)


def test_a_fourth_corner_without_a_random_slope_is_a_caution():
    plain, mixed = corner("", survey()), corner("+ (0 + x | trait)", survey())
    assert [reason.subjects for reason in reasons(plain, "fourth corner")] == [("x",)]
    assert mixed.check().ok
    (row,) = mixed.extract_fourth_corner().itertuples()
    assert (row.attribute, row.covariate) == ("size", "x")
    free = jsdm.fit(ALL + "x", survey(), family="poisson").fe_params.filter(like=":x")
    line = linregress(SIZES["size"], free)
    assert (row.estimate, row.se) == pytest.approx((line.slope, line.stderr), rel=0.1)
    assert row.se > 3 * plain.extract_fourth_corner()["se"].item()


def test_a_vanished_random_slope_beside_latent_axes_is_a_caution():
    fit = corner("+ (0 + x | trait) + latent(1 | site, unique=False)", survey(0, np.linspace(-1, 1, 20), seed=1))
    assert [reason.severity for reason in reasons(fit, "fourth corner")] == ["caution"]
    fit = corner("+ (0 + x | trait) + latent(1 | site, unique=False)", survey(0.5, np.linspace(-1, 1, 20)))
    assert [reason.severity for reason in reasons(fit, "fourth corner")] == ["note"]


def test_the_refusal_of_free_slopes_leads_to_a_sound_fourth_corner():
    with pytest.raises(jsdm.JsdmError, match=r"shared\(x\) in place of x, and add \(0 \+ x \| trait\)"):
        jsdm.fit(ALL + "x + x:size", survey(), family="poisson", column_data=SIZES)


def test_the_labels_of_column_data_can_group_a_random_slope():
    by_label = corner("+ (0 + x | species)", survey())
    assert by_label.llf == pytest.approx(corner("+ (0 + x | trait)", survey()).llf, abs=1e-6)
    assert "(0 + x | species)" in str(by_label.summary()).split("Random effects")[1]


@pytest.mark.parametrize(("most", "remedy"), [(1, "binomial"), (1000, "nbinom2")])
def test_a_forgotten_family_is_a_caution(most, remedy):
    data = pd.DataFrame(np.random.default_rng(0).poisson(0.8, (50, 2)).clip(0, most), columns=["y1", "y2"])
    (found,) = reasons(jsdm.fit(ALL + "1", data.assign(y3=np.arange(50))), "family")
    assert found.subjects == ("y1", "y2")
    assert remedy in found.message


@pytest.mark.filterwarnings("error::jsdm.JsdmWarning")
def test_means_far_above_the_data_get_a_warning_that_its_remedy_clears():
    data = survey(0, np.linspace(-1, 1, 20))
    data["y0"] = np.where(data["y19"] > data["y19"].quantile(0.8), 50, 0)
    formula = ALL + "latent(1 | site, unique=False)"
    fit = jsdm.fit(formula, data, family="nbinom2")
    fit.predict()
    with pytest.warns(jsdm.JsdmWarning, match="'y0' are .* times the observed"):
        assert fit.predict({"plot": 1}).est.xs("y0", level="trait").item() > 10 * data["y0"].mean()
    assert reasons(fit, "means")[0].subjects == ("y0",)
    assert not reasons(jsdm.fit(formula, data, family="nbinom2", penalty=1), "means")


def test_one_new_site_and_a_family_can_be_written_as_in_r():
    fit = jsdm.fit(ALL + "x", survey(), family="negative.binomial")
    assert fit.llf == jsdm.fit(ALL + "x", survey(), family="nbinom2").llf
    pd.testing.assert_frame_equal(fit.predict({"x": 0.5}), fit.predict({"x": [0.5]}))
