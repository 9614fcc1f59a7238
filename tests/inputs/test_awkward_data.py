"""Data as users hold them in memory give the right fit, or a message that names the column."""

import math
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jsdm
from jsdm import JsdmError, JsdmWarning

RNG = np.random.default_rng(7)
DATA = pd.DataFrame(
    {
        "plot": np.repeat([f"p{i}" for i in range(8)], 3),
        "x": RNG.normal(size=24).round(3),
        "wet": np.arange(24) % 2 == 0,
        "soil": np.tile(["clay", "peat", "sand"], 8),
        **dict(zip("abc", RNG.poisson(np.exp(1 + np.repeat(RNG.normal(size=8), 3) * 0.7), (3, 24)))),
    }
)
WIDE = "traits(a, b, c) ~ x + wet + soil + (1 | plot)"
LONG = "value ~ 0 + trait + trait:(x + wet + soil) + (1 | plot)"


def stacked(data):
    return data.melt([name for name in data if name not in "abc"], var_name="trait")


def with_cell(name, value):
    return DATA.assign(**{name: [*DATA[name][:4], value, *DATA[name][5:]]})


@pytest.fixture(scope="module")
def llf():
    return jsdm.fit(WIDE, DATA).llf


@pytest.mark.parametrize(
    "data",
    [
        DATA.convert_dtypes(),
        DATA.astype(object),
        DATA.astype({"plot": "category", "soil": "string", "a": "uint8", "b": "float32", "wet": "category"}),
        DATA.assign(soil=pd.Categorical(DATA.soil, ["unused", "sand", "peat", "clay"])),
        DATA.assign(plot=np.repeat(pd.date_range("2020-01-01", periods=8), 3)),
        DATA.iloc[::-1, ::-1],
        DATA.set_axis(["same"] * 24),
        DATA.set_index(["plot", "soil"], drop=False),
        DATA.to_dict("list"),
        DATA.to_records(index=False),
        pl.DataFrame(DATA.to_dict("list")),
        pl.LazyFrame(DATA.to_dict("list")).cast({"plot": pl.Categorical, "soil": pl.Enum(["sand", "peat", "clay"])}),
    ],
)
def test_every_container_and_dtype_gives_the_same_fit(data, llf):
    before = data.copy(deep=True) if isinstance(data, pd.DataFrame) else None
    fit = jsdm.fit(WIDE, data)
    assert fit.llf == pytest.approx(llf, abs=1e-6)
    assert len(fit.fittedvalues) == 72
    if before is not None:
        pd.testing.assert_frame_equal(data, before)


def test_a_plain_array_has_numbered_columns():
    fit = jsdm.fit("V2 ~ V1", DATA[["x", "a"]].to_numpy())
    np.testing.assert_allclose(fit.fe_params, np.polyfit(DATA.x, DATA.a, 1)[::-1], atol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.iloc[:0], "no rows. Check"),
        (DATA.iloc[:1], "'a', 'b', 'c' never varies.*more data"),
        (DATA.assign(a=np.nan, b=None, c=pd.NA), "'a', 'b', 'c' has no values.*more data"),
        (with_cell("a", np.inf), "'(a|value)' is infinite.*row 4. Correct"),
        (with_cell("x", -np.inf), "x is infinite.*Correct"),
        (with_cell("a", "few"), "'(a|value)' must hold numbers, but has 'few'. Correct"),
        (with_cell("x", "<0.1"), "'x' holds numbers and also '<0.1'. Make it numeric"),
        (DATA.assign(x=["0", "1", "2", "n.d."] * 6), "'x' holds numbers and also 'n.d.'"),
        (DATA.assign(x=["0,5", "1,5", "2.5"] * 8), "'x' holds numbers stored as text"),
        (with_cell("x", [1, 2]), "'x' must hold one real number"),
        (with_cell("x", np.nan), "'x' is missing.*missing='drop'"),
        (with_cell("plot", None), "'plot' is missing.*row 4. Fill it in"),
        (with_cell("plot", " "), "'plot' is missing.*row 4. Fill it in"),
        (with_cell("soil", "Peat "), "'soil' has 'Peat ', 'peat', which look like one label"),
        (DATA.assign(plot="p"), "'plot' has only one level.*Leave"),
        (DATA.assign(soil="clay"), "soil has only one level.*Leave"),
        (DATA.rename(columns={"soil": "Soils"}), "no column 'soil'. Did you mean 'Soils'"),
    ],
)
def test_unusable_data_get_the_column_and_the_remedy(data, message, family):
    for formula, table in ((WIDE, data), (LONG, stacked(data))):
        with pytest.raises(JsdmError, match=message):
            jsdm.fit(formula, table, family=family)


