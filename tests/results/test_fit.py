"""The surface of `Fit`: its public names, `update`, and the record of its method."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jsdm
from jsdm.design.method import Choice
from jsdm.results.fit import state_of
from jsdm.results.refit import refit
from tests.support.models import random_tree, wide_data

ABC = "traits(a, b, c) ~ "
TREE = random_tree([f"s{i:03}" for i in range(20)], np.random.default_rng(0))
DATA = wide_data("poisson", species=20)


@pytest.fixture(scope="module")
def fit():
    return jsdm.fit(ABC + "scale(x) + (1 | year) + phylo_indep(1 | species)", DATA, family="poisson", tree=TREE)


def test_every_public_name_is_documented_on_one_flat_class(fit):
    assert jsdm.Fit.__mro__ == (jsdm.Fit, object)
    assert [name for name in dir(fit) if name[0] != "_" and not getattr(jsdm.Fit, name).__doc__] == []


@pytest.mark.parametrize(
    ("change", "formula"),
    [
        (". ~ . + z", ABC + "scale(x) + z + (1 | year) + phylo_indep(1 | species)"),
        ("~ . - scale(x)", ABC + "1 + (1 | year) + phylo_indep(1 | species)"),
        (". ~ . - (1|year) + offset(z)", ABC + "scale(x) + offset(z) + phylo_indep(1 | species)"),
        ("traits(a, c) ~ .", "traits(a, c) ~ scale(x) + (1 | year) + phylo_indep(1 | species)"),
        (". ~ z + phylo_dep(1 | species)", ABC + "z + phylo_dep(1 | species)"),
    ],
)
def test_update_gives_the_fit_of_the_formula_written_out(fit, change, formula):
    expected = jsdm.fit(formula, DATA, family="poisson", tree=TREE)
    pd.testing.assert_series_equal(fit.update(change).params, expected.params)


def test_update_may_remove_the_term_that_used_an_object(fit):
    expected = jsdm.fit(ABC + "scale(x) + (1 | year)", DATA, family="poisson")
    assert fit.update(". ~ . - phylo_indep(1|species)").llf == expected.llf


def test_update_learns_afresh_from_new_data_options_and_objects(fit):
    other = random_tree([f"s{i:03}" for i in range(20)], np.random.default_rng(1))
    part = DATA.iloc[15:]
    before = fit.params
    expected = jsdm.fit(fit.formula, part, family="nbinom2", tree=other)
    found = pickle.loads(pickle.dumps(fit)).update(data=part, family="nbinom2", tree=other)
    pd.testing.assert_series_equal(found.params, expected.params)
    pd.testing.assert_series_equal(fit.params, before)


def test_update_finds_a_new_name_among_the_callers_variables(fit):
    degree = 2
    assert len(fit.update(". ~ . + poly(z, degree)").fe_params) == len(fit.fe_params) + 3 * degree


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("x", "+ shared(1)", "x + shared(1)"),
        ("shared(1) + x", "- shared(1)", "x"),
        ("0 + x", "+ z", "0 + x + z"),
        ("x", "- 1", "0 + x"),
        ("0 + x", "+ 1", "x"),
        ("x", "- x", "1"),
        ("1", "- 1 + x", "0 + x"),
        ("x * z", "- z:x", "x + z"),
    ],
)
def test_update_treats_the_intercept_as_the_written_formula_would(old, change, new):
    found = jsdm.fit(ABC + old, DATA, family="poisson").update(f". ~ . {change}")
    pd.testing.assert_series_equal(found.params, jsdm.fit(ABC + new, DATA, family="poisson").params)


def test_kept_terms_remember_a_variable_and_new_terms_read_it_again():
    k = 2
    quadratic = jsdm.fit("a ~ poly(x, k)", DATA, family="poisson")
    assert len(quadratic.update(". ~ . + poly(z, k)").params) == 1 + 2 * k
    k = 3
    assert len(quadratic.update(". ~ . + z").params) == 4
    assert len(quadratic.update(". ~ poly(z, k)").params) == 1 + k
    assert len(quadratic.update(". ~ . + poly(z, k)", k=1).params) == 3
    with pytest.raises(jsdm.JsdmError, match="Pass k="):
        quadratic.update(". ~ . + poly(z, k)")


def test_a_keyword_object_outlives_its_term_until_it_is_withdrawn(fit):
    without = fit.update(". ~ . - phylo_indep(1 | species)")
    assert without.update(". ~ . + phylo_indep(1 | species)").llf == fit.llf
    names = sorted(set(DATA.species))
    star = fit.update(tree=None, vcv=pd.DataFrame(np.eye(len(names)), names, names))
    assert star.llf == pytest.approx(without.update(". ~ . + indep(1 | species)").llf, abs=1e-5)


def test_a_sampling_covariance_is_never_laid_on_other_rows():
    known = jsdm.fit("x ~ z + meta_V(V)", DATA, V=np.diag(0.1 + DATA.a))
    assert known.update(". ~ . - z").llf == jsdm.fit("x ~ 1 + meta_V(V)", DATA, V=np.diag(0.1 + DATA.a)).llf
    with pytest.raises(jsdm.JsdmError, match="Pass V="):
        known.update(data=DATA[::-1].reset_index(drop=True))


def test_the_axis_that_rank_zero_holds_at_zero_is_not_inherited_unasked():
    family = {"a": "poisson", "b": "poisson", "c": "nbinom2"}
    none = jsdm.select_lv(ABC + "x + latent(1 | obs)", DATA, [0, 1], family=family).fits[0]
    with pytest.raises(jsdm.JsdmError, match="lambda_constraint=None"):
        none.update(". ~ . + z")


def test_known_variances_of_counts_are_integrated_out_and_said_to_be():
    data = DATA.assign(v=0.5 + DATA.x**2)
    assert jsdm.fit("a ~ 1 + meta_V(v)", data, family="poisson", integration="laplace").method.choice.iloc[0] != "none"
    found = jsdm.fit("a ~ 1 + meta_V(v)", data, family="poisson", integration="aghq")
    nodes, weights = np.polynomial.hermite_e.hermegauss(200)
    means = np.exp(found.params.iloc[0] + np.outer(nodes, np.sqrt(data.v)))
    exact = np.log(weights @ stats.poisson.pmf(data.a, means) / weights.sum()).sum()
    assert found.llf == pytest.approx(exact, abs=1e-3)


def test_update_keeps_weights_and_never_lays_them_on_other_rows():
    weights = np.arange(len(DATA)) % 3 + 1
    weighted = jsdm.fit(ABC + "x", DATA, family="poisson", weights=weights)
    assert weighted.update("~ . + z").llf == jsdm.fit(ABC + "x + z", DATA, family="poisson", weights=weights).llf
    with pytest.raises(jsdm.JsdmError, match="Pass weights="):
        weighted.update(data=DATA[::-1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"formula": ". ~ . - (1 | site)"}, r"removes nothing.*1 \| year"),
        ({"formula": ". ~ . - z"}, "removes nothing"),
        ({"formula": ". ~ .:z"}, "a term of its own"),
        ({"formula": "log(.) ~ ."}, "whole response"),
        ({"formula": "x"}, "Write the change as a formula"),
        ({"formula": DATA}, "data="),
        ({"famly": "nbinom2"}, "Did you mean 'family'"),
    ],
)
def test_a_change_that_cannot_take_effect_is_refused(fit, arguments, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        fit.update(**arguments)


def test_the_method_records_each_choice_with_its_reason():
    binary = jsdm.fit(ABC + "x + latent(1 | obs)", wide_data("binomial", species=30), family="binomial").method
    assert binary.loc["integration"].tolist() == [
        "adaptive quadrature",
        "units average at most 12 binary or ordinal responses",
    ]
    assert binary.choice["prior"] == "on 'a', 'b', 'c'"
    data = wide_data(species=30)
    ties = jsdm.fit(ABC + "x", data.assign(a=10 * data.a)).method.loc["ties"]
    assert ties.choice == "sigma by trait"
    assert "the test of one scale for the gaussian traits gave p =" in ties.reason


def test_a_refit_decides_nothing_again():
    data = wide_data(species=30)
    data[["a", "b", "c"]] /= data[["a", "b", "c"]].std()
    state = state_of(jsdm.fit(ABC + "x", data))
    assert not state.assembly.ties.by_trait
    y = state.problem.y * [[10], [1], [1]]
    shared = jsdm.fit(ABC + "x", data.assign(a=10 * data.a), dispersion="shared")
    assert refit(state.assembly, y=y).llf == pytest.approx(shared.llf, abs=1e-4)
    restricted = refit(state.assembly, method=replace(state.assembly.method, reml=Choice(True, "of this test")))
    assert restricted.llf == pytest.approx(jsdm.fit(ABC + "x", data, reml=True, dispersion="shared").llf)


def test_the_specification_holds_no_rows():
    def size(copies):
        data = pd.concat([DATA] * copies, ignore_index=True)
        formula = ABC + "poly(x, 2) + factor(year) + dep(1 | species)"
        model = jsdm.Model.from_formula(formula, data, family="poisson", weights=np.full(len(data), 2))
        return len(pickle.dumps(model.assembly.spec))

    assert size(100) < size(1) + 100
