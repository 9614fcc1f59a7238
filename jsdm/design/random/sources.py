"""Where a term's relationships come from: the user's object, ready to give a source for any set of levels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.covariance.source import Source
from jsdm.covariance.sources.matrix import covariance_source, precision_source, some_levels
from jsdm.covariance.sources.pedigree import pedigree_source
from jsdm.covariance.sources.space import Matern, SpatialSource
from jsdm.covariance.sources.time import Autoregressive, OrnsteinUhlenbeck
from jsdm.covariance.sources.tree import tree_source
from jsdm.errors import JsdmError, listing
from jsdm.formula.syntax import Node
from jsdm.inputs.frames import combine
from jsdm.inputs.labels import fold_labels, label_text, match_labels
from jsdm.inputs.matrices import MAX_DENSE, SPARSE_SOURCES, LabelledMatrix, refuse_too_large
from jsdm.inputs.pedigrees.pedigree import Pedigree
from jsdm.inputs.times import common_step, count_steps, learn_clock
from jsdm.inputs.trees.tree import Tree

if TYPE_CHECKING:
    from jsdm.inputs.space.mesh import Mesh

_MOST_SMOOTHED = 0.1


class Origin:
    """Independent levels, and the base of every other origin.

    Attributes
    ----------
    positions
        Columns of the data that locate a level, such as coordinates or a time.
    scale
        What K is, in words.
    lighter
        For a source that can be too large for memory, what takes less.
    """

    positions: tuple[Node, ...] = ()
    scale = "independent levels"
    lighter = ""

    def source(self, levels: pd.DataFrame, fitted: Source | None = None) -> Source | None:
        """The source for these levels, given by their grouping columns and `positions`.

        For prediction, `fitted` is the source of the fit, whose levels come first; the new source must give the
        same parameters the same meaning.
        """
        return None

    @property
    def members(self) -> Sequence[object] | None:
        """The labels that it has relationships for, or None if it can place any level."""
        return None

    def lacks(self, labels: Iterable[object]) -> Array:
        """Which labels are not among its members, however they are spelt."""
        return absent_labels(labels, self.members)

    def cautions(self, levels: pd.DataFrame, parameters: dict[str, float]) -> tuple[str, ...]:
        """A sentence for each way in which this origin serves its fitted `parameters` badly."""
        return ()


@dataclass(frozen=True, eq=False)
class TreeOrigin(Origin):
    """Brownian motion on a tree."""

    tree: Tree
    scale = "Brownian covariance of the tree as given, scaled to a greatest depth of 1"

    @property
    def members(self) -> Sequence[object]:
        return self.tree.labels

    def source(self, levels: pd.DataFrame, fitted: Source | None = None) -> Source:
        return tree_source(self.tree.parent, self.tree.length, _find(levels, self.tree.labels, "the tree"))


@dataclass(frozen=True, eq=False)
class PedigreeOrigin(Origin):
    """Additive genetic relationships."""

    pedigree: Pedigree
    scale = "additive relationships of the pedigree, with inbreeding"

    @property
    def members(self) -> Sequence[object]:
        return self.pedigree.labels

    def source(self, levels: pd.DataFrame, fitted: Source | None = None) -> Source:
        members = _find(levels, self.pedigree.labels, "the pedigree")
        return pedigree_source(self.pedigree.parents, *self.pedigree.variances, members)


@dataclass(frozen=True, eq=False)
class CovarianceOrigin(Origin):
    """A matrix that is K."""

    matrix: LabelledMatrix
    scale = "the matrix as given"
    lighter = SPARSE_SOURCES

    @property
    def members(self) -> Sequence[object]:
        return self.matrix.labels

    def source(self, levels: pd.DataFrame, fitted: Source | None = None) -> Source:
        rows = _find(levels, self.matrix.labels, self.matrix.name)
        return covariance_source(self.matrix.among(rows), self.matrix.name)


class PrecisionOrigin(Origin):
    """A matrix that is the inverse of K, over the levels and perhaps their ancestors."""

    scale = "the inverse of the matrix as given"
    lighter = SPARSE_SOURCES

    def __init__(self, matrix: LabelledMatrix) -> None:
        values = sp.csr_array(matrix.values)
        self.labels = matrix.labels
        if values.nnz > MAX_DENSE**2:
            refuse_too_large(len(self.labels), matrix.name)
        self.whole = precision_source((values + values.T) / 2, matrix.name)

    @property
    def members(self) -> Sequence[object]:
        return self.labels

    def source(self, levels: pd.DataFrame, fitted: Source | None = None) -> Source:
        return some_levels(self.whole, _find(levels, self.labels, "Ainv"))


class SpaceOrigin(Origin):
    """A Matern field on a mesh."""

    scale = "A Q^-1 A' on the mesh at the fitted kappa, not normalised"
    lighter = "a coarser mesh or fewer rows"

    def __init__(self, mesh: "Mesh") -> None:
        self.mesh = mesh
        self.positions = tuple(Node("name", name) for name in mesh.columns)

    def source(self, levels: pd.DataFrame, fitted: Source | None = None) -> Source:
        named = levels.drop(columns=list(self.mesh.columns)).dropna()
        if len(named.columns) and (twice := named.duplicated()).any():
            raise JsdmError(
                f"{listing(named[twice].iloc[0])} in {listing(named.columns)} lies at two different points. Correct "
                "its coordinates, give each point its own label, or write '| coords' to make each point a level."
            )
        projection = self.mesh.project(levels)
        if isinstance(fitted, SpatialSource):
            return SpatialSource(fitted.field, projection, fitted)
        # The first guess at the range is the points' root mean square distance from their centre.
        spread = np.sqrt(self.mesh.points(levels).var(axis=0).sum())
        if spread <= 1e-9 * np.ptp(self.mesh.vertices, axis=0).max():
            raise JsdmError(f"Every level has the same {listing(self.mesh.columns)}. Leave the spatial term out.")
        return SpatialSource(Matern(self.mesh.c0.diagonal(), self.mesh.g1, 8**0.5 / spread), projection)

    def cautions(self, levels: pd.DataFrame, parameters: dict[str, float]) -> tuple[str, ...]:
        share = self.mesh.smoothed_share(levels, parameters["kappa"])
        message = (
            f"The mesh is coarse for a range of {parameters['range']:.3g}: it smooths away about {share:.0%} of the "
            "field's variance, which passes for noise. Refit on make_mesh(..., n_knots=) with more knots."
        )
        return (message,) if share > _MOST_SMOOTHED else ()


class TimeOrigin(Origin):
    """Series in time. The clock and the step come from every row of the data, with a response or not."""

    def __init__(self, frame: pd.DataFrame, grouping: list[str], time: str, whole_steps: bool) -> None:
        self.time = time
        self.positions = (Node("name", time),)
        table = frame[[name for name in dict.fromkeys([*grouping, time]) if name in frame]].dropna().drop_duplicates()
        self.clock = learn_clock(table[time], time, whole_steps)
        series = self._series(table)
        times = self.clock.read(table[time])
        order = np.lexsort((times, series))
        gaps = np.diff(times[order])[np.diff(series[order]) == 0]
        # Times that differ only by rounding, such as 0.3 and 0.1 + 0.2, are one time.
        self.tick = 1e-9 * gaps.max(initial=0)
        if not len(gaps := gaps[gaps > self.tick]):
            raise JsdmError(f"No series has two different times in {time!r}. Name the series right of the bar.")
        self.step = common_step(gaps) if whole_steps else None
        self.typical = float(np.median(gaps))
        if whole_steps and self.step is None:
            raise JsdmError(f"The gaps in {time!r} are not whole numbers of one step. Use structure='ou'.")
        unit = self.clock.unit or f"units of {time!r}"
        self.scale = f"exp(-rate gap) within each series, for gaps in {unit}"
        if self.step:
            self.scale = f"phi^steps within each series, for steps of {self.step:.6g} in {unit}"

    def source(self, levels: pd.DataFrame, fitted: Source | None = None) -> Source:
        series = self._series(levels)
        times = self.clock.read(levels[self.time])
        if self.step is None:
            distinct, which = np.unique(times, return_inverse=True)
            first = np.maximum.accumulate(np.arange(len(distinct)) * (np.diff(distinct, prepend=-np.inf) > self.tick))
            return OrnsteinUhlenbeck(series, distinct[first][which], self.typical)
        if np.isnan(steps := count_steps(times, series, self.step)).any():
            raise JsdmError(
                f"{listing(levels[self.time][np.isnan(steps)], 3)} in {self.time!r} falls between the steps of the "
                f"fit, whose correlation is {self.scale}. For times in between, fit with structure='ou'."
            )
        return Autoregressive(series, steps, self.typical / self.step)

    def _series(self, levels: pd.DataFrame) -> Array:
        names = [name for name in levels.columns if name != self.time]
        return combine([pd.factorize(levels[name].map(label_text))[0] for name in names], len(levels))[0]


def absent_labels(labels: Iterable[object], known: Iterable[object] | None) -> Array:
    """Which labels match none of the known ones, however they are spelt; none if any label will do."""
    wanted = list(labels)
    if known is None or not wanted:
        return np.zeros(len(wanted), bool)
    return ~pd.Index(fold_labels(wanted)).isin(fold_labels(known))


def _find(levels: pd.DataFrame, labels: Any, where: str) -> Array:
    return match_labels(levels.iloc[:, 0].tolist(), labels, f"the labels in {levels.columns[0]!r}", where)
