"""Slopes, terms on the traits, fourth corners, drivers, constraints and weights.

Each fit's log-likelihood is rebuilt from the results that users see, with cells ordered by row and then by trait.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jsdm
from tests.support.models import TRAITS, to_long, wide_data
from tests.support.sources import EXAMPLES, LABELS, located_data

DATA = located_data(missing=True, replicates=5)
TREE = EXAMPLES["tree"]
ONCE = jsdm.Control(n_init=1)


def community():
    """LABELS as species in columns, whose slopes on x depend on their size."""
    rng = np.random.default_rng(3)
    size, x = rng.normal(size=len(LABELS)), rng.normal(size=14)
    slopes = 0.5 * size + rng.multivariate_normal(0 * size, 0.3 * TREE.covariance())
    values = rng.normal(rng.normal(size=len(LABELS)) + np.outer(x, slopes), 0.5)
    values[rng.random(values.shape) < 0.1] = np.nan
    return pd.DataFrame(values, columns=LABELS).assign(x=x), pd.DataFrame({"size": size}, LABELS)


SITES, ATTRIBUTES = community()


def assert_loglik(fit, values, mean, covariance):
    residual = (values.to_numpy() - mean).ravel()
    seen = ~np.isnan(residual)
    covariance = covariance + fit.params["sigma"] ** 2 * np.eye(len(seen))
    expected = stats.multivariate_normal.logpdf(residual[seen], cov=covariance[np.ix_(seen, seen)])
    assert fit.converged
    assert fit.llf == pytest.approx(expected, abs=1e-5)


def attenuated(K, rho):
    return rho * K + (1 - rho) * np.diag(K.diagonal())


def between_rows(K):
    level = pd.Index(LABELS).get_indexer(DATA.species)
    return np.kron(K[np.ix_(level, level)], np.ones((3, 3)))


@pytest.mark.parametrize("bar", ["|", "||"])
@pytest.mark.parametrize("term", ["dep({})", "phylo_indep({}, tree=tree)", "phylo_latent({}, tree=tree, rho=0.5)"])
def test_slopes(term, bar):
    tree = TREE.options["tree"]  # noqa: F841
    fit = jsdm.fit(
        "traits(a, b, c) ~ 1 + " + term.format(f"1 + x {bar} species"), DATA, control=ONCE, dispersion="shared"
    )
    Sigma = fit.extract_Sigma().Sigma
    assert [("x" in name, name.partition("[")[2][0]) for name in Sigma] == [(s, t) for s in (0, 1) for t in TRAITS]
    with_slopes = {"dep": np.ones((3, 3)), "phylo_indep": np.eye(3), "phylo_latent": np.zeros((3, 3))}[
        term.split("(")[0]
    ]
    assert np.array_equal(Sigma.iloc[:3, 3:] != 0, with_slopes * (bar == "|"))
    K = attenuated(TREE.covariance(), fit.source_strength().value) if "phylo" in term else np.eye(len(LABELS))
    design = np.kron(np.column_stack([np.ones(len(DATA)), DATA.x]), np.eye(3))
    assert_loglik(fit, DATA[TRAITS], fit.fe_params.to_numpy(), between_rows(K) * (design @ Sigma.to_numpy() @ design.T))


@pytest.mark.parametrize(
    ("keyword", "source", "status"),
    [
        ("phylo_coef", "tree", "estimated"),
        ("phylo_coef", "vcv", "estimated"),
        ("kernel_coef", "singular", "estimated"),
        ("animal_coef", "pedigree", "fixed"),
        ("column_coef", None, None),
    ],
)
def test_coefficients_that_follow_a_source(keyword, source, status):
    formula = f"traits(all_of(LABELS)) ~ shared(1) + shared(x) + {keyword}(1 + x | trait)"
    fit, K = jsdm.fit(formula, SITES, **(EXAMPLES[source].options if source else {})), np.eye(len(LABELS))
    if source:
        assert fit.source_strength().status == status
        K = attenuated(EXAMPLES[source].covariance(), fit.source_strength().value)
    design = np.column_stack([np.ones(len(SITES)), SITES.x])
    mean, Sigma = (design @ fit.fe_params.to_numpy())[:, None], fit.extract_Sigma().Sigma.to_numpy()
    effects = np.kron(design @ Sigma @ design.T, K)
    assert_loglik(fit, SITES[LABELS], mean, effects)
    residual = (SITES[LABELS].to_numpy() - mean).ravel()
    seen = ~np.isnan(residual)
    weights = np.linalg.solve(
        effects[np.ix_(seen, seen)] + fit.params["sigma"] ** 2 * np.eye(seen.sum()), residual[seen]
    )
    expected = fit.fe_params @ np.array([1, 2]) + np.kron([1, 2] @ Sigma @ design.T, K)[:, seen] @ weights
    assert fit.predict(pd.DataFrame({"x": [2]})).est.to_numpy() == pytest.approx(expected, abs=1e-5)


def test_a_fourth_corner_joins_its_table_by_label():
    shuffled = ATTRIBUTES.sample(frac=1, random_state=0)
    right = "x:size + column_coef(0 + x | trait)"
    fit = jsdm.fit(f"traits(all_of(LABELS)) ~ 1 + shared(x) + {right}", SITES, column_data=shuffled)
    *intercepts, slope, corner = fit.fe_params
    mean = intercepts + np.outer(SITES.x, slope + corner * ATTRIBUTES["size"])
    effects = fit.extract_Sigma().Sigma.iloc[0, 0] * np.kron(np.outer(SITES.x, SITES.x), np.eye(len(LABELS)))
    assert_loglik(fit, SITES[LABELS], mean, effects)
    long, formula = to_long(SITES, LABELS), f"value ~ 0 + trait + x + {right}"
    assert jsdm.fit(formula, long, column_data=shuffled.reset_index()).llf == pytest.approx(fit.llf, abs=1e-6)
    assert jsdm.fit(formula, long.join(ATTRIBUTES, on="trait")).llf == pytest.approx(fit.llf, abs=1e-6)


@pytest.mark.parametrize(("source", "rho"), [(None, 1), ("tree", 0.5), ("space", 1)])
def test_covariates_drive_the_scores(source, rho):
    example = EXAMPLES.get(source)
    term = example.term("latent", "1", f", lv=~z, {rho=}") if source else "latent(1 | species, lv=~z, unique=False)"
    options = example.options if source else {}
    fit = jsdm.fit(f"traits(a, b, c) ~ 1 + {term}", DATA, control=ONCE, dispersion="shared", **options)
    K = attenuated(example.covariance(**fit.source_strength().parameters), rho) if source else np.eye(len(LABELS))
    loadings, (effect,) = fit.params.filter(like="Lambda").to_numpy(), fit.params.filter(like=".lv[")
    mean = fit.fe_params.to_numpy() + np.outer(effect * DATA.z, loadings)
    assert_loglik(fit, DATA[TRAITS], mean, between_rows(K) * np.tile(np.outer(loadings, loadings), (len(DATA),) * 2))


@pytest.mark.parametrize("source", ["tree", "space"])
def test_pinned_loadings_keep_their_values(source):
    example, pins = EXAMPLES[source], pd.DataFrame([[np.nan, -0.2], [np.nan, np.nan], [0.3, 0]], ["c", "b", "a"])
    formula = f"traits(a, b, c) ~ 1 + {example.term('latent', '1', ', d=2')}"
    fit = jsdm.fit(
        formula, DATA, lambda_constraint={example.prefix: pins}, control=ONCE, dispersion="shared", **example.options
    )
    loadings = fit.extract_ordination().loadings.loc[TRAITS].to_numpy()
    assert loadings[[0, 0, 2], [0, 1, 1]] == pytest.approx([0.3, 0, -0.2])
    assert fit.df_model == 3 + 3 + 1 + (source == "space")
    K = between_rows(example.covariance(**fit.source_strength().parameters))
    assert_loglik(fit, DATA[TRAITS], fit.fe_params.to_numpy(), K * np.tile(loadings @ loadings.T, (len(DATA),) * 2))


def test_a_triangle_of_zeros_changes_only_the_axes():
    formula, data = "traits(a, b, c) ~ 1 + latent(1 | species, d=2, unique=False)", wide_data()
    free, pinned = (jsdm.fit(formula, data, lambda_constraint=c) for c in (None, np.where(np.tri(3, 2), np.nan, 0)))
    assert (pinned.llf, pinned.df_model) == (pytest.approx(free.llf, abs=1e-5), free.df_model)


@pytest.mark.parametrize("family", ["gaussian", "nbinom2"])
def test_a_weight_counts_a_row_that_many_times(family):
    data = located_data(family, missing=True, replicates=3).assign(w=np.arange(36) % 4)
    formula = "traits(a, b, c) ~ x + phylo_indep(1 | species, common=True) + (1 | obs)"
    weighted, repeated = (
        jsdm.fit(formula, table, family=family, penalty=None, dispersion="shared", weights=weights, **TREE.options)
        for table, weights in ((data, "w"), (data.loc[data.index.repeat(data.w)], None))
    )
    assert weighted.llf == pytest.approx(repeated.llf, abs=1e-5)
    assert weighted.bse_fe.to_numpy() == pytest.approx(repeated.bse_fe.to_numpy(), rel=1e-2)


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ("1 + column_coef(0 + x | species)", {}, "varies over the traits"),
        ("1 + latent(1 | species, lv=~x)", {}, "constant within each"),
        ("1 + latent(1 | species, d=4)", {}, "at most d=3"),
        ("1 + latent(1 | species)", {"lambda_constraint": np.ones((2, 1))}, "a row for each of 'a'"),
        ("1 + dep(1 | species)", {"lambda_constraint": np.ones((3, 1))}, "applies to latent terms"),
        ("1 + phylo_dep(1 | species, rho=2)", TREE.options, "from 0 to 1"),
    ],
)
def test_a_wrong_term_is_refused(right, options, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.fit(f"traits(a, b, c) ~ {right}", DATA, **options)


@pytest.mark.parametrize(
    ("zeros", "loadings"), [([], 12), ([(0, 2)], 12), ([(0, 1), (0, 2), (1, 2)], 12), ([(0, 0), (0, 1), (0, 2)], 9)]
)
def test_pins_that_leave_rotations_free_add_no_parameters(zeros, loadings):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 5)) + rng.normal(0, 0.5, (60, 5))
    pins = np.full((5, 3), np.nan)
    for at in zeros:
        pins[at] = 0
    fit = jsdm.fit("traits(V1:V5) ~ 1 + latent(1 | .row, d=3, unique=False)", values, lambda_constraint=pins)
    assert fit.df_model == 5 + loadings + 1