@pytest.mark.parametrize("value", [0, 3, np.nan])
def test_a_constant_or_empty_trait_is_named_and_the_others_are_fitted(value):
    with pytest.warns(JsdmWarning, match="Left out.*'c'"):
        fit = jsdm.fit(WIDE, DATA.assign(c=value), family="poisson")
    assert fit.llf == pytest.approx(jsdm.fit(WIDE.replace(", c", ""), DATA, family="poisson").llf)


def test_one_trait_is_an_ordinary_regression():
    expected = np.polyfit(DATA.x, DATA.a, 1)[::-1]
    np.testing.assert_allclose(jsdm.fit("traits(a) ~ x", DATA).fe_params, expected, atol=1e-6)
    with pytest.raises(JsdmError, match="d=2 is more than the 1 traits"):
        jsdm.fit("traits(a) ~ latent(1 | plot, d=2)", DATA)


def test_a_model_without_coefficients_has_a_mean_of_one():
    expected = -24 - sum(math.lgamma(count + 1) for count in DATA.a)
    assert jsdm.fit("a ~ 0", DATA, family="poisson").llf == pytest.approx(expected)


def test_labels_that_differ_only_in_case_are_kept_apart_in_a_categorical(llf):
    genotypes = pd.Categorical(["AA", "Aa", "aa"] * 8)
    assert jsdm.fit(WIDE, DATA.assign(soil=genotypes)).llf == pytest.approx(llf)


def test_a_column_of_totals_is_not_taken_for_a_species():
    data = DATA[list("abc")].assign(Total=DATA.a + DATA.b + DATA.c)
    with pytest.raises(JsdmError, match="Add -Total"):
        jsdm.fit("traits(everything()) ~ 1", data)
    assert len(jsdm.fit("traits(everything(), Total) ~ 1", data).traits) == 4


def test_a_list_of_presences_is_not_taken_for_the_whole_survey():
    full = stacked(DATA[list("abc")].assign(site=[f"s{i}" for i in range(24)]))
    seen, formula = full[full.value > 0], "value ~ 0 + trait + (1 | site)"
    for data, family in ((seen, "poisson"), (seen.assign(value=1), "binomial")):
        with pytest.raises(JsdmError, match=r"only presences.*fill=0"):
            jsdm.fit(formula, data, family=family)
    with pytest.warns(JsdmWarning, match="only presences"):
        jsdm.fit(formula, jsdm.to_long(seen, fill=np.nan), family="poisson")
    with pytest.warns(JsdmWarning, match="no record"):
        filled = jsdm.to_long(seen, full[["site"]].drop_duplicates(), fill=0)
    assert jsdm.fit(formula, filled, family="poisson").llf == pytest.approx(
        jsdm.fit(formula, full, family="poisson").llf
    )


def test_names_and_labels_from_the_data_are_never_run():
    calls = []
    names = {"a": "trap()", "b": "`+trap()+`", "c": "{trap()}"}
    data = DATA.rename(columns=names | {"x": "I(trap())"}).assign(soil=["trap()", "${trap()}", "Q(trap())"] * 8)

    def trap():
        calls.append(1)

    fit = jsdm.fit("traits(contains('trap'), -`I(trap())`) ~ `I(trap())` + wet + soil + (1 | plot)", data)
    assert "trap()" in str(fit.summary()) and len(fit.predict(data)) == 72
    assert list(fit.traits) == list(names.values()) and not calls


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["x", "soil", "poly(x, 2)", "scale(x):wet", "shared(I(x^3))"]), max_size=2, unique=True),
    st.sampled_from(["(1 | plot)", "indep({} | plot)", "latent({} | plot, unique=False)"]),
    st.sampled_from(["gaussian", "poisson"]),
    st.sets(st.integers(0, 23), max_size=3),
    st.permutations(range(72)),
)
def test_a_wide_formula_and_its_long_form_fit_alike(fixed, term, family, gaps, order):
    data = DATA.assign(b=DATA.b.mask(DATA.index.isin(gaps)))
    slopes = [part[7:-1] if part.startswith("shared") else f"trait:{part}" for part in fixed]
    with warnings.catch_warnings(action="ignore", category=JsdmWarning):
        wide = jsdm.fit(" + ".join(["traits(a, b, c) ~ 1", *fixed, term.format(1)]), data, family=family)
        formula = " + ".join(["value ~ 0 + trait", *slopes, term.format("0 + trait")])
        long = jsdm.fit(formula, stacked(data).iloc[order], family=family)
    assert long.llf == pytest.approx(wide.llf, abs=1e-5)
    pd.testing.assert_series_equal(long.fe_params, wide.fe_params, atol=2e-3, check_like=True)
