"""``missing="drop"`` with levels or traits that a source or `column_data` lacks."""

import numpy as np
import pandas as pd
import pytest

import jsdm
from tests.support.sources import EXAMPLES, LABELS, located_data


@pytest.mark.parametrize("source", ["tree", "vcv", "pedigree", "Ainv", "singular"])
def test_levels_that_the_source_lacks_are_dropped_and_named(source):
    example, data = EXAMPLES[source], located_data(replicates=4)
    data["species"] = data.species.replace({"s003": "Lost one"})
    formula, known = f"a ~ x + {example.term('indep')}", data.species != "Lost one"
    with pytest.raises(jsdm.JsdmError, match=r"'Lost one'.*missing='drop'"):
        jsdm.fit(formula, data, **example.options)
    with pytest.warns(jsdm.JsdmWarning, match=r"Left out 4 rows.*'Lost one'"):
        fit = jsdm.fit(formula, data, missing="drop", **example.options)
    expected = jsdm.fit(formula, data[known], **example.options)
    assert fit.llf == pytest.approx(expected.llf)
    assert "'Lost one'" in str(fit.summary())
    assert fit.predict().est.to_numpy() == pytest.approx(expected.predict().est.reindex(data.index), nan_ok=True)


@pytest.mark.parametrize("form", ["wide", "long"])
@pytest.mark.parametrize("lacking", ["tree", "column_data"])
def test_traits_that_cannot_be_placed_are_dropped_and_named(form, lacking):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.poisson(3, (20, 13)), columns=[*LABELS, "stray"]).assign(x=rng.normal(size=20))
    term, options = "phylo_coef(0 + x | trait)", EXAMPLES["tree"].options
    if lacking == "column_data":
        term, options = "x:size", {"column_data": pd.DataFrame({"size": rng.normal(size=12)}, LABELS)}

    def fit(data, **more):
        left = "traits(-x) ~ 1" if form == "wide" else "value ~ 0 + trait"
        data = data if form == "wide" else data.melt("x", var_name="trait")
        return jsdm.fit(f"{left} + shared(x) + {term}", data, family="poisson", **options, **more)

    with pytest.warns(jsdm.JsdmWarning, match=r"Left out 1 traits.*'stray'"):
        found = fit(table, missing="drop")
    assert found.llf == pytest.approx(fit(table.drop(columns="stray")).llf)
    assert found.predict().est.isna().sum() == 20
