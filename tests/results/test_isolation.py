"""Nothing that the caller edits after a fit changes a later answer."""

import numpy as np
import pandas as pd

import jsdm


def counts():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    means = np.exp(1 + np.outer(x, [0.3, -0.3, 0.1]) + rng.normal(0, 0.5, (40, 1)))
    return pd.DataFrame(rng.poisson(means), columns=list("abc")).assign(x=x)


def test_refits_use_the_arguments_as_they_were():
    names, knots, weights = list("abc"), [0.0], np.linspace(0.5, 1.5, 40)
    family, sizes = dict.fromkeys(names, "poisson"), pd.DataFrame({"size": [1.0, 2, 4]}, names)
    formula = "traits(all_of(names)) ~ shared(ns(x, knots=knots)) + x:size"
    fit = jsdm.fit(formula, counts(), family=family, weights=weights, column_data=sizes, names=names, knots=knots)
    before = str(jsdm.cross_validate(fit, folds=2))
    names.pop()
    knots[0], weights[:20], family["a"], sizes.iloc[0, 0] = 0.5, 3.0, "gaussian", 9.0
    assert str(jsdm.cross_validate(fit, folds=2)) == before


def test_an_array_of_data_may_be_reused():
    values = counts().to_numpy(float, copy=True)
    fit = jsdm.fit("traits(V1, V2, V3) ~ V4", values, family="poisson")
    before = fit.simulate(seed=1)
    values[:, 3] = 0
    pd.testing.assert_frame_equal(fit.simulate(seed=1), before)


def test_returned_tables_may_be_edited():
    long = counts().reset_index(names="site").melt(["site", "x"], var_name="trait")
    fit = jsdm.fit("value ~ 0 + trait + latent(0 + trait | site, unique=False)", long, family="poisson")

    def tables():
        latent = [fit.extract_Sigma().Sigma, fit.extract_ordination().loadings, fit.random_effects["site"]]
        return [fit.params, fit.bse, fit.cov_params(), fit.fittedvalues, fit.simulate(seed=1), *latent]

    before = list(map(str, tables()))
    for table in tables():
        table.iloc[:] = 7.0
        for number, axis in enumerate(table.axes):
            axis.name = f"axis{number}"
        assert table.index.name == "axis0"
    assert list(map(str, tables())) == before


def test_principal_components_may_be_edited():
    found = jsdm.pca(counts())
    before = found.transform(counts())
    for table in (found.loadings, found.eigenvalues, found.scores):
        table.iloc[:] = 7.0
    pd.testing.assert_frame_equal(found.transform(counts()), before)
    np.testing.assert_allclose(found.scores, before)
