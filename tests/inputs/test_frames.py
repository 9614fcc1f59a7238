"""A column that the model does not use never matters."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import jsdm

X = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]
Y = [0.5, 0.9, 2.4, 2.8, 4.3, 5.2]
ODD_POLARS = {
    "struct": pl.Series([{"a": 1, "b": "x"}] * 6),
    "list": pl.Series([[1], [1, 2]] * 3),
    "array": pl.Series([[1, 2]] * 6, dtype=pl.Array(pl.Int64, 2)),
    "object": pl.Series([object()] * 6, dtype=pl.Object),
    "null": pl.Series([None] * 6),
    "binary": pl.Series([b"a"] * 6),
    "decimal": pl.Series([decimal.Decimal("1.5")] * 6),
    "time": pl.Series([datetime.time(1)] * 6),
    "wide integer": pl.Series([1] * 6, dtype=pl.Int128),
}
ODD_PANDAS = {
    "dict": [{"a": 1}] * 6,
    "list": [[1], [1, 2]] * 3,
    "array": [np.zeros(2)] * 6,
    "complex": [1j] * 6,
    "interval": pd.interval_range(0, 6),
    "period": pd.period_range("2020", periods=6, freq="M"),
    "sparse": pd.arrays.SparseArray([0] * 6),
    "mixed": [1, "a", None, (1, 2), b"a", 2.5],
}
TABLES = {f"Polars {name}": pl.DataFrame({"x": X, "y": Y, "odd": odd}) for name, odd in ODD_POLARS.items()}
TABLES |= {f"pandas {name}": pd.DataFrame({"x": X, "y": Y, "odd": odd}) for name, odd in ODD_PANDAS.items()}


@pytest.mark.parametrize("name", TABLES)
def test_an_odd_column_blocks_neither_a_fit_nor_a_prediction(name):
    fit = jsdm.fit("y ~ x", TABLES[name])
    line = np.polyfit(X, Y, 1)
    np.testing.assert_allclose(fit.fe_params, line[::-1], atol=1e-6)
    np.testing.assert_allclose(fit.predict(TABLES[name]).iloc[:, -1], np.polyval(line, X), atol=1e-6)


def test_an_odd_column_in_use_is_refused_by_name():
    with pytest.raises(jsdm.JsdmError, match="'odd' must hold one real number"):
        jsdm.fit("y ~ odd", TABLES["Polars struct"])


def test_an_odd_column_is_carried_into_long_data():
    records = pd.DataFrame({"site": ["a", "b"], "trait": ["oak", "ash"], "value": [1, 2], "tags": [[1], [2, 3]]})
    assert jsdm.to_long(records, fill=0)["tags"].tolist() == [[1], [1], [2, 3], [2, 3]]
