"""The forms in which users give matrices and times."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import jsdm
from tests.support.sources import EXAMPLES, LABELS, labelled, located_data

DATA = located_data(missing=True, replicates=3)
K = EXAMPLES["tree"].covariance()
PHYLO = "traits(a, b, c) ~ 1 + phylo_indep(1 | species, rho=0.7)"
SERIES = "traits(a, b, c) ~ 1 + temporal_indep(1 | plot, time=when, common=True{})"
STEPS = DATA.year - 2000


def test_a_tree_and_its_matrices_give_one_fit(tmp_path):
    spaced = [label.upper() + " " for label in LABELS]
    labelled(K).to_csv(tmp_path / "vcv.csv")
    forms = [
        {"vcv": labelled(K, spaced)},
        {"vcv": tmp_path / "vcv.csv"},
        {"A": (K, LABELS)},
        {"A": (sp.csr_array(K), LABELS)},
        {"Ainv": labelled(np.linalg.inv(K))},
    ]
    expected = jsdm.fit(PHYLO, DATA, **EXAMPLES["tree"].options)
    for form in forms:
        assert jsdm.fit(PHYLO, DATA, **form).params.to_numpy() == pytest.approx(expected.params.to_numpy(), abs=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_singular_kernel_equals_the_grouping_that_it_encodes(family):
    data, member = located_data(family, replicates=3), np.arange(len(LABELS)) // 3
    data["clade"] = member[pd.Index(LABELS).get_indexer(data.species)]
    blocks = labelled(1.0 * np.equal.outer(member, member))
    kernel = jsdm.fit("traits(a, b, c) ~ x + kernel_indep(1 | species, common=True)", data, K=blocks, family=family)
    plain = jsdm.fit("traits(a, b, c) ~ x + indep(1 | clade, common=True)", data, family=family, integration="laplace")
    assert kernel.llf == pytest.approx(plain.llf, abs=1e-5)
    assert kernel.bse.to_numpy() == pytest.approx(plain.bse.to_numpy(), rel=1e-2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"vcv": K}, "no labels"),
        ({"vcv": labelled(K[1:, 1:], LABELS[1:])}, "not in vcv: 's000'"),
        ({"vcv": labelled(np.triu(K))}, "not symmetric"),
        ({"vcv": labelled(1 - np.eye(12))}, "If it holds distances"),
        ({"vcv": labelled(1.5 * np.eye(12) - 0.5)}, "not positive semi-definite"),
        ({"Ainv": labelled(1.5 * np.eye(12) - 0.5)}, "not positive definite"),
        ({"vcv": labelled(K * np.nan)}, "missing or infinite"),
        ({}, "exactly one of"),
    ],
)
def test_a_wrong_matrix_is_refused(given, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.fit(PHYLO, DATA, **given)


@pytest.fixture(scope="module")
def yearly():
    return jsdm.fit(SERIES.format(""), DATA.assign(when=DATA.year))


@pytest.mark.parametrize(
    "when",
    [
        0.1 * STEPS,
        (2000 + STEPS / 12).round(5),
        pd.Timestamp("2020-02-01") + pd.to_timedelta(7 * STEPS, "D"),
        pd.Series([pd.Timestamp("2020-01-31") + pd.offsets.MonthEnd(step) for step in STEPS]),
        DATA.year.astype(str) + "-06-15",
        DATA.year.astype("category"),
    ],
)
def test_steps_are_counted_alike_in_numbers_and_dates(yearly, when):
    fit = jsdm.fit(SERIES.format(""), DATA.assign(when=when).sample(frac=1, random_state=0))
    assert fit.params.to_numpy() == pytest.approx(yearly.params.to_numpy(), abs=1e-3)


def test_ou_is_ar1_with_a_positive_correlation():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"plot": np.repeat(["p", "q"], 40), "when": np.tile(np.arange(40), 2)})
    data = data.assign(**{name: np.sin(data.when / 3 + i) + rng.normal(0, 0.3, 80) for i, name in enumerate("abc")})
    ar1, ou = (jsdm.fit(SERIES.format(text), data.sample(60, random_state=0)) for text in ("", ", structure='ou'"))
    assert ou.llf == pytest.approx(ar1.llf, abs=1e-5)
    assert np.exp(-ou.params["temporal.rate"]) == pytest.approx(ar1.params["temporal.phi"], abs=1e-4)


def test_a_series_that_alternates_has_a_negative_phi():
    rng = np.random.default_rng(0)
    series = [0.0]
    for shock in rng.normal(size=199):
        series.append(shock - 0.8 * series[-1])
    data = pd.DataFrame({"y": rng.normal(series, 0.5), "when": range(200)})
    fit = jsdm.fit("y ~ 1 + temporal_indep(1 | when, time=when)", data)
    assert fit.params["temporal.phi"] == pytest.approx(-0.8, abs=0.1)


@pytest.mark.parametrize(
    ("when", "message"),
    [(DATA.day, "Use structure='ou'"), (1, "No series has two different times"), ("03/04/2020", "dates like")],
)
def test_unusable_times_are_refused(when, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.fit(SERIES.format(""), DATA.assign(when=when))


def test_ar1_predicts_only_at_whole_steps(yearly):
    with pytest.raises(jsdm.JsdmError, match="falls between the steps"):
        yearly.predict(pd.DataFrame({"plot": ["p"], "when": [2003.5]}))


def test_a_dense_matrix_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr("jsdm.inputs.matrices.MAX_DENSE", 11)
    with pytest.raises(jsdm.JsdmError, match=r"relates 12 levels.*Give a tree"):
        jsdm.fit(PHYLO, DATA, **EXAMPLES["vcv"].options)
    assert jsdm.fit(PHYLO, DATA, vcv=labelled(np.kron(np.eye(2), 1 + np.eye(6)))).converged


@pytest.mark.parametrize(("source", "remedy"), [("kernel", "a sparse Ainv"), ("spatial", "a coarser mesh")])
def test_too_many_joined_effects_are_refused(source, remedy):
    rng, rows = np.random.default_rng(0), 200 if source == "kernel" else 2000
    data = pd.DataFrame(rng.normal(size=(rows, 102))).add_prefix("y").assign(site=range(rows))
    given = {"K": (1 + np.eye(rows), data.site)} if source == "kernel" else {"coords": ["y100", "y101"]}
    with pytest.raises(jsdm.JsdmError, match=f"Use {source}_latent.*{remedy}"):
        jsdm.Model.from_formula(f"traits(y0:y99) ~ 1 + {source}_dep(1 | site)", data, **given)
