"""Split the rows of a model's data into folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jsdm.arrays import Array
from jsdm.design.assembly import Assembly
from jsdm.errors import JsdmError, listing, suggestion
from jsdm.inputs.frames import as_column, as_numbers, codes_of
from jsdm.inputs.labels import match_labels
from jsdm.validation import Seed, generator


def assign_folds(
    assembly: Assembly, folds: int | str | ArrayLike, by: str | None, blocks: str | Sequence[str] | None, seed: Seed
) -> pd.Series:
    """Each row's fold, as categories; missing for rows that the model leaves out. See `jsdm.cross_validate`."""
    frame = assembly.frame
    row = assembly.training.sheet.placement.row.reshape(len(frame), -1).max(axis=1)
    used = row >= 0
    if isinstance(folds, int | np.integer):
        by_rows = by == ".row" or (by is None and assembly.spec.term_names.unit is None)
        if by_rows and blocks is None and np.ndim(assembly.problem.weights):
            _refuse_frequencies(assembly)
        if by is None or by == ".row":
            group = row[used] if by else assembly.unit_of_row[row[used]]
        else:
            group = codes_of(_complete(_column(frame, by, "by"), used, by))[0]
        group = np.unique(group, return_inverse=True)[1]
        _check_count(folds, int(group.max()) + 1, by or assembly.spec.term_names.unit)
        if blocks is None:
            fold = generator(seed).permutation(np.arange(group.max() + 1) % folds)
        else:
            fold = _bisect(_centres(frame, blocks, used, group), int(folds))
        codes = fold[group]
        labels = pd.RangeIndex(1, folds + 1)
    else:
        if by is not None or blocks is not None:
            raise JsdmError("by= and blocks= go with a number of folds. Leave them out, or pass folds=5.")
        codes, labels = codes_of(_complete(_given(frame, folds), used, "folds"))
        if len(labels) < 2:
            raise JsdmError("folds= puts every row in one fold. Use at least two.")
    every = np.full(len(frame), -1)
    every[used] = codes
    return pd.Series(pd.Categorical.from_codes(every, labels), frame.index, name="fold")


def describe_folds(
    assembly: Assembly, folds: int | str | ArrayLike, by: str | None, blocks: str | Sequence[str] | None
) -> str:
    """What each fold holds out, in words."""
    if not isinstance(folds, int | np.integer):
        return f"one value of {folds!r} at a time" if isinstance(folds, str) else "the folds given"
    grouping = by or assembly.spec.term_names.unit
    what = "rows" if grouping in (None, ".row") else f"whole levels of {grouping!r}"
    if blocks is None:
        return f"{what}, dealt at random"
    return f"{what}, in blocks of {listing(blocks if np.ndim(blocks) else [blocks])}"


def _refuse_frequencies(assembly: Assembly) -> None:
    if assembly.spec.weighting.where(assembly.spec.traits, "frequencies").any():
        raise JsdmError(
            "The weights are frequencies, so a fold of rows would hold out every observation of a value at once. "
            "Repeat the rows in place of the weights, or hold out groups with by= or folds=."
        )


def _check_count(folds: int | np.integer, groups: int, grouping: str | None) -> None:
    if not 2 <= folds <= groups:
        what = f"levels of {grouping!r}" if grouping else "units"
        raise JsdmError(
            f"folds={folds!r} must be from 2 to {groups}, the number of {what}. "
            "by= names another column to keep together, and by='.row' splits the rows."
        )


def _column(frame: pd.DataFrame, name: Any, option: str) -> pd.Series:
    if not isinstance(name, str) or name not in frame.columns:
        raise JsdmError(f"{option}={name!r} is not a column of the data. {suggestion(name, frame.columns)}")
    return frame[name]


def _given(frame: pd.DataFrame, folds: int | str | ArrayLike) -> pd.Series:
    if isinstance(folds, str):
        return _column(frame, folds, "folds")
    if isinstance(folds, pd.Series) and not folds.index.equals(frame.index):
        return folds.iloc[match_labels(frame.index, folds.index, "the data's index", "the folds' index")]
    if np.shape(folds) != (len(frame),):
        raise JsdmError(f"folds= must be a whole number, a column, or a label for each of the {len(frame)} rows.")
    return pd.Series(folds)


def _complete(series: pd.Series, used: Array, name: str) -> Any:
    if gaps := int(series[used].isna().sum()):
        raise JsdmError(f"{name!r} is missing in {gaps} rows, which then belong to no fold. Fill it in.")
    return as_column(series[used])


def _centres(frame: pd.DataFrame, blocks: str | Sequence[str], used: Array, group: Array) -> Array:
    """The mean coordinates of each group, (groups, coordinates)."""
    names = [blocks] if isinstance(blocks, str) or not np.iterable(blocks) else list(blocks)
    columns = [as_numbers(_complete(_column(frame, name, "blocks"), used, name), name) for name in names]
    if not columns or not np.isfinite(columns).all():
        raise JsdmError("blocks= must name columns of finite coordinates, as in blocks=['x', 'y'].")
    return np.column_stack([np.bincount(group, column) / np.bincount(group) for column in columns])


def _bisect(points: Array, count: int) -> Array:
    """Number compact blocks that hold equally many points, by cutting across the longest side again and again."""
    block = np.zeros(len(points), int)
    if count > 1:
        order = np.lexsort((*points.T, points[:, np.ptp(points, axis=0).argmax()]))
        half = count // 2
        first, second = np.split(order, [len(points) * half // count])
        block[first] = _bisect(points[first], half)
        block[second] = half + _bisect(points[second], count - half)
    return block
