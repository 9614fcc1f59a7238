import numpy as np
import pandas as pd
import pytest

import jsdm


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    mean = np.exp(rng.normal(size=(100, 1)) * [0.8, 0.5, 0.6, -0.5])
    values = pd.DataFrame(rng.gamma(4, mean / 4), columns=list("abcd"))
    return values.assign(site=range(100), plot=np.arange(100) // 4, w=rng.integers(1, 4, 100))


@pytest.mark.parametrize("family", ["gamma", "student", "tweedie"])
def test_weights_that_let_an_axis_absorb_a_trait_are_refused(table, family):
    with pytest.raises(jsdm.JsdmError, match=r"no maximum.*'a'.*Divide the weights"):
        jsdm.fit("traits(a:d) ~ latent(1 | site)", table, family=family, weights="w")


def test_weights_that_would_be_ignored_are_refused(table):
    with pytest.raises(jsdm.JsdmError, match=r"no effect on 'a'.*meta_V"):
        jsdm.fit("traits(a:d) ~ dep(1 | site)", table, weights="w")


@pytest.mark.parametrize(("group", "dispersion"), [("site", "shared"), ("plot", "trait")])
def test_other_weights_count_as_repeated_rows(table, group, dispersion):
    formula, options = f"traits(a:d) ~ latent(1 | {group}, unique=False)", {"family": "gamma", "dispersion": dispersion}
    repeated = jsdm.fit(formula, table.loc[table.index.repeat(table.w)].reset_index(drop=True), **options)
    assert jsdm.fit(formula, table, weights="w", **options).llf == pytest.approx(repeated.llf, abs=1e-5)


def test_weights_with_a_mean_of_one_leave_every_trait_its_scatter(table):
    fit = jsdm.fit("traits(a:d) ~ latent(1 | site)", table, family="gamma", weights=table.w / table.w.mean())
    assert fit.params.filter(like="phi").between(2, 10).all()
