"""Rows pooled over subjects, and folds that keep each subject whole."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing, suggestion
from jsdm.factor.tables import Numbers, as_table, complete_rows
from jsdm.inputs.frames import as_column, as_frame, codes_of
from jsdm.inputs.labels import match_labels
from jsdm.validation import whole_number


class Subjects(NamedTuple):
    """The complete rows of all subjects, each row's position among `names`, and the number of rows given."""

    table: Numbers
    subject: Array
    names: pd.Index
    given: int


def pool(data: Any, by: str | None) -> Subjects:
    """Read a table for each subject, or one table whose subjects are its rows or the levels of a column."""
    if by is not None:
        frame = as_frame(data)
        if not isinstance(by, str) or by not in frame.columns:
            raise JsdmError(f"by={by!r} is not a column of the data. {suggestion(by, frame.columns)}")
        table = as_table(frame.drop(columns=by), "data")
        subject, names = codes_of(as_column(frame[by]))
        if (subject < 0).any():
            raise JsdmError(f"Column {by!r} is missing in {(subject < 0).sum()} rows. Give every row its subject.")
    elif tables := _tables(data):
        first = as_table(next(iter(tables.values())), f"subject {next(iter(tables))!r}")
        values = [_like(part, f"subject {name!r}", first) for name, part in tables.items()]
        subject = np.repeat(np.arange(len(values)), [len(part) for part in values])
        names = pd.Index(list(tables))
        table = replace(first, values=np.vstack(values), rows=pd.RangeIndex(len(subject)))
    else:
        table = as_table(data, "data")
        subject = np.arange(len(table.rows))
        names = table.rows
    complete = complete_rows(table, "Drop or fill them to silence this.")
    return Subjects(table.take(complete), subject[complete], names, len(complete))


def assign_folds(subjects: Subjects, folds: Any, seed: int) -> pd.Series:
    """The fold of each subject that has rows: dealt at random if `folds` is a number, else as given."""
    names = subjects.names
    present = np.unique(subjects.subject)
    if np.ndim(folds) == 0:
        count = whole_number("folds", folds, 2, len(present), f"there are {len(present)} subjects to hold out")
        # Dealing in the order of the labels makes the folds independent of the order of the rows.
        order = present[np.argsort(names[present].to_flat_index().map(str), kind="stable")]
        dealt = pd.Series(np.random.default_rng(seed).permutation(np.arange(len(order)) % count) + 1, order)
        return dealt.sort_index().rename("fold")
    if isinstance(folds, pd.Series) and not folds.index.equals(names):
        # Numbered rows go by position, unless they are a pandas table's and the folds carry the same numbers.
        same_numbers = subjects.table.indexed and set(folds.index) == set(names)
        if same_numbers or not isinstance(names, pd.RangeIndex):
            folds = folds.iloc[match_labels(names, folds.index, "the subjects", "the index of folds")]
    if np.shape(folds) != (len(names),) or pd.isna(folds).any():
        raise JsdmError(f"folds= must be a whole number, or a label for each of the {len(names)} subjects.")
    given = pd.Series(np.asarray(folds), name="fold").iloc[present]
    if given.nunique() < 2:
        raise JsdmError("folds= puts every subject in one fold. Use at least two.")
    return given


def _tables(data: Any) -> dict[Any, Any]:
    """The subjects' tables by name or position; none if the data are one table."""
    if isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and data.ndim == 3):
        data = dict(enumerate(data))
    several = isinstance(data, Mapping) and any(np.ndim(part) == 2 for part in data.values())
    return dict(data) if several else {}


def _like(data: Any, what: str, first: Numbers) -> Array:
    table = as_table(data, what, first)
    if np.shape(data)[1:] != (len(first.columns),):
        raise JsdmError(
            f"The table of {what} has more columns than the first: {listing(first.columns)}. Drop the rest."
        )
    return table.values
