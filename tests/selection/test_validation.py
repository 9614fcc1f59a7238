"""Cross-validation, against refits by hand, statsmodels, dense normal formulas and quadrature."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM

import jsdm
from tests.support import dense
from tests.support.generators import landscape
from tests.support.models import TRAITS, random_tree, to_long, wide_data

MITE = Path(__file__).resolve().parents[2] / "vignettes" / "data"
MIXED = {"a": "gaussian", "b": "binomial", "c": "poisson"}


def mixed_data():
    return wide_data(species=16, missing=True).assign(b=wide_data("binomial", 16).b, c=wide_data("poisson", 16).c)


def test_conditional_predictions_beat_marginal_ones_on_mite_presences():
    presence = (jsdm.read_table(MITE / "mite_abundance.csv").set_index("site") > 0).astype(int)
    data = jsdm.read_table(MITE / "mite_environment.csv").join(presence, on="site")
    formula = "traits(Brachy:Trimalc2) ~ scale(WatrCont) + scale(SubsDens) + latent(1|site, d=2)"
    found = jsdm.cross_validate(jsdm.fit(formula, data, family="binomial"))
    assert found.overall.log_score["conditional"] > found.overall.log_score["marginal"] + 0.02
    assert found.overall.auc["conditional"] > found.overall.auc["marginal"] > 0.7


def test_scores_match_refits_by_statsmodels():
    data = wide_data("binomial", species=30).assign(x=lambda table: table.x.round())
    found = jsdm.cross_validate(jsdm.fit("traits(a, b, c) ~ x", data, family="binomial", penalty=None), "year")
    p, design = np.empty(len(data)), np.column_stack([np.ones(len(data)), data.x])
    for held in (data.year == year for year in range(4)):
        p[held] = GLM(data.b[~held], design[~held], families.Binomial()).fit().predict(design[held])
    present, absent = p[data.b == 1], p[data.b == 0]
    expected = {
        "auc": stats.mannwhitneyu(present, absent).statistic / len(present) / len(absent),
        "tjur_r2": present.mean() - absent.mean(),
        "rmse": np.sqrt(np.mean((data.b - p) ** 2)),
        "log_score": stats.bernoulli.logpmf(data.b, p).mean(),
        "cells": len(data),
    }
    assert found.marginal.loc["b"].to_dict() == pytest.approx(expected, abs=1e-4)
    pd.testing.assert_frame_equal(found.conditional, found.marginal)


def test_phylogenetic_predictions_are_the_conditional_normal():
    data = wide_data(species=15, replicates=2, missing=True)
    tree = jsdm.read_tree(random_tree(sorted(set(data.species)), np.random.default_rng(0)))
    formula = "traits(a, b, c) ~ 1 + phylo_dep(1|species, tree=tree, rho=0.6)"
    found = jsdm.cross_validate(jsdm.fit(formula, data), 3)
    held = (found.folds == 2).to_numpy()
    refit, K = jsdm.fit(formula, data[~held]), dense.brownian(tree, data.species)
    K = np.where(np.equal.outer(*[data.species.to_numpy()] * 2), K, 0.6 * K)
    covariance = np.kron(K, refit.extract_Sigma().Sigma) + refit.params["sigma"] ** 2 * np.eye(3 * len(data))
    mean, y = np.tile(refit.fe_params, len(data)), data[TRAITS].to_numpy().ravel()
    wanted = np.outer(held, [False, True, False]).ravel()
    for kind, hidden in (("marginal", held.repeat(3)), ("conditional", wanted)):
        seen = ~hidden & ~np.isnan(y)
        gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[np.ix_(seen, wanted)]).T
        centre = mean[wanted] + gain @ (y - mean)[seen]
        sd = np.sqrt(covariance.diagonal()[wanted] - np.diag(gain @ covariance[np.ix_(seen, wanted)]))
        assert found.predictions[kind][wanted].to_numpy() == pytest.approx(centre, abs=1e-5)
        expected = stats.norm.logpdf(y[wanted], centre, sd)
        assert found.predictions[f"{kind}_log_score"][wanted].to_numpy() == pytest.approx(expected, 1e-5, nan_ok=True)


def test_mixed_families_match_quadrature():
    data, formula = mixed_data(), "traits(a, b, c) ~ x + latent(1|obs, unique=False)"
    found = jsdm.cross_validate(jsdm.fit(formula, data, family=MIXED), 3)
    held = (found.folds == 1).to_numpy()
    refit, z = jsdm.fit(formula, data[~held], family=MIXED), np.linspace(-9, 9, 2001)
    new, loadings = data[held], refit.extract_ordination().loadings.to_numpy()
    eta = refit.predict(new[["x"]], type="link").est.unstack().to_numpy()[..., None] + loadings * z
    a, b, c = new[TRAITS].to_numpy().T[..., None]
    sigma = refit.params.filter(like="sigma").iloc[0]
    others = np.nan_to_num(stats.norm.pdf(a, eta[:, 0], sigma), nan=1) * stats.bernoulli.pmf(
        b, special.expit(eta[:, 1])
    )
    mean, scored = np.exp(eta[:, 2]), found.predictions.xs("c", level=1)[held]
    for kind, weight, tolerance in (("marginal", np.ones(mean.shape), 1e-4), ("conditional", others, 0.03)):
        weight = weight * stats.norm.pdf(z)
        parts = [integrate.trapezoid(weight * f) for f in (mean, -np.expm1(-mean), stats.poisson.pmf(c, mean))]
        got = scored[kind], scored[f"{kind}_presence"], np.exp(scored[f"{kind}_log_score"])
        assert np.array(got) == pytest.approx(parts / integrate.trapezoid(weight), rel=tolerance)
    assert found.marginal.auc.isna().tolist() == [True, False, False]


def test_long_data_in_any_order_score_as_wide_data_do():
    data = mixed_data()
    wide = jsdm.cross_validate(jsdm.fit("traits(a, b, c) ~ scale(x) + latent(1|obs)", data, family=MIXED), 3)
    long = to_long(data).sample(frac=1, random_state=0)
    fit = jsdm.fit("value ~ 0 + trait + trait:scale(x) + latent(0+trait|obs)", long, family=MIXED)
    found = jsdm.cross_validate(fit, 3)
    assert found.predictions.index.equals(long.index)
    for kind in ("marginal", "conditional"):
        pd.testing.assert_frame_equal(getattr(found, kind), getattr(wide, kind), rtol=1e-3, atol=1e-4)


@pytest.mark.filterwarnings("ignore::jsdm.JsdmWarning")
@pytest.mark.parametrize(
    "right", ["scale(x) + latent(1|obs)", "bs(x, df=4) + (1|obs)", "I(x - mean(x)) + indep(1|obs)"]
)
def test_nothing_in_a_fold_reaches_its_training_fit(right):
    """Scaling, knots, the penalised set and the starts would all notice these changes to other held-out rows."""
    data = wide_data("poisson", species=16)
    data["c"] *= data.obs < 6
    others = (data.year == 0) & (data.obs != data.obs[data.year == 0].iloc[0])
    changed = data.assign(x=data.x.mask(others, data.x / 3), a=data.a.mask(others, 90), c=data.c.mask(others, 5))
    first, second = (
        jsdm.cross_validate(jsdm.fit(f"traits(a, b, c) ~ {right}", table, family="poisson"), data.year == 0).predictions
        for table in (data, changed)
    )
    kept = ((data.year == 0) & ~others).to_numpy().repeat(3)
    pd.testing.assert_frame_equal(first[kept], second[kept], rtol=1e-4)


def test_a_conditional_prediction_never_sees_its_own_group():
    data, formula = wide_data(species=12), "traits(a, b, c) ~ x + latent(1|species)"
    folds = data.species < "s004"
    changed = data.assign(b=data.b + 3 * folds)
    for conditional, moved in ((True, [True, False, True]), ({"a": 1, "b": 1}, [False, False, True])):
        first, second = (
            jsdm.cross_validate(jsdm.fit(formula, table), folds, conditional=conditional).predictions.conditional
            for table in (data, changed)
        )
        assert ((first - second).unstack()[folds].abs().max() > 1e-6).tolist() == moved


def test_folds_keep_units_and_groups_whole():
    data = wide_data(species=12)
    fit = jsdm.fit("traits(a, b, c) ~ x + indep(1|species)", data)
    by_unit, by_year = (jsdm.cross_validate(fit, 4, by=by, conditional=False) for by in (None, "year"))
    assert by_unit.conditional is None
    assert (by_unit.folds.groupby(data.species).nunique() == 1).all()
    assert (by_unit.folds.value_counts() == 9).all()
    assert (by_year.folds.groupby(data.year).nunique() == 1).all()
    assert not jsdm.cross_validate(fit, 4, seed=1, conditional=False).folds.equals(by_unit.folds)
    again = jsdm.cross_validate(fit, by_unit.folds[::-1], conditional=False)
    pd.testing.assert_frame_equal(again.marginal, by_unit.marginal)


def test_spatial_blocks_are_compact_and_lie_within_the_mesh():
    data = landscape(np.random.default_rng(0), 40, 2, "gaussian").assign(east=lambda table: 6 * table.east)
    formula = "traits(y0000, y0001) ~ 1 + spatial_indep(1|site, coords=c(east, north))"
    fit = jsdm.fit(formula, data, control=jsdm.Control(n_init=1))
    found = jsdm.cross_validate(fit, 2, blocks=["east", "north"])
    assert ((found.folds == 1) == (data.east < data.east.median())).all()
    assert np.isfinite(found.predictions.conditional_log_score).all()


def test_a_series_is_predicted_at_the_times_between_its_training_times():
    data = wide_data(species=4, replicates=8).assign(time=lambda table: table.obs % 8)
    fit = jsdm.fit("a ~ 1 + temporal_indep(1|species, time=time)", data)
    assert np.isfinite(jsdm.cross_validate(fit, data.time % 2).predictions.marginal_log_score).all()


def test_a_case_weight_counts_as_repeated_rows():
    data = wide_data("binomial", species=20).assign(count=lambda table: 1 + table.obs % 3)
    tables = [
        jsdm.cross_validate(
            jsdm.fit("traits(a, b) ~ x", table, family="binomial", penalty=None, weights=weights), "year"
        )
        for table, weights in ((data, data["count"]), (data.loc[data.index.repeat(data["count"])], None))
    ]
    pd.testing.assert_frame_equal(tables[0].overall, tables[1].overall, atol=1e-4)


def test_cells_that_a_fold_cannot_predict_are_counted_and_not_scored():
    data = wide_data("binomial", species=16).assign(kind=lambda table: np.where(table.obs % 2, "p", "q"))
    data.loc[(data.year == 0).idxmax(), "kind"] = "rare"
    data["c"] *= data.year == 1
    with pytest.warns(jsdm.JsdmWarning, match="2 of 4 folds gave warnings"):
        found = jsdm.cross_validate(jsdm.fit("traits(a, b, c) ~ kind", data, family="binomial"), "year")
    unscored = found.predictions.marginal_log_score.isna().unstack()
    assert unscored.a.equals(data.kind == "rare")
    assert unscored.c.equals((data.kind == "rare") | (data.year == 1))
    assert "cells have no log score" in repr(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "must be from 2 to 8"),
        ({"folds": "yaer"}, "Did you mean 'year'"),
        ({"folds": [1, 2]}, "each of the 24 rows"),
        ({"folds": "year", "by": "species"}, "go with a number"),
        ({"blocks": ["species"]}, "species"),
        ({"conditional": "yes"}, "must be True, False"),
        ({"n_jobs": 0}, "number of workers"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.cross_validate(jsdm.fit("traits(a, b) ~ x + (1|species)", wide_data()), **options)
