"""Symmetric matrices whose rows and columns carry labels."""

import os
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from jsdm.arrays import Array
from jsdm.errors import JsdmError
from jsdm.inputs.labels import label_text, match_labels
from jsdm.inputs.tables.read import read_table

MAX_DENSE = 5_000
SPARSE_SOURCES = "a tree, a pedigree, a mesh or a sparse Ainv"


@dataclass(frozen=True, eq=False)
class LabelledMatrix:
    """A copy of the user's matrix, dense or sparse. `name` is the argument that gave it."""

    values: Any
    labels: tuple[str, ...]
    name: str

    def among(self, rows: Array) -> list[tuple[Array, Array]]:
        """Some rows and the same columns, as sets with no covariance between them: their places and dense blocks."""
        if not sp.issparse(self.values) and self.values[rows[0], rows].all():
            refuse_too_large(len(rows), self.name)
            part = self.values[np.ix_(rows, rows)]
            return [(np.arange(len(rows)), (part + part.T) / 2)]
        part = sp.csr_array(self.values[rows][:, rows])
        part = (part + part.T) / 2
        group = connected_components(part, directed=False)[1]
        order = np.argsort(group, kind="stable")
        sizes = np.bincount(group)
        refuse_too_large(sizes.max(), self.name)
        part = part[order][:, order]
        ends = np.cumsum(sizes).tolist()
        return [(order[a:b], part[a:b, a:b].toarray()) for a, b in pairwise([0, *ends])]


def refuse_too_large(count: int, name: str) -> None:
    """Refuse a matrix that would have to be factored whole."""
    if count > MAX_DENSE:
        raise JsdmError(
            f"{name} relates {count:,} levels, and a dense matrix may relate at most {MAX_DENSE:,}. "
            f"Give {SPARSE_SOURCES} in its place."
        )


def as_matrix(matrix: Any, name: str) -> LabelledMatrix:
    """A `LabelledMatrix` from a table, the path of one, or a pair of an array or sparse matrix and its labels."""
    if isinstance(matrix, str | os.PathLike):
        matrix = read_table(matrix)
    if isinstance(matrix, pd.DataFrame):
        matrix = _from_table(matrix, name)
    if not (isinstance(matrix, tuple) and len(matrix) == 2 and np.iterable(matrix[1])):
        raise _unlabelled(name)
    values = matrix[0]
    labels = tuple(map(label_text, matrix[1]))
    try:
        values = sp.csr_array(values, dtype=float, copy=True) if sp.issparse(values) else np.array(values, float)
    except (TypeError, ValueError) as error:
        raise JsdmError(f"{name} must hold only numbers: {error}") from error
    if values.shape != (len(labels), len(labels)) or not labels:
        raise JsdmError(f"{name} must be square, with a row for each of its {len(labels)} labels, not {values.shape}.")
    if not np.isfinite(largest := abs(values).max()):
        raise JsdmError(f"{name} has missing or infinite values. Fill in both of its triangles.")
    if (uneven := abs(values - values.T)).max() > 1e-6 * largest:
        row, column = divmod(int(uneven.argmax()), len(labels))
        raise JsdmError(
            f"{name} is not symmetric: it has {values[row, column]:.6g} for {labels[row]!r} with {labels[column]!r}, "
            f"but {values[column, row]:.6g} the other way round. Fill in both of its triangles alike."
        )
    return LabelledMatrix(values, labels, name)


def _from_table(table: pd.DataFrame, name: str) -> tuple[Any, pd.Index]:
    """The values with their columns in the order of their rows."""
    if table.shape[1] == len(table) + 1:
        table = table.set_index(table.columns[0])
    if table.shape[1] != len(table):
        raise JsdmError(f"{name} must be square, but has {len(table)} rows and {table.shape[1]} columns.")
    if isinstance(table.index, pd.RangeIndex) and isinstance(table.columns, pd.RangeIndex) and not table.index.start:
        raise _unlabelled(name)
    order = match_labels(table.index, table.columns, f"the row labels of {name}", "its column labels")
    if all(isinstance(dtype, pd.SparseDtype) for dtype in table.dtypes):
        return sp.csc_array(table.sparse.to_coo())[:, order], table.index
    return table.to_numpy()[:, order], table.index


def _unlabelled(name: str) -> JsdmError:
    return JsdmError(
        f"{name} has no labels, and its rows are never matched to the data by position. Pass "
        f"pd.DataFrame({name}, index=labels, columns=labels), or the pair ({name}, labels), which may be sparse."
    )
