import numpy as np
import pandas as pd
import polars as pl
import pytest

import jsdm

COUNTS = pd.DataFrame({"site": ["s 1", "s 2", "s 3"], "oak": [3, 0, 1], "ash": [0, 2, 5]})
SITES = pd.DataFrame({"site": ["s 3", "s 1", "s 2"], "pH": [7.0, 5.0, 6.0]})
RECORDS = pd.DataFrame({"site": ["s 1", "s 2", "s 3", "s 3"], "trait": ["oak", "ash", "oak", "ash"]})
RECORDS["value"] = [3, 2, 1, 5]
EXPECTED = [("ash", 5, 0), ("ash", 6, 2), ("ash", 7, 5), ("oak", 5, 3), ("oak", 6, 0), ("oak", 7, 1)]
NUMBERED = COUNTS.assign(site=[1, 2, 3])
TURNED = COUNTS.set_index("site").T.rename_axis(columns=None)


def cells(long):
    return sorted(zip(long["trait"], long["pH"], long["value"]))


@pytest.mark.parametrize(
    ("community", "sites", "options"),
    [
        (COUNTS, SITES, {}),
        (COUNTS.iloc[::-1, ::-1], SITES.iloc[:, ::-1], {}),
        (COUNTS.set_index("site"), SITES, {}),
        (COUNTS, SITES.set_index("site").rename_axis(None), {}),
        (COUNTS.set_index("site").rename_axis(None), SITES.set_index("site").rename_axis(None), {}),
        (COUNTS, SITES.rename(columns={"site": "Plot"}), {}),
        (COUNTS, SITES.rename(columns={"site": "SITE"}).iloc[:, ::-1], {}),
        (COUNTS, SITES.assign(site=["S_3", "s.1", " s 2"]), {}),
        (COUNTS, pd.concat([SITES, pd.DataFrame({"site": ["other"], "pH": [1.0]})]), {}),
        (NUMBERED, SITES.assign(site=[3.0, 1.0, 2.0]), {}),
        (NUMBERED, SITES.assign(site=["003", "001", "002"]), {}),
        (pl.DataFrame(COUNTS.to_dict("list")), pl.DataFrame(SITES.to_dict("list")), {}),
        (TURNED, SITES, {}),
        (TURNED.reset_index(names="name"), SITES, {}),
        (TURNED.set_axis([1, 2, 3], axis=1).reset_index(names="species"), SITES.assign(site=[3, 1, 2]), {}),
        (COUNTS.replace(0, np.nan), SITES, {"fill": 0}),
        (RECORDS, SITES, {"fill": 0}),
        (RECORDS.iloc[:, ::-1], SITES, {"fill": 0}),
        (COUNTS.assign(site="a", year=[1, 2, 3]), SITES.assign(site="a", year=[3, 1, 2]), {}),
        (COUNTS.assign(year=2020), SITES, {"site": ["site", "year"]}),
    ],
)
def test_tables_are_joined_by_label(community, sites, options):
    assert cells(jsdm.to_long(community, sites, **options)) == EXPECTED


def test_the_result_keeps_the_order_of_sites_and_species_and_leaves_the_input_alone():
    counts, sites = COUNTS.copy(), SITES.copy()
    long = jsdm.to_long(counts, sites, trait="species", value="count")
    assert list(long.columns) == ["site", "species", "count", "pH"]
    assert long["count"].tolist() == [3, 0, 0, 2, 1, 5]
    assert list(long["species"].cat.categories) == ["oak", "ash"]
    assert counts.equals(COUNTS) and sites.equals(SITES)


def test_species_in_rows_need_no_environment():
    expected = jsdm.to_long(COUNTS)
    pd.testing.assert_frame_equal(jsdm.to_long(TURNED, species_in_rows=True), expected)
    pd.testing.assert_frame_equal(jsdm.to_long(TURNED.reset_index(names="Taxon")), expected)


def test_blanks_and_unlisted_pairs_are_not_zeros_unless_asked():
    assert jsdm.to_long(COUNTS.replace(0, np.nan))["value"].isna().sum() == 2
    assert len(jsdm.to_long(RECORDS, SITES)) == 4


def test_filling_carries_the_columns_of_sites_and_of_species():
    long = jsdm.to_long(RECORDS.assign(pH=[5, 6, 7, 7], height=[30, 20, 30, 20]), fill=0)
    assert cells(long) == EXPECTED
    assert long["height"].tolist() == [30, 20] * 3


def test_a_site_where_nothing_was_found_gets_its_zeros():
    with pytest.warns(jsdm.JsdmWarning, match="no record: 's 2'"):
        long = jsdm.to_long(RECORDS.drop(index=1), SITES, fill=0)
    assert long.loc[long["pH"] == 6, "value"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("community", "sites", "options", "message"),
    [
        (COUNTS, SITES.iloc[:2], {}, "not in the environment: 's 2'"),
        (COUNTS, SITES.iloc[[0, 1, 2, 2]], {}, "'s 2' appears more than once"),
        (COUNTS.assign(site=["s 1", None, "s 3"]), SITES, {}, "'site' is missing in row 1"),
        (COUNTS.drop(columns="site"), SITES.drop(columns="site"), {}, "which column.*site="),
        (COUNTS.drop(columns="site"), None, {}, "which column.*site="),
        (COUNTS, SITES, {"site": "sit"}, "Did you mean 'site'"),
        (COUNTS.assign(oak=["3", "few", "1"]), SITES, {}, "'oak' must hold numbers, but has 'few'"),
        (COUNTS.assign(Total=[3, 2, 6]), SITES, {}, "'Total'"),
        (COUNTS, SITES.assign(value=1), {}, "Both tables have the columns 'value'"),
        (COUNTS.iloc[:0], SITES, {}, "empty"),
        (RECORDS.iloc[[0, 0, 1]], None, {"fill": 0}, "'oak' is recorded twice at 's 1'"),
        (RECORDS.assign(note=list("wxyz")), None, {"fill": 0}, "'note' varies"),
        (RECORDS.rename(columns={"trait": "species"}), None, {}, "trait= and value="),
        (RECORDS.assign(trait=[1, 2, 1, 2]).rename(columns={"trait": "species"}), None, {}, "trait= and value="),
        (RECORDS, None, {"species_in_rows": True}, "does not apply"),
        (COUNTS, None, {"species_in_rows": "no"}, "one of None, True, False"),
        (COUNTS, None, {"fill": "0"}, "fill= takes"),
        (COUNTS, None, {"trait": "value"}, "different columns"),
    ],
)
def test_what_is_unclear_is_refused(community, sites, options, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        jsdm.to_long(community, sites, **options)
