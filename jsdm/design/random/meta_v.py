"""``meta_V`` with a matrix: a term without parameters, whose levels are the rows of the data and whose K is V."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from jsdm.covariance.block import Block
from jsdm.covariance.source import Source
from jsdm.covariance.sources.matrix import covariance_source
from jsdm.covariance.structure import SigmaStructure
from jsdm.design.expressions.evaluator import Evaluator
from jsdm.design.expressions.scope import ABSENT
from jsdm.design.fixed.encoding import Encoder
from jsdm.design.random.sources import Origin
from jsdm.design.random.terms import TermLabels
from jsdm.engine import Term
from jsdm.errors import JsdmError
from jsdm.formula.graph import CovarianceTerm, TermGraph, TermSum
from jsdm.formula.syntax import Node
from jsdm.inputs.labels import match_labels
from jsdm.inputs.matrices import LabelledMatrix, as_matrix

SAMPLE = ".sample"
"""The column, added to the data, that holds each row's position in V."""
SAMPLING_TERM = CovarianceTerm("meta", "V", TermSum(True), (Node("name", SAMPLE),))
_ONE = SigmaStructure("known", np.full((1, 1), -1), np.ones((1, 1)), ((np.arange(1), np.arange(1)),))


@dataclass(frozen=True, eq=False)
class SamplingOrigin(Origin):
    """A known covariance between rows. `index` labels them as the data's index does."""

    matrix: LabelledMatrix
    index: pd.Index
    scale = "the sampling covariance as given"

    def source(self, levels: pd.DataFrame, fitted: Source | None = None) -> Source:
        return covariance_source(self.matrix.among(levels[SAMPLE].to_numpy(int)), self.matrix.name)

    def mark(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Rows of the data with their `SAMPLE` column."""
        if frame.index.equals(self.index):
            return frame.assign(**{SAMPLE: np.arange(len(frame))})
        if not frame.index.is_unique or not self.index.is_unique:
            raise JsdmError(f"Rows are matched to {self.matrix.name} by the data's index, which repeats. Reset it.")
        rows = match_labels(frame.index, self.index, "the labels in the data's index", self.matrix.name)
        return frame.assign(**{SAMPLE: rows})


def find_sampling(graph: TermGraph, frame: pd.DataFrame, evaluate: Evaluator) -> SamplingOrigin | None:
    """The matrix that ``meta_V`` names, if it does not name a column of variances."""
    node = graph.known_variance
    scope = evaluate.scope
    if node is None or node.kind != "name" or node.text in frame.columns or (given := scope.find(node.text)) is ABSENT:
        return None
    if graph.wide:
        raise node.error(
            "In wide data meta_V takes a column of variances. For a matrix, give the data in long form, "
            "with one row for each row of the matrix."
        )
    if not isinstance(given, SamplingOrigin):
        # A refit on some of the rows finds this in place of the matrix, and so still knows which row is which.
        given = scope.used[node.text] = _read(given, node, frame)
    return given


def _read(given: Any, node: Node, frame: pd.DataFrame) -> SamplingOrigin:
    if isinstance(given, pd.DataFrame) and given.index.equals(given.columns):
        given = given.to_numpy(), given.index  # 0, 1, 2, ... are labels here, as they are in the data's index
    if isinstance(given, pd.DataFrame | tuple | str | os.PathLike):
        matrix = as_matrix(given, node.text)
        return SamplingOrigin(matrix, pd.Index(matrix.labels))
    if (shape := given.shape if sp.issparse(given) else np.shape(given)) != (len(frame),) * 2:
        raise node.error(
            f"meta_V takes a column of the data, or a matrix with a row and a column for each of its {len(frame)} "
            f"rows, but {node.text} has the shape {shape}."
        )
    return SamplingOrigin(as_matrix((given, range(len(frame))), node.text), frame.index)


def build_sampling(origin: SamplingOrigin, encoder: Encoder) -> tuple[Term, TermLabels]:
    """Put the term on the training grid, in which each cell has a row of its own."""
    rows, level = np.unique(np.asarray(encoder.grid.by_row[SAMPLE]), return_inverse=True)
    levels = pd.DataFrame({SAMPLE: rows})
    encoding = encoder.learn(SAMPLING_TERM.design)
    block = Block(_ONE, len(rows), origin.source(levels))
    term = Term(block, encoder.design(encoding), level, False, np.empty((0, len(level))), sampling=True)
    return term, TermLabels(
        SAMPLING_TERM, "meta_V", SAMPLE, origin, levels, encoding, None, pd.Index(encoding.names), False
    )


def with_samples(terms: tuple[TermLabels, ...], frame: pd.DataFrame) -> pd.DataFrame:
    """Rows of the data that a model was given, marked with their places in its V if it has one."""
    known = next((labels.origin for labels in terms if isinstance(labels.origin, SamplingOrigin)), None)
    return frame if known is None else known.mark(frame)
